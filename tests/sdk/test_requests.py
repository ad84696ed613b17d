"""Context, bids, slates, conversions and retractions."""

import tracemalloc
from collections import Counter, defaultdict
from decimal import Decimal

import numpy as np
import pytest
from msgspec.structs import replace

from armwise import NoLiveArm
from armwise.learning.beliefs import learn
from armwise.policies.allocation import probabilities
from armwise.policies.requests import Requests
from armwise.schema.campaign import POLICIES
from armwise.schema.events import Configure, ImportedRow, Totals
from armwise.sdk import memory
from armwise.sdk.errors import Closed
from tests.sdk.world import assert_drawn_as_often_as_said, logged, propensities, publish_by_hand

ARMS = {"a": (1000, 50), "b": (1000, 60), "c": (100, 3), "d": (1000, 45)}
BY_DEVICE = {
    "policy": "delayed-thompson",
    "arms": ["a", "b"],
    "declared": True,
    "features": ["device", "size"],
    "scores": {"mean": [0, 0], "variance": [0.001, 0.001]},
    "appeal": {"device": {"phone": {"mean": [1, 0], "variance": [0, 0]}, "7": {"mean": [0, 1], "variance": [0, 0]}}},
}


@pytest.fixture
def by_device(world):
    publish_by_hand(world.store, "suv", BY_DEVICE)
    return world.client()


def test_each_decision_follows_its_own_context_and_logs_it(world, by_device):
    devices = ["phone", 7, np.int64(7), "7", "phone"]
    together = by_device.choose_many("suv", 5, context={"device": devices, "size": 300})
    singly = [by_device.choose("suv", context={"device": device, "size": 300}) for device in devices]
    assert together.arms == [decision.arm for decision in singly] == list("abbba")
    by_device.flush()
    expected = [{"device": str(device), "size": "300"} for device in devices] * 2
    assert [event["context"] for event in logged(world.log)] == [d.context for d in [*together, *singly]] == expected


@pytest.mark.parametrize("context", [None, {}, *({"device": value} for value in (None, "", "x" * 257, "cut \ud83d"))])
def test_a_missing_value_is_logged_as_one(world, by_device, context):
    decisions = [by_device.choose("suv", context=context), *by_device.choose_many("suv", 1, context=context)]
    assert [decision.propensity for decision in decisions] == pytest.approx([0.5, 0.5])
    by_device.flush()
    assert [event["context"] for event in logged(world.log)] == [{}, {}]


def test_an_undeclared_feature_is_never_logged_and_warns_once(world, by_device, caplog):
    publish_by_hand(world.store, "plain", {"policy": "uniform", "arms": ["a"]})
    context = {"device": "phone", "email": "someone@example.com"}
    for name in "suv", "plain", "unknown":
        decision = by_device.choose(name, context=context, fallback="house")
        by_device.choose_many(
            name, 2, context=context | {"email": ["x@example.com", "y@example.com"]}, fallback="house"
        )
        by_device.rank(name, 2, context=context, fallback="house")
        by_device.impression(replace(decision, context=context))
    by_device.flush()
    events = logged(world.log)
    assert "example.com" not in str(events)
    contexts = {(event["campaign"], str(event.get("context"))) for event in events}
    assert contexts == {("suv", "{'device': 'phone'}"), ("plain", "None"), ("unknown", "None")}
    assert caplog.text.count("'suv' does not declare the feature 'email'") == 1


@pytest.mark.parametrize("value", [0.5, True, b"x", {"a": 1}, [1.5, 2.5, 3.5], np.array([0.5])])
def test_an_undeclared_feature_may_hold_anything(world, by_device, caplog, value):
    context = {"device": "phone", "score": value}
    decision = by_device.choose("suv", context=context)
    by_device.choose_many("suv", 2, context=context)
    by_device.rank("suv", 1, context=context)
    by_device.impression(replace(decision, context=context))
    by_device.flush()
    assert [event["context"] for event in logged(world.log)] == [{"device": "phone"}] * 5
    assert caplog.text.count("does not declare the feature 'score'") == 1
    assert by_device.choose("unknown", context={"device": value}, fallback="house").fallback


def test_changing_a_decision_s_context_does_not_change_its_impression(world, by_device):
    by_device.choose("suv", context={"device": "phone"}).context["email"] = object()
    by_device.flush()
    assert [event["context"] for event in logged(world.log)] == [{"device": "phone"}]


def test_distinct_contexts_leave_memory_flat(world, monkeypatch):
    monkeypatch.setattr(memory, "CACHED_ARMS", 1000)
    listed = {str(value): {"mean": [value / 1000, 0], "variance": [0, 0]} for value in range(100)}
    publish_by_hand(world.store, "suv", BY_DEVICE | {"appeal": {"device": listed, "size": listed}})
    client = world.client()
    client.choose("suv", log=False)
    tracemalloc.start()
    try:
        for number in range(3000):
            client.choose("suv", context={"device": number % 100, "size": number // 100}, log=False)
            client.choose("suv", context={"device": f"rare {number}"}, log=False)
        assert tracemalloc.get_traced_memory()[0] < 400_000
    finally:
        tracemalloc.stop()


def test_a_client_gives_what_the_simulator_does_for_each_context_and_bid(world):
    rates = {"phone": (64, 60, 40), "tv": (40, 60, 63), "desk": (50, 52, 49)}
    rows = [
        ImportedRow(arm, 20_000, 10 * clicks, context={"device": device})
        for device in rates
        for arm, clicks in zip("abc", rates[device], strict=True)
    ]
    world.apply(Configure("suv", {"arms": list("abc"), "features": ["device"]}), Totals("suv", "history", rows=rows))
    beliefs = learn(world.view.snapshot(["suv"]).evidence)
    client, bids, leaders = world.client(), {"a": 1.0, "b": 1.02, "c": 0.99}, set()
    for device in rates:
        values = np.array([[list(beliefs.evidence.values.names).index(device), *[-1] * 5]])
        shares = probabilities(beliefs, Requests(np.array([0, 3]), np.arange(3), values, np.array([*bids.values()])))
        expected = dict(zip("abc", shares, strict=True))
        decisions = client.choose_many("suv", 5000, context={"device": device}, bids=bids, log=False)
        assert all(abs(said - expected[arm]) < 0.002 for arm, said in propensities(decisions).items())
        assert_drawn_as_often_as_said(decisions.arms, expected)
        leaders.add(max(expected, key=expected.get))
    assert len(leaders) > 1


@pytest.mark.parametrize("policy", ["delayed-thompson", "thompson", "ucb"])
def test_the_choice_is_by_bid_times_rate_and_the_bid_is_logged(world, policy):
    world.create({"cheap": (10**6, 80_000), "dear": (10**6, 40_000), "no bid": (10**6, 900_000)}, policy=policy)
    client = world.client()
    offers = [{"cheap": 1.0, "dear": 1.5}, {"cheap": 1, "dear": Decimal("3.10")}, {"cheap": 0, "stranger": 9.0}]
    for bids in offers:
        client.choose("suv", bids=bids)
        client.choose_many("suv", 1, bids=bids)
        client.rank("suv", 1, bids=bids)
    client.flush()
    both = ["cheap", "dear"]
    expected = [("cheap", 1, both), ("dear", 3.1, both), ("cheap", 0, ["cheap"])]
    events = [(event["arm"], event["bid"], event["eligible"]) for event in logged(world.log)]
    assert events[0::3] == events[1::3] == events[2::3] == expected


def test_an_arm_must_be_eligible_and_have_a_bid(world):
    world.create(ARMS)
    client = world.client()
    assert client.choose("suv", ["a", "c"], bids={"b": 9.0, "c": 0.1}).arm == "c"
    with pytest.raises(NoLiveArm):
        client.choose("suv", bids={})
    assert client.choose("suv", ["a"], bids={"b": 1.0}, fallback="house").bid is None


@pytest.mark.parametrize("policy", POLICIES)
def test_a_slate_has_distinct_arms_and_ends_where_they_do(world, policy):
    world.create(ARMS, policy=policy, pin="c", paused=["d"])
    client = world.client()
    slate = client.rank("suv", 5)
    arms = [decision.arm for decision in slate]
    assert (arms[0], sorted(arms), len({decision.id for decision in slate})) == ("c", ["a", "b", "c"], 3)
    assert [(d.position, d.above) for d in slate] == [(1, None), (2, ("c",)), (3, ("c", arms[1]))]
    assert (slate[0].propensity, slate[2].propensity) == (1, 1)
    assert [(d.arm, d.fallback, d.position) for d in client.rank("suv", 3, ["d"], fallback="h")] == [("h", True, 1)]
    assert client.rank("suv", 0) == []


def test_a_slate_logs_what_its_decisions_would_log_one_by_one(world, by_device):
    ts = 1_700_000_000_000
    slate = by_device.rank("suv", 2, context={"device": 7}, bids={"a": 1.5, "b": 1.0}, ids=["x", "y"], ts=ts)
    for decision in slate:
        by_device.impression(decision, ts=ts)
    by_device.flush()
    first, second, *again = logged(world.log)
    assert [first, second] == again
    assert second == {
        "type": "impression",
        "campaign": "suv",
        "id": "y",
        "arm": "a",
        "ts": ts,
        "propensity": 1,
        "context": {"device": "7"},
        "position": 2,
        "bid": 1.5,
        "above": ["b"],
    }


@pytest.mark.parametrize("steering", [{}, {"holdout": 0.3, "min_share": 0.05}, {"holdout": 0.3, "pin": "c"}])
def test_each_slots_propensity_is_its_frequency_given_the_slots_above(world, steering):
    world.create(ARMS, **steering)
    client, drawn, said, held = world.client(), defaultdict(list), defaultdict(dict), Counter()
    for _ in range(15_000):
        slate = client.rank("suv", 3, log=False)
        held[tuple(decision.holdout for decision in slate[1:])] += 1
        for decision in slate:
            drawn[decision.above].append(decision.arm)
            said[decision.above][decision.arm] = decision.propensity
    for above, arms in drawn.items():
        assert_drawn_as_often_as_said(arms, said[above])
    share = steering.get("holdout", 0)
    assert_drawn_as_often_as_said(list(held.elements()), {(True, True): share, (False, False): 1 - share})


def test_conversions_and_retractions_count(world):
    world.create(["a"])
    client = world.client()
    kept, bot, unseen = client.choose_many("suv", 3).ids
    for id in kept, bot, unseen:
        client.click("suv", id)
        client.convert("suv", id, value=Decimal("59.90"), order=77)
    client.convert("suv", kept, value=np.float64(0.25), order="o-2")
    client.convert("suv", kept)
    client.retract("suv", bot, of="click")
    client.retract("suv", bot, of="conversion", order="77")
    client.retract("suv", unseen, of="impression")
    world.settle(client)
    summary = world.view.summaries()["suv"]
    assert (summary.impressions, summary.clicks, summary.conversions, summary.revenue) == (2, 1, 3, 60_150_000)


def test_a_refit_shares_the_record_of_the_events_before_it(world):
    world.create(["a", "b"])
    client = world.client()
    for decision in client.choose_many("suv", 100):
        if decision.arm == "a":
            client.click("suv", decision.id)
    client.request_refit("suv")
    ((_, offset),) = client.flush()
    assert offset == 1
    while not world.consumer.step(fit=False):
        pass
    client.load()
    assert set(client.choose_many("suv", 50).arms) == {"a"}


def test_a_decision_that_loses_a_race_with_close_says_so(world, by_device):
    class ClosedMeanwhile(list):
        def append(self, impression):
            by_device.close()
            super().append(impression)

    by_device._runtime.buffer._unencoded = ClosedMeanwhile()
    with pytest.raises(Closed):
        by_device.choose("suv")
