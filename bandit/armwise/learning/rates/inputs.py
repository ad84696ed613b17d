"""What the rate model is given: rows of events and exposure, and its priors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from armwise.arrays import Bools, Floats, Ints
from armwise.storage.buckets import HOUR

DAY = 24 * HOUR


class Observed(NamedTuple):
    """Rows add up and come in any order. Events and exposure are already faded by the half-life."""

    arm: Ints
    context: Ints  # -1 where all contexts are added up
    start: Ints
    end: Ints  # the bucket's last millisecond
    events: Floats
    exposure: Floats

    def take(self, rows: Ints | Bools) -> "Observed":
        return Observed._make(column[rows] for column in self)

    def ages(self, now: Ints) -> Floats:
        """Days from the middle of each row's bucket, or of the part that has passed, to the row's `now`."""
        ages: Floats = (np.maximum(now - self.start, 0) + np.maximum(now - self.end, 0)) / (2 * DAY)
        return ages


@dataclass(frozen=True)
class Priors:
    """First guesses, which each campaign's own counts revise. Spreads are standard deviations of a log rate."""

    spread: float = 0.35  # between new arms
    drift: float = 0.04  # of an arm's quality in a day
    jump: float = 0.6  # of a sudden change in an arm's quality
    jumps_a_day: float = 0.03  # for each arm
    outliers: float = 0.03  # the share of new arms that start with a jump
    level: float = 0.015  # of the campaign's level in a day
    shock: float = 0.35  # of a sudden change in the level
    shocks_a_day: float = 0.02
    appeal: float = 0.15  # of an arm's appeal among the values of a feature that matters
    any_matter: float = 0.6  # the chance that any of a campaign's features does
    each_matters: float = 0.6  # and then, that a given one does
    clicks: bool = True  # a trial earns at most one event, and a campaign's `prior` applies
