"""Rare sequences of faults, on the twins, where they can be staged exactly."""

import struct
import threading
from concurrent.futures import Future
from contextlib import closing

import numpy as np
import pytest

from armwise.adapters.memory import MemoryLog, MemoryStore
from armwise.errors import ArmwiseError, Unavailable
from armwise.schema import limits
from armwise.schema.events import Configure, Forwarded, encode, now_ms
from armwise.schema.rejected import Origin, Rejected
from armwise.storage import layout
from armwise.storage.log import Records
from armwise.storage.view import View, has_owner
from armwise_app.steering.changes import Steering
from armwise_consumer.recovery.loss import accept_loss
from armwise_consumer.recovery.reading import PartitionReader
from armwise_consumer.runtime import checkpointer, lease
from armwise_consumer.runtime.backlog import Backlog
from armwise_consumer.runtime.consumer import Consumer
from armwise_consumer.runtime.partition import Outgoing
from armwise_consumer.runtime.retry import Retry
from armwise_consumer.runtime.writer import KafkaWriter
from tests.consumer.pipeline import Pipeline, click, impression
from tests.servers import wait_until


@pytest.fixture
def twins():
    return Pipeline(MemoryLog(partitions=2), MemoryStore())


def recreate_events(twins):
    twins.log.delete(twins.log.topics.events)
    twins.log.ensure_topics()
    return accept_loss(twins.log, twins.store)


def read_saved(store, partition):
    return PartitionReader(store, partition).saved(View(store).head(partition))


def trim(log):
    for partition, span in log.spans(log.topics.events).items():
        log.trim(log.topics.events, partition, span.end)


def test_a_rebuild_goes_to_redis_in_portions_and_survives_a_crash_between_them(twins, monkeypatch):
    monkeypatch.setattr(lease, "_PORTION_BYTES", 100)
    twins.send(*(impression(str(i), campaign=f"c{i % 9}") for i in range(90)), click("early"))
    counters = twins.drain()
    trim(twins.log)

    class Crashing(MemoryStore):
        writes_left = 4

        def commit(self, *arguments):
            self.writes_left -= 1
            if self.writes_left == 0:
                raise KeyboardInterrupt
            return super().commit(*arguments)

    after = Pipeline(twins.log, Crashing())
    with pytest.raises(KeyboardInterrupt):
        after.drain()
    assert after.counters() == {}
    assert after.drain() == counters
    assert after.campaigns() == twins.campaigns()


def test_leaving_in_the_middle_of_a_rebalance_leaves_no_partition_looking_owned(twins):
    with closing(Consumer(twins.log, twins.store)) as first:
        assert first.drain()
        with closing(Consumer(twins.log, twins.store)):  # it is given a partition, and never gets to take it
            first.step()
            first.leave()
    assert [has_owner(head) for head in View(twins.store).heads().values()] == [False, False]


def test_a_poll_of_very_short_lines_is_cut_by_their_number():
    offsets = np.arange(40)
    backlog = Backlog([Records(0, [b"x\n" * 50_000] * 40, offsets, offsets, 40)])
    sizes = []
    while backlog:
        sizes.append(len(backlog.next().values))
    assert sum(sizes) == 40 and max(sizes) <= 3


def test_a_huge_poll_is_applied_in_slices():
    offsets = np.arange(0, 200, 2)
    backlog = Backlog([Records(0, [b"x" * 900_000] * 100, offsets, offsets, 205)])
    slices = [backlog.next() for _ in iter(lambda: bool(backlog), False)]
    assert max(len(part.values) for part in slices) == 5
    assert np.concatenate([part.offsets for part in slices]).tolist() == offsets.tolist()
    assert [part.next_offset for part in slices] == [*(part.offsets[0] for part in slices[1:]), 205]


def test_a_padded_click_waits_without_its_padding(twins):
    twins.send(click("1", padding="x" * 100_000))
    twins.drain()
    assert [len(waiting.line) < 100 for waiting in read_saved(twins.store, twins.home).waiting_events()] == [True]


def test_waiting_clicks_outlive_a_recreated_topic(twins):
    twins.send(click("1"))
    twins.drain()
    recreate_events(twins)
    twins.send(click("2"))
    twins.drain()
    twins.send(impression("1"), impression("2"))
    assert twins.drain() == {"received": 4, "impressions": 2, "clicks": 2}


def test_offsets_that_a_truncation_frees_are_forwarded_again(twins):
    away = 1 - twins.home
    twins.drain()
    header = Forwarded(away, struct.pack("<qqq", 8, 0, now_ms()), twins.log.topic_id(twins.log.topics.events))
    twins.send(encode(header), impression("before"))  # forwarded from an offset that is then truncated away
    head = View(twins.store).head(away)
    head.offset = 9
    twins.store.commit(away, None, "edited", [("SET", layout.HEAD, [layout.write_head(head)])])
    assert accept_loss(twins.log, twins.store)
    twins.send(impression("after"), partition=away)
    assert twins.drain() == {"received": 2, "impressions": 2}


def test_a_header_from_another_topic_holds_nothing_back(twins):
    away = 1 - twins.home
    twins.send(encode(Forwarded(away, struct.pack("<qqq", 10**9, 0, now_ms()), "another")), impression("1"))
    twins.send(impression("2"), partition=away)
    assert twins.drain() == {"received": 3, "impressions": 2, "invalid": 1}


def test_a_backup_from_before_a_loss_gives_way_to_the_checkpoint(twins):
    twins.send(impression("1"))
    twins.drain()
    backup = MemoryStore()
    backup.homes(twins.homes)
    for partition in range(twins.homes):
        saved = read_saved(twins.store, partition)
        backup.commit(partition, None, "old", [*saved.writes(), ("SET", layout.HEAD, [layout.write_head(saved.head)])])
    twins.send(impression("2"))
    twins.drain()
    recreate_events(twins)
    assert Pipeline(twins.log, backup).drain() == {"received": 2, "impressions": 2}


def test_a_deleted_checkpoint_topic_is_filled_again_and_keeps_the_homes(twins):
    twins.send(*(impression("1", campaign=f"c{i}") for i in range(9)))
    twins.drain()
    twins.log.grow(twins.log.topics.events, 5)
    twins.log.delete(twins.log.topics.checkpoints)
    counters = twins.drain()
    trim(twins.log)
    after = Pipeline(twins.log, MemoryStore())
    assert (after.homes, after.drain(), after.campaigns()) == (2, counters, twins.campaigns())


def test_checkpoints_are_found_after_partitions_are_added_to_their_topic(twins):
    twins.log.grow(twins.log.topics.events, 5)
    twins.send(impression("1"), b"junk", partition=4)
    counters = twins.drain()
    twins.log.grow(twins.log.topics.checkpoints, 5)
    trim(twins.log)
    assert Pipeline(twins.log, MemoryStore()).drain() == counters


@pytest.mark.parametrize(("campaigns", "due"), [(10, True), (10_000, False)])
def test_many_campaigns_space_checkpoints_out_even_with_no_open_impression(twins, monkeypatch, campaigns, due):
    twins.steer(*(Configure(str(number)) for number in range(campaigns)))
    twins.drain()
    retry, topic = Retry(threading.Event()), twins.log.topics.events
    held = lease.Lease(0, twins.store, KafkaWriter(twins.log, twins.homes, retry), retry)
    held.take(twins.log, twins.homes, twins.log.topic_id(topic), twins.log.spans(topic)[0])
    monkeypatch.setattr(checkpointer, "now_ms", lambda: held.head.checkpoint_time + 61_000)
    assert held.checkpoints.is_due() == due


def test_missing_counts_are_damage(twins):
    twins.send(impression("1"))
    twins.drain()
    twins.store.commit(twins.home, None, "edited", [("UNLINK", layout.RECENT + "suv", ())])
    with pytest.raises(ArmwiseError, match="damaged"):
        twins.drain()


def test_a_change_that_the_consumer_rejects_is_an_error(twins, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ARMS", 2)
    twins.send(impression("1", "junk"))
    twins.configure(arms=["A"])
    stop = threading.Event()
    with closing(Consumer(twins.log, twins.store, stop)) as consumer:
        (running := threading.Thread(target=consumer.run)).start()
        try:
            wait_until(twins.counters, "the junk arm")
            with pytest.raises(ArmwiseError, match="did not take the change"):
                Steering(twins.log, twins.store).send([Configure("suv", add=["B"])], "Added.")
        finally:
            stop.set()
            running.join()


def test_after_an_outage_all_that_failed_is_sent_again_at_once(twins, monkeypatch, caplog):
    working, failed = twins.log.publisher(), Future()
    failed.set_exception(Unavailable("Kafka is away"))
    outcomes = iter([failed] * 300)

    class Flaky:
        def send(self, *arguments, **options):
            return next(outcomes, None) or working.send(*arguments, **options)

    monkeypatch.setattr(twins.log, "publisher", Flaky)
    writer = KafkaWriter(twins.log, twins.homes, Retry(threading.Event()))
    rejected = [Rejected.of(b"junk", "invalid", "not JSON", "", Origin("t", 0, offset, 0)) for offset in range(200)]
    writer.send(0, Outgoing([], rejected))
    writer.flush()
    assert sorted(record["origin"]["offset"] for record in twins.rejected()) == list(range(200))
    assert caplog.text.count("waiting") == 1


def test_a_partition_that_has_lost_only_its_head_is_counted_again_from_nothing(twins):
    twins.send(*(impression(str(i)) for i in range(5000)), click("1"), click("early"))
    with closing(Consumer(twins.log, twins.store)) as consumer:
        assert consumer.drain()
    counters = twins.counters()
    twins.store.commit(twins.home, None, "edited", [("UNLINK", layout.HEAD, ())])
    assert twins.drain() == twins.drain() == counters
    assert twins.arms() == {"A": (5000, 1)}


def test_after_a_loss_no_model_claims_an_offset_of_the_old_log(twins):
    for number in range(5):
        twins.send(impression(str(number)))
    twins.drain()
    assert twins.model().offset == 5
    recreate_events(twins)
    assert twins.model().offset == 0
