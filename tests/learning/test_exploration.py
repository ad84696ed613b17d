import numpy as np
import pytest

from armwise.policies.allocation import probabilities
from armwise.schema.campaign import POLICIES
from tests.learning.audiences import Shown, learned
from tests.learning.traffic import DAY, HOUR, MINUTE, NOW, UNTRIED, believed, clicked, evenly


@pytest.mark.parametrize("policy", ["thompson", "delayed-thompson"])
@pytest.mark.parametrize("impressions", [50_000, 10**10, 10**13])
def test_equal_arms_split_the_traffic_at_any_size(policy, impressions):
    totals = (NOW, impressions, impressions // 500)
    assert probabilities(believed({}, imported={"a": totals, "b": totals}, policy=policy)) == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize("policy", POLICIES)
def test_every_policy_tries_an_added_arm(policy):
    beliefs = believed({"old": clicked(evenly(100_000, DAY), 0.01), "added": UNTRIED}, policy=policy)
    assert probabilities(beliefs)[1] > 0.4
    assert np.array(beliefs.scores)[:, 1] == pytest.approx(np.array(beliefs.untried)[:, 0], rel=0.02)


def test_a_new_arm_waits_for_the_result_of_its_trial():
    old = clicked(evenly(200_000, DAY), 0.012, HOUR)
    others = {"old": old, "poor": clicked(evenly(20_000, DAY), 0.008, HOUR)}
    assert probabilities(believed(others | {"new": UNTRIED}))[2] > 0.5
    assert probabilities(believed(others | {"new": clicked(evenly(50_000, 30 * MINUTE), 0.05, HOUR)}))[2] < 0.1


@pytest.mark.parametrize(("settings", "stalled"), [({}, 50_000), ({"prior": (10, 100)}, 500_000)])
def test_an_arm_that_stalls_the_click_clock_cannot_keep_the_traffic(settings, stalled):
    arms = {
        "retired": clicked(evenly(100_000, 3 * DAY, 2 * DAY), 0.02),
        "modest": clicked(evenly(100_000, 2 * DAY, DAY), 0.001),
        "broken": clicked(evenly(stalled, DAY), 0),
    }
    assert probabilities(believed(arms, paused=["retired"], **settings))[1] > 0.1


def test_a_near_tie_keeps_both_arms_in_play():
    shares = probabilities(believed({}, imported={"A": (NOW, 5000, 500), "B": (NOW, 5000, 490)}))
    assert 0.15 < shares[1] < 0.5


def written_off(days):
    """A leader that has run ever since another arm did half as well."""
    return [Shown(1, 3000, 0.01, 24 * days), *(Shown(0, 4000, 0.02, hour) for hour in range(24 * days + 1))]


def test_an_arm_that_was_written_off_is_tried_again_once_that_is_old():
    assert probabilities(learned(written_off(1)))[1] < 0.001
    assert probabilities(learned(written_off(10)))[1] > 0.5


def test_a_retrial_ends_when_the_arm_is_still_poor():
    assert probabilities(learned([*written_off(10), Shown(1, 3000, 0.01, 1)]))[1] < 0.001
