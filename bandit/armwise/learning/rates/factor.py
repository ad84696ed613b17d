"""One thing about a context that moves rates: its position, its eligible set, or a feature.

Each value of a factor has an effect that all arms share. It is told apart from quality by the arms that were shown
under several values. A feature's value also has an appeal to each arm. All of these multiply the rate, and have gamma
priors around 1. A prior's worth is in events, and is one over its variance.
"""

import numpy as np

from armwise.arrays import Floats, Ints
from armwise.learning.counts import sum_by
from armwise.learning.distributions import Normal
from armwise.learning.rates.numerics import TINY, distinct, scaling_step

ARM_WORTH = 8.0  # how firmly an arm is held to the campaign's rate while factors are fitted

_STEPS = 3
_EFFECT_SPREAD = 0.6  # the first guess at how far a factor's values differ


class Factor:
    """The same factor of all campaigns. A pair is an arm with a value under which it was shown."""

    def __init__(self, labels: Ints, arm: Ints, events: Floats, arm_owner: Ints, campaigns: int) -> None:
        """The first three describe the cells. A label names a value within its campaign, and is not negative."""
        self._arm_owner, self._campaigns, self._width = arm_owner, campaigns, int(labels.max()) + 1
        self._pairs, self._pair_of_cell = distinct(arm * self._width + labels)
        self._arm, label = np.divmod(self._pairs, self._width)
        values, self._value = distinct(arm_owner[self._arm] * self._width + label)
        self._events = self._expected = self._by_pair(events)
        self._appeal, self._mean_appeal = np.ones(len(self._pairs)), np.ones(len(arm_owner))
        self._quality = np.ones(len(arm_owner))
        self.cell_multipliers = np.ones(len(arm))  # effect times appeal, as of the last refit

        # For each value
        self.owner, self.label = np.divmod(values, self._width)
        self.effect, self._effect_variance = np.ones(len(values)), np.zeros(len(values))
        self.share = np.zeros(len(values))  # of the events that the present mix of traffic earns

        # For each campaign
        self.events = self._by_campaign(self._by_value(self._events))
        self.appeal_variance = np.zeros(campaigns)
        self.matters = np.zeros(campaigns, np.bool_)  # whether the counts have shown that there is appeal
        self._worth = np.full(campaigns, _EFFECT_SPREAD**-2)
        self.varies = np.bincount(self.owner, minlength=campaigns) > 1

    def cell_effects(self) -> Floats:
        return self.effect[self._value][self._pair_of_cell]

    def refit(self, others: Floats, quality: Floats) -> Floats:
        """`others` is each cell's expected events but for this factor and `quality`, each arm's multiplier.

        Returns the new `quality`.
        """
        self._quality = self._fit_effects(self._by_pair(others), quality)
        self._appeal = (1 + self._pair_variance * self._events) * self._trust(self._expected)
        self.cell_multipliers = (self.effect[self._value] * self._appeal)[self._pair_of_cell]
        return self._quality

    def log_likelihood(self, variance: float) -> Floats:
        """Of a variance of appeal, for each campaign, with effects and quality integrated out by Laplace's method."""
        surprise, worth = self._events - self._expected, self._worth[self.owner]
        trust = 1 / (1 + variance * self._expected)
        score, weight = trust * surprise, trust * self._expected
        value_score, value_weight = self._by_value(score) - worth * (self.effect - 1), self._by_value(weight) + worth
        arm_score = self._by_arm(score - weight * (value_score / value_weight)[self._value])
        arm_score, arm_weight = arm_score - ARM_WORTH * (self._quality - 1), self._by_arm(weight) + ARM_WORTH

        pairs = self._by_value(variance * score * surprise + np.log(trust))
        values = self._by_campaign(pairs + value_score**2 / value_weight - np.log(value_weight))
        arms = sum_by(self._arm_owner, arm_score**2 / arm_weight - np.log(arm_weight), self._campaigns)

        # Raising every arm and lowering every value changes no rate, so only the priors fix that direction. The two
        # determinants above count it as measured, which would make any feature seem to matter once counts are large.
        measured = (1 - ARM_WORTH / arm_weight)[self._arm] * (1 - worth / value_weight)[self._value]
        unmeasured, total = (self._by_campaign(self._by_value(w)) + TINY for w in (weight * (1 - measured), weight))
        log_likelihood: Floats = (values + arms - np.log(unmeasured / total)) / 2 * self.varies
        return log_likelihood

    def centre(self, cell_shares: Floats) -> Floats:
        """Measure effects and appeal from their means on the present mix. Returns each arm's mean appeal."""
        self.share = self._by_value(self._by_pair(cell_shares))
        self.effect = self.effect * (self._by_campaign(self.share / self.effect)[self.owner] + TINY)
        self._mean_appeal = np.maximum(1 + self._by_arm(self.share[self._value] * (self._appeal - 1)), TINY)
        return self._mean_appeal

    def mix_variance(self) -> Floats:
        """For each arm, the error of carrying its rate from the mix that it was shown to, to the present mix."""
        own, present = self._expected / (self._by_arm(self._expected)[self._arm] + TINY), self.share[self._value]
        if_unshown = self._by_campaign(self.share**2 * self._effect_variance)[self._arm_owner]
        apart = if_unshown + self._by_arm(own * (own - 2 * present) * self._effect_variance[self._value])
        shown = self._by_arm(self._expected)
        variance: Floats = np.maximum(apart, 0) * (shown / (shown + ARM_WORTH)) ** 2
        return variance

    def appeal(self, arm: Ints, label: Ints) -> Normal:
        """What each value adds to the log of each arm's rate on the present mix."""
        keys = arm * self._width + label
        pair = np.minimum(self._pairs.searchsorted(keys), len(self._pairs) - 1)
        shown, trust = self._pairs[pair] == keys, self._trust(self._expected)
        quality_variance = 1 / (self._by_arm(trust * self._expected) + ARM_WORTH)
        already_in_quality = 1 / (self._by_arm(self._expected) + ARM_WORTH)
        trust, appeal = np.where(shown, [trust[pair], self._appeal[pair]], 1)
        variance = trust * self.appeal_variance[self._arm_owner[arm]] + trust**2 * quality_variance[arm]
        return Normal(np.log(appeal / self._mean_appeal[arm]), np.maximum(variance - already_in_quality[arm], 0))

    def _fit_effects(self, base: Floats, quality: Floats) -> Floats:
        """Scale the arms and the values in turn until each expects the events that it has."""
        worth = self._worth[self.owner]
        for _ in range(_STEPS):
            expected = base * self.effect[self._value] * quality[self._arm]
            trust = self._trust(expected)
            events, expected = trust * self._events, trust * expected
            arm_expected = self._by_arm(expected)
            change = (self._by_arm(events) + ARM_WORTH) / (arm_expected + ARM_WORTH * quality)
            change[~self.varies[self._arm_owner]] = 1
            quality, expected = quality * change, expected * change[self._arm]

            total = self._by_value(expected)
            information = self._by_value(expected * (1 - expected / (arm_expected * change + ARM_WORTH)[self._arm]))
            step = scaling_step(self._by_value(events) + worth, total + worth * self.effect, information + worth)
            self.effect = self.effect * np.exp(step * self.varies[self.owner])

        self._expected = base * self.effect[self._value] * quality[self._arm]
        self._effect_variance = self.varies[self.owner] / (information + worth)
        measured, squares = map(self._by_campaign, (information * self._effect_variance, np.log(self.effect) ** 2))
        self._worth = (measured + 1) / (squares + _EFFECT_SPREAD**2)
        return quality

    @property
    def _pair_variance(self) -> Floats:
        return self.appeal_variance[self._arm_owner][self._arm]

    def _trust(self, expected: Floats) -> Floats:
        """The part of each pair's counts that tells of its arm and its value. Its own appeal explains the rest."""
        return 1 / (1 + self._pair_variance * expected)

    def _by_pair(self, cell_values: Floats) -> Floats:
        return sum_by(self._pair_of_cell, cell_values, len(self._pairs))

    def _by_value(self, pair_values: Floats) -> Floats:
        return sum_by(self._value, pair_values, len(self.owner))

    def _by_arm(self, pair_values: Floats) -> Floats:
        return sum_by(self._arm, pair_values, len(self._arm_owner))

    def _by_campaign(self, value_values: Floats) -> Floats:
        return sum_by(self.owner, value_values, self._campaigns)
