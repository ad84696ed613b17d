"""Decisions per CPU-second, beside other libraries': python -m benchmarks.decisions

Ours are logged to a real Kafka, and the time includes every thread of the client until Kafka has them all. A consumer
counts them meanwhile, so the client keeps taking new models. With --frozen, time decisions through an outage.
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
from typing import NamedTuple

import numpy as np

from armwise import Client
from armwise.adapters.kafka import KafkaLog
from armwise.adapters.redis import RedisStore
from armwise.schema.events import Configure, ImportedRow, Totals
from armwise.storage.control import publish
from armwise.storage.view import View, total_events
from benchmarks.rig import PEERS, Rig, resident_bytes, rig, spread
from tests.commands import Armwise

LIBRARIES = ["mabwiser==2.7.4", "river==0.28.0", "bayesianbandits==1.5.0", "vowpalwabbit==9.11.9"]
ENVIRONMENT = Path(os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache") / "armwise/decision-peers"
BATCH = {10: 10_000, 1000: 1000}  # by the number of arms; the same for the peers
FEATURES = {"device": 3, "country": 20, "placement": 8}  # how many values each has
NO_TARGET = {"Vowpal Wabbit, fixed arms"}  # it cannot take its arms with each request, as armwise does


class Case(NamedTuple):
    peers: str  # which of the peers' figures it is compared with
    decide: Callable[[str], object]  # makes decisions for a campaign
    decisions: int
    target: int  # at 10 arms, as a multiple of the fastest peer's rate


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


def contexts(count: int) -> list[dict[str, str]]:
    random = Random(0)
    return [{name: f"v{random.randrange(values)}" for name, values in FEATURES.items()} for _ in range(count)]


def contextual_history(names: list[str]) -> list[ImportedRow]:
    """Every feature matters, so each of the 480 contexts has chances of its own."""
    random = np.random.default_rng(0)
    appeal = {name: random.normal(0, 0.15, (values, len(names))) for name, values in FEATURES.items()}
    rows = []
    for context in {tuple(context.values()): context for context in contexts(5000)}.values():
        rates = 0.05 * np.exp(sum(appeal[name][int(value[1:])] for name, value in context.items()))
        clicks = random.binomial(100, rates).tolist()
        rows += [ImportedRow(arm, 100, count, context=context) for arm, count in zip(names, clicks, strict=True)]
    return rows


def create(servers: Rig, name: str, arms: int, contextual: bool = False) -> None:
    names = names_of(arms)
    records = Configure(name, {"arms": names}), Totals(name, "history", dict(zip(names, history(arms), strict=True)))
    if contextual:
        settings = {"arms": names, "features": list(FEATURES)}
        records = Configure(name, settings), Totals(name, "history", rows=contextual_history(names))
    with closing(KafkaLog(servers.settings)) as log, closing(RedisStore(servers.settings)) as store:
        publish(log, store, records)


def check_counted(servers: Rig, decisions: int) -> None:
    servers.run("armwise", "consume", "--drain")
    with closing(RedisStore(servers.settings)) as store:
        counted = total_events(View(store).heads()).impressions
    if counted != decisions:
        sys.exit(f"{decisions:,} decisions were made, and {counted:,} were counted")
    print(f"All {decisions:,} decisions were counted.")


def cases(client: Client, arms: list[str]) -> dict[str, Case]:
    random = Random(0)
    sets = [random.sample(arms, random.randint(2, len(arms))) for _ in range(500_000 // len(arms) * 2)]
    visitors = contexts(300_000)
    offers = [{arm: random.uniform(0.9, 1.1) for arm in arms} for _ in range(1_000_000 // len(arms))]

    def choose(campaign: str) -> None:
        for _ in range(500_000):
            client.choose(campaign)

    def choose_many(campaign: str) -> None:
        for _ in range(1_000_000 // BATCH[len(arms)]):
            assert client.choose_many(campaign, BATCH[len(arms)]).arms

    def eligible(campaign: str) -> None:
        for some in sets:
            client.choose(campaign, some)

    def context(campaign: str) -> None:
        for visitor in visitors:
            client.choose(campaign, context=visitor)

    def bids(campaign: str) -> None:
        for offer in offers:
            client.choose(campaign, bids=offer)

    return {
        "choose": Case("one", choose, 500_000, 10),
        "choose_many": Case("many", choose_many, 1_000_000, 3),
        "choose, eligible": Case("one", eligible, len(sets), 2),
        "choose, bids": Case("bids", bids, len(offers), 2),
    } | ({"choose, three features": Case("context", context, len(visitors), 5)} if len(arms) == 10 else {})


def peers_rates(python: Path, arms: int) -> dict[str, dict[str, float]]:
    """By kind, and then by peer."""
    rates = {}
    for script, argument, given in ("samplers.py", BATCH[arms], history(arms)), ("vowpal.py", arms, contexts(1000)):
        rates |= json.loads(
            subprocess.check_output([python, PEERS / script, str(argument)], input=json.dumps(given), text=True)
        )
    return rates


def wait_for(client: Client, campaign: str) -> None:
    while client.load([campaign]):
        time.sleep(0.05)


def race(servers: Rig, repeats: int, sizes: list[int]) -> None:
    python, made = peers_python(), 0
    with Armwise(servers.settings) as armwise, Client(servers.settings) as client:
        armwise.start("consume", stderr=subprocess.DEVNULL)
        client.choose("warm-up", fallback="house")
        client.flush(60)
        print("| Call | Arms | armwise | Peer | Its rate | Ratio | Target |\n" + "| --- " * 7 + "|")
        for arms in sizes:
            ours: dict[str, list[float]] = defaultdict(list)
            theirs, listed = [], cases(client, names_of(arms))
            for _ in range(repeats):
                theirs.append(peers_rates(python, arms))
                for name, case in listed.items():
                    create(servers, campaign := f"c{made}", arms, contextual=case.peers == "context")
                    wait_for(client, campaign)
                    started = time.process_time()
                    case.decide(campaign)
                    client.flush(120)
                    ours[name].append(case.decisions / (time.process_time() - started))
                    made += case.decisions
            for name, case in listed.items():
                for peer in theirs[0][case.peers]:
                    rates = [run[case.peers][peer] for run in theirs]
                    ratio = statistics.median(ours[name]) / statistics.median(rates)
                    target = case.target if arms == 10 and peer not in NO_TARGET else ""
                    cells = name, f"{arms:,}", spread(ours[name]), peer, spread(rates), f"{ratio:,.1f}", str(target)
                    print(f"| {' | '.join(cells)} |")
    check_counted(servers, made + 1)


def distinct_contexts(servers: Rig) -> None:
    """The client's memory over a million contexts, each with a value that has never been seen."""
    create(servers, "suv", 10, contextual=True)
    servers.run("armwise", "consume", "--drain")
    with Client(servers.settings) as client:
        sizes, visitors = [], contexts(200_000)
        for turn in range(5):
            for number, visitor in enumerate(visitors):
                client.choose("suv", context=visitor | {"placement": f"{turn}/{number}"})
            client.flush(120)
            sizes.append(f"{resident_bytes(os.getpid()) / 2**20:.0f}")
    print(f"After each 200,000 distinct contexts, the client's process had {', '.join(sizes)} MiB.")
    check_counted(servers, 1_000_000)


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
    parser.add_argument("--arms", type=int, nargs="+", choices=BATCH, default=[10])
    parser.add_argument("--contexts", action="store_true", help="measure memory over a million distinct contexts")
    parser.add_argument("--frozen", type=int, metavar="SECONDS")
    options = parser.parse_args()
    with rig() as servers:
        if options.frozen:
            outage(servers, options.frozen)
        elif options.contexts:
            distinct_contexts(servers)
        else:
            race(servers, options.repeats, options.arms)
