"""A partition's cold impressions: its segments, and the reads from Redis that finding or expiring them takes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armwise.arrays import Ints
from armwise.batching import in_parts
from armwise.storage import layout
from armwise.storage.store import Command
from armwise_consumer.cold import segment as segment_format
from armwise_consumer.cold.index import MAX_SEGMENTS, SegmentIndex, prefixes
from armwise_consumer.cold.segment import BLOCKS, HEADER_BYTES, KEY_BYTES, LATEST, PARTS, Packing, Segment

Read = Callable[[Sequence[Command]], list[Any]]

_RANGE_BYTES = 2000  # asking for a range costs Redis about as much as sending so many bytes
_BYTES_PER_READ = 4 << 20


def read_nothing(commands: Sequence[Command]) -> list[Any]:
    """For a join that has no Redis, and never seals."""
    raise ValueError("cold impressions cannot be read without Redis")


class ColdImpressions:
    def __init__(self, segments: Iterable[Segment], read: Read) -> None:
        """Call `load_index` before anything else, once Redis has the segments."""
        self.segments = {segment.number: segment for segment in segments}
        self._read = read
        self._index: SegmentIndex | None = None
        self._block_starts: dict[int, NDArray[np.uint32]] = {}  # by segment: parts x blocks + 1
        self._unsaved: list[Command] = []

    def __len__(self) -> int:
        return sum(segment.size for segment in self.segments.values())

    @property
    def has_room(self) -> bool:
        return len(self.segments) < MAX_SEGMENTS

    def deadlines(self) -> list[int]:
        return [segment.deadline for segment in self.segments.values()]

    def load_index(self) -> None:
        """Read every key, one part of all the segments at a time. Raises ValueError if any is missing."""
        if not self.segments:
            return
        self._index = SegmentIndex()
        for part in range(PARTS):
            found = []
            sizes = {n: HEADER_BYTES + KEY_BYTES * segment.part_sizes[part] for n, segment in self.segments.items()}
            ranges = [(self.segments[number].key(part), 0, size) for number, size in sizes.items()]
            for number, stored in zip(sizes, self._ranges(ranges), strict=True):
                self._note_blocks(number, part, stored)
                found.append(prefixes(segment_format.read_keys(part, stored), number))
            ordered = np.concatenate(found)
            ordered.sort()
            self._index.append(ordered)

    def find(self, keys: Ints) -> tuple[Ints, Ints, Ints]:
        """For each key that is here: its index, its entry and its deadline."""
        which, numbers = self._index.candidates(keys.view(np.uint64)) if self._index else (keys[:0], keys[:0])
        if not len(which):
            return which, np.zeros((0, 3), np.int64), which

        # Read each candidate's block: its keys, and its times and cells.
        part, block = np.divmod((keys[which].view(np.uint64) >> 8 * KEY_BYTES).view(np.int64), BLOCKS)
        segments = [self.segments[number] for number in numbers.tolist()]
        key_ranges, value_ranges = [], []
        for segment, p, b in zip(segments, part.tolist(), block.tolist(), strict=True):
            starts, name, width = self._block_starts[segment.number], segment.key(p), segment.packing.width
            first, count = starts.item(p, b), starts.item(p, b + 1) - starts.item(p, b)
            key_ranges.append((name, HEADER_BYTES + KEY_BYTES * first, KEY_BYTES * count))
            value_ranges.append((name, HEADER_BYTES + KEY_BYTES * segment.part_sizes[p] + width * first, width * count))
        stored = list(self._ranges(key_ranges + value_ranges))

        counts = np.array([size for _, _, size in key_ranges]) // KEY_BYTES
        candidate = np.arange(len(which)).repeat(counts)
        short_keys = keys[which] & (1 << 8 * KEY_BYTES) - 1
        hits = np.flatnonzero(segment_format.read_short_keys(b"".join(stored[: len(which)])) == short_keys[candidate])
        found, packings = candidate[hits], np.array([segment.packing for segment in segments])
        widths = np.asarray(Packing(*packings.T).width)[candidate]
        ts, cell = Packing(*packings[found].T).unpack(b"".join(stored[len(which) :]), (widths.cumsum() - widths)[hits])
        deadlines = np.array([segment.deadline for segment in segments])[found]
        return which[found], np.column_stack([keys[which[found]], ts, cell]), deadlines

    def add(self, deadline: int, size: int, chunks: Iterable[Ints]) -> list[Command]:
        """Seal `size` entries into a segment. Returns the writes of its parts, which must come before any `find`."""
        keys, ts, cell = _sorted_columns(size, chunks)
        number = min(set(range(MAX_SEGMENTS)) - self.segments.keys())
        segment, parts = segment_format.seal(number, deadline, keys.view(np.uint64), ts, cell)
        del ts, cell
        self.segments[number] = segment
        for part, stored in enumerate(parts[:PARTS]):
            self._note_blocks(number, part, stored)
        self._index = self._index or SegmentIndex()
        self._index.insert(prefixes(keys.view(np.uint64), number))
        self._save_list()
        return [("SET", key, [stored]) for key, stored in zip(segment.redis_keys(), parts, strict=True)]

    def expire(self, deadline: int, is_renewed: Callable[[Ints], bool]) -> Iterator[Ints]:
        """Remove the segments of this deadline, and yield the latest entry of each generation in them.

        Where `is_renewed` says that one of those is to stay open, all of that segment's entries are yielded instead.
        """
        due = [segment for segment in self.segments.values() if segment.deadline == deadline]
        if not due or not self._index:
            return
        self._index.remove([segment.number for segment in due])
        for segment in due:
            del self.segments[segment.number], self._block_starts[segment.number]
            self._unsaved += [("UNLINK", key, ()) for key in segment.redis_keys()]
        self._index = self._index if self.segments else None
        self._save_list()
        for segment in due:
            if is_renewed(latest := segment_format.read_latest(self.part(segment, LATEST))):
                yield from (segment.entries(part, self.part(segment, part)) for part in range(PARTS))
            else:
                yield latest

    def part(self, segment: Segment, part: int) -> bytes:
        (stored,) = self._read([("GET", segment.key(part), ())])
        with layout.reading(f"Redis key {segment.key(part)}"):
            return segment.checked(part, stored or b"")

    def writes(self) -> list[Command]:
        """The writes that bring Redis up to date since this was last called, but for new segments' parts."""
        writes, self._unsaved = self._unsaved, []
        return writes

    def _save_list(self) -> None:
        self._unsaved.append(("SET", layout.SEGMENTS, [layout.write(list(self.segments.values()))]))

    def _note_blocks(self, number: int, part: int, stored: bytes) -> None:
        if not part:
            self._block_starts[number] = np.zeros((PARTS, BLOCKS + 1), np.uint32)
        self._block_starts[number][part, 1:] = segment_format.read_block_sizes(stored).cumsum()

    def _ranges(self, ranges: Sequence[tuple[str, int, int]]) -> Iterator[bytes]:
        """The bytes at each key, start and size, in reads that are each too small to hold Redis up."""
        for some in in_parts(ranges, lambda wanted: _RANGE_BYTES + wanted[2], _BYTES_PER_READ):
            replies = self._read([("GETRANGE", key, [start, start + size - 1]) for key, start, size in some])
            with layout.reading("a segment of cold impressions in Redis"):
                if sum(map(len, replies)) != sum(size for _, _, size in some):
                    raise ValueError("it is missing, or cut short")
            yield from replies


def _sorted_columns(size: int, chunks: Iterable[Ints]) -> list[Ints]:
    """Keys, times and cells, in the order of the unsigned keys. It sorts a column at a time, to spare memory."""
    columns, start = [np.empty(size, np.int64) for _ in range(3)], 0
    for chunk in chunks:
        for column, values in zip(columns, chunk.T, strict=True):
            column[start : start + len(chunk)] = values
        start += len(chunk)
    order = columns[0].view(np.uint64).argsort()
    for column in columns:
        column[:] = column[order]
    return columns
