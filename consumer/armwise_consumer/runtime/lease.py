"""A consumer's hold on one partition: taking it, and committing to it."""

import logging
import secrets
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from armwise.batching import in_parts
from armwise.errors import ArmwiseError
from armwise.schema.events import now_ms
from armwise.storage import layout
from armwise.storage.layout import Head
from armwise.storage.log import Log, Span
from armwise.storage.store import Command, Store
from armwise_consumer.recovery.checkpoint import CheckpointTopic
from armwise_consumer.recovery.loading import fresh_head, load
from armwise_consumer.runtime.checkpointer import Checkpointer
from armwise_consumer.runtime.partition import Partition
from armwise_consumer.runtime.retry import Retry
from armwise_consumer.runtime.writer import KafkaWriter

logger = logging.getLogger("armwise")

_PORTION_BYTES = 4 << 20  # of a rebuild or a new segment, in one script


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
        self.state: Partition
        self.checkpoints: Checkpointer

    def take(self, log: Log, homes: int, topic_id: str, span: Span) -> None:
        """Fence out any other owner, load the partition, and write it to Redis if Redis does not have it as it is."""
        self._swap(())
        try:
            loaded = self._retry(load, log, self._store, self.number, fresh_head(topic_id, homes), span)
            with layout.reading(f"partition {self.number}'s state"):
                self.state = Partition(log.topics.events, loaded.saved, loaded.modelled, self._read)
                self.checkpoints = Checkpointer(self.number, self.state, log, self._writer, self._retry)
                self.checkpoints.restore(self._read([("GET", layout.BLOBS, ())])[0], loaded.blob_pieces)
        except ArmwiseError:
            self._swap(())  # what looked damaged may only have changed while it was read
            raise
        self.checkpoints.saved_bytes = loaded.saved.size()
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
        self.state.join.open.cold.load_index()

    @property
    def head(self) -> Head:
        return self.state.head

    @property
    def dirty(self) -> bool:
        return self.head.offset != self.committed or self.state.join.waiting.has_unreported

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
        self._writer.send(self.number, self.state.unmatched())
        self._writer.flush()
        self._write(self.state.writes(), 0 if leaving else now_ms())

    def seal(self) -> None:
        """Commit, and move older open impressions out of memory. Until the last commit, Redis has them as they were."""
        self.commit()
        for writes in _portions(self.state.join.open.seal()):
            self._swap(writes)
        self.commit()

    def advance_checkpoint(self, topic: CheckpointTopic) -> None:
        """Commit, and copy the state to Kafka, or as much of it as does not hold commits up."""
        self.commit()
        self._write(self.checkpoints.advance(topic), now_ms())

    def checkpoint(self, topic: CheckpointTopic) -> None:
        self.advance_checkpoint(topic)
        while not self.checkpoints.is_current(topic):
            self.advance_checkpoint(topic)

    def _read(self, commands: Sequence[Command]) -> list[Any]:
        token, *replies = self._retry(self._store.read, self.number, [("GET", layout.TOKEN, ()), *commands])
        if (token or b"").decode() != self._token:
            raise Fenced
        return replies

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


def _portions(writes: list[Command]) -> Iterator[Sequence[Command]]:
    def size_of(write: Command) -> int:
        _, key, arguments = write
        return 200 + len(key) + sum(len(argument) if isinstance(argument, bytes) else 32 for argument in arguments)

    return in_parts(writes, size_of, _PORTION_BYTES)
