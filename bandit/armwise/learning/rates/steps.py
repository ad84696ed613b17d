"""How far an arm's quality, and the level, may step between periods. Each campaign learns this from its own counts."""

import numpy as np

from armwise.arrays import Bools, Floats, Ints
from armwise.learning.counts import sum_by
from armwise.learning.rates.inputs import Priors
from armwise.learning.rates.numerics import TINY, reduce_by
from armwise.learning.rates.walks import Surprise

_SPREAD_WORTH = 2.0  # the well-tried arms that the prior spread counts as
_DRIFT_WORTH = 2.0  # the well-measured steps that the prior drift counts as
_LEAST_SPREAD = 0.15
_FIRST_LEVEL = 25.0  # the variance of the level's start: next to nothing is assumed about it


class Steps:
    """Variances. An arm's first step is its quality when new. Each later one is drift, and any may hold a jump."""

    def __init__(self, shown: Bools, gaps: Floats, owner: Ints, priors: Priors) -> None:
        """`shown` is periods x arms. `gaps` is periods x campaigns, and has the days since the period before."""
        self._gaps, self._owner, self._priors = gaps, owner, priors
        started = shown.cumsum(axis=0) > 0
        started[-1] = True  # an untried arm starts now
        self._first = np.diff(started, axis=0, prepend=False)
        self.days = gaps[:, owner] * (started & ~self._first)
        any_started = reduce_by(np.maximum, started.T.astype(np.float64), owner, gaps.shape[1]).T
        self._opening = any_started.cumsum(axis=0) <= 1  # each campaign's first period, and the empty ones before it
        self._opening_steps = np.where(np.diff(self._opening, axis=0, append=False), _FIRST_LEVEL, TINY)
        self.spread, self.drift = np.full(gaps.shape[1], priors.spread**2), np.full(gaps.shape[1], priors.drift**2)
        self._jumps, self._shocks = np.zeros(shown.shape), np.zeros(gaps.shape)

    def of_arms(self) -> Floats:
        variances: Floats = self.spread[self._owner] * self._first + self.drift[self._owner] * self.days + self._jumps
        return variances

    def of_level(self, walk: Floats) -> Floats:
        """`walk` is the variance of each step without a shock. A campaign younger than the others starts later."""
        return np.where(self._opening, self._opening_steps, walk + self._shocks)

    def learn_spread(self, arms: Surprise) -> None:
        spread = self._revised(self.spread, self._first, arms, self._priors.spread, _SPREAD_WORTH)
        self.spread = np.maximum(spread, _LEAST_SPREAD**2)

    def learn_drift(self, arms: Surprise) -> None:
        self.drift = self._revised(self.drift, self.days, arms, self._priors.drift, _DRIFT_WORTH)

    def find_jumps(self, arms: Surprise, level: Surprise) -> None:
        """Widen each step by the chance that it holds a jump.

        One jump makes its neighbours look surprising too, so it competes with those of the same walk at other times,
        and with the strongest of any walk at about the same time.
        """
        priors = self._priors
        arm_odds, arm_sizes = _test(arms, priors.jumps_a_day * self.days + priors.outliers * self._first, priors.jump)
        level_odds, level_sizes = _test(level, priors.shocks_a_day * self._gaps * ~self._opening, priors.shock)
        strongest = np.maximum(reduce_by(np.maximum, arm_odds.T, self._owner, len(self.drift)).T, level_odds)
        padded = np.concatenate([strongest[:1], strongest, strongest[-1:]])
        rival = np.maximum(strongest, np.maximum(padded[:-2], padded[2:]))
        self._jumps = np.maximum(self._jumps, _weight(arm_odds, rival[:, self._owner]) * arm_sizes)
        self._shocks = np.maximum(self._shocks, _weight(level_odds, rival) * level_sizes)

    def _revised(self, variance: Floats, lengths: Floats | Bools, arms: Surprise, prior: float, worth: float) -> Floats:
        """MacKay's update: the steps' squares over the number of steps that the counts have measured."""
        squares = sum_by(self._owner, (lengths * arms.score**2).sum(axis=0), len(variance)) * variance**2
        measured = sum_by(self._owner, (lengths * arms.information).sum(axis=0), len(variance)) * variance
        return (squares + worth * prior**2) / (measured + worth)


def _test(surprise: Surprise, prior_odds: Floats, spread: float) -> tuple[Floats, Floats]:
    """The log odds of a jump in each step, and its variance, which is raised to fit one that is larger than usual."""
    widening = 1 + spread**2 * surprise.information
    size = spread**2 * surprise.score / widening
    log_odds = np.log(prior_odds + TINY) + (size * surprise.score - np.log(widening)) / 2
    return np.where(prior_odds > 0, log_odds, np.log(TINY)), np.maximum(spread**2, size**2)


def _weight(log_odds: Floats, rival: Floats) -> Floats:
    """The square of each jump's chance. Squared, the many slight chances do not add up to a false drift."""
    top = np.maximum(log_odds.max(axis=0), 0)
    all_cases = top + np.log(np.exp(-top) + np.exp(log_odds - top).sum(axis=0))
    weight: Floats = np.exp(2 * (log_odds - np.maximum(all_cases, rival)))
    return weight
