"""Turns a number in [0, 1), called a point, into one of some arms.

Points below `holdout` are split evenly among the arms, and the others by the arms' chances.
"""

from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate

import numpy as np

from armwise.arrays import Bools, Floats, Ints
from armwise.policies.policy import LocalPolicy
from armwise.sdk.memory import Draw, Memory

Draws = tuple[Ints, Floats, Bools]  # a `Draw` for each point, with the arm's place in place of the arm


class ArmDistribution:
    __slots__ = "_arms", "_cuts", "_total", "_weights"

    def __init__(self, arms: tuple[str, ...], weights: list[float]) -> None:
        """Each arm's chance is its share of the weights."""
        self._arms, self._weights = arms, weights
        self._cuts = list(accumulate(weights))
        self._total = self._cuts.pop()

    def draw(self, point: float, holdout: float, ts: int) -> Draw:
        if not holdout:
            place = bisect_right(self._cuts, point * self._total)
        elif point < holdout:
            place = int(point / holdout * len(self._arms))
        else:
            place = bisect_right(self._cuts, (point - holdout) / (1 - holdout) * self._total)
        return self._arms[place], self._weights[place] / self._total, point < holdout

    def draw_many(self, points: Floats, holdout: float, ts: int) -> Draws:
        held = points < holdout
        places = np.empty(len(points), np.int64)
        places[held] = points[held] / holdout * len(self._arms)
        places[~held] = np.searchsorted(self._cuts, (points[~held] - holdout) / (1 - holdout) * self._total, "right")
        return places, np.array(self._weights)[places] / self._total, held


class MovingDistribution:
    """For a policy that counts its choices. Its chances move with each, so a retry's answer has to be remembered."""

    def __init__(
        self, arms: tuple[str, ...], chances: Callable[[], list[float]], policy: LocalPolicy, memory: Memory
    ) -> None:
        self._arms, self._chances, self._policy, self._memory = arms, chances, policy, memory

    def draw(self, point: float, holdout: float, ts: int) -> Draw:
        with self._memory.lock:
            draw = self._memory.draws.get(point)
            if draw is None or draw[0] not in self._arms:
                draw = ArmDistribution(self._arms, self._chances()).draw(point, holdout, ts)
                self._policy.chose(draw[0], ts)
                self._memory.remember(point, draw)
        return draw

    def draw_many(self, points: Floats, holdout: float, ts: int) -> Draws:
        """`ts` is the latest of the decisions' times."""
        draws = [self.draw(point, holdout, ts) for point in points.tolist()]
        place_of = {arm: place for place, arm in enumerate(self._arms)}
        places = np.array([place_of[arm] for arm, _, _ in draws], np.int64)
        return places, np.array([chance for _, chance, _ in draws]), np.array([held for _, _, held in draws], np.bool_)


Distribution = ArmDistribution | MovingDistribution
