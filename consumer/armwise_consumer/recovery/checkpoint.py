"""Copies of each partition's state on a compacted topic, from which a lost Redis is rebuilt.

A checkpoint is a `SavedPartition` in MessagePack, cut into pieces. Checkpoints take turns in two slots, and a piece's
key is its partition, slot and number, so compaction keeps the last two and a crash half way spoils only one.

Large values seldom change, so each is a record of its own, called a blob, which a checkpoint names by its digest. A
blob is written once, and deleted when neither slot names it. `runtime.checkpointer` does the writing.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from msgspec.msgpack import Ext
from xxhash import xxh3_64_intdigest

from armwise.errors import ArmwiseError, Gap
from armwise.schema.limits import MAX_LINE_BYTES
from armwise.storage import layout
from armwise.storage.homes import Homed
from armwise.storage.log import Log
from armwise.storage.store import FORMAT
from armwise_consumer.join.saved import SavedPartition
from armwise_consumer.recovery import format1

BLOB = -1  # in place of a slot
_LEAST_BLOB_BYTES = 1024
_BLOB_DIGEST, _LONG_NUMBER = 0, 1  # our two extensions of MessagePack, whose integers end at 64 bits


class Piece(Homed):
    format: int
    partition: int
    slot: int
    number: int
    digest: int  # of the whole checkpoint, or of the whole blob
    data: memoryview


class CheckpointTopic(NamedTuple):
    """The checkpoint topic as it is now. Partition `p` keeps its checkpoints on partition `p % partitions` there."""

    partitions: int  # at most one for each home, so that adding to the topic moves no checkpoint
    topic_id: str

    @classmethod
    def of(cls, log: Log, homes: int) -> "CheckpointTopic":
        """Creates the topic if it has been deleted."""
        return cls(min(log.ensure_topics(homes), homes), log.topic_id(log.topics.checkpoints))


def key_of(partition: int, slot: int, number: int, digest: int) -> bytes:
    return (f"{partition}/blob/{digest:x}/{number}" if slot == BLOB else f"{partition}/{slot}/{number}").encode()


def records(homes: int, partition: int, slot: int, data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The key and value of each record of a checkpoint or a blob."""
    digest = xxh3_64_intdigest(data)
    for number, start in enumerate(range(0, len(data), MAX_LINE_BYTES)):
        piece = Piece(homes, FORMAT, partition, slot, number, digest, memoryview(data)[start : start + MAX_LINE_BYTES])
        yield key_of(partition, slot, number, digest), msgspec.msgpack.encode(piece)


def encode(saved: SavedPartition) -> tuple[bytes, dict[int, bytes]]:
    """A checkpoint, and its blobs by digest. The parts of its segments are blobs too, and are not among these."""
    blobs: dict[int, bytes] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, bytes) and len(value) >= _LEAST_BLOB_BYTES:
            blobs[digest := xxh3_64_intdigest(value)] = value
            return Ext(_BLOB_DIGEST, struct.pack("<Q", digest))
        if isinstance(value, int) and not -(2**63) <= value < 2**64:
            return Ext(_LONG_NUMBER, str(value).encode())
        if isinstance(value, dict):
            return {key: set_aside(item) for key, item in value.items()}
        return [set_aside(item) for item in value] if isinstance(value, list) else value

    return msgspec.msgpack.encode(set_aside(msgspec.to_builtins(saved, builtin_types=[bytes]))), blobs


class Found(NamedTuple):
    checkpoints: list[SavedPartition]  # the whole ones, newest first
    blob_pieces: dict[int, int]  # how many each blob has, by its digest


def read_checkpoints(log: Log, partition: int, homes: int) -> Found:
    pieces: dict[tuple[int, int], dict[int, Piece]] = defaultdict(dict)  # by slot, and for a blob its digest
    for piece in _read(log, partition, homes):
        pieces[piece.slot, piece.digest if piece.slot == BLOB else 0][piece.number] = piece
    blob_pieces = {digest: max(found) + 1 for (slot, digest), found in pieces.items() if slot == BLOB}
    blobs, slots = {}, []
    while pieces:
        (slot, _), found = pieces.popitem()
        first = found[min(found)]
        data = b"".join(piece.data for _, piece in sorted(found.items()) if piece.digest == first.digest)
        if xxh3_64_intdigest(data) != first.digest:
            continue
        if slot == BLOB:
            blobs[first.digest] = data
        else:
            slots.append((first.format, data))

    copies = []
    for format, data in slots:
        with layout.reading(f"partition {partition}'s checkpoint"), suppress(_MissingBlob):
            copies.append(_decode(data, blobs) if format == FORMAT else format1.from_checkpoint(data))
    return Found(sorted(copies, key=progress, reverse=True), blob_pieces)


def progress(saved: SavedPartition) -> tuple[int, int]:
    """Orders copies of one partition. Offsets may start again after a loss."""
    return saved.head.losses, saved.head.offset


class _MissingBlob(Exception):
    """The checkpoint is not whole."""


def _decode(data: bytes, blobs: dict[int, bytes]) -> SavedPartition:
    def blob(digest: int) -> bytes:
        if digest not in blobs:
            raise _MissingBlob
        return blobs[digest]

    def extension(kind: int, data: memoryview) -> bytes | int:
        return blob(int.from_bytes(data, "little")) if kind == _BLOB_DIGEST else int(bytes(data))

    builtins = msgspec.msgpack.decode(data, ext_hook=extension)
    saved = msgspec.convert(builtins, SavedPartition, builtin_types=[bytes])
    saved.segment_parts = {segment.number: list(map(blob, segment.digests)) for segment in saved.segments}
    return saved


def _read(log: Log, partition: int, homes: int) -> Iterator[Piece]:
    try:
        spans = log.spans(log.topics.checkpoints)
    except Gap:  # deleted, and not yet made again
        return
    kept_on = partition % min(len(spans), homes)
    if spans[kept_on].start == spans[kept_on].end:
        return
    for some in log.scan(log.topics.checkpoints, kept_on, *spans[kept_on]):
        for value in some.values:
            try:
                piece = msgspec.msgpack.decode(value, type=Piece)
            except (ValueError, RecursionError):
                continue  # a deletion, or not ours; if it should have been, its checkpoint's digest will not match
            if piece.format > FORMAT:
                raise ArmwiseError(
                    f"{log.topics.checkpoints} holds format {piece.format}, and this release reads up to {FORMAT}; "
                    "upgrade armwise"
                )
            if piece.partition == partition:
                yield piece
