"""A segment is an unchanging set of open impressions with one deadline, sorted by key.

A key's top 6 bits pick one of the segment's parts, each a string in Redis, and the next 10 a block in that part. A part
holds the number of impressions in each of its blocks, then their keys' other 48 bits, and then their times and cells in
as few bytes as this segment needs. A last part has the latest impression of each generation, which is all that expiry
needs to read.
"""

from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from armwise.arrays import Ints
from armwise.storage import cells, layout
from armwise_consumer.cold.index import Keys

PARTS, BLOCKS = 64, 1024
LATEST = PARTS  # the number of the last part
KEY_BYTES = 6
HEADER_BYTES = 4 * BLOCKS


class Packing(NamedTuple):
    """How a segment shortens times and cells. To read from many segments at once, each field can be an array."""

    first_ts: int
    ts_bytes: int
    first_generation: int
    arm_bits: int
    context_bits: int
    cell_bytes: int

    @classmethod
    def of(cls, ts: Ints, cell: Ints) -> "Packing":
        first, last = (int(cells.generation_of(end)) for end in (cell.min(), cell.max()))
        every_bit = int(np.bitwise_or.reduce(cell))
        arm_bits, context_bits = cells.arm_of(every_bit).bit_length(), cells.context_of(every_bit).bit_length()
        cell_bits = (last - first).bit_length() + arm_bits + context_bits + 2
        ts_bits = int(ts.max() - ts.min()).bit_length()
        return cls(int(ts.min()), -(-ts_bits // 8), first, arm_bits, context_bits, -(-cell_bits // 8))

    @property
    def width(self) -> int:
        return self.ts_bytes + self.cell_bytes

    def pack(self, ts: Ints, cell: Ints) -> bytes:
        short = (cells.generation_of(cell) - self.first_generation) << self.arm_bits | cells.arm_of(cell)
        short = (short << self.context_bits | cells.context_of(cell)) << 2 | cells.source_of(cell)
        return np.hstack([_low_bytes(ts - self.first_ts, self.ts_bytes), _low_bytes(short, self.cell_bytes)]).tobytes()

    def unpack(self, packed: bytes, offsets: Ints) -> tuple[Ints, Ints]:
        """The time and the cell that start at each offset."""
        words = _words(packed)
        ts = (words[offsets] & _mask(8 * self.ts_bytes)) + self.first_ts
        short = words[offsets + self.ts_bytes] & _mask(8 * self.cell_bytes)
        source, short = short & 3, short >> 2
        context, short = short & _mask(self.context_bits), short >> self.context_bits
        arm, generation = short & _mask(self.arm_bits), (short >> self.arm_bits) + self.first_generation
        return ts, cells.cell(generation, arm, context, source)


class Segment(Struct):
    number: int  # is used again once the segment has expired
    deadline: int
    size: int
    packing: Packing
    part_sizes: list[int]
    digests: list[int]  # of each part, the last one too

    def key(self, part: int) -> str:
        return f"{layout.COLD}{self.number}:{part}"

    def redis_keys(self) -> list[str]:
        return [self.key(part) for part in range(LATEST + 1)]

    def checked(self, part: int, stored: bytes) -> bytes:
        if xxh3_64_intdigest(stored) != self.digests[part]:
            raise ValueError("it is not what was written")
        return stored

    def entries(self, part: int, stored: bytes) -> Ints:
        """Those of a whole part: key, time and cell."""
        keys = read_keys(part, stored)
        offsets = HEADER_BYTES + KEY_BYTES * len(keys) + self.packing.width * np.arange(len(keys))
        return np.column_stack([keys.view(np.int64), *self.packing.unpack(stored, offsets)])


def seal(number: int, deadline: int, keys: Keys, ts: Ints, cell: Ints) -> tuple[Segment, list[bytes]]:
    """A segment and its parts, from impressions in the order of their keys."""
    packing = Packing.of(ts, cell)
    block_starts = np.append(keys.searchsorted(np.arange(PARTS * BLOCKS, dtype=np.uint64) << 8 * KEY_BYTES), len(keys))
    parts, latest = [], []
    for part in range(PARTS):
        starts = block_starts[part * BLOCKS : (part + 1) * BLOCKS + 1]
        some = slice(starts[0], starts[-1])
        short_keys = _low_bytes(keys[some].view(np.int64), KEY_BYTES).tobytes()
        parts.append(np.diff(starts).astype("<u4").tobytes() + short_keys + packing.pack(ts[some], cell[some]))
        latest.append(_latest(cells.generation_of(cell[some]), ts[some]))
    generation, last_ts = _latest(*map(np.concatenate, zip(*latest, strict=True)))
    parts.append(
        np.column_stack([0 * last_ts, last_ts, cells.cell(generation, 0 * generation, 0, 0)]).astype("<i8").tobytes()
    )
    sizes = np.diff(block_starts[::BLOCKS]).tolist()
    return Segment(number, deadline, len(keys), packing, sizes, list(map(xxh3_64_intdigest, parts))), parts


def read_latest(stored: bytes) -> Ints:
    """The last part, as entries with no key."""
    return np.frombuffer(stored, "<i8").reshape(-1, 3)


def read_block_sizes(stored: bytes) -> NDArray[np.uint32]:
    return np.frombuffer(stored, "<u4", BLOCKS)


def read_keys(part: int, stored: bytes) -> Keys:
    """From the start of a part, up to the end of its keys or further."""
    blocks = np.arange(part * BLOCKS, (part + 1) * BLOCKS, dtype=np.uint64) << 8 * KEY_BYTES
    keys = blocks.view(np.uint64).repeat(read_block_sizes(stored))
    keys |= read_short_keys(stored[HEADER_BYTES : HEADER_BYTES + KEY_BYTES * len(keys)]).view(np.uint64)
    return keys


def read_short_keys(packed: bytes) -> Ints:
    short: Ints = _words(packed)[: len(packed) : KEY_BYTES] & _mask(8 * KEY_BYTES)
    return short


def _latest(generation: Ints, ts: Ints) -> tuple[Ints, Ints]:
    """Each distinct generation, and its latest time."""
    order = generation.argsort()
    firsts = np.flatnonzero(np.diff(generation[order], prepend=-1))
    return generation[order[firsts]], np.maximum.reduceat(ts[order], firsts)


def _low_bytes(numbers: Ints, count: int) -> NDArray[np.uint8]:
    return numbers.astype("<i8").view(np.uint8).reshape(-1, 8)[:, :count]


def _words(packed: bytes) -> Ints:
    """The 64-bit integer that starts at each byte."""
    return np.ndarray(len(packed) + 1, "<i8", packed + bytes(8), strides=(1,))


def _mask(bits: int) -> Ints:
    mask: Ints = np.iinfo(np.int64).max >> np.maximum(63 - bits, 0)
    return mask
