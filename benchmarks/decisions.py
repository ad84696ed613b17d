"""Decisions per CPU-second, beside other libraries' Thompson samplers: python -m benchmarks.decisions

Ours are logged to a real Kafka, and the time includes every thread of the client until Kafka has them all. A consumer
counts them meanwhile, so the client keeps taking new snapshots. With --frozen, time decisions through an outage.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from random import Random

import numpy as np

from armwise import Client
from armwise.adapters.kafka import KafkaLog
from armwise.adapters.redis import RedisStore
from armwise.schema.events import Configure, Totals
from armwise.storage.control import publish
from armwise.storage.view import View, total_events
from benchmarks.rig import PEERS, Rig, rig, spread
from tests.commands import Armwise

LIBRARIES = ["mabwiser==2.7.4", "river==0.28.0", "bayesianbandits==1.5.0"]
ENVIRONMENT = Path(os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache") / "armwise/decision-peers"
BATCH = {10: 10_000, 1000: 1000}  # by the number of arms; the same for the peers
TARGETS = {"choose": {10: 8, 1000: 200}, "choose_many": {10: 2, 1000: 2}, "choose, eligible": {10: 2, 1000: 2}}


def peers_python() -> Path:
    python = ENVIRONMENT / "bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *LIBRARIES], check=True)
    return python


def history(arms: int) -> list[tuple[int, int]]:
    """Impressions and clicks of arms that are still hard to tell apart, so that few can be ruled out."""
    random = np.random.default_rng(arms)
    shown = random.integers(100, 1000, arms)
    return list(zip(shown.tolist(), random.binomial(shown, random.uniform(0.04, 0.06, arms)).tolist(), strict=True))


def names_of(arms: int) -> list[str]:
    return [f"Ad {number}" for number in range(arms)]


def create(servers: Rig, name: str, arms: int) -> None:
    names = names_of(arms)
    records = Configure(name, {"arms": names}), Totals(name, "history", dict(zip(names, history(arms), strict=True)))
    with closing(KafkaLog(servers.settings)) as log, closing(RedisStore(servers.settings)) as store:
        publish(log, store, records)


def check_counted(servers: Rig, decisions: int) -> None:
    servers.run("armwise", "consume", "--drain")
    with closing(RedisStore(servers.settings)) as store:
        counted = total_events(View(store).heads()).impressions
    if counted != decisions:
        sys.exit(f"{decisions:,} decisions were made, and {counted:,} were counted")
    print(f"All {decisions:,} decisions were counted.")


def cases(client: Client, arms: list[str]) -> dict[str, tuple[Callable[[str], object], int]]:
    """Each makes some decisions for a campaign, and is listed with how many."""
    random = Random(0)
    sets = [random.sample(arms, random.randint(2, len(arms))) for _ in range(500_000 // len(arms) * 2)]

    def choose(campaign: str) -> None:
        for _ in range(500_000):
            client.choose(campaign)

    def choose_many(campaign: str) -> None:
        for _ in range(1_000_000 // BATCH[len(arms)]):
            assert client.choose_many(campaign, BATCH[len(arms)]).arms

    def eligible(campaign: str) -> None:
        for some in sets:
            client.choose(campaign, some)

    return dict(zip(TARGETS, [(choose, 500_000), (choose_many, 1_000_000), (eligible, len(sets))], strict=True))


def race(servers: Rig, repeats: int) -> None:
    python, made = peers_python(), 0
    with Armwise(servers.settings) as armwise, Client(servers.settings) as client:
        armwise.start("consume", stderr=subprocess.DEVNULL)
        client.choose("warm-up", fallback="house")
        client.flush(60)
        print("| Call | Arms | armwise | Peer | Its rate | Ratio | Target |\n" + "| --- " * 7 + "|")
        for arms in BATCH:
            ours: dict[str, list[float]] = defaultdict(list)
            theirs: dict[tuple[str, str], list[float]] = defaultdict(list)
            for _ in range(repeats):
                command = [python, PEERS / "samplers.py", str(BATCH[arms])]
                sampled = json.loads(subprocess.check_output(command, input=json.dumps(history(arms)), text=True))
                for kind, rates in sampled.items():
                    for peer, rate in rates.items():
                        theirs[kind, peer].append(rate)
                for case, (decide, count) in cases(client, names_of(arms)).items():
                    create(servers, campaign := f"c{made}", arms)
                    while client.load([campaign]):
                        time.sleep(0.05)
                    started = time.process_time()
                    decide(campaign)
                    client.flush(120)
                    ours[case].append(count / (time.process_time() - started))
                    made += count
            print_rows(arms, ours, theirs)
    check_counted(servers, made + 1)


def print_rows(arms: int, ours: dict[str, list[float]], theirs: dict[tuple[str, str], list[float]]) -> None:
    for case, rates in ours.items():
        for (kind, peer), peer_rates in theirs.items():
            if (kind == "many") == (case == "choose_many"):
                ratio = statistics.median(rates) / statistics.median(peer_rates)
                cells = case, f"{arms:,}", spread(rates), peer, spread(peer_rates), f"{ratio:,.1f}", TARGETS[case][arms]
                print("|", " | ".join(map(str, cells)), "|", flush=True)


def outage(servers: Rig, seconds: int) -> None:
    """10,000 decisions a second while Kafka and Redis are both frozen."""
    create(servers, "suv", 10)
    servers.run("armwise", "consume", "--drain")
    with Client(servers.settings) as client:
        client.choose("suv")
        client.flush(60)
        servers.broker.freeze()
        servers.redis.freeze()
        waits, started = np.zeros(10_000 * seconds), time.perf_counter()
        for decision in range(len(waits)):
            if decision % 100 == 0:
                time.sleep(max(started + decision / 10_000 - time.perf_counter(), 0))
            before = time.perf_counter()
            client.choose("suv")
            waits[decision] = time.perf_counter() - before
        median, tail, worst = np.quantile(waits, [0.5, 0.999, 1]) * 1e6
        frozen = time.perf_counter() - started
        print(f"Frozen for {frozen:.0f} s: {client.buffered:,} events buffered, {client.dropped:,} dropped.")
        print(f"choose took {median:.1f} us at the median, {tail:,.0f} us at 99.9% and {worst:,.0f} us at most.")
        servers.broker.thaw()
        servers.redis.thaw()
        client.flush(120)
    check_counted(servers, len(waits) + 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--frozen", type=int, metavar="SECONDS")
    options = parser.parse_args()
    with rig() as servers:
        if options.frozen:
            outage(servers, options.frozen)
        else:
            race(servers, options.repeats)
