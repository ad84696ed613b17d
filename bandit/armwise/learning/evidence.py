"""All that learning may know about some campaigns, in flat arrays so that many cost little more than one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from armwise.arrays import Bools, Floats, Ints
from armwise.schema.campaign import Campaign


class Buckets(NamedTuple):
    """Counts for each arm over stretches of milliseconds. Rows add up, come in any order, and may repeat a stretch."""

    arm: Ints
    start: Ints
    end: Ints  # the last millisecond of the stretch, so equal to `start` for an instant
    counts: Ints
    sums: Floats  # of the events' milliseconds after `start`
    squares: Floats  # of the same, squared

    @classmethod
    def even(cls, arm: Ints, start: Ints, end: Ints, counts: Ints) -> "Buckets":
        """Events that are spread evenly over their stretches."""
        sums = 0.5 * counts * (end - start)
        return cls(arm, start, end, counts, sums, sums * (2 * (end - start) + 1) / 3)

    def take(self, rows: Ints) -> "Buckets":
        return Buckets._make(column[rows] for column in self)


@dataclass(frozen=True)
class Evidence:
    """Arms are numbered across the campaigns: campaign `c` has those from `bounds[c]` up to `bounds[c + 1]`."""

    campaigns: Sequence[Campaign]
    bounds: Ints
    arms: Sequence[str]
    live: Bools  # for each arm: declared and not paused

    impression_clock: Ints  # for each campaign: its latest impression's `ts`, capped at log time; 0 before any
    click_clock: Ints  # the same for its counted clicks, before `click_lag` holds it back

    shown: Buckets  # impressions by their `ts`; a stretch is at most a seventh of its age on the impression clock
    clicked: Buckets  # clicks by their impression's `ts`, in the same stretches
    delays: Buckets  # clicks by their delay, in eight stretches to each doubling
    imported_shown: Buckets  # totals that started a campaign warm, by when they were imported; fully exposed
    imported_clicked: Buckets
    holdout_shown: Buckets  # the part of `shown` that was holdout traffic
    holdout_clicked: Buckets

    @cached_property
    def owner(self) -> Ints:
        """Each arm's campaign."""
        return np.repeat(np.arange(len(self.campaigns)), np.diff(self.bounds))
