"""A campaign's level from hour to hour: a daily cycle plus a random walk, which all its arms share."""

from typing import NamedTuple

import numpy as np

from armwise.arrays import Bools, Floats, Ints
from armwise.learning.counts import sum_by
from armwise.learning.rates.numerics import posterior_weights

_SPREADS = np.array([0.015, 0.05, 0.15, 0.4])  # the candidates for how far the walk moves in a day
_DOUBT = 1.5  # the standard deviation of the log of that spread, around its prior
_CYCLE = 0.2  # the prior spread of a daily cycle
_CYCLE_ODDS = 0.5  # that a campaign has one
_LEAST_GAP = 1e-3  # days
_LEAST_WEIGHT = 1e-4  # keeps the equations solvable for a campaign with next to no exposure


class Level(NamedTuple):
    """For each hour."""

    walk: Floats
    cycle: Floats


class Hourly:
    """The hours of all campaigns in one chain, each campaign's together and the newest first."""

    def __init__(self, owner: Ints, ages: Floats, widths: Floats, campaigns: int) -> None:
        """`ages` and `widths` are in days."""
        self._owner, self._campaigns = owner, campaigns
        # For each hour, one over the days to the next, or zero where that is another campaign's.
        self._links = np.append((np.diff(owner) == 0) / np.maximum(np.diff(ages), _LEAST_GAP), 0)[: len(owner)]
        self._waves = np.array([np.cos(2 * np.pi * ages), np.sin(2 * np.pi * ages)]) * np.sinc(widths)

    def learn_movement(self, seen: Floats, weight: Floats, prior: float) -> Floats:
        """The variance of each campaign's walk in a day, from levels `seen` with precisions `weight`."""
        log_odds = np.array([self._solve(seen, weight, self._links / spread**2)[1] for spread in _SPREADS])
        log_odds -= np.log(_SPREADS)[:, None] * self._total(self._links > 0)
        log_odds -= (np.log(_SPREADS / prior)[:, None] / _DOUBT) ** 2 / 2
        variance: Floats = np.exp((np.log(_SPREADS**2)[:, None] * posterior_weights(log_odds)).sum(axis=0))
        return variance

    def smooth(self, seen: Floats, weight: Floats, movement: Floats) -> Level:
        """The most likely level in each hour."""
        return self._solve(seen, weight, self._links / movement[self._owner])[0]

    def _total(self, values: Floats | Bools) -> Floats:
        return sum_by(self._owner, values, self._campaigns)

    def _solve(self, seen: Floats, weight: Floats, stiffness: Floats) -> tuple[Level, Floats]:
        """The posterior mean, and each campaign's log likelihood without the constant of the walk's prior."""
        from scipy.linalg.lapack import dptsv  # slow to import, and a client never fits

        weight = weight + _LEAST_WEIGHT
        # The walk's precision is tridiagonal. Two rows are added, since LAPACK's wrapper needs at least so many.
        diagonal, targets = np.ones(len(seen) + 2), np.zeros((3, len(seen) + 2))
        diagonal[:-2] = weight + stiffness
        diagonal[1:-1] += stiffness
        targets[0, :-2], targets[1:, :-2] = weight * seen, weight * self._waves
        pivots, _, followed, _ = dptsv(diagonal, np.append(-stiffness, 0), targets.T)
        walk, followed = followed[:-2, 0], followed[:-2, 1:].T

        # The cycle is a regression on the part of its two waves that the walk does not follow.
        (cos, sin), (cos_left, sin_left) = self._waves, weight * (self._waves - followed)
        cc, ss = self._total(cos_left * cos) + _CYCLE**-2, self._total(sin_left * sin) + _CYCLE**-2
        cs, cy, sy = self._total(cos_left * sin), self._total(cos_left * seen), self._total(sin_left * seen)
        determinant = cc * ss - cs**2
        sizes = np.array([ss * cy - cs * sy, cc * sy - cs * cy]) / determinant
        log_odds = np.log(_CYCLE_ODDS) + (sizes[0] * cy + sizes[1] * sy - np.log(determinant * _CYCLE**4)) / 2
        either = np.logaddexp(0, log_odds)
        sizes = (sizes * np.exp(log_odds - either)).take(self._owner, axis=1)
        level = Level(walk - (sizes * followed).sum(axis=0), (sizes * self._waves).sum(axis=0))
        return level, either - self._total(weight * seen * (seen - walk) + np.log(pivots[:-2])) / 2
