"""Turns a number in [0, 1), called a point, into one of some arms."""

from bisect import bisect_right
from itertools import accumulate

import numpy as np

from armwise.arrays import Floats, Ints


class ArmDistribution:
    """Points below `holdout` are split evenly among the arms, and the others by the arms' chances."""

    __slots__ = "_cuts", "_total", "chances"

    def __init__(self, chances: list[float]) -> None:
        self.chances = chances
        self._cuts = list(accumulate(chances))
        self._total = self._cuts.pop()

    def place(self, point: float, holdout: float) -> int:
        if point < holdout:
            return int(point / holdout * len(self.chances))
        return bisect_right(self._cuts, (point - holdout) / (1 - holdout) * self._total)

    def places(self, points: Floats, holdout: float) -> Ints:
        """`place` for many points."""
        even = points < holdout
        places = np.empty(len(points), np.int64)
        places[even] = points[even] / holdout * len(self.chances)
        places[~even] = np.searchsorted(self._cuts, (points[~even] - holdout) / (1 - holdout) * self._total, "right")
        return places
