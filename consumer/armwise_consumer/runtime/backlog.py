"""Records that have been polled and not yet applied, in slices of a steady size.

A poll is bounded only in compressed bytes. Slices keep the join's memory bounded and its arrays in cache, and let a
commit come between any two.
"""

from collections import deque
from itertools import pairwise

import numpy as np

from armwise.storage.log import Records

_SLICE_BYTES = 4_000_000
_LEAST_LINE_BYTES = 32  # a line costs memory however short it is, so it counts for this much; any event is longer
_CAUGHT_UP_BYTES = 1 << 19  # a poll that brings less has emptied the log


class Backlog:
    def __init__(self, polled: list[Records]) -> None:
        self.partitions = {records.partition for records in polled}
        self._slices: deque[Records] = deque()
        self.is_small = sum(map(self._cut, polled)) < _CAUGHT_UP_BYTES

    def __bool__(self) -> bool:
        return bool(self._slices)

    def next(self) -> Records:
        return self._slices.popleft()

    def drop(self, partition: int) -> None:
        self._slices = deque(records for records in self._slices if records.partition != partition)

    def _cut(self, records: Records) -> int:
        """Queue the records, and return their size."""
        count, size = len(records.values), sum(map(len, records.values))
        cuts = [0, count]
        lines = np.count_nonzero(np.frombuffer(b"".join(records.values), np.uint8) == ord("\n"))
        if slices := max(size, _LEAST_LINE_BYTES * int(lines)) // _SLICE_BYTES:
            ends = np.cumsum(np.fromiter(map(len, records.values), np.int64, count))
            even = np.linspace(0, size, slices + 2)[:-1]
            cuts = sorted({0, count, *np.searchsorted(ends, even).tolist()})
        self._slices.extend(part(records, start, end) for start, end in pairwise(cuts))
        return size


def part(records: Records, start: int, end: int) -> Records:
    number, values, offsets, stamps, next_offset = records
    next_offset = int(offsets[end]) if end < len(values) else next_offset
    return Records(number, values[start:end], offsets[start:end], stamps[start:end], next_offset)
