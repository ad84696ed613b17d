"""Unpacks the batches of a fetch in bounded memory. kafka-python unpacks them all at once, however large they grow."""

import gzip
from collections.abc import Callable, Iterator
from io import BytesIO
from typing import Any

import lz4.frame
import zstandard
from kafka.codec import snappy_decode
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from kafka.record.util import decode_varint

from armwise.storage.log import MAX_BATCH_BYTES, MAX_VALUE_BYTES, OVERSIZED

UNPACKED_AT_ONCE = 32 << 20  # bytes

_CHUNK_BYTES = 256 << 10
_STREAMS: dict[int, Callable[[bytes], Any]] = {
    DefaultRecordBatch.CODEC_GZIP: lambda packed: gzip.open(BytesIO(packed)),  # noqa: SIM115
    DefaultRecordBatch.CODEC_SNAPPY: lambda packed: BytesIO(snappy_decode(packed)),  # it never expands by much
    DefaultRecordBatch.CODEC_LZ4: lambda packed: lz4.frame.open(BytesIO(packed)),
    DefaultRecordBatch.CODEC_ZSTD: lambda packed: zstandard.ZstdDecompressor().stream_reader(
        packed, read_across_frames=True
    ),
}


class Budget:
    """How many more bytes one poll may unpack. The records that it does not get to are fetched again."""

    left = UNPACKED_AT_ONCE

    def renew(self) -> None:
        self.left = UNPACKED_AT_ONCE


class BoundedBatches:
    """Stands in for kafka-python's `MemoryRecords`: one partition's part of a fetch, wanted from offset `start`."""

    def __init__(self, records: Any, start: int, budget: Budget) -> None:
        self._records, self._start, self._budget = records, start, budget

    def next_batch(self) -> Any:
        batch: Any = self._records.next_batch() if self._budget.left > 0 else None
        if type(batch) is DefaultRecordBatch and batch.compression_type in _STREAMS:
            return _BoundedBatch(batch._buffer, self._start, self._budget)
        return batch


class _BoundedBatch(DefaultRecordBatch):  # type: ignore[misc]
    _buffer: bytearray
    _pos: int

    def __init__(self, buffer: bytearray, start: int, budget: Budget) -> None:
        super().__init__(buffer)
        self._start, self._budget = start, budget
        self._stopped_at: int | None = None

    @property
    def next_offset(self) -> int:
        """Where the next fetch starts."""
        return self._stopped_at or int(self.last_offset) + 1

    def __iter__(self) -> Iterator[Any]:
        unpacked = bytearray()
        with self._stream() as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                unpacked += chunk
                if len(unpacked) > UNPACKED_AT_ONCE:
                    return self._one_by_one()
        self._budget.left -= len(unpacked)
        self._buffer, self._pos, self._decompressed = unpacked, 0, True
        return self

    def _one_by_one(self) -> Iterator[Any]:
        """Read Kafka's record format from the stream, holding one value at a time. Keys and headers are dropped."""
        with self._stream() as stream:
            for _ in range(self.records_count):
                length = _varint(stream)
                end = stream.tell() + length
                if end > MAX_BATCH_BYTES:
                    yield self._record(self.last_offset, self.max_timestamp, OVERSIZED)
                    return
                stream.read(1)  # attributes
                stamp, offset = self.first_timestamp + _varint(stream), self.base_offset + _varint(stream)
                if offset >= self._start:
                    if self._budget.left <= 0:
                        self._stopped_at = offset
                        return
                    stream.seek(max(_varint(stream), 0) + stream.tell())  # the key
                    size = max(_varint(stream), 0)
                    self._budget.left -= size
                    yield self._record(offset, stamp, stream.read(size) if size <= MAX_VALUE_BYTES else OVERSIZED)
                stream.seek(end)

    def _record(self, offset: int, stamp: int, value: bytes) -> Any:
        stamp = self.max_timestamp if self.timestamp_type == self.LOG_APPEND_TIME else stamp
        return DefaultRecord(len(value), offset, stamp, self.timestamp_type, None, value, [])

    def _stream(self) -> Any:
        return _STREAMS[self.compression_type](bytes(self._buffer[self._pos :]))


def _varint(stream: Any) -> int:
    digits = bytearray(stream.read(1))
    while digits[-1] & 0x80:
        digits.append(stream.read(1)[0])
    return int(decode_varint(digits)[0])
