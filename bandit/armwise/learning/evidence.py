"""All that learning may know about some campaigns, in flat arrays so that many cost little more than one.

It is net of retractions, and has no fallbacks. Arms, contexts and features' values are numbered across the campaigns.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from armwise.arrays import Bools, Floats, Ints
from armwise.schema.campaign import Campaign
from armwise.storage import buckets, cells
from armwise.storage.counts import Measure, Rows, bucket_bounds, merged


class Buckets(NamedTuple):
    """Counts above zero, ordered by arm, context, source and time."""

    arm: Ints
    context: Ints  # -1 where all contexts are added up
    source: Ints  # a `cells.Source`
    start: Ints
    end: Ints  # the bucket's last millisecond
    counts: Ints
    sums: Floats  # of the events' milliseconds after `start`
    squares: Floats  # of the same, squared
    value: Ints  # the conversions' value, in millionths

    def take(self, rows: Ints | Bools | slice) -> "Buckets":
        return Buckets._make([column[rows] for column in self])


class Table(NamedTuple):
    """Clicks and conversions are counted at their impression's time, in the same buckets."""

    impressions: Buckets
    clicks: Buckets
    conversions: Buckets


class Contexts(NamedTuple):
    """Where impressions were shown. Campaign `c` has those from `bounds[c]` up to `bounds[c + 1]`."""

    bounds: Ints
    position: Ints  # from 1
    eligible: Ints  # the same for the same set of eligible arms, and 0 where they were not restricted
    values: Ints  # contexts x 6: the value of each of the campaign's `features`, or -1 where it was not recorded


class Values(NamedTuple):
    """The features' values. Campaign `c` has those from `bounds[c]` up to `bounds[c + 1]`."""

    bounds: Ints
    feature: Ints  # its place in the campaign's `features`, or -1 if that is no longer declared
    names: Sequence[str]  # empty text is the value of a missing feature


class Clocks(NamedTuple):
    """For each campaign, in epoch milliseconds. See `layout.Summary`."""

    first: Ints
    impression: Ints
    click: Ints  # before `click_lag` holds it back
    conversion: Ints
    bucket: Ints
    expired_watermark: Ints  # impressions up to this time have had all their clicks
    log_time: Ints  # of its partition


@dataclass(frozen=True)
class Names:
    """What the counts are of. Campaign `c` has the arms from `bounds[c]` up to `bounds[c + 1]`."""

    campaigns: Sequence[Campaign]
    bounds: Ints
    arms: Sequence[str]
    live: Bools  # for each arm: declared, or need not be, and not paused
    contexts: Contexts
    values: Values

    @cached_property
    def owner(self) -> Ints:
        """Each arm's campaign."""
        return np.repeat(np.arange(len(self.campaigns)), np.diff(self.bounds))


@dataclass(frozen=True)
class Evidence(Names):
    """`by_arm` and `by_cell` each hold every event. Each bucket of the first lies within one of the second."""

    clocks: Clocks
    by_arm: Table  # in fine buckets, and in coarse ones before `buckets.hourly_from`
    by_cell: Table  # in coarse buckets
    click_delays: Buckets  # `start` and `end` are delays from the impression, in eight buckets to each doubling
    conversion_delays: Buckets
    order_values: Buckets  # `start` and `end` are values in millionths; an order without a value is left out

    @classmethod
    def of(cls, names: Names, clocks: Clocks, rows: Rows) -> "Evidence":
        """In the rows' cells, a generation is a campaign's index, and arms are numbered from 1 within it."""
        rows = _with_old_times_by_arm(rows.net(), clocks)
        rows = merged(rows, clocks.bucket[cells.generation_of(rows.cell)])
        (kept,) = ((rows.counts > 0) & (cells.source_of(rows.cell) != cells.Source.FALLBACK)).nonzero()
        kind = np.where(rows.is_for_arm, rows.measure, len(Measure) + rows.measure)[kept].astype(np.int8)
        everything = _as_buckets(rows.take(kept[kind.argsort(kind="stable")]), names, clocks)

        cuts = [0, *np.bincount(kind, minlength=len(Measure) + len(Table._fields)).cumsum().tolist()]
        parts = [everything.take(slice(*ends)) for ends in pairwise(cuts)]
        by_arm, by_size, by_cell = Table(*parts[:3]), parts[3:6], Table(*parts[6:])
        described = names.campaigns, names.bounds, names.arms, names.live, names.contexts, names.values
        return cls(*described, clocks, by_arm, by_cell, *by_size)


def _with_old_times_by_arm(rows: Rows, clocks: Clocks) -> Rows:
    """Hourly rows are kept only for so long. Before that, each arm's rows are made from its cells'."""
    clock = clocks.bucket[cells.generation_of(rows.cell)]
    if not (old := rows.is_timed & (rows.time < buckets.hourly_from(clock))).any():
        return rows
    old_cells = np.flatnonzero(old & ~rows.is_for_arm)
    by_arm = rows.take(old_cells)
    by_arm = by_arm.timed_from(bucket_bounds(by_arm, clock[old_cells])[0])
    return Rows.joined([rows.take(~(old & rows.is_for_arm)), by_arm._replace(cell=cells.in_all_contexts(by_arm.cell))])


def _as_buckets(rows: Rows, names: Names, clocks: Clocks) -> Buckets:
    owner, source = cells.generation_of(rows.cell), cells.source_of(rows.cell)
    clock, timed, for_arm = clocks.bucket[owner], rows.is_timed, rows.is_for_arm
    start, end = buckets.time_buckets(rows.time, clock, for_arm & (rows.time >= buckets.hourly_from(clock)))
    start[~timed], end[~timed] = buckets.size_buckets(rows.time[~timed])
    after_first = np.clip(clocks.first[owner], start, end - 1)
    rows = rows.timed_from(np.where(timed & (source != cells.Source.IMPORT), after_first, start))

    arm = names.bounds[owner] + cells.arm_of(rows.cell) - 1
    context = np.where(for_arm, -1, names.contexts.bounds[owner] + cells.context_of(rows.cell))
    if (arm >= names.bounds[owner + 1]).any() or (context >= names.contexts.bounds[owner + 1]).any():
        raise ValueError("a count row has an arm or a context that its campaign does not have")
    return Buckets(arm, context, source, rows.time, end - 1, rows.counts, rows.time_sum, rows.time_squares, rows.value)
