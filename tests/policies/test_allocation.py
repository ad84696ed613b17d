import math

import numpy as np
import pytest

from armwise.policies import ucb
from armwise.policies.allocation import probabilities, shares
from armwise.policies.requests import Requests
from armwise.schema.campaign import POLICIES
from tests.policies.beliefs import believed

ARMS = {"a": (1000, 50), "b": (1000, 60), "c": (100, 3), "d": (1000, 10)}
UCB = {"policy": "ucb"}


def ucb_by_hand(arms, decisions):
    shown, clicks = map(list, zip(*arms.values(), strict=True))
    chosen = [0] * len(arms)
    for _ in range(decisions):
        log = math.log(sum(shown) + 1)
        bounds = [c / n + math.sqrt(1.5 * log / n) if n else math.inf for c, n in zip(clicks, shown, strict=True)]
        best = bounds.index(max(bounds))
        shown[best] += 1
        chosen[best] += 1
    return chosen


def test_the_ucb_index():
    assert ucb.index(np.array([2.0]), np.array([10.0]), 100) == pytest.approx(1.0320, abs=5e-5)


def test_an_arms_ucb_bound_rises_when_only_another_is_shown():
    assert list(probabilities(believed((UCB, {"a": (100, 60), "b": (40, 12)})))) == [1, 0]
    assert list(probabilities(believed((UCB, {"a": (10_000, 6000), "b": (40, 12)})))) == [0, 1]


def test_ucb_tries_untried_arms_first_and_breaks_ties_by_order():
    beliefs = believed((UCB, {"a": (1, 1), "b": (0, 0), "c": (0, 0)}), (UCB, {"a": (0, 0), "b": (0, 0)}))
    assert list(probabilities(beliefs)) == [0, 1, 0, 1, 0]


def test_ucb_spreads_a_stretch_without_clicks():
    beliefs = believed((UCB, dict.fromkeys("abcdefghij", (0, 0))))
    assert shares(beliefs, 10_000) * 10_000 == pytest.approx([1000] * 10)


@pytest.mark.parametrize(("decisions", "slack"), [(1, 1e-9), (200, 1e-9), (201, 1.5), (20_000, 1.5)])
def test_ucb_shares_are_its_choices_in_turn(decisions, slack):
    campaigns = ARMS, {"x": (0, 0), "y": (30, 9), "z": (10**10, 10**9)}
    chosen = shares(believed(*((UCB, arms) for arms in campaigns)), decisions) * decisions
    assert chosen == pytest.approx([n for arms in campaigns for n in ucb_by_hand(arms, decisions)], abs=slack)


def test_a_floor_raises_only_the_arms_below_it():
    free, floored, slack = probabilities(
        believed(*(({"policy": "thompson", "min_share": floor}, ARMS) for floor in (0, 0.05, 1e-30)))
    ).reshape(3, 4)
    assert floored == pytest.approx([*(free[:3] * 0.95), 0.05])
    assert slack == pytest.approx(free)


@pytest.mark.parametrize("decisions", [1, 50, 5000])
@pytest.mark.parametrize("policy", POLICIES)
def test_every_policy_obeys_the_operator(policy, decisions):
    steering = [{"paused": ["b"]}, {"paused": list(ARMS)}, {"pin": "d", "holdout": 0.5, "min_share": 0.1}]
    steering += [{"min_share": 0.2}, {"min_share": 1}, {"holdout": 0.4}, {"holdout": 1}]
    beliefs = believed(({"policy": policy}, {}), *(({"policy": policy} | given, ARMS) for given in steering))
    table = shares(beliefs, decisions).reshape(-1, 4)
    paused, _, pinned, floored, capped, held_out, all_held_out = table
    assert table.sum(axis=1) == pytest.approx([1, 0, 1, 1, 1, 1, 1])
    assert paused[1] == 0
    assert list(pinned) == [0, 0, 0, 1]
    assert floored.min() >= 0.2 - 1e-12
    assert held_out.min() >= 0.1 - 1e-12
    assert [*capped, *all_held_out] == pytest.approx([0.25] * 8)


def test_policies_can_be_mixed():
    campaigns = [({"policy": policy}, ARMS) for policy in POLICIES * 2]
    alone = np.concatenate([probabilities(believed(campaign)) for campaign in campaigns])
    assert probabilities(believed(*campaigns)) == pytest.approx(alone, abs=1e-3)
    assert not probabilities(believed()).size


@pytest.mark.parametrize("policy", POLICIES)
def test_each_request_is_answered_among_the_arms_that_it_offers(policy):
    given = {"policy": policy}
    beliefs = believed((given | {"pin": "d", "paused": ["a"]}, ARMS), (given | {"stopped": True, "pin": "a"}, ARMS))
    offers = [[1, 3], [0], [], [0, 1, 2], [4, 5]]
    requests = Requests(np.cumsum([0, *map(len, offers)]), np.array([arm for arms in offers for arm in arms]))
    b, c = probabilities(beliefs, Requests(np.array([0, 2]), np.array([1, 2])))
    assert b + c == pytest.approx(1)
    assert probabilities(beliefs, requests) == pytest.approx([0, 1, 0, 0, b, c, 0, 0], abs=1e-3)


@pytest.mark.parametrize("decisions", [1, 100, 5000])
@pytest.mark.parametrize("policy", ["delayed-thompson", "thompson", "ucb"])
def test_the_choice_is_by_bid_times_rate(policy, decisions):
    beliefs = believed(({"policy": policy}, {"cheap": (10**6, 80_000), "dear": (10**6, 40_000)}))
    requests = Requests(np.array([0, 2, 4, 6]), np.tile([0, 1], 3), bids=np.array([1, 1.5, 1, 3, 0, 0.01]))
    assert shares(beliefs, decisions, requests) == pytest.approx([1, 0, 0, 1, 0, 1], abs=1e-3)
