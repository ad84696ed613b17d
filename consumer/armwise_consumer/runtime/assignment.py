"""The partitions that the consumer group has given this process, each with its lease and its place in the log."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from armwise.errors import Gap
from armwise.storage.log import Log, Records, Span, Subscription
from armwise.storage.store import Store
from armwise_consumer.recovery import gaps
from armwise_consumer.recovery.checkpoint import CheckpointTopic
from armwise_consumer.runtime.backlog import Backlog, part
from armwise_consumer.runtime.lease import Fenced, Lease
from armwise_consumer.runtime.retry import Retry
from armwise_consumer.runtime.writer import KafkaWriter

logger = logging.getLogger("armwise")

_GLANCE_S = 0.01  # after a large poll, how long to wait for more before committing
_PARKED_S = 30.0  # how long a revoked partition stays in memory, in case the rebalance gives it back


class Assignment:
    def __init__(self, log: Log, store: Store, homes: int, writer: KafkaWriter, retry: Retry) -> None:
        self._log, self._store, self._homes, self._writer, self._retry = log, store, homes, writer, retry
        self._topic = log.topics.events
        self.topic_id, self._cluster_id = log.topic_id(self._topic), log.cluster_id()
        self._subscription: Subscription = log.subscribe(self._topic, log.topics.group)
        self.leases: dict[int, Lease] = {}
        self.backlog = Backlog([])
        self._parked: dict[int, tuple[Lease, float]] = {}
        self._rereading: set[int] = set()  # partitions whose next record should be the last one counted

    def poll(self, timeout: float, *, check_topic: bool) -> Iterator[tuple[Lease, Records]]:
        """The records that have come, in slices. Those that the caller does not take come first next time."""
        if not self.backlog:
            self.backlog = Backlog(self._poll(timeout if self.backlog.is_small else min(timeout, _GLANCE_S)))
        if check_topic:
            self._check_topic()
        self._follow_group()
        while self.backlog:
            records = self.backlog.next()
            if (lease := self.leases.get(records.partition)) and (uncounted := self._uncounted(lease, records)):
                yield lease, uncounted

    @contextmanager
    def dropped_if_fenced(self, lease: Lease) -> Iterator[None]:
        """Let go of the partition if it turns out to have another owner. If still assigned, it is loaded again."""
        try:
            yield
        except Fenced:
            logger.info("partition %d: it has another owner, or Redis lost writes; letting go of it", lease.number)
            del self.leases[lease.number]

    def each(self, action: Callable[[Lease], None], leases: Iterable[Lease] | None = None) -> None:
        """Act on some leases, or on all."""
        for lease in list(self.leases.values() if leases is None else leases):
            with self.dropped_if_fenced(lease):
                action(lease)

    def mark(self) -> None:
        """Tell Kafka the offsets too. Only lag tools read them, and a mark lost to a rebalance is soon made again."""
        if self.leases:
            self._subscription.mark({number: lease.committed for number, lease in self.leases.items()})

    def spans(self) -> dict[int, Span]:
        try:
            return self._retry(self._log.spans, self._topic)
        except Gap:
            raise gaps.gap(gaps.recreated(self._topic)) from None

    def leave(self) -> None:
        """Commit, and let go of every partition."""
        while self._parked:  # until another consumer takes them, these too look as if one were at work on them
            number, (lease, _) = self._parked.popitem()
            self.leases[number] = lease
        self.each(partial(Lease.commit, leaving=True))
        self.mark()
        self.leases.clear()

    def close(self) -> None:
        self._subscription.close()

    def _poll(self, timeout: float) -> list[Records]:
        try:
            return self._subscription.poll(timeout)
        except Gap:
            # Name the cause. There may be none, if only the record that was being read again has gone.
            self._check_topic()
            self._position(list(self.leases))
            return []

    def _follow_group(self) -> None:
        """Hold a lease on just the assigned partitions."""
        assigned, now = self._subscription.assignment(), time.monotonic()
        self._parked = {number: held for number, held in self._parked.items() if now - held[1] < _PARKED_S}
        for number in self.leases.keys() - assigned:
            self.each(Lease.commit, [self.leases[number]])
            if lease := self.leases.pop(number, None):
                self._parked[number] = lease, now
        if unpositioned := self._subscription.unpositioned() | assigned - self.leases.keys():
            self._position(sorted(unpositioned))

    def _position(self, numbers: list[int]) -> None:
        """Read these partitions on from their committed state, loading it where memory does not have it."""
        for number in self._parked.keys() & numbers:
            self.leases[number], _ = self._parked.pop(number)
        self.each(Lease.commit, [self.leases[number] for number in numbers if number in self.leases])

        self._retry(self._store.homes, self._homes)  # an emptied Redis has forgotten it
        self._retry(self._store.upgrade)
        spans = self.spans()
        for number in numbers:
            if number not in self.leases:
                self._take(number, spans[number])
        spans = self.spans()  # the last owners may have read on until they were fenced
        for number in self.leases.keys() & numbers:
            self._seek(self.leases[number], spans[number])
        self._retry(self._store.cluster, self._cluster_id)  # only now is it sure that Redis has counted this log

    def _take(self, number: int, span: Span) -> None:
        def take(lease: Lease) -> None:
            lease.take(self._log, self._homes, self.topic_id, span)
            if lease.head.was_just_migrated:  # the audit needs a checkpoint to start from
                lease.checkpoint(self._retry(CheckpointTopic.of, self._log, self._homes))

        self.leases[number] = Lease(number, self._store, self._writer, self._retry)
        try:
            self.each(take, [self.leases[number]])
        except BaseException:
            del self.leases[number]
            raise

    def _seek(self, lease: Lease, span: Span) -> None:
        """Go back to the last record that was counted, so as to see that the log still has it."""
        number, head = lease.number, lease.head
        if cause := gaps.find_gap(self._topic, self.topic_id, number, span, head):
            raise gaps.gap(cause)
        self.backlog.drop(number)
        self._rereading.discard(number)
        if head.last_record and head.last_record[0] >= span.start:
            self._rereading.add(number)
            self._subscription.seek(number, head.last_record[0])
        else:
            self._subscription.seek(number, head.offset)

    def _uncounted(self, lease: Lease, records: Records) -> Records | None:
        if lease.number not in self._rereading:
            return records
        if not records.values:
            return None
        if lease.head.last_record != gaps.identify(records, 0):
            raise gaps.gap(gaps.rewritten(self._topic, lease.number, int(records.offsets[0])))
        self._rereading.remove(lease.number)
        return part(records, 1, len(records.values))

    def _check_topic(self) -> None:
        try:
            same = self._retry(self._log.topic_id, self._topic) == self.topic_id
        except Gap:
            same = False
        if not same:
            raise gaps.gap(gaps.recreated(self._topic))
