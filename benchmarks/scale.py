"""The consumer with much state: its memory, its rate on a long log, and how soon it is back after a restart."""

import argparse
import subprocess
import time
from contextlib import closing
from statistics import median

from armwise.adapters.kafka import KafkaLog
from armwise.adapters.redis import RedisStore
from armwise.schema.events import Configure
from armwise.storage.control import publish
from armwise.storage.view import View
from benchmarks.rig import Rig, resident_bytes, rig, spread
from tests.servers import wait_until


def catch_up(rig: Rig) -> tuple[float, int]:
    """Start a consumer. Returns the seconds until it has applied a new record on every partition, and its memory."""
    with closing(KafkaLog(rig.settings)) as log, closing(RedisStore(rig.settings)) as store:
        positions = publish(log, store, [Configure(f"probe-{number}") for number in range(50)])
        started, view = time.perf_counter(), View(store)
        with subprocess.Popen(["armwise", "consume"], env=rig.env, stderr=subprocess.DEVNULL) as consumer:
            try:
                for partition, offset in positions:
                    wait_until(lambda p=partition, o=offset: view.heads()[p].offset > o, "the consumer", timeout=300)
                return time.perf_counter() - started, resident_bytes(consumer.pid)
            finally:
                consumer.terminate()


def memory_and_restart(rig: Rig, impressions: int, repeats: int) -> None:
    """Memory is the growth from a tenth of the impressions to all of them, which leaves fixed costs out."""
    used = []
    for size in (impressions // 10, impressions):
        rig.fill(size, per_record=100)
        used.append((catch_up(rig)[1], rig.redis_bytes()))
    consumer, redis = ((large - small) / (0.9 * impressions) for small, large in zip(*used, strict=True))
    print(f"Bytes for each further open impression: {consumer:.1f} in the consumer, {redis:.1f} in Redis")
    print(f"In all, with {impressions:,} open: {used[1][0] >> 20} MiB in the consumer, {used[1][1] >> 20} MiB in Redis")
    print(f"Seconds to restart with them: {spread([catch_up(rig)[0] for _ in range(repeats)], digits=2)}")


def long_log(rig: Rig, impressions: int, repeats: int) -> None:
    rates = []
    for size in (impressions // 10, impressions):
        rig.fill(size, per_record=100)
        rates.append([rig.truth["received"] / rig.drain("kafka-python", 2).seconds for _ in range(repeats)])
        print(f"{size:,} impressions: {spread(rates[-1], 1000)} thousand events a second")
    print(f"Ratio: {median(rates[1]) / median(rates[0]):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--open", type=int, default=10_000_000, help="impressions for memory and restart")
    parser.add_argument(
        "--long", type=int, default=50_000_000, help="impressions in the long log, which takes 14 GB to make"
    )
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with rig() as servers:
        memory_and_restart(servers, args.open, args.repeats)
        long_log(servers, args.long, args.repeats)


if __name__ == "__main__":
    main()
