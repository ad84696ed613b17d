"""Writes one partition's checkpoints, sending only the blobs that the topic does not have yet."""

import time
from collections.abc import Mapping

import msgspec
from msgspec import Struct

from armwise.errors import Gap
from armwise.schema.events import now_ms
from armwise.schema.limits import MAX_LINE_BYTES
from armwise.storage import layout
from armwise.storage.log import Log
from armwise.storage.store import Command
from armwise_consumer.recovery import checkpoint
from armwise_consumer.recovery.checkpoint import BLOB, CheckpointTopic
from armwise_consumer.runtime.partition import Partition
from armwise_consumer.runtime.retry import Retry
from armwise_consumer.runtime.writer import KafkaWriter

# What may have changed is gone through each time, so a partition with more of that gets a checkpoint less often.
_BYTES_PER_S, _ENTRY_BYTES = 8000, 12
_SOONEST_S, _LATEST_S = 60, 6 * 3600
_COPYING_S = 0.3  # at a time, so that commits go on between


class Blobs(Struct):
    """What this partition has written to the topic. A new owner trusts it only if the topic still ends at `end`."""

    topic_id: str = ""
    end: int = 0
    pieces: dict[int, int] = {}  # how many each blob has, by its digest
    present: set[int] = set()  # those of them that the topic is known to have
    last_named: set[int] = set()  # by the last checkpoint


class Checkpointer:
    def __init__(self, number: int, state: Partition, log: Log, writer: KafkaWriter, retry: Retry) -> None:
        self._number, self._state, self._head = number, state, state.head
        self._log, self._writer, self._retry = log, writer, retry
        self.saved_bytes = 0  # as of the load, or the last checkpoint
        self._blobs = Blobs()
        self._has_written = False

    def restore(self, stored: bytes | None, seen: Mapping[int, int]) -> None:
        """From what Redis recorded, and the blobs that were seen in the topic, which are deleted in their turn."""
        self._blobs = msgspec.msgpack.decode(stored, type=Blobs) if stored else Blobs()
        self._blobs.pieces.update(seen)
        self._blobs.last_named.update(seen)

    def is_due(self) -> bool:
        size = max(self.saved_bytes, _ENTRY_BYTES * sum(table.size for table in self._head.tables.values()))
        wait = min(max(size / _BYTES_PER_S, _SOONEST_S), _LATEST_S)
        return now_ms() - self._head.checkpoint_time > 1000 * wait

    def is_current(self, topic: CheckpointTopic) -> bool:
        """Whether the topic, which may have been recreated, has the state as it is."""
        return (self._head.checkpoint, self._head.checkpoint_topic_id) == (self._head.offset, topic.topic_id)

    def advance(self, topic: CheckpointTopic) -> list[Command]:
        """Copy new segments for a moment, and if none is left, the rest. Returns the writes that record this.

        Call it straight after a commit, so that a fenced owner writes no checkpoint.
        """
        blobs, kept_on = self._blobs, self._number % topic.partitions
        if blobs.topic_id != topic.topic_id or not (self._has_written or blobs.end == self._end(kept_on)):
            blobs.present.clear()  # another owner, whom Redis has forgotten, may have deleted some
        self._has_written = True
        if self._copy_segments(kept_on):
            self._write_checkpoint(topic, kept_on)
        self._writer.flush()
        blobs.topic_id, blobs.end = topic.topic_id, self._end(kept_on)
        return [("SET", layout.BLOBS, [msgspec.msgpack.encode(blobs)])]

    def _copy_segments(self, kept_on: int) -> bool:
        """Returns whether the topic has them all."""
        cold, until = self._state.join.open.cold, time.monotonic() + _COPYING_S
        for segment in cold.segments.values():
            for part, digest in enumerate(segment.digests):
                if digest not in self._blobs.present:
                    if time.monotonic() > until:
                        return False
                    self._send_blob(kept_on, digest, cold.part(segment, part))
        return True

    def _write_checkpoint(self, topic: CheckpointTopic, kept_on: int) -> None:
        head, known = self._head, self._blobs
        head.checkpoint, head.checkpoint_time, head.checkpoint_topic_id = head.offset, now_ms(), topic.topic_id
        head.checkpoints += 1
        saved = self._state.join.saved()
        self.saved_bytes = saved.size()
        data, blobs = checkpoint.encode(saved)
        for digest in blobs.keys() - known.present:
            self._send_blob(kept_on, digest, blobs[digest])
        self._writer.flush()  # the blobs come first, and the old ones go last, so one slot is always whole
        self._send(kept_on, head.checkpoints % 2, data)
        self._writer.flush()

        named = blobs.keys() | {digest for segment in saved.segments for digest in segment.digests}
        for digest in known.pieces.keys() - named - known.last_named:
            known.present.discard(digest)
            for number in range(known.pieces.pop(digest)):
                self._writer.checkpoint(kept_on, checkpoint.key_of(self._number, BLOB, number, digest), None)
        known.last_named = named

    def _send_blob(self, kept_on: int, digest: int, blob: bytes) -> None:
        self._send(kept_on, BLOB, blob)
        self._blobs.pieces[digest] = -(-len(blob) // MAX_LINE_BYTES)
        self._blobs.present.add(digest)

    def _send(self, kept_on: int, slot: int, data: bytes) -> None:
        for key, value in checkpoint.records(self._head.homes, self._number, slot, data):
            self._writer.checkpoint(kept_on, key, value)

    def _end(self, kept_on: int) -> int:
        try:
            return self._retry(self._log.spans, self._log.topics.checkpoints)[kept_on].end
        except Gap:  # deleted; the writer makes it again
            return -1
