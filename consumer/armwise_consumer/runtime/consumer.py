"""The commit loop: poll, apply, commit, for whichever partitions the group gives this process."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial

from armwise.errors import Gap
from armwise.schema.events import now_ms
from armwise.storage import layout
from armwise.storage.homes import fix_homes
from armwise.storage.layout import Head
from armwise.storage.log import Log, Records, Span
from armwise.storage.store import Store
from armwise.storage.view import View
from armwise_consumer.recovery import gaps
from armwise_consumer.recovery.checkpoint import CheckpointTopic
from armwise_consumer.runtime.backlog import Backlog, part
from armwise_consumer.runtime.lease import Fenced, Lease
from armwise_consumer.runtime.partition import identify
from armwise_consumer.runtime.retry import Retry
from armwise_consumer.runtime.writer import Outbox

logger = logging.getLogger("armwise")

_CHORES_EVERY_S = layout.HEARTBEAT_MS / 1000
_GLANCE_S = 0.01  # after a large poll, how long to wait for more before committing
_WORK_PER_COMMIT, _LONGEST_SPACING_S = 8, 4.0
_MOST_UNCOMMITTED = 1_000_000  # events; a commit needs some 150 bytes for each, which the heap may then keep
_SHELVES_EVERY_S = 60.0
_STUCK_S = 10.0
_PARKED_S = 30.0  # how long a revoked partition stays in memory, in case the rebalance gives it back
_QUICK_CHECKPOINT = 4_000_000  # open impressions that can be copied without holding up a shutdown


class Consumer:
    """Building one reaches both servers or raises. From then on, a server that goes away is waited for."""

    def __init__(self, log: Log, store: Store, stop: threading.Event | None = None) -> None:
        self._log, self._store, self._topic = log, store, log.topics.events
        self._stop = stop or threading.Event()
        self._retry = Retry(self._stop)
        store.check_durable()
        self._homes = fix_homes(log, store)
        self._topic_id = log.topic_id(self._topic)
        self._outbox = Outbox(log, self._homes, self._retry)
        self._subscription = log.subscribe(self._topic, log.topics.group)
        self._leases: dict[int, Lease] = {}
        self._parked: dict[int, tuple[Lease, float]] = {}
        self._rereading: set[int] = set()  # partitions whose next record should be the last one counted
        self._backlog = Backlog([])
        self._commit_took = 0.0
        self._known_shelves: tuple[CheckpointTopic, float] | None = None  # and when they were looked up
        self._chores_at = time.monotonic()

    def run(self) -> None:
        """Count until `stop` is set."""
        while not self._stop.is_set():
            self.step(0.1)

    def drain(self) -> bool:
        """Count until the group has applied the whole log and nothing is overdue. False if `stop` came first."""
        return self._catch_up() and (not self._send_ticks(self._retry(View(self._store).heads)) or self._catch_up())

    def step(self, timeout: float = 0.0) -> bool:
        """Poll once and apply what came; commit if caught up, or when one is due. Returns whether it is caught up."""
        if not self._backlog:
            self._backlog = Backlog(self._poll(timeout if self._backlog.is_small else min(timeout, _GLANCE_S)))
        backlog = self._backlog
        if chores := self._chores_are_due():
            self._check_topic()
        self._follow_group()
        while backlog:
            self._apply(backlog.next())
            if self._chores_are_due() or self._stop.is_set():
                break

        caught_up = backlog.is_small and not backlog
        if chores:
            self._do_chores(backlog.partitions)
        elif caught_up:
            self._each(Lease.commit, [lease for lease in self._leases.values() if lease.dirty])
        return caught_up

    def checkpoint(self, most_impressions: float = float("inf")) -> None:
        """Copy to Kafka each partition that has changed since its last checkpoint, and is no larger than this."""
        small = [lease for lease in self._without_checkpoint() if lease.head.open_impressions <= most_impressions]
        self._each(self._checkpoint, small)

    def leave(self) -> None:
        """Commit everything, for a clean end."""
        self.checkpoint(_QUICK_CHECKPOINT)
        while self._parked:  # until another consumer takes them, these too look as if one were at work on them
            number, (lease, _) = self._parked.popitem()
            self._leases[number] = lease
        self._each(partial(Lease.commit, leaving=True), self._leases.values())
        self._mark()
        self._leases.clear()

    def close(self) -> None:
        """Leave the group. What has not been committed is counted by the next owner."""
        with closing(self._subscription):
            self._outbox.close()

    def _poll(self, timeout: float) -> list[Records]:
        try:
            return self._subscription.poll(timeout)
        except Gap:
            # Name the cause. There may be none, if only the record that was being read again has gone.
            self._check_topic()
            self._position(list(self._leases))
            return []

    def _follow_group(self) -> None:
        """Hold a lease on just the assigned partitions."""
        assigned = self._subscription.assignment()
        for number in self._leases.keys() - assigned:
            self._each(Lease.commit, [self._leases[number]])
            if lease := self._leases.pop(number, None):
                self._parked[number] = lease, time.monotonic()
        if unpositioned := self._subscription.unpositioned() | assigned - self._leases.keys():
            self._position(sorted(unpositioned))

    def _position(self, numbers: list[int]) -> None:
        """Read these partitions on from their committed state, loading it where memory does not have it."""
        for number in self._parked.keys() & numbers:
            self._leases[number], _ = self._parked.pop(number)
        self._each(Lease.commit, [self._leases[number] for number in numbers if number in self._leases])

        self._retry(self._store.homes, self._homes)  # an emptied Redis has forgotten it
        spans = self._spans()
        for number in numbers:
            if number not in self._leases:
                self._leases[number] = lease = Lease(number, self._store, self._outbox, self._retry)
                take = partial(
                    Lease.take, log=self._log, homes=self._homes, topic_id=self._topic_id, span=spans[number]
                )
                try:
                    self._each(take, [lease])
                except BaseException:
                    del self._leases[number]
                    raise
        spans = self._spans()  # the last owners may have read on until they were fenced
        for number in self._leases.keys() & numbers:
            self._seek(number, self._leases[number].head, spans[number])

    def _seek(self, number: int, head: Head, span: Span) -> None:
        if cause := gaps.find_gap(self._topic, self._topic_id, number, span, head):
            raise gaps.gap(cause)
        self._backlog.drop(number)
        self._rereading.discard(number)
        if head.last_record and head.last_record[0] >= span.start:
            self._rereading.add(number)
            self._subscription.seek(number, head.last_record[0])
        else:
            self._subscription.seek(number, head.offset)

    def _apply(self, records: Records) -> None:
        if not (lease := self._leases.get(records.partition)):
            return
        if lease.number in self._rereading:
            if not records.values:
                return
            if lease.head.last_record != identify(records, 0):
                raise gaps.gap(gaps.rewritten(self._topic, lease.number, int(records.offsets[0])))
            self._rereading.remove(lease.number)
            records = part(records, 1, len(records.values))
        self._outbox.send(lease.number, lease.state.apply(records))

    def _each(self, action: Callable[[Lease], None], leases: Iterable[Lease]) -> None:
        """Act on leases, dropping any that is fenced. If its partition is still assigned, the next step loads it."""
        for lease in list(leases):
            try:
                action(lease)
            except Fenced:
                logger.info("partition %d: it has another owner, or Redis lost writes; letting go of it", lease.number)
                del self._leases[lease.number]

    def _chores_are_due(self) -> bool:
        """While behind, a costly commit, as of thousands of campaigns, is made less often."""
        if sum(lease.uncommitted for lease in self._leases.values()) >= _MOST_UNCOMMITTED:
            return True
        spacing = 0 if self._backlog.is_small else min(_WORK_PER_COMMIT * self._commit_took, _LONGEST_SPACING_S)
        return time.monotonic() - self._chores_at >= max(spacing, _CHORES_EVERY_S)

    def _shelves(self) -> CheckpointTopic:
        if not self._known_shelves or time.monotonic() - self._known_shelves[1] > _SHELVES_EVERY_S:
            self._known_shelves = self._retry(CheckpointTopic.of, self._log, self._homes), time.monotonic()
        return self._known_shelves[0]

    def _checkpoint(self, lease: Lease) -> None:
        lease.checkpoint(self._shelves())

    def _without_checkpoint(self) -> list[Lease]:
        return [lease for lease in self._leases.values() if not lease.is_checkpointed(self._shelves())]

    def _do_chores(self, busy: set[int]) -> None:
        """Commit even when idle: that checks the tokens, and shows that a consumer is running."""
        idle = {n: lease.head for n, lease in self._leases.items() if n not in busy and not lease.dirty}
        started = time.monotonic()
        self._each(Lease.commit, self._leases.values())
        self._commit_took = time.monotonic() - started
        due = [lease for lease in self._without_checkpoint() if lease.checkpoint_is_due()]
        self._each(self._checkpoint, due[:1])
        self._send_ticks(idle)
        self._mark()
        self._outbox.report()
        self._chores_at = time.monotonic()
        self._parked = {n: held for n, held in self._parked.items() if self._chores_at - held[1] < _PARKED_S}

    def _send_ticks(self, heads: dict[int, Head]) -> bool:
        overdue = [number for number, head in heads.items() if head.next_deadline and head.next_deadline <= now_ms()]
        for number in overdue:
            self._outbox.tick(number)
        self._outbox.flush()
        return bool(overdue)

    def _mark(self) -> None:
        """Tell Kafka the offsets too. Only lag tools read them, and a mark lost to a rebalance is soon made again."""
        if self._leases:
            self._subscription.mark({number: lease.committed for number, lease in self._leases.items()})

    def _check_topic(self) -> None:
        try:
            same = self._retry(self._log.topic_id, self._topic) == self._topic_id
        except Gap:
            same = False
        if not same:
            raise gaps.gap(gaps.recreated(self._topic))

    def _spans(self) -> dict[int, Span]:
        try:
            return self._retry(self._log.spans, self._topic)
        except Gap:
            raise gaps.gap(gaps.recreated(self._topic)) from None

    def _catch_up(self) -> bool:
        """Forwarding adds to the log, so its ends are read again once every partition has reached them."""
        view, ends = View(self._store), self._spans()
        busy_at = time.monotonic()
        while not self._stop.is_set():
            self.step(0.02)
            if self._backlog.partitions:
                busy_at = time.monotonic()
            elif time.monotonic() - busy_at > _STUCK_S:
                logger.info("waiting for another consumer's partitions, or for a producer to end its transaction")
                busy_at = time.monotonic()
            if any(lease.head.offset < ends[number].end for number, lease in self._leases.items() if number in ends):
                continue
            self._each(Lease.commit, [lease for lease in self._leases.values() if lease.dirty])
            heads = {number: self._retry(view.head, number) for number in ends}
            reached = {n: head.offset for n, head in heads.items() if head and head.topic_id == self._topic_id}
            if all(reached.get(number, -1) >= span.end for number, span in ends.items()):
                ends = self._spans()
                if reached == {number: span.end for number, span in ends.items()}:
                    return True
        return False
