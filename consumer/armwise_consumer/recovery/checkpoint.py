"""Copies of each partition's state on a compacted topic, from which a lost Redis is rebuilt.

A checkpoint is a `SavedPartition` in MessagePack, cut into records. Checkpoints take turns in two slots, and a
record's key is its partition, slot and number, so compaction keeps the last two and a crash half way spoils
only one.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest

from armwise.errors import ArmwiseError, Gap
from armwise.schema.limits import MAX_LINE_BYTES
from armwise.storage import layout
from armwise.storage.homes import Homed
from armwise.storage.log import Log
from armwise.storage.store import FORMAT
from armwise_consumer.join.saved import SavedPartition
from armwise_consumer.recovery import format1

_read_saved = msgspec.msgpack.Decoder(SavedPartition).decode


class Piece(Homed):
    format: int
    partition: int
    slot: int
    number: int
    digest: int  # of the whole checkpoint
    data: memoryview


class CheckpointTopic(NamedTuple):
    """The checkpoint topic as it is now. Partition `p` keeps its checkpoints on partition `p % partitions` there."""

    partitions: int  # at most one for each home, so that adding to the topic moves no checkpoint
    topic_id: str

    @classmethod
    def of(cls, log: Log, homes: int) -> "CheckpointTopic":
        """Creates the topic if it has been deleted."""
        return cls(min(log.ensure_topics(homes), homes), log.topic_id(log.topics.checkpoints))


def pieces(partition: int, saved: SavedPartition) -> Iterator[tuple[bytes, bytes]]:
    """The key and value of each record of a checkpoint."""
    data = memoryview(msgspec.msgpack.encode(saved))
    slot, digest = saved.head.checkpoints % 2, xxh3_64_intdigest(data)
    for number, start in enumerate(range(0, len(data), MAX_LINE_BYTES)):
        piece = Piece(saved.head.homes, FORMAT, partition, slot, number, digest, data[start : start + MAX_LINE_BYTES])
        yield f"{partition}/{slot}/{number}".encode(), msgspec.msgpack.encode(piece)


def checkpoints(log: Log, partition: int, homes: int) -> Iterator[SavedPartition]:
    """A partition's whole checkpoints, newest first."""
    slots: dict[int, dict[int, Piece]] = defaultdict(dict)
    for piece in _read(log, partition, homes):
        slots[piece.slot][piece.number] = piece
    copies = []
    for found in slots.values():
        digest, format = found[min(found)].digest, found[min(found)].format
        data = b"".join(piece.data for _, piece in sorted(found.items()) if piece.digest == digest)
        found.clear()
        if xxh3_64_intdigest(data) == digest:
            with layout.reading(f"partition {partition}'s checkpoint"):
                copies.append(_read_saved(data) if format == FORMAT else format1.from_checkpoint(data))
    return iter(sorted(copies, key=progress, reverse=True))


def progress(saved: SavedPartition) -> tuple[int, int]:
    """Orders copies of one partition. Offsets may start again after a loss."""
    return saved.head.losses, saved.head.offset


def _read(log: Log, partition: int, homes: int) -> Iterator[Piece]:
    try:
        spans = log.spans(log.topics.checkpoints)
    except Gap:  # deleted, and not yet made again
        return
    kept_on = partition % min(len(spans), homes)
    if spans[kept_on].start == spans[kept_on].end:
        return
    for records in log.scan(log.topics.checkpoints, kept_on, *spans[kept_on]):
        for value in records.values:
            try:
                piece = msgspec.msgpack.decode(value, type=Piece)
            except (ValueError, RecursionError):
                continue  # not ours; if it should have been, its checkpoint's digest will not match
            if piece.format > FORMAT:
                raise ArmwiseError(
                    f"{log.topics.checkpoints} holds format {piece.format}, and this release reads up to {FORMAT}; "
                    "upgrade armwise"
                )
            if piece.partition == partition:
                yield piece
