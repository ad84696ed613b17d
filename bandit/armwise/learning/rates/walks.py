"""The exact posterior of random walks that are seen only as sums: a campaign's level plus each arm's quality.

The unknowns are the walks' steps. Given the level, arms are independent, so a Kalman filter runs over each arm alone.
What each says about the level's steps is then added up, and one small matrix is inverted for each campaign. The cost is
linear in arms. Arrays are periods x arms or periods x campaigns, the oldest period first.
"""

from typing import NamedTuple

import numpy as np

from armwise.arrays import Floats, Ints
from armwise.learning.rates.numerics import reduce_by


class Surprise(NamedTuple):
    """For each step, the slope and the curvature of the marginal log likelihood in a shift of that step's prior."""

    score: Floats
    information: Floats


class Walks:
    def __init__(self, seen: Floats, weight: Floats, arm_steps: Floats, level_steps: Floats, owner: Ints) -> None:
        """`seen` has precision `weight`. The steps' prior variances are given, and each walk starts from zero."""
        periods, campaigns = level_steps.shape
        kept, alone, self._own_variance = _filter(seen, weight, arm_steps)
        self._own_information = alone.information

        # An arm's filter follows a step of the level, and `kept` is the share that it has yet to follow after a period.
        through = np.maximum(kept, 1e-15).cumprod(axis=0).T
        before = np.ones_like(through)
        before[:, 1:] = through[:, :-1]
        self._unfollowed = through[:, -1:] / before
        upper = (1 / before)[:, :, None] * (before * alone.information.T)[:, None, :]
        each = np.arange(periods)
        self._coupling = np.where(each[:, None] >= each, upper.transpose(0, 2, 1), upper)

        precision = reduce_by(np.add, self._coupling, owner, campaigns)
        precision[:, each, each] += 1 / level_steps.T
        covariance = np.linalg.inv(precision)
        steps = covariance @ reduce_by(np.add, alone.score.T, owner, campaigns)[:, :, None]
        self._covariance = covariance[owner]
        self._score = alone.score - (self._coupling @ steps[owner])[:, :, 0].T

        self.quality: Floats = (arm_steps * self._score).cumsum(axis=0)
        self.level: Floats = steps[:, :, 0].T.cumsum(axis=0)
        learned = np.maximum(1 - covariance.diagonal(0, 1, 2).T / level_steps, 0)
        self.level_surprise = Surprise(steps[:, :, 0].T / level_steps, learned / level_steps)

    def arm_surprise(self) -> Surprise:
        shared = np.einsum("ajk,ajk->ja", self._coupling @ self._covariance, self._coupling)
        return Surprise(self._score, np.maximum(self._own_information - shared, 0))

    def variance(self, against: Ints | None = None) -> Floats:
        """The variance of each arm's present log rate, or of what it does not share with another arm of its campaign.

        In the second case, the variances of an arm and of that other add up to the variance of their difference.
        """
        unfollowed = self._unfollowed if against is None else self._unfollowed - self._unfollowed[against]
        variance: Floats = self._own_variance + self._from_level(unfollowed)
        return variance

    def level_variance(self, against: Ints) -> Floats:
        """For each arm, the variance of the present level as measured from another arm."""
        return self._from_level(1 - self._unfollowed[against])

    def _from_level(self, shares: Floats) -> Floats:
        """The variance of a sum of the level's steps, each times a share."""
        variance: Floats = np.maximum(((self._covariance @ shares[:, :, None])[:, :, 0] * shares).sum(axis=1), 0)
        return variance


def _filter(seen: Floats, weight: Floats, steps: Floats) -> tuple[Floats, Surprise, Floats]:
    """Filter each arm as if the level were zero. Returns 1 - each gain, each step's surprise, and the last variance."""
    kept, surprise = np.empty(seen.shape), np.empty((len(seen), 2, seen.shape[1]))
    score, information = surprise[:, 0], surprise[:, 1]
    mean, variance = np.zeros((2, seen.shape[1]))
    for period, (observed, precision, step) in enumerate(zip(seen, weight, steps, strict=True)):
        variance += step
        kept[period] = share = np.reciprocal(1.0 + variance * precision)
        score[period] = error = (observed - mean) * precision * share
        mean += variance * error
        variance *= share
    information[:] = weight * kept
    carried = np.stack([kept, kept**2], axis=1)  # what reaches a step of the next one's score, and of its information
    for period in reversed(range(len(seen) - 1)):
        surprise[period] += carried[period] * surprise[period + 1]
    return kept, Surprise(score, information), variance
