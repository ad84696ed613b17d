"""The memory that open and clicked impressions take, and how soon a consumer with many is back after a restart."""

import argparse
import subprocess
import time
from contextlib import closing

import numpy as np

from armwise.adapters.kafka import KafkaLog
from armwise.adapters.redis import RedisStore
from armwise.schema.events import Configure, now_ms
from armwise.storage.control import publish
from armwise.storage.view import View
from benchmarks.cold import consuming, lines
from benchmarks.rig import Rig, resident_bytes, rig, spread
from tests.servers import wait_until

CLICKS_AT_ONCE = 200_000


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


def memory_for_clicked(rig: Rig, clicks: int) -> None:
    """Impressions close within seconds here, so what grows is only what a click leaves for the conversion window."""
    rig.forget(keep_events=False)
    settings = rig.settings.model_copy(update={"partitions": 1})
    with closing(KafkaLog(settings)) as log, closing(RedisStore(settings)) as store:
        publish(log, store, [Configure(f"c{number:02}", {"window": "1s", "keep": "1s"}) for number in range(100)])
        used = []
        with consuming(rig, View(store)) as consumer, closing(log.publisher()) as publisher:
            for done in range(0, clicks, CLICKS_AT_ONCE):
                for numbers in np.split(np.arange(done, done + CLICKS_AT_ONCE), 50):
                    ts = np.full(len(numbers), now_ms())
                    rows = np.vstack(
                        [lines(b'"impression"', numbers, ts), lines(b'"click"', numbers, ts + numbers % 999)]
                    )
                    publisher.send(log.topics.events, rows.tobytes()[:-1], partition=0).result()
                consumer.until(lambda head, done=done: head.events.clicks == done + CLICKS_AT_ONCE)
                used.append((resident_bytes(consumer.pid), rig.redis_bytes()))
    consumer_bytes, redis = np.polyfit(np.arange(len(used))[3:] * CLICKS_AT_ONCE, used[3:], 1)[0]
    print(f"Bytes for each further clicked impression: {consumer_bytes:.1f} in the consumer, {redis:.1f} in Redis")
    print(f"For each impression at a click rate of 3%: {0.03 * (consumer_bytes + redis):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--open", type=int, default=10_000_000, help="impressions for memory and restart")
    parser.add_argument("--clicked", type=int, default=10_000_000, help="a multiple of 200,000")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with rig() as servers:
        memory_and_restart(servers, args.open, args.repeats)
        memory_for_clicked(servers, args.clicked)


if __name__ == "__main__":
    main()
