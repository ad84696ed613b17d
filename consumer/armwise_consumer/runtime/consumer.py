"""The main loop: poll, decode, route, join, commit, and publish models."""

import logging
import threading
import time
from collections.abc import Mapping
from contextlib import closing

from armwise.schema.events import now_ms
from armwise.storage import layout
from armwise.storage.homes import fix_homes
from armwise.storage.layout import Head
from armwise.storage.log import Log
from armwise.storage.store import Store
from armwise.storage.view import View
from armwise_consumer.publish.schedule import FitSchedule, refit
from armwise_consumer.recovery.checkpoint import CheckpointTopic
from armwise_consumer.runtime.assignment import Assignment
from armwise_consumer.runtime.lease import Lease
from armwise_consumer.runtime.retry import Retry
from armwise_consumer.runtime.writer import KafkaWriter

logger = logging.getLogger("armwise")

_COMMIT_EVERY_S = layout.HEARTBEAT_MS / 1000
_WORK_PER_COMMIT, _LONGEST_SPACING_S = 8, 4.0
_MOST_UNCOMMITTED = 1_000_000  # events; a commit needs some 150 bytes for each, which the heap may then keep
_CHECKPOINT_TOPIC_EVERY_S = 60.0
_SEALING_S = 0.2  # no further segment is begun after this long
_STUCK_S = 10.0
_QUICK_CHECKPOINT = 4_000_000  # open impressions that can be copied without holding up a shutdown


class Consumer:
    """Building one reaches both servers or raises. From then on, a server that goes away is waited for."""

    def __init__(self, log: Log, store: Store, stop: threading.Event | None = None) -> None:
        self._log, self._store = log, store
        self._stop = stop or threading.Event()
        self._retry = Retry(self._stop)
        store.check_durable()
        self._homes = fix_homes(log, store)
        self._writer = KafkaWriter(log, self._homes, self._retry)
        self._partitions = Assignment(log, store, self._homes, self._writer, self._retry)
        self._leases = self._partitions.leases
        self._fits = FitSchedule(self._homes)
        self._all_committed_at, self._commit_took = time.monotonic(), 0.0
        self._known_checkpoint_topic: tuple[CheckpointTopic, float] | None = None  # and when it was looked up

    def run(self) -> None:
        """Count until `stop` is set."""
        while not self._stop.is_set():
            self.step(0.1)

    def step(self, timeout: float = 0.0, *, fit: bool = True) -> bool:
        """Go round the loop once, and return whether the log has been caught up with.

        Without `fit`, a model is published only when its settings change, or by `publish_models`.
        """
        commit_is_due = self._commit_is_due()
        for lease, records in self._partitions.poll(timeout, check_topic=commit_is_due):
            with self._partitions.dropped_if_fenced(lease):
                outgoing = lease.state.apply(records)  # decode, route and join
                self._writer.send(lease.number, outgoing)
            if self._commit_is_due() or self._stop.is_set():
                break

        backlog = self._partitions.backlog
        caught_up = backlog.is_small and not backlog
        if commit_is_due:
            idle = {
                n: lease.head for n, lease in self._leases.items() if n not in backlog.partitions and not lease.dirty
            }
            self._commit_all()
            self._do_periodic_work(idle)
        elif caught_up:
            self._commit_changed()
        if fit and (commit_is_due or caught_up):
            self._publish_due_models(behind=not caught_up)
        return caught_up

    def drain(self) -> bool:
        """Count until the group has applied the whole log and nothing is overdue. False if `stop` came first."""
        return self._catch_up() and (not self._send_ticks(self._retry(View(self._store).heads)) or self._catch_up())

    def publish_models(self) -> None:
        """Commit, and publish the model of every campaign that has changed, however long that takes."""
        self._commit_changed()
        stale = [lease for lease in self._leases.values() if lease.state.models.stale]
        refit([(lease.state.models, campaign) for lease in stale for campaign in lease.state.models.stale.values()])
        self._partitions.each(Lease.commit, stale)

    def checkpoint(self, most_impressions: float = float("inf")) -> None:
        """Copy to Kafka each partition that has changed since its last checkpoint, and is no larger than this."""
        small = [lease for lease in self._without_checkpoint() if lease.head.open_impressions <= most_impressions]
        self._partitions.each(lambda lease: lease.checkpoint(self._checkpoint_topic()), small)

    def leave(self) -> None:
        """Commit everything, for a clean end."""
        self._commit_changed()
        self._publish_due_models(behind=False, at_once=True)
        self.checkpoint(_QUICK_CHECKPOINT)
        self._partitions.leave()

    def close(self) -> None:
        """Leave the group. What has not been committed is counted by the next owner."""
        with closing(self._partitions):
            self._writer.close()

    def _commit_is_due(self) -> bool:
        """While behind, a costly commit, as of thousands of campaigns, is made less often."""
        if sum(lease.uncommitted for lease in self._leases.values()) >= _MOST_UNCOMMITTED:
            return True
        behind = not self._partitions.backlog.is_small
        spacing = min(_WORK_PER_COMMIT * self._commit_took, _LONGEST_SPACING_S) if behind else 0
        return time.monotonic() - self._all_committed_at >= max(spacing, _COMMIT_EVERY_S)

    def _commit_changed(self) -> None:
        self._partitions.each(Lease.commit, [lease for lease in self._leases.values() if lease.dirty])

    def _commit_all(self) -> None:
        """Idle partitions too: that checks their tokens, and shows that a consumer is running."""
        started = time.monotonic()
        self._partitions.each(Lease.commit)
        self._commit_took = time.monotonic() - started

    def _publish_due_models(self, *, behind: bool, at_once: bool = False) -> None:
        partitions = [lease.state.models for lease in self._leases.values()]
        if fitted := self._fits.take_turn(partitions, behind=behind, at_once=at_once):
            self._partitions.each(
                Lease.commit, [lease for lease in self._leases.values() if lease.state.models in fitted]
            )

    def _do_periodic_work(self, idle: dict[int, Head]) -> None:
        """About once a second: sealing, a checkpoint if one is due, expiry on idle partitions, and logging."""
        self._seal()
        due = [lease for lease in self._without_checkpoint() if lease.checkpoints.is_due()]
        self._partitions.each(lambda lease: lease.advance_checkpoint(self._checkpoint_topic()), due[:1])
        self._send_ticks(idle)
        self._partitions.mark()
        self._writer.report()
        self._all_committed_at = time.monotonic()

    def _seal(self) -> None:
        until = time.monotonic() + _SEALING_S
        while time.monotonic() < until:
            if not (full := [lease for lease in self._leases.values() if lease.state.join.open.should_seal]):
                return
            self._partitions.each(Lease.seal, [max(full, key=lambda lease: len(lease.state.join.open.hot))])

    def _checkpoint_topic(self) -> CheckpointTopic:
        known = self._known_checkpoint_topic
        if not known or time.monotonic() - known[1] > _CHECKPOINT_TOPIC_EVERY_S:
            known = self._retry(CheckpointTopic.of, self._log, self._homes), time.monotonic()
            self._known_checkpoint_topic = known
        return known[0]

    def _without_checkpoint(self) -> list[Lease]:
        return [lease for lease in self._leases.values() if not lease.checkpoints.is_current(self._checkpoint_topic())]

    def _send_ticks(self, heads: dict[int, Head]) -> bool:
        """Only the broker's clock expires things, so a partition with no traffic is sent a record to carry it."""
        overdue = [number for number, head in heads.items() if head.next_deadline and head.next_deadline <= now_ms()]
        for number in overdue:
            self._writer.tick(number)
        self._writer.flush()
        return bool(overdue)

    def _catch_up(self) -> bool:
        """Forwarding adds to the log, so its ends are read again once every partition has reached them."""
        view, partitions = View(self._store), self._partitions
        ends, busy_at = partitions.spans(), time.monotonic()
        while not self._stop.is_set():
            self.step(0.02)
            if partitions.backlog.partitions:
                busy_at = time.monotonic()
            elif time.monotonic() - busy_at > _STUCK_S:
                logger.info("waiting for another consumer's partitions, or for a producer to end its transaction")
                busy_at = time.monotonic()
            if any(lease.head.offset < ends[number].end for number, lease in self._leases.items() if number in ends):
                continue
            self._commit_changed()
            heads = {number: self._retry(view.head, number) for number in ends}
            reached = {
                number: head.offset
                for number, head in heads.items()
                if head and head.topic_id == partitions.topic_id and not head.was_just_migrated
            }
            if all(reached.get(number, -1) >= span.end for number, span in ends.items()):
                ends = partitions.spans()
                if reached == {number: span.end for number, span in ends.items()} and self._finish(heads):
                    return True
        return False

    def _finish(self, heads: Mapping[int, Head | None]) -> bool:
        """Report every unmatched event and publish every model. Returns whether other owners have published theirs."""
        while any(lease.dirty for lease in self._leases.values()):
            self._commit_changed()
        self.publish_models()
        return not any(head and head.stale_models for number, head in heads.items() if number not in self._leases)
