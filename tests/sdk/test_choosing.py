import gc
import math
from itertools import combinations

import numpy as np
import pytest

from armwise import NoLiveArm, NoSnapshot, UnknownCampaign
from armwise.learning.beliefs import learn
from armwise.policies.allocation import probabilities
from armwise.schema.campaign import POLICIES
from armwise.schema.events import Configure, Delete, Reset
from armwise.sdk import memory
from armwise.sdk.candidates import CandidateSet
from armwise.storage.view import total_events
from tests.policies import reference
from tests.sdk.world import assert_drawn_as_often_as_said, logged, propensities

ARMS = {"a": (1000, 50), "b": (1000, 60), "c": (100, 3), "d": (1000, 10)}


def test_a_decision_is_logged_and_its_click_is_counted(world):
    world.create(ARMS)
    client = world.client()
    decision = client.choose("suv")
    client.click("suv", decision.id)
    world.settle(client)
    impression = logged(world.log)[0]
    assert impression.pop("ts") > 0
    assert impression == {
        "type": "impression",
        "campaign": "suv",
        "id": decision.id,
        "arm": decision.arm,
        "propensity": decision.propensity,
    }
    events = total_events(world.view.heads())
    assert (events.received, events.impressions, events.clicks) == (2, 1, 1)


@pytest.mark.parametrize("count", [0, 1, 30, 2001])
@pytest.mark.parametrize("policy", ["thompson", "ucb"])
def test_a_batch_logs_what_its_decisions_would_log_one_by_one(world, policy, count):
    name, ts = '日本 "%s"\n', 1_700_000_000_000
    world.create(['say "hi"', "a\nb", "日本", "{x}"], name, policy=policy, holdout=0.3)
    client = world.client()
    decisions = client.choose_many(name, count, ['say "hi"', "a\nb", "日本"], ts=ts)
    for decision in decisions:
        client.impression(decision, ts=ts)
    client.flush()
    events = logged(world.log)
    assert len(events) == 2 * count == 2 * len(set(decisions.ids))
    assert events[:count] == events[count:]
    assert decisions[:] == [decisions[i] for i in range(count)] == list(decisions)
    assert [(d.id, d.arm) for d in decisions] == list(zip(decisions.ids, decisions.arms, strict=True))


def test_own_ids_and_times_are_logged(world):
    world.create(ARMS)
    client = world.client()
    ts = 1_700_000_000_000
    client.choose("suv", id="one", ts=ts)
    client.choose_many("suv", 2, ids=np.array(["two", "three"]), ts=ts + np.arange(1, 3))
    client.flush()
    assert [(event["id"], event["ts"] - ts) for event in logged(world.log)] == [("one", 0), ("two", 1), ("three", 2)]


def test_a_lost_auction_is_not_logged(world):
    world.create(ARMS)
    client = world.client()
    client.choose_many("suv", 50, log=False)
    _lost, won = client.choose("suv", log=False), client.choose("suv", ["a", "b"], log=False)
    client.impression(won)
    client.flush()
    assert [(e["id"], e["propensity"], e["eligible"]) for e in logged(world.log)] == [
        (won.id, won.propensity, ["a", "b"])
    ]


@pytest.mark.parametrize("policy", ["thompson", "delayed-thompson", "uniform"])
@pytest.mark.parametrize("steering", [{}, {"min_share": 0.1}, {"min_share": 0.05, "holdout": 0.2}, {"paused": ["b"]}])
def test_propensities_are_the_frequencies_drawn_and_what_status_shows(world, policy, steering):
    world.create(ARMS, policy=policy, **steering)
    shown = dict(zip(ARMS, probabilities(learn(world.view.snapshot(["suv"]).evidence)), strict=True))
    client = world.client()
    for decisions in client.choose_many("suv", 20_000), [client.choose("suv") for _ in range(20_000)]:
        assert_drawn_as_often_as_said([decision.arm for decision in decisions], shown)
        assert all(abs(decision.propensity - shown[decision.arm]) < 1e-3 for decision in decisions)


@pytest.mark.parametrize(("arms", "impressions"), [(2, 10**10), (10, 10**10), (1000, 10**7), (10_000, 1000)])
def test_propensities_match_independent_quadrature_with_the_leader_ruled_out(world, arms, impressions):
    random = np.random.default_rng(arms)
    kinds = [(n, int(random.binomial(n, 0.02))) for n in (impressions // np.arange(1, 31) ** 2).tolist()]
    counts = {f"ad {arm}": kinds[arm % len(kinds)] for arm in range(arms)}
    world.create({"leader": (impressions, impressions // 2)} | counts)
    shown, clicks = np.array(list(counts.values())).T
    expected = dict(zip(counts, reference.chance_of_best(1 + clicks, 1 + shown - clicks), strict=True))
    decisions = world.client().choose_many("suv", 300_000, counts, log=False)
    said = propensities(decisions)
    assert reference.distance(list(said.values()), [expected[arm] for arm in said]) < 0.001
    assert_drawn_as_often_as_said(decisions.arms, expected)


def test_eligibility_does_not_rescale_the_full_table(world):
    world.create({"best": (100_000, 5000), "second": (10_000, 300), "worst": (300, 3)})
    said = propensities(world.client().choose_many("suv", 2000, ["second", "worst"]))
    assert said == pytest.approx({"second": 0.98, "worst": 0.02}, abs=0.003)


def test_the_floor_is_on_each_eligible_arm_and_capped_at_an_even_split(world):
    world.create({"a": (9000, 900), "b": (9000, 500), "c": (9000, 100), "d": (9000, 9)}, min_share=0.3)
    client = world.client()
    assert propensities(client.choose_many("suv", 500, ["b", "c"])) == pytest.approx({"b": 0.7, "c": 0.3})
    assert propensities(client.choose_many("suv", 500)) == pytest.approx(dict.fromkeys("abcd", 0.25))


@pytest.mark.parametrize("policy", ["thompson", "ucb"])
def test_the_holdout_is_split_evenly_and_marked(world, policy):
    world.create({"a": (10**6, 10**5), "b": (10**6, 10)}, policy=policy, holdout=0.2, min_share=0.1)
    client = world.client()
    client.choose_many("suv", 10_000)
    client.flush()
    events = logged(world.log)
    expected = {("a", True): 0.1, ("b", True): 0.1, ("a", None): 0.72, ("b", None): 0.08}
    assert_drawn_as_often_as_said([(event["arm"], event.get("holdout")) for event in events], expected)
    assert {(event["arm"], round(event["propensity"], 9)) for event in events} == {("a", 0.82), ("b", 0.18)}


@pytest.mark.parametrize("policy", POLICIES)
def test_a_pin_takes_all_traffic_where_it_is_eligible(world, policy):
    world.create(ARMS, policy=policy, pin="d", min_share=0.1, holdout=0.5)
    client = world.client()
    for eligible in None, ["a", "d"]:
        assert {(d.arm, d.propensity, d.holdout) for d in client.choose_many("suv", 99, eligible)} == {("d", 1, False)}
    assert set(client.choose_many("suv", 99, ["a", "b"]).arms) == {"a", "b"}


@pytest.mark.parametrize("policy", POLICIES)
def test_every_policy_tries_an_arm_that_is_added(world, policy):
    world.create(ARMS, policy=policy)
    client = world.client()
    client.choose_many("suv", 100)
    world.apply(Configure("suv", add=["new"]))
    world.settle(client)
    assert "new" in client.choose_many("suv", 100).arms


@pytest.mark.parametrize("policy", POLICIES)
def test_paused_and_undeclared_arms_are_never_chosen(world, policy):
    world.create(ARMS, policy=policy, paused=["b"], min_share=0.2, holdout=0.2)
    client = world.client()
    assert {(d.arm, d.eligible) for d in client.choose_many("suv", 99, ["b", "d", "stranger"])} == {("d", ("d",))}
    assert client.choose("suv", [*ARMS, "stranger"]).eligible is None
    for eligible in ["b", "stranger"], []:
        with pytest.raises(NoLiveArm, match="'suv' has no eligible arm that is live"):
            client.choose("suv", eligible)


@pytest.mark.parametrize("policy", POLICIES)
def test_a_campaign_without_declared_arms_tries_eligible_ones_that_are_not_paused(world, policy):
    world.create([], policy=policy, paused=["paused"])
    client = world.client()
    with pytest.raises(NoLiveArm):
        client.choose("suv")
    assert set(client.choose_many("suv", 50, ["x", "y", "paused"]).arms) == {"x", "y"}
    world.settle(client)
    assert set(client.choose_many("suv", 500).arms) <= {"x", "y"}
    assert "z" in client.choose_many("suv", 500, ["x", "z"]).arms


def test_without_a_model_it_does_not_guess(world):
    client = world.client()
    with pytest.raises(UnknownCampaign, match="armwise campaign create"):
        client.choose("suv", ["a"])
    world.redis.store = None
    with pytest.raises(NoSnapshot, match="Redis is down"):
        client.choose("van", ["a"])


def test_a_fallback_is_marked_and_logged_without_a_propensity(world):
    world.create(ARMS)
    client = world.client()
    decisions = [client.choose("van", fallback="house"), *client.choose_many("suv", 40, ["gone"], fallback="house")]
    assert {(d.arm, d.fallback, d.propensity) for d in decisions} == {("house", True, None)}
    client.flush()
    assert [set(event) for event in logged(world.log)] == [{"type", "campaign", "id", "arm", "ts", "fallback"}] * 41
    assert all(event["fallback"] is True for event in logged(world.log))
    assert not client.choose("suv", fallback="house").fallback


def test_memory_stays_flat_when_every_call_has_other_eligible_arms(world, monkeypatch):
    monkeypatch.setattr(memory, "CACHED_ARMS", 1000)
    arms = [f"ad {number}" for number in range(20)]
    for name in "xyz":
        world.create(arms, name)
    client, sets = world.client(), combinations(arms, 10)
    cached = sum(isinstance(found, CandidateSet) for found in gc.get_objects())
    for name in "xyz" * 500:
        client.choose(name, next(sets), log=False)
    assert sum(isinstance(found, CandidateSet) for found in gc.get_objects()) - cached <= 100


def test_a_seed_repeats_the_arms_and_not_the_ids(world):
    world.create(ARMS)
    first, again, other = (
        [*(client.choose("suv") for _ in range(50)), *client.choose_many("suv", 50)]
        for client in (world.client(seed=7), world.client(seed=7), world.client(seed=8))
    )
    assert [d.arm for d in first] == [d.arm for d in again] != [d.arm for d in other]
    assert len({d.id for d in first + again}) == 200


def test_ucb_spreads_its_choices_until_a_click_arrives(world):
    world.create(list("abcdefghij"), policy="ucb")
    decisions = world.client().choose_many("suv", 10_000)
    assert decisions.arms == list("abcdefghij") * 1000
    assert set(decisions.propensities) == {1}


def test_ucb_depends_only_on_the_clicks_seen_however_models_lag(world):
    def play(name, lag):
        world.create(ARMS, name, policy="ucb")
        client, decisions = world.client(), []
        for turn in range(200):
            decisions.append(client.choose(name, ts=1_700_000_000_000 + turn))
            if lag and turn % lag == 0:
                client.flush()
            if lag and turn % lag == lag // 2:
                world.consumer.drain()
            if lag and turn % lag == lag - 1:
                client.load()
        return [decision.arm for decision in decisions]

    assert play("never", 0) == play("always", 1) == play("behind", 7) == play("far behind", 50)


def test_ucb_forgets_choices_that_were_never_shown(world):
    world.create({"a": (1000, 300), "b": (1000, 200), "c": (10, 0)}, policy="ucb")
    client, ts = world.client(), 1_700_000_000_000
    client.choose_many("suv", 5000, ["a"], ts=ts, log=False)
    for turn in 1, 2:
        client.choose("suv", ["c"], ts=ts + turn)
        world.settle(client)
    assert client.choose("suv", ["a", "b"]).arm == "a"


def test_ucb_starts_again_after_a_reset(world):
    world.create({"a": (1000, 0), "b": (1000, 500)}, policy="ucb")
    client = world.client()
    assert client.choose_many("suv", 4, log=False).arms == list("bbbb")
    world.apply(Reset("suv"))
    client.load()
    assert client.choose_many("suv", 4).arms == list("abab")


def test_ucb_chooses_as_the_textbook_does(world):
    rows = np.random.default_rng(1).random((400, 5)) < [0.1, 0.05, 0.3, 0.12, 0.2]
    world.create(list("01234"), policy="ucb")
    client, shown, clicks = world.client(), [0] * 5, [0] * 5
    for played, row in enumerate(rows):
        bounds = [
            c / n + math.sqrt(1.5 * math.log(played + 1) / n) if n else math.inf
            for c, n in zip(clicks, shown, strict=True)
        ]
        decision = client.choose("suv")
        arm = int(decision.arm)
        assert arm == bounds.index(max(bounds))
        shown[arm] += 1
        if row[arm]:
            clicks[arm] += 1
            client.click("suv", decision.id)
            world.settle(client)


@pytest.mark.parametrize("policy", ["delayed-thompson", "thompson", "uniform"])
def test_a_retry_gets_the_same_arm_from_every_client_and_call(world, policy):
    world.create(dict.fromkeys("abcd", (1000, 50)), policy=policy, holdout=0.2)
    ids = [f"request {number}" for number in range(2000)]
    first = list(world.client(seed=1).choose_many("suv", 2000, ids=ids))
    other = world.client(seed=2)
    assert [other.choose("suv", id=id) for id in ids] == first
    assert [other.rank("suv", 1, ids=[id])[0].arm for id in ids] == [decision.arm for decision in first]
    assert_drawn_as_often_as_said([decision.arm for decision in first], dict.fromkeys("abcd", 0.25))


def test_a_retry_under_ucb_gets_the_same_arm_unless_that_is_paused(world):
    world.create(list("abc"), policy="ucb")
    client = world.client()
    assert [client.choose("suv", id=id).arm for id in "1121233"] == list("aababcc")
    world.settle(client)
    assert client.choose_many("suv", 3, ids=list("321")).arms == list("cba")
    world.apply(Configure("suv", pause=["a"]))
    client.load()
    assert client.choose("suv", id="1").arm != "a"


def test_a_stopped_campaign_has_no_live_arm_and_a_deleted_one_is_unknown(world):
    world.create(ARMS, pin="a")
    client = world.client()
    client.choose("suv")
    world.apply(Configure("suv", {"stopped": True}))
    client.load()
    with pytest.raises(NoLiveArm, match="'suv' is stopped"):
        client.choose("suv")
    assert client.choose("suv", fallback="house").fallback
    world.apply(Delete("suv"))
    assert client.load() == ["suv"]
    with pytest.raises(UnknownCampaign):
        client.choose("suv")
    world.create(["new"])
    assert client.choose("suv").arm == "new"


def test_a_fallback_never_becomes_a_candidate_nor_starts_a_campaign(world):
    world.create([])
    client = world.client()
    for _ in range(2):
        assert client.choose("suv", fallback="house").fallback and client.choose("svu", fallback="house").fallback
        world.settle(client)
