"""A campaign's level from hour to hour: a daily cycle plus a random walk, which all its arms share."""

from typing import NamedTuple

import numpy as np

from armwise.arrays import Floats, Ints
from armwise.learning.counts import sum_by
from armwise.learning.rates.numerics import posterior_weights, reduce_by

_SPREADS = np.array([0.015, 0.05, 0.15, 0.4])  # the candidates for how far the walk moves in a day
_DOUBT = 1.5  # the standard deviation of the log of that spread, around its prior
_WAVES = np.array([0.2, 0.2, 0.06, 0.06])  # prior spreads of a cycle's cosine and sine, once a day and twice a day
_CYCLE_ODDS = 0.5  # that a campaign has a cycle
# Where counts are more than so many days apart, as in daily imports, the walk also moves by this spread in a day.
_LONGEST_WATCH, _UNWATCHED = 0.5, 0.2
_LEAST_GAP = 1e-3  # days
_WEIGHTS = (1e-4, 1e6)  # an hour's precision is kept within these, so that the equations stay well conditioned


class Level(NamedTuple):
    """For each hour."""

    walk: Floats
    cycle: Floats


class Hourly:
    """The hours of all campaigns in one chain, each campaign's together and the newest first.

    In each hour a level is `seen` with precision `weight`. `movement` is the variance of a campaign's walk in a day.
    """

    def __init__(self, owner: Ints, ages: Floats, widths: Floats, campaigns: int) -> None:
        """`ages` and `widths` are in days."""
        self._owner, self._campaigns = owner, campaigns
        # For each hour: whether the next is of the same campaign, and the days back to it.
        self._linked = np.diff(owner, append=-1) == 0
        self._gaps = np.maximum(np.diff(ages, append=0), _LEAST_GAP)
        self.unwatched = _UNWATCHED**2 * np.maximum(self._gaps - _LONGEST_WATCH, 0) * self._linked
        waves = [wave(2 * np.pi * n * ages) * np.sinc(n * widths) for n in (1, 2) for wave in (np.cos, np.sin)]
        self._waves = _WAVES[:, None] * waves

    def learn_movement(self, seen: Floats, weight: Floats, prior: float) -> Floats:
        """Weigh the candidates by their marginal likelihood. `seen` has had the cycle taken out."""
        weight, log_odds = weight.clip(*_WEIGHTS), np.empty((len(_SPREADS), self._campaigns))
        for odds, spread in zip(log_odds, _SPREADS, strict=True):
            (walk,), normalizer = self._follow(seen[None], weight, spread**2)
            misfit = sum_by(self._owner, weight * seen * (seen - walk) + np.log(normalizer), self._campaigns)
            odds[:] = -(misfit + (np.log(spread / prior) / _DOUBT) ** 2) / 2
        movement: Floats = np.exp((np.log(_SPREADS**2)[:, None] * posterior_weights(log_odds)).sum(axis=0))
        return movement

    def smooth(self, seen: Floats, weight: Floats, movement: Floats) -> Level:
        """The cycle is a regression on what the walk does not follow of its waves, times the chance that it exists."""
        weight, series = weight.clip(*_WEIGHTS), np.concatenate([seen[None], self._waves])
        followed, _ = self._follow(series, weight, movement[self._owner])
        left = weight * (self._waves - followed[1:])
        products = reduce_by(np.add, (left[:, None] * series).transpose(2, 0, 1), self._owner, self._campaigns)
        pull, precision = products[:, :, :1], products[:, :, 1:] + np.eye(len(_WAVES))
        sizes = np.linalg.solve(precision, pull)
        log_odds = np.log(_CYCLE_ODDS) + ((sizes * pull).sum(axis=(1, 2)) - np.linalg.slogdet(precision)[1]) / 2
        sizes = (sizes[:, :, 0].T * np.exp(-np.logaddexp(0, -log_odds))).take(self._owner, axis=1)
        return Level(followed[0] - (sizes * followed[1:]).sum(axis=0), (sizes * self._waves).sum(axis=0))

    def _follow(self, series: Floats, weight: Floats, movement: Floats | float) -> tuple[Floats, Floats]:
        """The walk's posterior mean for each series, and each hour's factor of the likelihood's determinants."""
        from scipy.linalg.lapack import dptsv  # slow to import, and a client never fits

        # The walk's precision is tridiagonal. Two rows are added, since LAPACK's wrapper needs at least so many.
        steps = np.where(self._linked, movement * self._gaps + self.unwatched, 1)
        stiffness, beside = self._linked / steps, np.zeros(len(weight) + 1)
        beside[:-1] = -stiffness
        diagonal, targets = np.ones(len(weight) + 2), np.zeros((len(series), len(weight) + 2))
        diagonal[:-2], targets[:, :-2] = weight + stiffness, weight * series
        diagonal[1:-1] += stiffness
        pivots, _, means, _ = dptsv(diagonal, beside, targets.T)
        return means.T[:, :-2], pivots[:-2] * steps
