"""A campaign's net counts, added up by bucket so that their size does not grow with its traffic.

The buckets are those of `storage.buckets`, worked out again here with plain integers.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec import Struct

from armwise.storage.cells import ALL_CONTEXTS
from armwise.storage.counts import Measure

_HOUR = 3_600_000
_HOUR_LEVEL = 12  # an hour is 2 ** 12 ticks
_FIRST_MERGE = 64  # buckets
_ROUNDING = 1e-9  # the relative error that is allowed in a stored moment


class Bucket(NamedTuple):
    arm: int
    context: int
    source: int
    measure: int
    start: int  # a time, a delay or a value


class Total(Struct, gc=False):
    """The moments are of the events' distances from the start of their bucket."""

    count: int = 0
    value: int = 0
    distances: float = 0
    squares: float = 0
    handled: int = 0  # events that were added or taken back; each may have left a rounding error

    def add(self, other: "Total", shift: int) -> None:
        """`other` was measured from a start that is `shift` later."""
        self.count += other.count
        self.value += other.value
        self.distances += other.distances + shift * other.count
        self.squares += other.squares + shift * (2 * other.distances + shift * other.count)
        self.handled += other.handled

    def has_moments_of(self, other: "Total", width: int) -> bool:
        error = _ROUNDING * max(self.handled, other.handled) * width
        return abs(self.distances - other.distances) <= error and abs(self.squares - other.squares) <= error * width


class BucketTotals:
    def __init__(self) -> None:
        self.clock = 0  # the campaign's bucket clock
        self._totals: dict[tuple[int, int, int, int, int], Total] = {}  # by the fields of a `Bucket`
        self._merge_at = _FIRST_MERGE

    def add_timed(self, arm: int, context: int, source: int, measure: int, ts: int, count: int, value: int = 0) -> None:
        """Count events of one time, for their cell and for their arm. A negative count and value take them back."""
        self._add(arm, context, source, measure, ts - ts % _HOUR, ts, count, value)
        self._add(arm, ALL_CONTEXTS, source, measure, _start_of(_tick_of(ts)), ts, count, value)

    def add_sized(self, arm: int, source: int, measure: int, size: int, count: int, value: int = 0) -> None:
        """Count events of one delay, or orders of one value."""
        self._add(arm, ALL_CONTEXTS, source, measure, _size_bucket(size)[0], size, count, value)

    def add_stored(self, bucket: Bucket, total: Total) -> None:
        self._totals.setdefault(bucket, Total()).add(total, 0)

    def keep_arms(self, is_kept: Callable[[int], bool]) -> None:
        self._totals = {key: total for key, total in self._totals.items() if is_kept(key[0])}

    def merged(self) -> Iterator[tuple[Bucket, Total]]:
        """Every bucket, as wide as the clock has made it by now."""
        self._merge()
        return ((Bucket(*key), total) for key, total in self._totals.items())

    def bounds(self, context: int, measure: int, point: int) -> tuple[int, int]:
        """The start of the bucket that holds a time, a delay or a value, and the start of the next."""
        if measure > Measure.CONVERSIONS:
            return _size_bucket(point)
        tick, now = _tick_of(point), _tick_of(self.clock)
        if context == ALL_CONTEXTS:
            level = min(_widest_level(tick, now, 8), _HOUR_LEVEL)
        else:
            level = max(_widest_level(tick, now, 2), _HOUR_LEVEL)
        first = tick >> level << level
        return _start_of(first), _start_of(first + (1 << level))

    def _add(
        self, arm: int, context: int, source: int, measure: int, start: int, point: int, count: int, value: int
    ) -> None:
        key = arm, context, source, measure, start
        if (total := self._totals.get(key)) is None:
            total = self._totals[key] = Total()
        total.count += count
        total.value += value
        total.distances += count * (point - start)
        total.squares += count * (point - start) ** 2
        total.handled += abs(count)
        if len(self._totals) > self._merge_at:
            self._merge()

    def _merge(self) -> None:
        narrow, self._totals = self._totals, {}
        for (arm, context, source, measure, start), total in narrow.items():
            wider = self.bounds(context, measure, start)[0]
            self._totals.setdefault((arm, context, source, measure, wider), Total()).add(total, start - wider)
        self._merge_at = max(2 * len(self._totals), _FIRST_MERGE)


def _tick_of(time: int) -> int:
    return (time << _HOUR_LEVEL) // _HOUR


def _start_of(tick: int) -> int:
    return -(-tick * _HOUR >> _HOUR_LEVEL)


def _size_bucket(size: int) -> tuple[int, int]:
    width = 1 << _widest_level(0, size, 8)
    return size - size % width, size - size % width + width


def _widest_level(near: int, far: int, steps: int) -> int:
    """The highest level, or else 0, at which two points are `steps` buckets of 2 ** level apart or more."""
    level = max((far - near) // steps, 0).bit_length()
    while level and (far >> level) - (near >> level) < steps:
        level -= 1
    return level
