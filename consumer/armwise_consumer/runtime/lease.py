"""A consumer's hold on one partition: taking it, and committing to it."""

import logging
import secrets
from collections.abc import Iterator, Sequence

from armwise.errors import ArmwiseError
from armwise.schema.events import now_ms
from armwise.storage import layout
from armwise.storage.layout import Head
from armwise.storage.log import Log, Span
from armwise.storage.store import Command, Store
from armwise_consumer.recovery.checkpoint import CheckpointTopic, checkpoints, progress
from armwise_consumer.recovery.gaps import find_gap
from armwise_consumer.recovery.saved import SavedPartition
from armwise_consumer.runtime.partition import Partition
from armwise_consumer.runtime.retry import Retry
from armwise_consumer.runtime.writer import Outbox

logger = logging.getLogger("armwise")

# A checkpoint is a full copy, so larger states get one less often.
_CHECKPOINT_BYTES_PER_S, _IMPRESSION_BYTES = 8000, 16
_CHECKPOINT_SOONEST_S, _CHECKPOINT_LATEST_S = 60, 6 * 3600
_PORTION_BYTES = 4 << 20  # of a rebuild, in one script


class Fenced(Exception):
    """Redis does not hold this lease's token: the partition has another owner, or Redis has lost writes."""


class Lease:
    """The token in Redis changes with every commit, so holding it proves that memory and Redis agree."""

    def __init__(self, number: int, store: Store, outbox: Outbox, retry: Retry) -> None:
        self.number = number
        self._store, self._outbox, self._retry = store, outbox, retry
        self._token: str | None = None
        self.committed = 0  # the offset
        self._committed_events = 0
        self._posteriors_at = 0
        self._image_bytes = 0  # as of the load, or the last checkpoint
        self.state: Partition

    def take(self, log: Log, homes: int, topic_id: str, span: Span) -> None:
        """Fence out any other owner, and load the partition: from Redis, or a checkpoint if Redis is too far back."""
        self._swap(())
        try:
            stored = self._retry(SavedPartition.read, self._store, self.number)
            newer = None
            if stored is None or find_gap(log.topics.events, topic_id, self.number, span, stored.head):
                newest = next(self._retry(checkpoints, log, self.number, homes), None)
                newer = newest if newest and (stored is None or progress(newest) > progress(stored)) else None
            image = newer or stored or SavedPartition(Head(topic_id=topic_id, homes=homes, checkpoint_time=now_ms()))
            if image.head.homes != homes:
                raise ArmwiseError(
                    f"partition {self.number} was counted with {image.head.homes} home partitions, but Redis records "
                    f"{homes}; stop everything, delete the namespace's keys, and start a consumer first"
                )
            self._image_bytes = image.size()
            rebuild = [*(stored or newer).erasure(), *newer.writes()] if newer else []
            with layout.reading(f"partition {self.number}'s state"):
                self.state = Partition(log.topics.events, image)
        except ArmwiseError:
            self._swap(())  # what looked damaged may only have changed while it was read
            raise
        if rebuild:
            logger.info("partition %d: rebuilding from the checkpoint at offset %d", self.number, self.head.offset)
            for writes in _portions(rebuild + self.state.readable_counts()):
                self._swap(writes)  # the first removes the head, so a crash here starts the rebuild again
        self._write([], now_ms())

    @property
    def head(self) -> Head:
        return self.state.head

    @property
    def dirty(self) -> bool:
        return self.head.offset != self.committed

    @property
    def uncommitted(self) -> int:
        """The events that have been applied since the last commit."""
        return self.head.events.received - self._committed_events

    def commit(self, *, leaving: bool = False) -> None:
        """Make all that has been applied count, exactly once.

        1. Wait until Kafka has the forwarded and rejected events. After a crash here they are sent again: home drops
           the first kind as repeats, and the second is promised only at least once.
        2. Write the changes, the offset and a new token in one script, which does nothing unless it finds the old
           token. After a crash, either all of it is there or none. If the reply is lost, the script runs again and
           finds the new token.
        """
        self._outbox.flush()
        now = now_ms()
        writes = self.state.changes()
        if leaving or abs(now - self._posteriors_at) >= layout.HEARTBEAT_MS:
            self._posteriors_at = now
            writes += self.state.posteriors.turn()
        while leaving and self.state.posteriors:
            writes += self.state.posteriors.turn()
        self._write(writes, 0 if leaving else now)

    def checkpoint_is_due(self) -> bool:
        size = max(self._image_bytes, _IMPRESSION_BYTES * self.head.open_impressions)
        wait = min(max(size / _CHECKPOINT_BYTES_PER_S, _CHECKPOINT_SOONEST_S), _CHECKPOINT_LATEST_S)
        return now_ms() - self.head.checkpoint_time > 1000 * wait

    def is_checkpointed(self, shelves: CheckpointTopic) -> bool:
        """Whether the checkpoint topic, which may have been recreated, has the state as it is."""
        return (self.head.checkpoint, self.head.checkpoint_topic_id) == (self.head.offset, shelves.topic_id)

    def checkpoint(self, shelves: CheckpointTopic) -> None:
        """Commit, so that a fenced owner writes no checkpoint, and then copy the state to Kafka."""
        self.commit()
        self.head.checkpoint, self.head.checkpoint_time = self.head.offset, now_ms()
        self.head.checkpoint_topic_id = shelves.topic_id
        self.head.checkpoints += 1
        image = self.state.image()
        self._image_bytes = image.size()
        self._outbox.checkpoint(self.number, image, shelves)
        self.commit()

    def _write(self, writes: list[Command], heartbeat: int) -> None:
        self.head.heartbeat = heartbeat
        self._swap([*writes, ("SET", layout.HEAD, [layout.write(self.head)])])
        self.committed, self._committed_events = self.head.offset, self.head.events.received

    def _swap(self, writes: Sequence[Command]) -> None:
        token = secrets.token_hex(12)
        if not self._retry(self._store.commit, self.number, self._token, token, writes):
            raise Fenced
        self._token = token


def _portions(writes: list[Command]) -> Iterator[list[Command]]:
    start = size = 0
    for end, (verb, _, arguments) in enumerate(writes, 1):
        if verb != "UNLINK":  # the old state goes in one step
            size += sum(len(argument) if isinstance(argument, bytes) else 32 for argument in arguments)
        if size >= _PORTION_BYTES or end == len(writes):
            yield writes[start:end]
            start, size = end, 0
