"""Source records that the bridge maps per CPU-second, beside a plain loop over the same libraries.

Each runs in this process, from the first fetch to Kafka's last acknowledgement. The plain loop decodes a record, picks
four fields, and produces an event, with no checks. The broker's time is counted for neither.
"""

import argparse
import io
import json
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

import fastavro
import msgspec
from confluent_kafka import Consumer, Producer, TopicPartition
from kafka import KafkaAdminClient

from armwise.adapters.kafka import KafkaLog
from armwise.config.settings import Settings
from armwise.schema.events import now_ms
from armwise_producer.bridge.config import ImpressionSection
from armwise_producer.bridge.relay import Relay
from benchmarks.rig import spread
from tests.bridge.registry import Registry, record_type
from tests.servers.common import common_servers, namespaces

PATHS = {"campaign": "item.name", "id": "request_id", "arm": "creative.id", "ts": "at"}
SCHEMA = record_type(
    "Served",
    request_id="string",
    at="long",
    item=record_type("Item", name="string", price="double"),
    creative=record_type("Creative", id="long", size="string"),
    ip="string",
    page="string",
)


def record(number: int) -> dict[str, Any]:
    return {
        "request_id": f"{number:032x}",
        "at": now_ms(),
        "item": {"name": f"campaign-{number % 50}", "price": 1.25},
        "creative": {"id": number % 7, "size": "300x250"},
        "ip": "192.0.2.17",
        "page": "https://news.example.com/sport/football/today",
    }


def fill(settings: Settings, topic: str, write: Callable[[Any], bytes], records: int) -> None:
    with closing(KafkaAdminClient(bootstrap_servers=settings.kafka)) as admin:
        admin.create_topics({topic: {"num_partitions": 1, "replication_factor": 1}}, wait_for_metadata=True)
    producer = Producer({"bootstrap.servers": settings.kafka, "queue.buffering.max.messages": 0, "linger.ms": 50})
    values = [write(record(number)) for number in range(10_000)]
    for number in range(records):
        producer.produce(topic, values[number % len(values)])
    producer.flush()


def bridge(settings: Settings, section: ImpressionSection, records: int) -> None:
    with closing(KafkaLog(settings)) as log:
        relay = Relay(log, [section], from_start=True)
        relay.run(threading.Event(), drain=True)
    assert relay.counts["mapped"] == records, relay.summary()


def plain_loop(settings: Settings, section: ImpressionSection, records: int) -> None:
    schema = fastavro.parse_schema(SCHEMA)
    consumer = Consumer({"bootstrap.servers": settings.kafka, "group.id": settings.namespace})
    consumer.assign([TopicPartition(section.topic, 0, 0)])
    producer = Producer({"bootstrap.servers": settings.kafka, "queue.buffering.max.messages": 0})
    events, is_json = f"{settings.namespace}.events", section.format == "json"
    while records:
        for message in consumer.consume(min(records, 10_000), 1):
            value = message.value()
            ad = msgspec.json.decode(value) if is_json else fastavro.schemaless_reader(io.BytesIO(value[5:]), schema)
            campaign, arm = ad["item"]["name"], str(ad["creative"]["id"])
            event = {"type": "impression", "campaign": campaign, "id": ad["request_id"], "arm": arm, "ts": ad["at"]}
            producer.produce(events, msgspec.json.encode(event), campaign)
            records -= 1
        producer.poll(0)
    producer.flush()
    consumer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=500_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with common_servers() as servers, namespaces(servers) as delete, Registry() as registry:
        settings = Settings(kafka=servers.kafka, namespace=f"bench-{secrets.token_hex(4)}", partitions=4)
        try:
            for format, write in {"json": lambda ad: json.dumps(ad).encode(), "avro": registry.avro(SCHEMA)}.items():
                topic = f"{settings.namespace}.{format}"
                fill(settings, topic, write, options.records)
                section = ImpressionSection(topic=topic, format=format, schema_registry=registry.url, **PATHS)
                for contender in bridge, plain_loop:
                    rates = []
                    for _ in range(options.runs):
                        started = time.process_time()
                        contender(settings, section, options.records)
                        rates.append(options.records / (time.process_time() - started))
                    print(f"{format}, {contender.__name__}: {spread(rates)} records per CPU-second", flush=True)
        finally:
            delete(settings.namespace)


if __name__ == "__main__":
    main()
