"""Estimates for a policy that does not learn, by weighting each row with its probability over the logged one.

IPS is the mean of weight x reward, and SNIPS divides their sum by the sum of the weights.

A normal interval around either fails on a log that a bandit made: an arm that started badly is shown rarely, so the
heavy rows that would correct its estimate, and reveal its variance, are missing from most logs. Here each arm's
weights are first scaled to the share of traffic that the policy gives it. An arm that was seldom shown then counts
in full, with the uncertainty of its few rows.
"""

from typing import NamedTuple

import numpy as np

from armwise.arrays import Floats, Ints
from armwise_producer.evaluation.estimate import (
    Interval,
    PolicyEstimate,
    Weights,
    highest_reward,
    sampling_doubts,
    weighted_interval,
)
from armwise_producer.logs.decisions import DecisionLog

_MOST_UNSEEN = 0.1  # of a policy's traffic; past that an interval says nothing


class Target(NamedTuple):
    """A fixed policy: its probability at some places of the log's eligible sets, and none at the others."""

    places: Ints
    chances: Floats
    rows: int  # those that it can serve


class Weighting:
    """Sums a log once for each arm of each eligible set, so that estimating a policy needs no pass over the rows."""

    def __init__(self, log: DecisionLog, rewards: Floats) -> None:
        self._log, self._highest = log, highest_reward(rewards)
        places, owner = len(log.eligible.arms), log.eligible.owner
        self._set_rows = np.bincount(owner, np.bincount(log.choice, minlength=places))
        self._offered = self._set_rows[owner]
        inverse = 1 / log.propensity
        clicked = inverse * (rewards / self._highest)
        parts = inverse - clicked, clicked  # of each row's weight: a miss, and a click
        self._totals = np.column_stack([np.bincount(log.choice, part, places) for part in parts])
        self._squares = np.column_stack([np.bincount(log.choice, part**2, places) for part in parts])
        self._weight_squares = np.bincount(log.choice, inverse**2, places)
        self._heaviest = np.zeros(places)
        np.maximum.at(self._heaviest, log.choice, inverse)
        by_arm = np.argsort(log.eligible.arms, kind="stable")
        self._arm_places = np.split(by_arm, np.cumsum(np.bincount(log.eligible.arms))[:-1])

    def uniform(self) -> Target:
        sets = self._log.eligible
        return Target(np.arange(len(sets.arms)), 1 / np.diff(sets.bounds)[sets.owner], len(self._log))

    def always(self, arm: int) -> Target:
        """One arm, on the rows where it was eligible."""
        places = self._arm_places[arm]
        return Target(places, np.ones(len(places)), int(self._offered[places].sum()))

    def following(self, chances: Floats, served: Ints) -> Target:
        """A probability for every place, on the rows of the eligible sets that are `served`."""
        return Target(np.arange(len(chances)), chances, int(self._set_rows[served].sum()))

    def estimate(self, target: Target) -> PolicyEstimate:
        places, chances, rows = target
        _, arm = np.unique(self._log.eligible.arms[places], return_inverse=True)
        totals, squares = self._totals[places] * chances[:, None], self._squares[places] * chances[:, None] ** 2
        weights = Weights(float(totals.sum()), float(self._weight_squares[places] @ chances**2))
        if not weights.squares:
            return PolicyEstimate(rows, None, None, 0.0, ["arms missing"], None)

        due, found = np.bincount(arm, self._offered[places] * chances), np.bincount(arm, totals.sum(axis=1))
        scale = np.divide(due, found, out=np.zeros(len(due)), where=found > 0)[arm] / rows
        misses, clicks = map(Weights, (scale @ totals).tolist(), (scale**2 @ squares).tolist())
        heaviest = float((self._heaviest[places] * chances * scale).max())
        unseen = max(1 - misses.total - clicks.total, 0.0)

        def bounds(miss: float) -> Interval:
            low, high = weighted_interval(clicks, misses, heaviest, miss)
            return self._highest * low * (1 - unseen), self._highest * (high * (1 - unseen) + unseen)

        doubts = sampling_doubts(weights, rows * (1 - unseen))
        if heaviest > max(0.02, 5 * len(self._log.arms) / rows):  # five times what a uniform log gives a single arm
            doubts.append("rare arms")
        if unseen > 0.001:
            doubts.append("arms missing")
        earned, given = self._highest * float(totals[:, 1].sum()), bounds if unseen <= _MOST_UNSEEN else None
        return PolicyEstimate(
            rows, earned / rows, earned / weights.total, weights.effective_rows, doubts, given, self._highest
        )
