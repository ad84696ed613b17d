"""A campaign's goal for an impression: the click rate, times conversions for a click, times the mean order."""

from typing import NamedTuple

import numpy as np

from armwise.arrays import Bools, Floats, Ints
from armwise.learning.counts import pair, sum_by
from armwise.learning.distributions import Normal
from armwise.learning.funnel import Clicks, Conversions, Progress
from armwise.learning.orders import Orders
from armwise.learning.rates import Appeal, History

_EMPTY_CLICKS = 0.35  # the part of an arm's lead in log click rate that is taken to bring no sales, until sales tell


class Goal(NamedTuple):
    """On the log scale, before any exploration."""

    arms: Normal
    untried: Normal  # for each campaign
    level_variance: Floats  # for each arm: the error that it shares with the other arms
    appeal: Appeal
    value_effect: Floats
    position_effect: Floats
    progress: Progress  # of the last step
    history: History  # likewise
    usual_rate: Floats  # for each campaign: that step's events for a trial

    @classmethod
    def of_clicks(cls, clicks: Clicks) -> "Goal":
        rates = clicks.rates
        shared = rates.level_variance, rates.appeal, rates.value_effect, rates.position_effect
        return cls(rates.arms, rates.untried, *shared, clicks.progress, rates.history, clicks.usual_rate)

    @property
    def for_intervals(self) -> Normal:
        """The arms, with the error that they share."""
        return Normal(self.arms.mean, self.arms.variance + self.level_variance)

    def with_conversions(self, step: Conversions, wanted: Bools, owner: Ints, value_owner: Ints) -> "Goal":
        """From clicks to conversions, in the `wanted` campaigns."""
        rates, for_arm = step.rates, wanted[owner]
        arms, untried, clicked = rates.arms, rates.untried, step.has_clicks
        arm_trials, arm_part = _trials(self.arms, clicked[owner], step.unclicked[owner])
        untried_trials, part = _trials(self.untried, clicked, step.unclicked)
        lead = np.clip(arm_trials.mean - untried_trials.mean[owner], -1.5, 1.5)
        prior_weight = np.minimum(arms.variance / untried.variance[owner], 1)
        arms = arms._replace(mean=arms.mean - _EMPTY_CLICKS * lead * prior_weight)
        arm_part, part = np.where(for_arm, arm_part, 1), np.where(wanted, part, 1)
        scale = arm_part[self.appeal.arm]
        appeal = self.appeal._replace(mean=self.appeal.mean * scale, variance=self.appeal.variance * scale**2)
        return Goal(
            arm_trials.plus(arms).where(for_arm, self.arms),
            untried_trials.plus(untried).where(wanted, self.untried),
            self.level_variance * arm_part**2 + rates.level_variance * for_arm,
            _added(appeal, rates.appeal),
            self.value_effect * part[value_owner] + rates.value_effect,
            self.position_effect * part[:, None] + rates.position_effect,
            Progress._make(np.where(for_arm, step.progress, self.progress)),
            History._make(np.where(for_arm, rates.history, self.history)),
            np.where(wanted, step.usual_rate, self.usual_rate),
        )

    def with_orders(self, orders: Orders, wanted: Bools, owner: Ints) -> "Goal":
        """From conversions to revenue, in the `wanted` campaigns."""
        return self._replace(
            arms=self.arms.plus(orders.arms).where(wanted[owner], self.arms),
            untried=self.untried.plus(orders.untried).where(wanted, self.untried),
            level_variance=self.level_variance + orders.level_variance * wanted[owner],
        )


def _added(first: Appeal, second: Appeal) -> Appeal:
    arm, value, mean, variance = Appeal._make(map(np.concatenate, zip(first, second, strict=True)))
    _, kept, row = np.unique(pair(arm, value), return_index=True, return_inverse=True)
    return Appeal(arm[kept], value[kept], sum_by(row, mean, len(kept)), sum_by(row, variance, len(kept)))


def _trials(clicks: Normal, has_clicks: Bools, unclicked: Floats) -> tuple[Normal, Floats]:
    """The trials for a conversion that an impression gives, and the part of them that is clicks."""
    rate = np.exp(clicks.mean) * has_clicks
    part = rate / (rate + unclicked)
    return Normal(np.log(rate + unclicked), clicks.variance * part**2), part
