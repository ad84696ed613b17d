"""The reader on kafka-python. `_Consumer` holds every use of its private parts, each with its reason."""

import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from operator import attrgetter
from typing import Any

import numpy as np
from kafka import ConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata, TopicPartition, errors
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor

from armwise.adapters.common import outside_log
from armwise.adapters.kafka import reader
from armwise.adapters.kafka.batches import BoundedBatches, Budget
from armwise.adapters.kafka.connection import client_config, explain, is_passing
from armwise.config.settings import Settings
from armwise.errors import ArmwiseError
from armwise.storage.log import Records

_CLOSE_SECONDS = 1.5
_LOG_APPEND_TIME = 1
_offset, _timestamp = attrgetter("offset"), attrgetter("timestamp")


class PythonReader(reader.Reader):
    def __init__(self, settings: Settings, topic: str, group: str, partition: int | None = None) -> None:
        super().__init__(settings, topic, group, partition)
        self._gains = _Gains()
        self._joining: _Outcome | None = None
        self._marking: _Outcome | None = None
        self._broken: ArmwiseError | None = None
        try:
            self._consumer = _Consumer(
                **client_config(settings),
                group_id=group if partition is None else None,
                partition_assignment_strategy=[self._gains.assignor],
                session_timeout_ms=reader.SESSION_MS,
                heartbeat_interval_ms=reader.HEARTBEAT_MS,
                metadata_max_age_ms=reader.METADATA_MS,
                enable_auto_commit=False,
                auto_offset_reset="none",
                isolation_level="read_committed",
                fetch_max_wait_ms=250,  # an append ends the wait at once, but a seek has to sit it out
                fetch_max_bytes=reader.FETCH_BYTES,
                max_partition_fetch_bytes=reader.FETCH_BYTES,
                max_poll_records=sys.maxsize,  # with a cap, the next fetch leaves out the busy partition and stalls
                metrics_enabled=False,
            )
        except errors.KafkaError as error:
            raise explain(error, settings, topic) from None
        if partition is None:
            self._consumer.subscribe([topic], listener=self._gains)
            self._consumer.await_metadata()
        else:
            self._consumer.assign([TopicPartition(topic, partition)])

    def mark(self, offsets: Mapping[int, int]) -> None:
        marks = {TopicPartition(self._topic, number): OffsetAndMetadata(at, "", -1) for number, at in offsets.items()}
        with suppress(errors.KafkaError):
            self._marking = _Outcome(self._consumer.commit_async(marks))

    def close(self) -> None:
        if self._marking:
            self._marking.wait(_CLOSE_SECONDS)
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=_CLOSE_SECONDS * 1000)

    def _fetch(self, timeout: float) -> list[Records]:
        if self._broken:
            raise self._broken  # after a bad batch, the consumer would spin and ignore its timeout
        try:
            if self._joining:
                self._finish_joining(self._joining, timeout)
                return []
            return self._read(timeout)
        except _MustJoin:
            self._joining = _Outcome(self._consumer.join())
            return []
        except (errors.OffsetOutOfRangeError, errors.LogTruncationError) as error:
            where = next(iter(getattr(error, "divergent_offsets", None) or error.args[0]))
            raise outside_log(self._topic, where.partition, self._positions[where.partition]) from None
        except errors.GroupAuthorizationFailedError as error:
            raise explain(error, self._settings, f"group {self._group}") from None
        except Exception as error:
            # Each codec raises errors of its own.
            undecodable = errors.CorruptRecordError | errors.UnsupportedCodecError
            if isinstance(error, undecodable) or not isinstance(error, errors.KafkaError):
                self._broken = self._unreadable(type(error).__name__)
                raise self._broken from error
            if is_passing(error):
                return []
            raise explain(error, self._settings, self._topic) from None

    def _finish_joining(self, joining: "_Outcome", timeout: float) -> None:
        if joining.wait(timeout):
            self._joining = None
            held = {where.partition for where in self._consumer.assignment()}
            self._reassign(gained=self._gains.take() & held, lost=self._owned - held)
            if joining.future.failed():
                raise joining.future.exception

    def _read(self, timeout: float) -> list[Records]:
        if self._moved:
            self._restart()
        self._consumer.budget.renew()
        fetched = self._consumer.poll(timeout_ms=timeout * 1000)
        found = []
        for where, position in self._consumer.positions().items():
            if records := fetched.get(where):
                found.append(_columns(where.partition, records, position))
            elif position > self._positions.get(where.partition, position):
                found.append(reader.no_records(where.partition, position))
        if any(
            records.next_offset < (self._consumer.highwater(TopicPartition(self._topic, records.partition)) or 0)
            for records in found
        ):
            self._consumer.prefetch()
        return found

    def _restart(self) -> None:
        self._moved = False
        for where, current in self._consumer.positions().items():
            # Even a paused partition needs a position, or the consumer looks for one in the group.
            if current != (position := self._positions.get(where.partition, 0)):
                self._consumer.seek(where, position)
            if where.partition in self._positions:
                self._consumer.resume(where)
            else:
                self._consumer.pause(where)


def _columns(partition: int, records: list[Any], next_offset: int) -> Records:
    first, count = records[0].offset, len(records)
    if records[-1].offset - first == count - 1:
        offsets = np.arange(first, first + count, dtype=np.int64)
    else:
        offsets = np.fromiter(map(_offset, records), np.int64, count)
    stamps = np.fromiter(map(_timestamp, records), np.int64, count)
    stamps = reader.capped(stamps, lambda index: records[index].timestamp_type == _LOG_APPEND_TIME)
    return Records(partition, [record.value or b"" for record in records], offsets, stamps, next_offset)


class _Outcome:
    """Lets this thread wait for one of kafka-python's futures."""

    def __init__(self, future: Any) -> None:
        self.future = future
        ended = threading.Event()
        future.add_both(lambda _: ended.set())
        self.wait = ended.wait


class _Gains(ConsumerRebalanceListener):  # type: ignore[misc]
    """Collects the partitions that a join adds, among them any that were lost and are given back."""

    def __init__(self) -> None:
        self.assignor = CooperativeStickyAssignor()
        self._partitions: set[int] = set()

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        self._partitions |= {where.partition for where in assigned}

    def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        """The assignment tells what is gone."""

    def on_partitions_lost(self, lost: set[TopicPartition]) -> None:
        self.assignor.member_assignment = None  # or an evicted member would claim partitions that others now own

    def take(self) -> set[int]:
        taken, self._partitions = self._partitions, set()
        return taken


class _MustJoin(Exception):
    """Raised by `_Consumer.poll`: call `join`, and poll again only once that has ended."""


class _Consumer(KafkaConsumer):  # type: ignore[misc]
    def __init__(self, **config: Any) -> None:
        super().__init__(**config)
        # A join inside poll() is dropped when the poll times out, which wedges the member or restarts the rebalance.
        self._coordinator.ensure_active_group = self._refuse_to_join
        # A fetch sent while a reply lies unread leaves out the busy partitions, and holds them up while it waits.
        fetcher, fetchable = self._fetcher, self._fetcher._fetchable_partitions
        fetcher._fetchable_partitions = lambda: [] if fetcher._completed_fetches else fetchable()
        # It would unpack a whole fetch at once, which may be gigabytes.
        self.budget = budget = Budget()
        unpack = fetcher.PartitionRecords
        fetcher.PartitionRecords = lambda offset, where, records, **options: unpack(
            offset, where, BoundedBatches(records, offset, budget), **options
        )

    def await_metadata(self) -> None:
        """Learn the topic's partitions first, or the first join hands out none."""
        _Outcome(self._cluster.request_update()).wait(1)

    def join(self) -> Any:
        """Join the group on the I/O thread, for as long as that takes."""
        self._coordinator.request_rejoin()
        return self._manager.call_soon(self._coordinator.ensure_active_group_async)

    def prefetch(self) -> None:
        """Have the next fetch under way while the caller works, which a poll that had to wait does not."""
        self._fetcher.send_fetches()

    def positions(self) -> dict[TopicPartition, int]:
        """Each partition's position, or -1. The public position() can block, and visits every partition."""
        return {
            where: state.position.offset if state.position else -1
            for where, state in self._subscription.assignment.items()
        }

    def _refuse_to_join(self, timeout_ms: float | None = None) -> None:
        raise _MustJoin
