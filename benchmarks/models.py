"""What following many busy campaigns costs one client, and how soon changes reach it: python -m benchmarks.models

Another process sends traffic to every campaign each second, and a consumer counts it. The bytes are all that Redis
sends meanwhile, so they include its answers to the consumer.
"""

import argparse
import multiprocessing
import subprocess
import time
from collections.abc import Callable
from contextlib import closing

import numpy as np

from armwise import Client
from armwise.adapters.kafka import KafkaLog
from armwise.adapters.redis import RedisStore
from armwise.config.settings import Settings
from armwise.schema.events import Configure, Control, ImportedRow, Totals, now_ms
from armwise.storage import layout
from armwise.storage.control import publish
from armwise.storage.view import View, has_owner
from benchmarks.rig import Rig, rig, spread
from tests.commands import Armwise
from tests.servers import wait_until

ARMS = [f"Ad {number}" for number in range(10)]
DAY = 86_400_000


def history(name: str, days: int, random: np.random.Generator) -> list[Control]:
    clicks = random.binomial(10_000, random.uniform(0.02, 0.03, len(ARMS)), (days, len(ARMS))).tolist()
    start = now_ms() - days * DAY
    rows = [
        ImportedRow(arm, 10_000, clicked, start + day * DAY)
        for day in range(days)
        for arm, clicked in zip(ARMS, clicks[day], strict=True)
    ]
    return [Configure(name, {"arms": ARMS}), Totals(name, "history", rows=rows)]


def send_traffic(settings: Settings, names: list[str], seconds: float) -> None:
    random, end = np.random.default_rng(1), time.monotonic() + seconds
    with Client(settings) as client:
        client.load(names)
        while (started := time.monotonic()) < end:
            for name, clicks in zip(names, random.binomial(2, 0.025, len(names)).tolist(), strict=True):
                for decision in [client.choose(name), client.choose(name)][:clicks]:
                    client.click(name, decision.id)
            time.sleep(max(started + 1 - time.monotonic(), 0))


def cost(servers: Rig, store: RedisStore, client: Client, names: list[str], seconds: int) -> None:
    """The client makes a decision for each campaign every second, so it works out the chances of each new model."""

    def totals() -> list[float]:
        stored = (store.read(home, [("GET", layout.PUBLISHED, ())])[0] for home in range(store.homes() or 0))
        models = sum(layout.read_published(each).version for each in stored)
        sent = servers.redis.call("INFO", "stats")["total_net_output_bytes"]
        return [time.monotonic(), time.process_time(), sent, models]

    before = totals()
    for _ in range(seconds):
        for name in names:
            client.choose(name, log=False)
        time.sleep(1)
    took, cpu, sent, models = np.subtract(totals(), before)
    print(
        f"{models / took:.0f} models a second: {sent / took / 1000:.0f} kB/s from Redis, {cpu / took:.1%} of a core",
        flush=True,
    )


def seconds_until(condition: Callable[[], object]) -> float:
    started = time.monotonic()
    while not condition() and time.monotonic() < started + 15:
        time.sleep(0.01)
    return time.monotonic() - started


def delays(log: KafkaLog, store: RedisStore, client: Client, name: str) -> dict[str, float]:
    """Each is from when Kafka has the change."""

    def chosen(campaign: str) -> set[str]:
        return set(client.choose_many(campaign, 100, fallback="house", log=False).arms)

    publish(log, store, [Configure(name, {"holdout": 1})])
    setting = seconds_until(lambda: client.choose(name, log=False).holdout)
    chosen(new := f"new {name}")
    publish(log, store, [Configure(new, {"arms": ARMS[:2]})])
    campaign = seconds_until(lambda: "house" not in chosen(new))
    for decision in client.choose_many(new, 2000):
        if decision.arm == ARMS[0]:
            client.click(new, decision.id)
    client.flush()
    clicks = seconds_until(lambda: chosen(new) == {ARMS[0]})
    return {"A new setting": setting, "A new campaign": campaign, "That campaign's first clicks": clicks}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--campaigns", type=int, default=2000)
    parser.add_argument("--days", type=int, default=30, help="of imported history, a row for each day and arm")
    parser.add_argument("--seconds", type=int, default=40)
    options = parser.parse_args()
    names, random = [f"campaign-{number}" for number in range(options.campaigns)], np.random.default_rng(0)
    with (
        rig() as servers,
        Armwise(servers.settings) as armwise,
        closing(KafkaLog(servers.settings)) as log,
        closing(RedisStore(servers.settings)) as store,
        Client(servers.settings) as client,
    ):
        publish(log, store, [line for name in names for line in history(name, options.days, random)])
        servers.run("armwise", "consume", "--drain")
        armwise.start("consume", stderr=subprocess.DEVNULL)
        arguments = servers.settings, names, options.seconds + 300
        traffic = multiprocessing.get_context("spawn").Process(target=send_traffic, args=arguments, daemon=True)
        traffic.start()
        wait_until(lambda: all(map(has_owner, View(store).heads().values())), "the consumer to take its partitions")
        wait_until(lambda: not client.load(names), "the models")
        time.sleep(15)
        cost(servers, store, client, names, options.seconds)
        trials = [delays(log, store, client, name) for name in names[:5]]
        for change in trials[0]:
            print(f"{change} reached the client in {spread([trial[change] for trial in trials], digits=2)} s")
        traffic.kill()


if __name__ == "__main__":
    main()
