"""Bad input on one partition: the consumer's peak memory, and how soon another campaign's clicks still reach Redis."""

import argparse
import time
from contextlib import closing
from itertools import count

import numpy as np
from confluent_kafka import Producer

from armwise.adapters.kafka import KafkaLog
from armwise.adapters.redis import RedisStore
from armwise.schema.events import Click, Configure, Impression, encode, now_ms
from armwise.storage.view import View
from benchmarks.cold import Watched, consuming, lines
from benchmarks.rig import resident_bytes, rig

MEMORY_CAP = 1 << 30
CLICKS_AT_ONCE = 20_000
EXPANDING = {
    "30 MB of newlines in gzip": ("gzip", b"\n" * 30_000_000),
    "90 MB of events in zstd": ("zstd", (encode(Impression("c00", "again", "a0")) + b"\n") * 1_400_000),
    "499,000 bad lines": ("lz4", b"x\n" * 499_000),
}


class Flood:
    def __init__(self, log: KafkaLog, address: str, consumer: Watched) -> None:
        self._topic, self._address, self._consumer = log.topics.events, address, consumer
        self._publisher, self._probes = log.publisher(), count(1)

    def send(self, value: bytes) -> None:
        self._publisher.send(self._topic, value, partition=0).result()

    def probe(self) -> float:
        """The seconds that a good campaign's click takes to reach Redis."""
        number, started = next(self._probes), time.perf_counter()
        self.send(encode(Impression("good", str(number), "A")) + b"\n" + encode(Click("good", str(number))))
        self.head = self._consumer.until(lambda head: head.events.clicks >= number)
        assert resident_bytes(self._consumer.pid, "VmHWM") < MEMORY_CAP, "the consumer is over its cap on memory"
        return time.perf_counter() - started

    def clicks_without_impressions(self, clicks: int) -> None:
        """All in one campaign. They wait for a minute, so that some expire while more come."""
        self.send(encode(Configure("c00", {"window": "30s", "keep": "30s"})))
        self.probe()  # waits for the consumer to start
        waits, started = [], time.perf_counter()
        for first in range(0, clicks, CLICKS_AT_ONCE):
            numbers = np.arange(first, first + CLICKS_AT_ONCE) * 10_000
            for some in np.split(lines(b'"click"', numbers, np.full(CLICKS_AT_ONCE, now_ms())), 4):
                self.send(some.tobytes()[:-1])
            waits.append(self.probe())
        self._report(f"{clicks:,} clicks, {clicks / (time.perf_counter() - started):,.0f} a second", waits)
        waits = []
        while self.head.events.waiting:
            time.sleep(0.2)
            waits.append(self.probe())
        self._report("the expiry of the last of them", waits + [self.probe() for _ in range(50)])
        assert self.head.events.unmatched == clicks, self.head.events

    def expanding_records(self) -> None:
        for name, (codec, value) in EXPANDING.items():
            limits = {"message.max.bytes": 10**9, "compression.type": codec}
            producer = Producer({"bootstrap.servers": self._address} | limits)
            producer.produce(self._topic, value, partition=0)
            producer.flush()
            invalid, waits = self.head.events.invalid, [self.probe()]
            assert self.head.events.invalid > invalid, "the record was not accounted for"
            self._report(name, waits)

    def _report(self, what: str, waits: list[float]) -> None:
        peak = resident_bytes(self._consumer.pid, "VmHWM") >> 20
        print(f"  {what}: the slowest good click took {max(waits):.2f} s; peak so far {peak} MiB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clicks", type=int, default=10_000_000, help="a multiple of 20,000")
    parser.add_argument("--kafka-client", choices=["confluent", "kafka-python"], default="confluent")
    args = parser.parse_args()
    with rig() as servers:
        settings = servers.settings.model_copy(update={"partitions": 1})
        servers.env["ARMWISE_KAFKA_CLIENT"] = args.kafka_client
        with closing(KafkaLog(settings)) as log, closing(RedisStore(settings)) as store:
            log.ensure_topics()
            with consuming(servers, View(store)) as consumer:
                flood = Flood(log, settings.kafka, consumer)
                flood.clicks_without_impressions(args.clicks)
                flood.expanding_records()


if __name__ == "__main__":
    main()
