"""The evidence's counts: added up for each arm, and side by side for each time bucket."""

from collections.abc import Iterable
from datetime import timedelta
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armwise.arrays import Bools, Floats, Ints
from armwise.learning.evidence import Buckets, Evidence, Table
from armwise.storage.buckets import HOUR
from armwise.storage.cells import Source

_HOUR_BITS = 24  # enough for 1,900 years


def in_millis(durations: Iterable[timedelta | None]) -> Floats:
    """Zero stands for none."""
    return np.array([duration.total_seconds() * 1000 if duration else 0.0 for duration in durations])


def sum_by(groups: Ints, values: Bools | Ints | Floats, size: int) -> Floats:
    return np.asarray(np.bincount(groups, values, size), np.float64)


def rate_of(events: Floats, trials: Floats) -> Floats:
    """The mean under Jeffreys' prior, which is never zero."""
    return (events + 0.5) / (trials + 1)


def even_span(counts: Ints | Floats, sums: Floats, squares: Floats) -> tuple[Floats, Floats]:
    """The middle and the length of the run of whole milliseconds that has some events' mean and variance."""
    counts = counts + (counts == 0)
    mean = sums / counts
    return mean, np.sqrt(12 * np.maximum(squares / counts - mean**2, 0) + 1)


def weights(evidence: Evidence, rows: Buckets) -> Floats:
    """What each row weighs: 1, halved for every half-life of its impressions' age."""
    half_life = in_millis(campaign.half_life for campaign in evidence.campaigns)
    if not half_life.any():
        return np.ones(len(rows.arm))
    owners = evidence.owner[rows.arm]
    ages = np.maximum(evidence.clocks.impression[owners] - (rows.start + rows.end) / 2, 0)
    halved: Floats = np.exp2(-ages / np.where(half_life > 0, half_life, np.inf)[owners])
    return halved


def weighed_totals(evidence: Evidence, rows: Buckets, values: Ints) -> Floats:
    """Each arm's sum of a column of `rows`, faded by the half-life."""
    return sum_by(rows.arm, weights(evidence, rows) * values, len(evidence.arms))


class Totals(NamedTuple):
    """Exact sums for each arm, net of retractions."""

    impressions: Ints
    clicks: Ints
    conversions: Ints
    revenue: list[int]  # in millionths, of which 64 bits would not hold every total

    @classmethod
    def of(cls, table: Table, arms: int) -> "Totals":
        def total(rows: Buckets, values: Ints) -> Ints:
            sums = np.zeros(arms, np.int64)
            np.add.at(sums, rows.arm, values)
            return sums

        high, low = (total(table.conversions, half).tolist() for half in np.divmod(table.conversions.value, 1 << 32))
        impressions, clicks, conversions = (total(rows, rows.counts) for rows in table)
        return cls(impressions, clicks, conversions, [(h << 32) + rest for h, rest in zip(high, low, strict=True)])

    @classmethod
    def from_source(cls, evidence: Evidence, source: Source) -> "Totals":
        return cls.of(Table._make(rows.take(rows.source == source) for rows in evidence.by_arm), len(evidence.arms))


class Aligned(NamedTuple):
    """A table with one row for each bucket that has any event, in the same order. The columns are not faded."""

    shown: Buckets  # its impressions; an import may have clicks in a bucket with none
    clicks: Floats
    conversions: Floats

    @classmethod
    def of(cls, table: Table) -> "Aligned":
        everything = Buckets._make(map(np.concatenate, zip(*table, strict=True)))
        cell = (everything.arm * (everything.context.max(initial=0) + 2) + everything.context) * len(Source)
        _, firsts, row = np.unique(
            pair(cell + everything.source, everything.end), return_index=True, return_inverse=True
        )
        clicks_from, conversions_from = len(table.impressions.arm), len(row) - len(table.conversions.arm)
        clicks = sum_by(row[clicks_from:conversions_from], table.clicks.counts, len(firsts))
        conversions = sum_by(row[conversions_from:], table.conversions.counts, len(firsts))
        shown = everything.take(firsts)
        return cls(shown._replace(counts=shown.counts * (firsts < clicks_from)), clicks, conversions)


def with_hour(numbers: Ints, times: Ints) -> Ints:
    """Keys for sorting and searching by a number, and then by the hour of a time."""
    return numbers << _HOUR_BITS | times // HOUR


def pair(major: Ints, minor: Ints) -> NDArray[np.complex128]:
    """Keys for sorting and searching by two numbers: NumPy orders complex numbers by one part and then the other."""
    return major + 1j * minor
