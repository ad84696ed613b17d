"""Counts, as rows that add up. The consumer, the simulator and offline replay all count with these.

Every event is counted twice, at its impression's time: for its arm in a fine time bucket, and for its cell in a coarse
one. The first shows how rates move with the hour, and the second how they differ between contexts. Keeping every cell
for every hour would take about a row for each impression.

A row also keeps the mean and the variance of its events' times. Without them a burst of impressions, or a delay that
hardly varies, could be anywhere in its bucket.
"""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from armwise.arrays import Bools, Floats, Ints, differs_from_last
from armwise.storage import buckets, cells


class Measure(IntEnum):
    IMPRESSIONS = 0
    CLICKS = 1
    CONVERSIONS = 2
    # These three are counted only for the arm, and a row's `time` holds the delay or the value.
    CLICK_DELAYS = 3
    CONVERSION_DELAYS = 4
    ORDER_VALUES = 5


RETRACTED = 8  # added to a measure, for the events that were taken back

_LAST_TIMED = int(Measure.CONVERSIONS)  # NumPy is slow to convert an enum
_SCRAMBLE = 0x2545F4914F6CDD1D  # any large odd number
_LARGE_VALUE = 2.0**61  # rows are left unmerged rather than let a sum of values overflow


class Rows(NamedTuple):
    cell: Ints
    measure: Ints
    time: Ints  # within the bucket
    counts: Ints
    time_sum: Floats  # of the events' milliseconds after `time`
    time_squares: Floats  # of the same, squared
    value: Ints  # the conversions' value, in millionths

    @classmethod
    def of(cls, cell: Ints, measure: Ints | int, time: Ints, counts: Ints | int = 1, value: Ints | int = 0) -> "Rows":
        """Events at exactly these times."""
        zeros = np.zeros(len(cell), np.int64)
        return cls(cell, zeros + measure, time, zeros + counts, np.zeros(len(cell)), np.zeros(len(cell)), zeros + value)

    @classmethod
    def joined(cls, parts: Iterable["Rows"]) -> "Rows":
        return cls(*map(np.concatenate, zip(NO_ROWS, *parts, strict=True)))

    def take(self, which: Bools | Ints | slice) -> "Rows":
        return Rows._make(column[which] for column in self)

    def timed_from(self, time: Ints) -> "Rows":
        """The same events, with their moments taken from other times."""
        shift = (self.time - time).astype(np.float64)
        time_sum = self.time_sum + shift * self.counts
        squares = self.time_squares + shift * (self.time_sum + time_sum)
        return self._replace(time=time, time_sum=time_sum, time_squares=squares)

    def retracted(self) -> "Rows":
        """The rows that take these back."""
        return self._replace(measure=self.measure | RETRACTED)

    def net(self) -> "Rows":
        """With retractions as negative counts of what they retract."""
        if not (retracted := self.measure >= RETRACTED).any():
            return self
        sign = np.where(retracted, -1, 1)
        totals = self.counts * sign, self.time_sum * sign, self.time_squares * sign, self.value * sign
        return Rows(self.cell, self.measure % RETRACTED, self.time, *totals)

    @property
    def is_timed(self) -> Bools:
        """Whether `time` is a time, and not a delay or a value."""
        return self.measure & RETRACTED - 1 <= _LAST_TIMED

    @property
    def is_for_arm(self) -> Bools:
        """Whether the row adds up all contexts."""
        for_arm: Bools = cells.context_of(self.cell) == cells.ALL_CONTEXTS
        return for_arm


NO_ROWS = Rows.of(np.zeros(0, np.int64), 0, np.zeros(0, np.int64))


def for_cell_and_arm(rows: Rows) -> Rows:
    """Both of the rows that each of these is counted in."""
    return Rows.joined([rows, rows._replace(cell=cells.in_all_contexts(rows.cell))])


def impressions(cell: Ints, ts: Ints, clocks: Ints | int = 0) -> Rows:
    """There are many, so most of those that share a row are added up straight away.

    Without their campaigns' `clocks`, the fine buckets are single ticks.
    """
    for_arm = _mostly_merged(cells.in_all_contexts(cell), ts, buckets.fine_start(ts, clocks))
    if not cells.context_of(cell).any():  # each arm has one cell, so its rows serve for both
        return Rows.joined([for_arm, for_arm._replace(cell=cells.in_plain_context(for_arm.cell))])
    return Rows.joined([for_arm, _mostly_merged(cell, ts, ts - ts % buckets.HOUR)])


def _mostly_merged(cell: Ints, ts: Ints, time: Ints) -> Rows:
    """Impressions, grouped by cell and `time`.

    A hash table finds for each impression one that stands for its group. Where two groups collide, the impressions of
    one stay apart, and merging adds them up later.
    """
    bits, each = len(ts).bit_length() + 1, np.arange(len(ts))
    slot = ((cell * _SCRAMBLE + time) * _SCRAMBLE >> 64 - bits) & (1 << bits) - 1
    table = np.empty(1 << bits, np.int64)
    table[slot] = each
    leader = table[slot]
    leader = np.where((cell[leader] == cell) & (time[leader] == time), leader, each)

    leaders, after = np.flatnonzero(leader == each), (ts - time).astype(np.float64)
    rows = Rows.of(cell[leaders], Measure.IMPRESSIONS, time[leaders], np.bincount(leader)[leaders])
    rows.time_sum[:], rows.time_squares[:] = (np.bincount(leader, moment)[leaders] for moment in (after, after * after))
    return rows


def clicks(cell: Ints, ts: Ints, delays: Ints) -> Rows:
    """`cell` and `ts` are those of the clicked impressions."""
    by_delay = Rows.of(cells.in_all_contexts(cell), Measure.CLICK_DELAYS, delays)
    return Rows.joined([for_cell_and_arm(Rows.of(cell, Measure.CLICKS, ts)), by_delay])


def conversions(cell: Ints, ts: Ints, delays: Ints, values: Ints) -> Rows:
    """`cell` and `ts` are the impressions', and delays run from those. A value is in millionths, or -1 for none."""
    arm, has_value, worth = cells.in_all_contexts(cell), values >= 0, np.maximum(values, 0)
    return Rows.joined(
        [
            for_cell_and_arm(Rows.of(cell, Measure.CONVERSIONS, ts, value=worth)),
            Rows.of(arm, Measure.CONVERSION_DELAYS, delays, value=worth),
            Rows.of(arm, Measure.ORDER_VALUES, worth, value=worth).take(has_value),
        ]
    )


def bucket_bounds(rows: Rows, clocks: Ints) -> tuple[Ints, Ints]:
    """Where each row's bucket starts, and where the next does. `clocks` has that of each row's campaign."""
    starts, ends = buckets.time_buckets(rows.time, clocks, rows.is_for_arm)
    sized = np.flatnonzero(~rows.is_timed)
    starts[sized], ends[sized] = buckets.size_buckets(rows.time[sized])
    return starts, ends


def merged(rows: Rows, clocks: Ints) -> Rows:
    """One row for each cell, measure and bucket, in that order, timed from the start of its bucket."""
    rows = rows.timed_from(bucket_bounds(rows, clocks)[0])
    # A size's bucket is told by its float's exponent and first three bits.
    bucket = np.where(rows.is_timed, buckets.tick_of(rows.time), rows.time.astype(np.float64).view(np.int64) >> 49)
    order, firsts = _groups(rows.cell, rows.measure << 33 | bucket)
    if (size := np.abs(rows.value).astype(np.float64)).sum() > _LARGE_VALUE:
        crossings = np.flatnonzero(np.diff(size[order].cumsum() // _LARGE_VALUE, prepend=0))
        firsts = np.union1d(firsts, np.minimum([crossings, crossings + 1], len(size) - 1))
    sums = (np.add.reduceat(total[order], firsts) for total in rows[3:])
    return Rows._make([*(key[order[firsts]] for key in rows[:3]), *sums])


def totals(rows: Rows) -> Iterator[tuple[int, int, int, int, int]]:
    """For each generation, arm and timed measure that has rows: those three, the net count, and the exact net value.

    Every event has two rows, so give it either those for arms or those for cells.
    """
    rows = rows.take(rows.is_timed).net()
    order, firsts = _groups(cells.generation_and_arm(rows.cell), rows.measure)
    cell, values = rows.cell[order[firsts]], rows.value[order].astype(object if rows.value.any() else np.int64)
    sums = np.add.reduceat(rows.counts[order], firsts), np.add.reduceat(values, firsts)
    columns = cells.generation_of(cell), cells.arm_of(cell), rows.measure[order[firsts]], *sums
    return zip(*(column.tolist() for column in columns), strict=True)


def _groups(cell: Ints, minor: Ints) -> tuple[Ints, Ints]:
    """The order that sorts by cell and then by a number of up to 37 bits, and where in it each distinct pair starts."""
    by_cell = cell.argsort()
    keys = differs_from_last(cell[by_cell]).cumsum() << 37 | minor[by_cell]
    by_key = keys.argsort(kind="stable")  # which is quick on what is nearly in order
    return by_cell[by_key], differs_from_last(keys[by_key]).nonzero()[0]
