"""A scenario's true rates, for each arm, segment and time. No policy sees them."""

from itertools import product

import numpy as np

from armwise.arrays import Floats, Ints
from armwise_producer.scenario.model import Scenario
from armwise_producer.scenario.parts import Bots, Fatigue
from armwise_producer.simulation.world import Segments, TimeStep

_NO_FATIGUE, _NO_BOTS = Fatigue(loss=0, half_life_s=1), Bots(share=0)


def segments_of(scenario: Scenario) -> Segments:
    values, arms = _combinations(scenario), scenario.arms
    shares, eligible = np.ones(len(values)), np.ones((len(arms), len(values)), np.bool_)
    for column, (feature, known) in zip(values.T, scenario.features.items(), strict=True):
        shares *= np.array([value.share for value in known.values()])[column]
        eligible &= np.array([[name in arm.only.get(feature, known) for name in known] for arm in arms])[:, column]
    features = {name: list(known) for name, known in scenario.features.items()}
    declared = [name for name in features if name not in scenario.undeclared]
    return Segments(shares / shares.sum(), eligible, features, values, declared)


class TrueRates:
    """Rates change from one step to the next, and hold within each."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario, arms = scenario, scenario.arms
        self.highest = np.array([scenario.highest_rate(arm) for arm in arms])
        self.conversion = np.array([arm.conversion_rate for arm in arms])
        self.order_value = np.array([arm.order_value or 0.0 for arm in arms])
        per_click = {"clicks": 1, "conversions": self.conversion, "revenue": self.conversion * self.order_value}
        self.click_worth: Floats = np.array([arm.bid or 1.0 for arm in arms]) * per_click[scenario.goal]

        values = _combinations(scenario)
        self._by_segment = np.array([[arm.ctr] for arm in arms]).repeat(len(values), axis=1)
        for column, (feature, known) in zip(values.T, scenario.features.items(), strict=True):
            appeal = np.array([[arm.appeal.get(feature, {}).get(name, 1) for name in known] for arm in arms])
            self._by_segment *= (appeal * [value.factor for value in known.values()])[:, column]

        shocks = [(number, shock.at_s, shock.factor) for number, arm in enumerate(arms) for shock in arm.shocks]
        self._arm_shocks = np.array(shocks).reshape(-1, 3)
        fatigues = [(arm.from_s, one.loss, one.half_life_s) for arm in arms for one in [arm.fatigue or _NO_FATIGUE]]
        self._fatigues = np.array(fatigues).T
        self._bots = np.array(
            [(one.from_s, one.until_s, one.share) for arm in arms for one in [arm.bots or _NO_BOTS]]
        ).T

    def by_users(self, step: TimeStep) -> Floats:
        """Arms x segments: the click rate, before the slot is allowed for."""
        now, cycle = _middle_s(step), self._scenario.cycle
        start, loss, half_life = self._fatigues
        factors = 1 - loss * (1 - np.exp2(-np.maximum(now - start, 0) / half_life))
        factors *= np.prod([shock.factor for shock in self._scenario.shocks if shock.at_s <= now])
        arm, _, factor = self._arm_shocks[self._arm_shocks[:, 1] <= now].T
        np.multiply.at(factors, arm.astype(np.int64), factor)
        if cycle:
            factors *= 1 + cycle.swing * np.cos(2 * np.pi * (now - cycle.peak_s) / cycle.period_s)
        rates: Floats = np.minimum(self._by_segment * factors[:, None], 1)
        return rates

    def by_bots(self, step: TimeStep) -> Floats:
        """For each arm, the share that bots click of the impressions that users do not."""
        start, end, share = self._bots
        return np.where((start <= _middle_s(step)) & (_middle_s(step) < end), share, 0.0)


def _combinations(scenario: Scenario) -> Ints:
    """Segments x features: the place of each value among its feature's."""
    return np.array(list(product(*(range(len(known)) for known in scenario.features.values()))), np.int64)


def _middle_s(step: TimeStep) -> float:
    return (step.first + step.last) / 2000
