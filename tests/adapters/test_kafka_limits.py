"""Records that unpack to far more than they weigh, clocks that are off, and brokers that refuse a setting."""

import json
import subprocess
import sys
import time

import pytest
from kafka import KafkaProducer

from armwise.adapters.kafka import KafkaLog, batches
from armwise.adapters.kafka import admin as admin_module
from armwise.storage.log import MAX_VALUE_BYTES, OVERSIZED
from tests.adapters.failing import retry
from tests.adapters.reading import Member, append, changed, scanned

# Prints the size of each value, and then how much the reading added to the peak of memory.
READ = """
import json, sys
from pathlib import Path
from armwise.adapters.kafka import KafkaLog, confluent_reader
from armwise.config.settings import Settings
peak = lambda: 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
log = KafkaLog(Settings(kafka=sys.argv[1], namespace=sys.argv[2], kafka_client=sys.argv[3]))
before = peak()
sizes = [len(value) for records in log.scan(log.topics.events, 0, 0, 1000) for value in records.values]
print(json.dumps([sizes, peak() - before]))
"""


@pytest.fixture
def log(settings, reader, opened):
    log = opened(KafkaLog(changed(settings, partitions=1, kafka_client=reader)))
    log.ensure_topics()
    return log


def send_batch(settings, codec, values):
    limits = {"max_request_size": 1 << 30, "batch_size": 1 << 30, "linger_ms": 10_000}
    with KafkaProducer(bootstrap_servers=settings.kafka, compression_type=codec, **limits) as producer:
        sent = [producer.send(f"{settings.namespace}.events", value, partition=0) for value in values]
        producer.flush()
        for delivery in sent:
            delivery.get()


def read_elsewhere(settings, reader):
    command = [sys.executable, "-c", READ, settings.kafka, settings.namespace, reader]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=100).stdout)


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])
def test_only_a_record_that_unpacks_past_the_limit_is_handed_on_as_unreadable(settings, log, opened, codec):
    largest, larger = bytes(MAX_VALUE_BYTES), bytes(MAX_VALUE_BYTES + 1)
    send_batch(settings, codec, [b"a", larger, b"b"])
    send_batch(settings, codec, [b"c", larger, *[largest] * 4, b"d"])  # more than one poll unpacks
    append(log, [b"next"])
    expected = [b"a", OVERSIZED, b"b", b"c", OVERSIZED, *[largest] * 4, b"d", b"next"]
    member = opened(Member(log))
    assert list(map(hash, member.read(11))) == list(map(hash, expected))
    assert [offset for records in member.records for offset in records.offsets] == list(range(11))
    assert scanned(log, start=9) == [b"d", b"next"]


def test_the_end_of_a_batch_that_is_past_its_limit_is_one_unreadable_record(settings, opened, monkeypatch):
    monkeypatch.setattr(batches, "UNPACKED_AT_ONCE", 1500)
    monkeypatch.setattr(batches, "MAX_BATCH_BYTES", 2500)
    log = opened(KafkaLog(changed(settings, kafka_client="kafka-python")))
    log.ensure_topics()
    send_batch(settings, "zstd", [bytes(1000)] * 5)
    append(log, [b"next"])
    assert scanned(log) == [bytes(1000), bytes(1000), OVERSIZED, b"next"]


def test_a_fetch_of_several_huge_records_is_read_in_bounded_memory(settings, log, reader):
    for _ in range(3):
        send_batch(settings, "zstd", [bytes(90 << 20)])
    append(log, [b"next"])
    sizes, growth = read_elsewhere(settings, reader)
    assert sizes == [len(OVERSIZED)] * 3 + [4]
    assert growth < 90 << 20


def test_a_clock_that_is_hours_fast_can_write_to_every_topic(settings, admin, opened, monkeypatch):
    made_by_hand, made_by_armwise = (
        opened(KafkaLog(changed(settings, namespace=settings.namespace + n))) for n in "ab"
    )
    admin.create_topics(list(made_by_hand.topics[:3]), wait_for_metadata=True)
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + 7200)
    for log in made_by_hand, made_by_armwise:
        log.ensure_topics()
        assert [retry(append, log, [b"x"], 0, topic) for topic in log.topics[:3]] == [[0]] * 3


def test_a_service_that_refuses_a_topics_tuning_gets_the_topic_without_it(settings, opened, monkeypatch, caplog):
    monkeypatch.setitem(admin_module._COMPACT_SOON, "segment.ms", -5)
    log = opened(KafkaLog(settings))
    assert log.ensure_topics() == 4
    assert f"created {log.topics.checkpoints} with only cleanup.policy, message.timestamp.type set" in caplog.text
