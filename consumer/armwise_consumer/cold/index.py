"""Says which segments may hold a key, in four bytes for each impression.

It keeps the top 42 bits of every key, in order. The first 20 pick a bucket and need not be stored. An item is the other
22, and then the segment's number. With 100 million keys, one unknown key in 40,000 matches an item by chance.
"""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from armwise.arrays import Ints

Keys = NDArray[np.uint64]

_BUCKET_BITS, _SEGMENT_BITS = 20, 10
MAX_SEGMENTS = 1 << _SEGMENT_BITS
_STEP = 1 << 18  # items moved or keys looked up at once, which bounds temporary arrays


def prefixes(keys: Keys, segment: int) -> Keys:
    """Each key's bucket, above the 32 bits of its item."""
    kept = keys >> 32 - _BUCKET_BITS + _SEGMENT_BITS << _SEGMENT_BITS
    return np.asarray(kept | np.uint64(segment), np.uint64)


class SegmentIndex:
    def __init__(self) -> None:
        self._items = np.zeros(0, np.uint32)
        self._starts = np.zeros((1 << _BUCKET_BITS) + 1, np.int64)  # of each bucket

    def candidates(self, keys: Keys) -> tuple[Ints, Ints]:
        """For every match, the index of its key and the number of its segment."""
        wanted = prefixes(keys, 0)
        place, which = self._first_at_least(wanted), np.arange(len(keys))
        ends, tags = self._starts[(wanted >> 32).view(np.int64) + 1], wanted.astype(np.uint32) >> _SEGMENT_BITS
        matches = [(which[:0], which[:0])]
        while len(which):
            items = self._items.take(place, mode="clip")
            hit = np.flatnonzero((place < ends[which]) & (items >> _SEGMENT_BITS == tags[which]))
            which, place = which[hit], place[hit] + 1
            matches.append((which, items[hit].astype(np.int64) % MAX_SEGMENTS))
        found, segments = map(np.concatenate, zip(*matches, strict=True))
        return found, segments

    def append(self, ordered: Keys) -> None:
        """Add `prefixes` that are in order, and come after all that it has."""
        size = len(self._items)
        self._items.resize(size + len(ordered), refcheck=False)  # in place, so that there is never a second copy
        self._items[size:] = ordered
        self._count(ordered)

    def insert(self, ordered: Keys) -> None:
        """Add `prefixes` that are in order. The items make way from the end backwards, a step at a time."""
        if not (size := len(self._items)):
            self.append(ordered)
            return
        places = np.concatenate([self._first_at_least(ordered[i : i + _STEP]) for i in range(0, len(ordered), _STEP)])
        self._items.resize(size + len(ordered), refcheck=False)
        end, new_end = size, len(ordered)
        for start in reversed(range(0, size, _STEP)):
            new_start = int(places.searchsorted(start))
            where = places[new_start:new_end] - start + np.arange(new_end - new_start)
            is_old = np.ones(end - start + len(where), np.bool_)
            is_old[where] = False
            old, merged = self._items[start:end].copy(), self._items[start + new_start : end + new_end]
            merged[is_old], merged[where] = old, ordered[new_start:new_end]
            end, new_end = start, new_start
        self._count(ordered)

    def remove(self, segments: Collection[int]) -> None:
        is_gone = np.zeros(MAX_SEGMENTS, np.bool_)
        is_gone[list(segments)] = True
        starts, size = np.zeros_like(self._starts), 0
        for start in range(0, len(self._items), _STEP):
            items = self._items[start : start + _STEP]
            kept = ~is_gone.take(items & MAX_SEGMENTS - 1)
            buckets = slice(*self._starts.searchsorted([start, start + len(items)], "right"))
            starts[buckets] = size + kept.cumsum(dtype=np.int32)[self._starts[buckets] - start - 1]
            items = items[kept]
            self._items[size : size + len(items)] = items
            size += len(items)
        self._starts = starts
        self._items.resize(size, refcheck=False)

    def _count(self, ordered: Keys) -> None:
        if len(buckets := (ordered >> 32).view(np.int64)):
            self._starts[buckets[0] + 1 : buckets[-1] + 2] += np.bincount(buckets - buckets[0]).cumsum()
            self._starts[buckets[-1] + 2 :] += len(buckets)

    def _first_at_least(self, wanted: Keys) -> Ints:
        """Where each prefix is, or would go. It is a binary search in every bucket at once."""
        bucket, item = (wanted >> 32).view(np.int64), wanted.astype(np.uint32)
        place, end = self._starts[bucket], self._starts[bucket + 1]
        for bit in reversed(range(int((end - place).max(initial=0)).bit_length())):
            last = place + ((1 << bit) - 1)
            place += ((last < end) & (self._items.take(last, mode="clip") < item)) << bit
        return place
