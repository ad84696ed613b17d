"""What `KafkaLog` does that a twin cannot show. Most tests pin a way in which a client goes wrong if left to itself."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import confluent_kafka
import pytest
from kafka import KafkaProducer
from kafka.admin import ConfigResource

from armwise.adapters.kafka import KafkaLog
from armwise.errors import ArmwiseError, Unavailable
from armwise.schema.events import now_ms
from armwise.storage.log import Span
from tests.adapters.failing import refusal
from tests.adapters.reading import READERS, Member, append, changed, scanned
from tests.servers import free_port, wait_until
from tests.servers.process import HOST


@pytest.fixture
def log(settings, reader, opened):
    log = opened(KafkaLog(changed(settings, partitions=1, kafka_client=reader)))
    log.ensure_topics()
    return log


def config_of(admin, topic):
    found = admin.describe_configs([ConfigResource("topic", topic)])["topic"][topic]
    return {key: entry["value"] for key, entry in found.items()}


def test_many_can_create_the_topics_at_once_and_use_them_straight_away(settings, admin, opened):
    logs = [opened(KafkaLog(changed(settings, retention="2d", partitions=3))) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda log: (log.ensure_topics(), len(append(log, [b"x"], 2))), logs)) == [(3, 1)] * 4
    events, rejected, checkpoints = (config_of(admin, topic) for topic in logs[0].topics[:3])
    assert events["message.timestamp.type"] == "LogAppendTime"
    assert events["retention.ms"] == rejected["retention.ms"] == "172800000"
    assert events["segment.ms"] == rejected["segment.ms"] == "86400000"
    assert (checkpoints["cleanup.policy"], checkpoints["segment.ms"]) == ("compact", "3600000")


def test_an_existing_topic_gets_the_brokers_stamps_and_earlier_ones_are_capped(settings, reader, admin, opened):
    log = opened(KafkaLog(changed(settings, kafka_client=reader)))
    events, soon = log.topics.events, now_ms() + 600_000
    admin.create_topics({events: {"num_partitions": 2, "configs": {"retention.ms": "-1"}}}, wait_for_metadata=True)
    with KafkaProducer(bootstrap_servers=settings.kafka) as producer:
        for stamp in (1234, soon):
            producer.send(events, b"x", partition=0, timestamp_ms=stamp)
    assert log.ensure_topics() == 2
    wait_until(lambda: config_of(admin, events).get("message.timestamp.type") == "LogAppendTime")
    assert config_of(admin, events)["retention.ms"] == "-1"
    past, capped = (stamp for records in log.scan(events, 0, 0, 2) for stamp in records.stamps)
    assert past == 1234 and soon - 600_000 <= capped <= now_ms()


def test_a_compacted_events_topic_is_refused(settings, admin, opened):
    log = opened(KafkaLog(settings))
    admin.create_topics({log.topics.events: {"configs": {"cleanup.policy": "compact,delete"}}}, wait_for_metadata=True)
    with pytest.raises(ArmwiseError, match="is compacted"):
        log.ensure_topics()


def test_a_checkpoint_topic_that_expires_its_records_gets_a_warning(settings, admin, opened, caplog):
    log = opened(KafkaLog(settings))
    admin.create_topics(list(log.topics[:3]), wait_for_metadata=True)
    log.ensure_topics()
    assert f"{log.topics.checkpoints} will lose" in caplog.text


def test_the_brokers_stamps_stand_even_if_our_clock_is_behind(log, monkeypatch):
    monkeypatch.setattr("armwise.adapters.kafka.reader.now_ms", lambda: 5)
    append(log, [b"x"])
    assert next(log.scan(log.topics.events, 0, 0, 1)).stamps[0] > 5


def test_every_codec_is_read(log, settings):
    codecs = ["none", "gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        producer = confluent_kafka.Producer({"bootstrap.servers": settings.kafka, "compression.type": codec})
        producer.list_topics(log.topics.events)
        producer.produce(log.topics.events, codec * 1000, headers={"from": "elsewhere"})
        assert producer.flush(30) == 0
    assert scanned(log) == [codec.encode() * 1000 for codec in codecs]


def test_only_committed_transactions_are_read(log, settings, opened):
    events = log.topics.events
    producer = opened(KafkaProducer(bootstrap_servers=settings.kafka, transactional_id=settings.namespace))
    producer.init_transactions()

    def begin(value):
        producer.begin_transaction()
        producer.send(events, value).get()

    begin(b"aborted")
    producer.abort_transaction()
    begin(b"committed")
    producer.commit_transaction()
    begin(b"open")
    append(log, [b"hidden"])
    member = opened(Member(log))
    member.until(lambda: member.records and member.records[-1].next_offset == 4)
    assert member.values == scanned(log) == [b"committed"]
    assert [offset for records in member.records for offset in records.offsets] == [2]
    assert log.spans(events) == {0: Span(0, 6)}

    producer.abort_transaction()
    member.until(lambda: member.records[-1].next_offset == 7)
    assert member.values == scanned(log) == [b"committed", b"hidden"]
    assert [(records.values, records.next_offset) for records in log.scan(events, 0, 6, 7)] == [([], 7)]


def test_polls_that_never_wait_still_join(log, opened):
    """Left to itself, kafka-python drops a join that outlasts its poll."""
    member = opened(Member(log))
    append(log, [b"x"])
    wait_until(lambda: member.poll(0) or member.values, "a record", timeout=20)


@pytest.mark.parametrize("order", [READERS, READERS[::-1]], ids=lambda order: f"{order[0]} leads")
def test_both_readers_share_a_group_through_added_partitions(settings, admin, opened, order):
    """New metadata during short polls is what wedges kafka-python."""
    logs = [opened(KafkaLog(changed(settings, partitions=2, kafka_client=reader))) for reader in order]
    logs[0].ensure_topics()
    first = opened(Member(logs[0]))
    first.until(lambda: first.partitions)
    second = opened(Member(logs[1]))
    first.until(lambda: len(first.partitions) == len(second.partitions) == 1, second)
    before = first.partitions, second.partitions
    admin.create_partitions({logs[0].topics.events: 4})
    first.until(lambda: len(first.partitions) == len(second.partitions) == 2, second)
    assert first.partitions | second.partitions == {0, 1, 2, 3}
    assert before[0] < first.partitions and before[1] < second.partitions


def test_rebalances_under_a_backlog_neither_skip_nor_repeat(settings, reader, opened):
    log = opened(KafkaLog(changed(settings, kafka_client=reader)))
    log.ensure_topics()
    member, publisher, done = opened(Member(log)), opened(log.publisher()), threading.Event()
    positions = {}

    def come_and_go():
        try:
            for _ in range(3):
                visitor = Member(log)
                visitor.until(lambda visitor=visitor: visitor.partitions)
                visitor.close()
        finally:
            done.set()

    with ThreadPoolExecutor(1) as pool:
        visits = pool.submit(come_and_go)
        while not done.is_set():
            for partition in [0, 1, 2, 3] * 10:
                publisher.send(log.topics.events, b"x", partition=partition)
            for records in member.subscription.poll(0.01):
                assert records.offsets.tolist() == list(range(positions[records.partition], records.next_offset))
                positions[records.partition] = records.next_offset
            for partition in member.subscription.unpositioned():
                member.subscription.seek(partition, positions.setdefault(partition, 0))
            time.sleep(0.005)
        visits.result()
    assert any(positions.values())


def test_a_forked_child_connects_afresh(settings):
    script = (
        "import os, sys; from armwise.adapters.kafka import KafkaLog; from armwise.config.settings import Settings\n"
        "log = KafkaLog(Settings(kafka=sys.argv[1], namespace=sys.argv[2], partitions=1)); log.ensure_topics()\n"
        "if os.fork(): sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))\n"
        "print(log.publisher().send(log.topics.events, b'x').result().offset)"
    )
    command = [sys.executable, "-W", "ignore", "-c", script, settings.kafka, settings.namespace]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, "0\n", "")


def test_a_missing_confluent_is_an_error_only_when_asked_for(settings, opened, monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    log = opened(KafkaLog(changed(settings, partitions=1)))
    log.ensure_topics()
    append(log, [b"x"])
    assert opened(Member(log)).read(1) == [b"x"]
    assert "pip install confluent-kafka" in refusal(Member, KafkaLog(changed(settings, kafka_client="confluent")))


def test_no_broker_gives_one_line_that_says_where_and_leaves_no_thread(settings, caplog):
    address = f"{HOST}:{free_port()}"
    log, threads = KafkaLog(changed(settings, kafka=address)), set(threading.enumerate())
    publisher = log.publisher()
    calls = [
        log.ensure_topics,
        lambda: Member(log),
        lambda: scanned(log),
        lambda: [publisher.send(log.topics.events, b"x") for _ in range(100)][-1].result(),
    ]
    with ThreadPoolExecutor(len(calls)) as pool:
        for message in pool.map(lambda call: refusal(call, kind=Unavailable), calls):
            assert f"cannot reach Kafka at {address}" in message
    assert set(threading.enumerate()) <= threads
    assert not caplog.records


def test_one_dead_bootstrap_server_is_no_obstacle(settings, opened):
    assert opened(KafkaLog(changed(settings, kafka=f"{HOST}:{free_port()}, {settings.kafka}"))).ensure_topics() == 4
