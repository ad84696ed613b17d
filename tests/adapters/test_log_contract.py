"""What `Log` promises, on the twin and on Kafka through each reader."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from kafka import TopicPartition

from armwise.adapters.common import MAX_RECORD_BYTES
from armwise.adapters.kafka import KafkaLog
from armwise.adapters.memory import MemoryLog
from armwise.errors import ArmwiseError, Gap, Unavailable
from armwise.schema.events import now_ms
from armwise.storage.log import Span, home_of
from tests.adapters.reading import READERS, Member, append, changed, scanned
from tests.servers import wait_until


class AdministeredLog(KafkaLog):
    """Kafka, with the twin's three means of playing the administrator."""

    def __init__(self, settings, admin):
        super().__init__(settings)
        self.admin = admin

    def grow(self, topic, partitions):
        self.admin.create_partitions({topic: partitions})
        wait_until(lambda: len(self.spans(topic)) == partitions)

    def trim(self, topic, partition, start):
        self.admin.delete_records({TopicPartition(topic, partition): start})

    def delete(self, topic):
        self.admin.delete_topics([topic])
        wait_until(lambda: topic not in self.admin.list_topics())


@pytest.fixture(params=["twin", *READERS])
def log(request, opened):
    if request.param == "twin":
        return MemoryLog(partitions=2)
    settings = changed(request.getfixturevalue("settings"), partitions=2, kafka_client=request.param)
    log = opened(AdministeredLog(settings, request.getfixturevalue("admin")))
    log.ensure_topics()
    return log


without_reading = pytest.mark.parametrize("log", ["twin", "kafka-python"], indirect=True)


@without_reading
def test_the_checkpoint_topic_remembers_the_first_partition_count(log):
    assert log.spans(log.topics.events) == log.spans(log.topics.checkpoints) == {0: Span(0, 0), 1: Span(0, 0)}
    log.grow(log.topics.events, 3)
    assert log.ensure_topics() == 2


@without_reading
def test_a_deleted_checkpoint_topic_is_made_again_only_with_the_homes(log):
    log.grow(log.topics.events, 3)
    log.delete(log.topics.checkpoints)
    assert [log.ensure_topics(), log.ensure_topics(2), log.ensure_topics()] == [3, 2, 2]


@without_reading
def test_a_key_goes_to_its_campaigns_home(log, opened):
    publisher = opened(log.publisher())
    names = [f"campaign-{number}" for number in range(50)]
    sent = [publisher.send(log.topics.events, b"x", key=name.encode()) for name in names]
    assert [delivery.result().partition for delivery in sent] == [home_of(name, 2) for name in names]


@without_reading
def test_threads_share_a_publisher_and_each_keeps_its_order(log, opened):
    publisher = opened(log.publisher())

    def send(thread):
        sent = [publisher.send(log.topics.events, b"%d" % thread, partition=0) for _ in range(200)]
        return [delivery.result().offset for delivery in sent]

    with ThreadPoolExecutor(4) as pool:
        offsets = list(pool.map(send, range(4)))
    assert all(each == sorted(each) for each in offsets)
    assert sorted(np.concatenate(offsets)) == list(range(800))


@without_reading
def test_a_send_that_can_never_work_fails_for_good_and_the_next_one_works(log, opened):
    publisher, events = opened(log.publisher()), log.topics.events
    for topic, value, partition, message in [
        (events, bytes(MAX_RECORD_BYTES + 1), 0, "too large"),
        (events, b"x", 7, "no partition 7"),
        (events + "-absent", b"x", 0, "no topic"),
    ]:
        error = publisher.send(topic, value, partition=partition).exception()
        assert isinstance(error, ArmwiseError) and not isinstance(error, Unavailable)
        assert message in str(error)
    assert publisher.send(events, b"x", partition=0).result() == (0, 0)


def test_records_come_back_with_offsets_and_the_brokers_stamps(log, opened):
    before = now_ms()
    values = [b"a", None, b"", np.random.default_rng(0).bytes(MAX_RECORD_BYTES), b"z"]
    assert append(log, values, partition=1) == [0, 1, 2, 3, 4]
    member = opened(Member(log))
    assert member.read(5) == [value or b"" for value in values]
    assert {records.partition for records in member.records} == {1}
    assert np.concatenate([records.offsets for records in member.records]).tolist() == [0, 1, 2, 3, 4]
    assert all(before - 1000 < stamp < now_ms() + 1000 for records in member.records for stamp in records.stamps)
    assert member.records[-1].next_offset == 5
    assert log.spans(log.topics.events) == {0: Span(0, 0), 1: Span(0, 5)}


def test_a_scan_reads_just_its_range(log):
    append(log, [b"0", b"1", b"2", b"3"])
    assert scanned(log, 1, 3) == [b"1", b"2"]
    assert scanned(log, 2) == [b"2", b"3"]
    assert scanned(log, 4) == scanned(log, 2, 2) == scanned(log, partition=1) == []
    assert [*log.scan(log.topics.events, 0, 0, 3)][-1].next_offset == 3


def test_nothing_is_read_before_a_seek_and_a_seek_can_go_back(log, opened):
    append(log, [b"0", b"1", b"2"])
    member = opened(Member(log))
    subscription = member.subscription
    wait_until(lambda: subscription.poll(0.05) == [] and subscription.assignment() == {0, 1})
    assert subscription.poll(0.2) == []
    assert subscription.unpositioned() == {0, 1}
    subscription.seek(0, 1)
    subscription.seek(9, 0)
    assert subscription.unpositioned() == {1}
    assert member.read(2) == [b"1", b"2"]
    subscription.seek(0, 0)
    assert member.read(5)[2:] == [b"0", b"1", b"2"]


def test_a_waiting_poll_wakes_on_a_send(log, opened):
    member = opened(Member(log))
    member.until(lambda: member.partitions)
    sender = threading.Timer(0.1, append, [log, [b"late"]])
    sender.start()
    member.poll(timeout=600)  # longer than a test may run
    sender.join()
    assert member.values == [b"late"]


def test_a_backlog_comes_whole_in_polls_of_a_few_megabytes(log, opened):
    rng = np.random.default_rng(0)
    written = {partition: [rng.bytes(20_000) for _ in range(300)] for partition in (0, 1)}
    for partition, values in written.items():
        append(log, values, partition)
    member = opened(Member(log))
    member.read(600)
    for partition, values in written.items():
        assert [v for records in member.records if records.partition == partition for v in records.values] == values
    assert max(len(records.values) for records in member.records) * 20_000 < 4 << 20


def test_marks_reach_the_group_by_the_time_of_closing(log, opened):
    append(log, [b"0", b"1"])
    member = opened(Member(log))
    member.read(2)
    assert log.marks(log.topics.events, log.topics.group) == {}
    member.subscription.mark({0: 2})
    member.close()
    assert log.marks(log.topics.events, log.topics.group) == {0: 2}


def test_a_member_that_joins_takes_a_share_and_the_rest_stays_put(log, opened):
    first = opened(Member(log))
    for partition in (0, 1):
        append(log, [b"old"], partition)
    first.read(2)
    second = opened(Member(log, start=1))
    first.until(lambda: len(first.partitions) == len(second.partitions) == 1, second)
    (kept,), (moved,) = first.partitions, second.partitions
    for partition in (0, 1):
        append(log, [b"%d" % partition], partition)
    first.until(lambda: len(first.values) == 3 and second.values, second)
    assert (first.values[2:], second.values) == ([b"%d" % kept], [b"%d" % moved])

    second.close()
    first.until(lambda: first.partitions == {0, 1})
    assert first.gained[2:] == [moved]


def test_added_partitions_are_noticed_within_seconds(log, opened):
    member = opened(Member(log))
    member.until(lambda: member.partitions)
    log.grow(log.topics.events, 3)
    append(log, [b"new"], partition=2)
    member.until(lambda: member.values == [b"new"], timeout=15)
    assert sorted(member.gained) == [0, 1, 2]


@pytest.mark.parametrize("start", [1, 9], ids=["trimmed", "past the end"])
def test_a_position_outside_the_log_is_a_gap_until_a_seek_mends_it(log, opened, start):
    append(log, [b"0", b"1", b"2"])
    log.trim(log.topics.events, 0, 2)
    assert log.spans(log.topics.events)[0] == Span(2, 3)
    with pytest.raises(Gap, match=f"offset {start}"):
        scanned(log, start)
    member = opened(Member(log, start))
    for _ in range(2):
        with pytest.raises(Gap, match=f"offset {start}"):
            member.read(1)
    member.subscription.seek(0, 2)
    member.subscription.seek(1, 0)
    assert member.read(1) == [b"2"]


def test_a_deleted_topic_stays_deleted_and_a_new_one_has_another_id(log, opened):
    events = log.topics.events
    member, publisher = opened(Member(log)), opened(log.publisher())
    publisher.send(events, b"x", partition=0)
    member.read(1)
    old = log.topic_id(events)
    log.delete(events)
    publisher.send(events, b"x", partition=0)
    deadline = time.monotonic() + 0.5
    while time.monotonic() < deadline:
        with suppress(Gap):
            member.poll(0.05)
    for ask in (log.spans, log.topic_id):
        with pytest.raises(Gap, match="no topic"):
            ask(events)
    log.ensure_topics()
    assert log.topic_id(events) != old
