"""Under steady traffic: the time from sending a click to seeing it in Redis, and memory once expiry has started."""

import argparse
import multiprocessing
import subprocess
import time
from contextlib import closing
from itertools import count

import numpy as np
from confluent_kafka import Producer

from armwise.adapters.kafka import KafkaLog
from armwise.adapters.redis import RedisStore
from armwise.schema.events import Click, Configure, Impression, encode, now_ms
from armwise.storage import layout
from armwise.storage.control import publish
from armwise.storage.log import home_of
from armwise.storage.view import View, has_owner, total_events
from benchmarks.rig import Rig, resident_bytes, rig
from tests.servers import wait_until

CAMPAIGNS = [f"campaign-{number}" for number in range(100)]
PER_RECORD = 10


def traffic(kafka: str, rate: int, seconds: float) -> None:
    """Impressions at an even pace, a tenth of them clicked at once."""
    producer = Producer({"bootstrap.servers": kafka, "partitioner": "murmur2_random", "compression.type": "lz4"})
    started = time.monotonic()
    for record in range(int(rate * seconds / PER_RECORD)):
        if (early := started + record * PER_RECORD / rate - time.monotonic()) > 0.002:
            producer.poll(0)
            time.sleep(early)
        name, ts = CAMPAIGNS[record % len(CAMPAIGNS)], now_ms()
        events = [Impression(name, f"{record}-{arm}", f"ad-{arm}", ts, 0.1) for arm in range(PER_RECORD - 1)]
        producer.produce("armwise.events", b"\n".join(map(encode, [*events, Click(name, events[0].id, ts)])), name)
    producer.flush(30)


def measure(rig: Rig, client: str, rate: int, seconds: int) -> None:
    rig.forget(keep_events=False)
    probes = [f"probe-{number}" for number in range(24)]
    command = ["armwise", "consume", "--kafka-client", client]
    with closing(KafkaLog(rig.settings)) as log, closing(RedisStore(rig.settings)) as store:
        publish(log, store, [Configure(name, {"window": "5s", "keep": "10s"}) for name in CAMPAIGNS])
        view, homes = View(store), rig.settings.partitions
        load = multiprocessing.get_context("spawn").Process(target=traffic, args=(rig.broker.address, rate, seconds))
        with (
            subprocess.Popen(command, env=rig.env, stderr=subprocess.DEVNULL) as consumer,
            closing(log.publisher()) as publisher,
        ):
            try:
                wait_until(lambda: all(map(has_owner, view.heads().values())), "the consumer")
                load.start()
                time.sleep(3)
                started, received = time.perf_counter(), total_events(view.heads()).received
                waits, memory = [], []
                for number in count():
                    if time.perf_counter() - started > seconds - 4:
                        break
                    name = probes[number % len(probes)]
                    publisher.send(
                        log.topics.events, encode(Impression(name, str(number), "a")), key=name.encode()
                    ).result()
                    time.sleep(0.005)
                    sent = time.perf_counter()
                    publisher.send(log.topics.events, encode(Click(name, str(number))), key=name.encode())
                    read = [("HGET", layout.ARMS + name, ["clicks:a"])]
                    while int(store.read(home_of(name, homes), read)[0] or 0) <= number // len(probes):
                        time.sleep(0.002)
                    waits.append(time.perf_counter() - sent)
                    if sent - started > 10 * len(memory):
                        memory.append(f"{resident_bytes(consumer.pid) >> 20} + {rig.redis_bytes() >> 20}")
                counted = (total_events(view.heads()).received - received) / (time.perf_counter() - started)
            finally:
                load.join()
                consumer.terminate()
    middle, most, worst = 1000 * np.percentile(waits, [50, 99, 100])
    print(f"{client}, {counted:,.0f} events a second, {len(waits):,} clicks timed")
    print(f"  ms from sent to visible: median {middle:.0f}, 99th percentile {most:.0f}, worst {worst:.0f}")
    print(f"  MiB in the consumer + Redis every 10 s, with expiry after 15 s: {', '.join(memory)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=50_000)
    parser.add_argument("--seconds", type=int, default=70)
    args = parser.parse_args()
    with rig() as servers:
        for client in ("kafka-python", "confluent"):
            measure(servers, client, args.rate, args.seconds)


if __name__ == "__main__":
    main()
