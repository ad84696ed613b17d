"""The recount against cases worked out by hand. The join is then held to the recount."""

import struct
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import asdict

from armwise.schema import limits
from armwise.schema.events import Forwarded, encode
from armwise.storage import buckets
from armwise.storage.cells import ALL_CONTEXTS, Source
from armwise.storage.counts import Measure
from armwise_consumer.tools.audit.campaigns import Context
from armwise_consumer.tools.audit.counts import BucketTotals
from tests.audit.logs import (
    DELETE,
    RESET,
    START,
    TICK,
    World,
    click,
    configure,
    conversion,
    impression,
    line,
    retraction,
)

TIMINGS = configure(window="10ms", keep="20ms", conversion_window="33ms")  # so short that deadlines are not rounded


@pytest.fixture
def world():
    world = World()
    world.send(TIMINGS)
    return world


def counted(world, partition=0):
    counters = asdict(world.recount(partition).events)
    assert counters.pop("received") == sum(counters.values())
    return {name: count for name, count in counters.items() if count}


def campaign_of(world):
    return world.recount().campaigns.by_name["suv"]


def arms(world, source=None):
    """Each arm's net impressions, clicks, conversions and revenue in millionths. Fallbacks are under None."""
    campaign, totals = campaign_of(world), {}
    for bucket, total in campaign.counts.merged():
        if bucket.context != ALL_CONTEXTS and source in (None, bucket.source):
            arm = totals.setdefault(campaign.arm_names.get(bucket.arm), [0, 0, 0, 0])
            arm[bucket.measure] += total.count
            arm[3] += total.value
    return totals


def test_the_first_impression_wins_and_earns_one_click(world):
    world.send(click("a"), click("a"), impression("a", holdout=True), impression("a", arm="B"), click("a"))
    assert counted(world) == {"impressions": 1, "clicks": 1, "duplicate": 3}
    assert arms(world) == arms(world, Source.HOLDOUT) == {"A": [1, 1, 0, 0]}
    assert (campaign_of(world).arms, campaign_of(world).conflicts) == ({"A": 1, "B": 2}, 1)


def test_the_window_includes_its_end_and_late_comes_before_duplicate(world):
    world.send(impression("a"), click("a", ts=START + 10), click("a", ts=START + 11))
    assert counted(world) == {"impressions": 1, "clicks": 1, "late": 1}


def test_a_click_waits_until_its_own_deadline(world):
    world.send(click("a"))
    world.send(click("a"), after=29)
    assert counted(world) == {"waiting": 2}
    world.send(TICK, after=1)
    assert counted(world) == {"waiting": 1, "unmatched": 1}


def test_a_repeat_of_a_forgotten_impression_is_late(world):
    world.send(impression("a"))
    world.send(impression("a", ts=START), impression("b", ts=START + 1), after=30)
    assert counted(world) == {"impressions": 2, "late": 1}


def test_wild_times_and_junk_are_invalid_and_expire_nothing(world):
    world.send(impression("a"), impression("b", ts=START + 300_001), impression("c", ts=START // 1000), b"{", b" ")
    world.send(configure(window="soon"), click("a", ts="2023-11-14T23:13:20.0109+01:00"))
    assert counted(world) == {"impressions": 1, "clicks": 1, "invalid": 4}


def test_after_a_reset_old_impressions_teach_nothing(world):
    totals = line("armwise.totals", id="t", arms={"A": [100, 7]})
    world.send(impression("a"), totals, RESET, impression("a"), click("a"), totals, totals)
    world.send(impression("b", ts=START), after=30)
    assert counted(world) == {"impressions": 2, "clicks": 1, "duplicate": 1}
    assert (arms(world), arms(world, Source.IMPORT)) == ({"A": [101, 7, 0, 0]}, {"A": [100, 7, 0, 0]})


def test_an_event_counts_at_home_and_once_however_often_it_is_forwarded():
    world = World(homes=2)
    away = 1 - world.home
    world.send(impression("a"), b"junk", partition=away)
    for _ in range(2):
        world.send(encode(Forwarded(away, struct.pack("<qqq", 0, 0, START), world.topic_id)), impression("a"))
    assert (counted(world, away), counted(world, world.home)) == ({"invalid": 1}, {"impressions": 1})


def test_junk_under_a_forwarding_header_is_invalid_each_time(world):
    header = encode(Forwarded(7, struct.pack("<6q", 0, 0, START, 0, 1, START), world.topic_id))
    for _ in range(2):
        world.send(header, b"junk", header)
    assert counted(world) == {"invalid": 4}


def test_each_order_counts_once_and_its_value_to_a_millionth(world):
    orders = [conversion("a", order=7, value=0.1), conversion("a", order="7", value=9), conversion("a", value=0.200001)]
    world.send(impression("a"), *orders, conversion("a", order="free"), conversion("a", order="x", ts=START + 34))
    assert counted(world) == {"impressions": 1, "conversions": 3, "duplicate": 1, "late": 1}
    assert arms(world) == {"A": [1, 0, 3, 300_001]}


def test_only_a_clicked_impression_takes_a_conversion_once_it_has_closed(world):
    world.send(impression("a"), impression("b"), click("a"))
    world.send(conversion("a", ts=START + 33), conversion("b", ts=START + 33), after=62)
    assert counted(world) == {"impressions": 2, "clicks": 1, "conversions": 1, "waiting": 1}
    world.send(conversion("a", ts=START + 33, order=2), after=1)
    assert counted(world)["waiting"] == 2


@pytest.mark.parametrize(
    ("of", "left"), [("click", [1, 0, 1, 5_000_000]), ("conversion", [1, 1, 0, 0]), ("impression", [0, 0, 0, 0])]
)
def test_a_retraction_may_come_at_any_point_and_twice(of, left):
    for lines in permutations([impression("a"), click("a"), conversion("a", value=5), retraction("a", of)]):
        world = World()
        world.send(*lines, *lines)
        assert counted(world) == {"impressions": 1, "clicks": 1, "conversions": 1, "retractions": 1, "duplicate": 4}
        assert arms(world) == {"A": left}


def test_one_order_too_many_is_invalid(world, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ORDERS", 2)
    world.send(impression("a"), retraction("a", "conversion", order=1), *(conversion("a", order=n) for n in (2, 3, 1)))
    assert counted(world) == {"impressions": 1, "conversions": 2, "retractions": 1, "invalid": 1}
    assert arms(world) == {"A": [1, 0, 1, 0]}


def test_a_raised_window_covers_what_is_open_and_what_waits(world):
    world.send(impression("a"), click("b", ts=START + 5), configure(window="40ms"))
    world.send(click("a", ts=START + 40), impression("b", ts=START), after=59)
    assert counted(world) == {"impressions": 2, "clicks": 2}


def test_a_fallback_names_no_arm_and_neither_it_nor_a_click_starts_a_campaign(world):
    world.send(impression("a", arm="House", fallback=True), click("a"))
    world.send(impression("a", campaign="van", fallback=True), click("a", campaign="van"), click("a", campaign="cab"))
    assert counted(world) == {"impressions": 2, "clicks": 2, "waiting": 1}
    assert (arms(world), campaign_of(world).arms) == ({None: [1, 1, 0, 0]}, {})
    assert list(world.recount().campaigns.by_name) == ["suv"]


def test_impressions_start_a_deleted_campaign_again_only_after_25_hours(world):
    world.send(impression("a"), DELETE)
    world.send(impression("b"), click("a"), after=29)
    world.send(impression("d"), after=25 * 3_600_000 - 30)
    assert world.recount().campaigns.by_name == {}
    world.send(impression("c"), click("d"), after=1)
    assert (counted(world), arms(world)) == ({"impressions": 4, "clicks": 2}, {"A": [1, 0, 0, 0]})


def test_a_removed_arm_starts_anew(world):
    world.send(impression("a"), line("armwise.remove", arms=["A"]), impression("b"), click("a"))
    assert (arms(world), campaign_of(world).arms) == ({"A": [1, 0, 0, 0]}, {"A": 2})


def test_past_the_limits_an_impression_counts_with_less_of_its_context(world, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CONTEXTS", 4)
    monkeypatch.setattr(limits, "MAX_FEATURE_VALUES", 2)
    world.send(configure(features=["device"]), impression("plain"), impression("a", context={"device": 7}))
    world.send(impression("b", eligible=["A"]), impression("c", context={"device": "tv"}, position=2))
    world.send(impression("d", context={"device": "7"}, position=3))
    campaign, rest = campaign_of(world), (-1,) * 5
    assert list(campaign.values) == [("device", "7"), ("device", "")]
    assert list(campaign.contexts) == [
        *(Context(), Context(1, 0, (0, *rest)), Context(1, 1, (1, *rest))),
        *(Context(2), Context(3)),
    ]


@given(st.integers(0, 10**12), st.integers(0, 11), st.integers(-300_000, 10**11))
def test_its_buckets_are_those_of_the_storage(since, digits, age):
    counts = BucketTotals()
    counts.clock = START + since
    size = age % 10**digits
    time, clock = np.array([counts.clock - min(age, size)]), np.array([counts.clock])
    for context, fine in (ALL_CONTEXTS, True), (0, False):
        assert counts.bounds(context, Measure.CLICKS, int(time[0])) == buckets.time_buckets(time, clock, fine)
    assert counts.bounds(ALL_CONTEXTS, Measure.CLICK_DELAYS, size) == buckets.size_buckets(np.array([size]))


def test_its_counts_do_not_grow_with_the_traffic():
    counts = BucketTotals()
    for counts.clock in range(START, START + 86_400_000, 4000):
        counts.add_timed(1, 0, Source.POLICY, Measure.IMPRESSIONS, counts.clock, 1)
    assert len(counts._totals) < 300
    assert sum(total.count for _, total in counts.merged()) == 2 * 21_600
