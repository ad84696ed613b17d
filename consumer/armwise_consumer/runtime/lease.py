"""A consumer's hold on one partition: taking it, and committing to it."""

import logging
import secrets
from collections.abc import Iterable, Iterator, Sequence

from armwise.errors import ArmwiseError
from armwise.schema.events import now_ms
from armwise.storage import layout
from armwise.storage.layout import Head
from armwise.storage.log import Log, Span
from armwise.storage.store import Command, Store
from armwise_consumer.recovery.checkpoint import CheckpointTopic
from armwise_consumer.recovery.loading import fresh_head, load
from armwise_consumer.runtime.partition import Partition
from armwise_consumer.runtime.retry import Retry
from armwise_consumer.runtime.writer import KafkaWriter

logger = logging.getLogger("armwise")

# A checkpoint is a full copy, so larger states get one less often.
_CHECKPOINT_BYTES_PER_S, _ENTRY_BYTES = 8000, 12
_CHECKPOINT_SOONEST_S, _CHECKPOINT_LATEST_S = 60, 6 * 3600
_PORTION_BYTES = 4 << 20  # of a rebuild, in one script


class Fenced(Exception):
    """Redis does not hold this lease's token: the partition has another owner, or Redis has lost writes."""


class Lease:
    """The token in Redis changes with every commit, so holding it proves that memory and Redis agree."""

    def __init__(self, number: int, store: Store, writer: KafkaWriter, retry: Retry) -> None:
        self.number = number
        self._store, self._writer, self._retry = store, writer, retry
        self._token: str | None = None
        self.committed = 0  # the offset
        self._committed_events = 0
        self._saved_bytes = 0  # as of the load, or the last checkpoint
        self.state: Partition

    def take(self, log: Log, homes: int, topic_id: str, span: Span) -> None:
        """Fence out any other owner, load the partition, and write it to Redis if Redis does not have it as it is."""
        self._swap(())
        try:
            loaded = self._retry(load, log, self._store, self.number, fresh_head(topic_id, homes), span)
            with layout.reading(f"partition {self.number}'s state"):
                self.state = Partition(log.topics.events, loaded.saved, loaded.modelled)
        except ArmwiseError:
            self._swap(())  # what looked damaged may only have changed while it was read
            raise
        self._saved_bytes = loaded.saved.size()
        if not loaded.is_in_redis:
            if self.head.offset:
                how = "migrating to this release's format" if loaded.migrated_keys else "rebuilding from the checkpoint"
                logger.info("partition %d: %s at offset %d", self.number, how, self.head.offset)
            # The head is written last, so after a crash here the next owner starts this again.
            for writes in _portions(
                [*_unlink(loaded.replaced_keys), *loaded.saved.writes(), *self.state.readable_totals()]
            ):
                self._swap(writes)
        self._write(_unlink(loaded.migrated_keys) + self.state.writes(), now_ms())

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
        self._writer.flush()
        self._write(self.state.writes(), 0 if leaving else now_ms())

    def checkpoint_is_due(self) -> bool:
        size = max(self._saved_bytes, _ENTRY_BYTES * sum(table.size for table in self.head.tables.values()))
        wait = min(max(size / _CHECKPOINT_BYTES_PER_S, _CHECKPOINT_SOONEST_S), _CHECKPOINT_LATEST_S)
        return now_ms() - self.head.checkpoint_time > 1000 * wait

    def is_checkpointed(self, topic: CheckpointTopic) -> bool:
        """Whether the checkpoint topic, which may have been recreated, has the state as it is."""
        return (self.head.checkpoint, self.head.checkpoint_topic_id) == (self.head.offset, topic.topic_id)

    def checkpoint(self, topic: CheckpointTopic) -> None:
        """Commit, so that a fenced owner writes no checkpoint, and then copy the state to Kafka."""
        self.commit()
        self.head.checkpoint, self.head.checkpoint_time = self.head.offset, now_ms()
        self.head.checkpoint_topic_id = topic.topic_id
        self.head.checkpoints += 1
        saved = self.state.join.saved()
        self._saved_bytes = saved.size()
        self._writer.checkpoint(self.number, saved, topic)
        self.commit()

    def _write(self, writes: list[Command], heartbeat: int) -> None:
        self.head.heartbeat = heartbeat
        self._swap([*writes, ("SET", layout.HEAD, [layout.write_head(self.head)])])
        self.committed, self._committed_events = self.head.offset, self.head.events.received

    def _swap(self, writes: Sequence[Command]) -> None:
        token = secrets.token_hex(12)
        if not self._retry(self._store.commit, self.number, self._token, token, writes):
            raise Fenced
        self._token = token


def _unlink(keys: Iterable[str]) -> list[Command]:
    return [("UNLINK", key, ()) for key in keys]


def _portions(writes: list[Command]) -> Iterator[list[Command]]:
    start = size = 0
    for end, (_, key, arguments) in enumerate(writes, 1):
        size += 200 + len(key) + sum(len(argument) if isinstance(argument, bytes) else 32 for argument in arguments)
        if size >= _PORTION_BYTES or end == len(writes):
            yield writes[start:end]
            start, size = end, 0
