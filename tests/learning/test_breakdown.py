import numpy as np
import pytest

from armwise.learning.beliefs import learn
from tests.learning.audiences import Shown, learned
from tests.learning.traffic import DAY, HOUR, clicked, evenly, evidence, in_contexts, sold, stored

TIMES = evenly(20_000, 3 * DAY)


def part(a, b, **settings):
    """Two arms with these click rates. A tenth of the clicks sell for 20."""
    arms = {"a": clicked(TIMES, a), "b": clicked(TIMES, b)}
    sales = {"a": sold(TIMES, a / 10, HOUR, 20), "b": sold(TIMES, b / 10, HOUR, 20)}
    return stored(arms, sales=sales, features=["device"], goal="revenue", **settings)


@pytest.mark.parametrize("policy", ["delayed-thompson", "thompson"])
def test_each_value_has_its_own_counts_and_rates(policy):
    parts = {(1, "mobile"): part(0.2, 0.1, policy=policy), (1, "tv"): part(0.1, 0.15, policy=policy)}
    beliefs = learn(evidence(part(0.3, 0.3), in_contexts(parts)))
    mobile, tv = beliefs.by(1, "device")
    assert (mobile.value, tv.value) == ("mobile", "tv")
    assert np.array([mobile.totals.clicks, tv.totals.clicks]).tolist() == [[4000, 2000], [2000, 3000]]
    assert (*mobile.rate.mean, *tv.rate.mean) == pytest.approx([0.2, 0.1, 0.1, 0.15], rel=0.05)
    assert (*mobile.goal_rate.mean, *tv.goal_rate.mean) == pytest.approx([0.4, 0.2, 0.2, 0.3], rel=0.1)
    assert (mobile.goal.mean.argmax(), tv.goal.mean.argmax()) == (0, 1)


def test_a_slot_moves_every_arm_alike_and_an_idle_feature_does_not_matter():
    parts = {(slot, device): part(0.2 / slot, 0.1 / slot) for slot in (1, 2) for device in ("mobile", "tv")}
    beliefs = learn(evidence(in_contexts(parts)))
    assert beliefs.position_effects(0) == pytest.approx({1: 1, 2: 0.5}, rel=0.03)
    assert beliefs.feature_spreads(0) == pytest.approx({"device": 0}, abs=0.1)
    top, second = beliefs.by(0, "position")
    assert (top.value, second.value) == ("1", "2")
    assert (*top.rate.mean, *second.rate.mean) == pytest.approx([0.2, 0.1, 0.1, 0.05], rel=0.05)


def test_an_arm_that_is_shown_to_one_value_is_known_there_as_well_as_its_counts_say():
    table = [(0, 12_000, 0.08, 0), (0, 200, 0.02, 1), (1, 400, 0.03, 0), (1, 15_000, 0.03, 1), (2, 3, 1 / 3, 0)]
    first, second = learned([Shown(arm, n, rate, values=(v,)) for arm, n, rate, v in table]).by(0, "f0")
    assert (first.rate.low[0], first.rate.high[0]) == pytest.approx((0.075, 0.085), rel=0.04)
    assert (second.rate.low[1], second.rate.high[1]) == pytest.approx((0.0273, 0.0328), rel=0.05)
    assert np.array_equal(first.goal_rate, first.rate)


def test_impressions_from_before_a_feature_was_declared_have_no_value():
    (segment,) = learn(evidence(part(0.2, 0.1))).by(0, "device")
    assert segment.value is None
    assert segment.totals.impressions.tolist() == [20_000, 20_000]
