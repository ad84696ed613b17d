"""Conversions and retractions, on cases small enough to check by hand."""

from itertools import permutations

import pytest

from armwise.schema import limits
from tests.consumer.pipeline import click, conversion, impression, retraction

HOUR, DAY = 3_600_000, 86_400_000


def net(twins, campaign="suv"):
    summary = twins.summary(campaign)
    return summary.impressions, summary.clicks, summary.conversions, summary.revenue


def test_each_order_counts_once_and_values_add_up_exactly(twins):
    twins.send(
        impression("1"), conversion("1", value=0.1), conversion("1", value=7), conversion("1", order=7, value=0.2)
    )
    twins.drain()
    twins.send(conversion("1", order="7", value=9), conversion("1", order="free"))
    assert twins.drain() == {"received": 6, "impressions": 1, "conversions": 3, "duplicate": 2}
    assert net(twins) == (1, 0, 3, 300_000)
    assert twins.evidence().order_values.counts.sum() == 2


def test_only_a_clicked_impression_outlives_its_window_and_keep(twins, clock):
    twins.send(impression("clicked"), click("clicked"), impression("not"))
    clock.now += 6 * DAY
    twins.send(conversion("clicked", value=5), conversion("not", value=5))
    clock.now += DAY + 2 * HOUR
    twins.send(conversion("clicked", order="late"), retraction("clicked", "click"))
    twins.drain()
    assert net(twins) == (2, 1, 1, 5_000_000)
    assert [rejected["reason"] for rejected in twins.rejected()] == [
        "conversion is past the conversion window",
        "retraction is past the conversion window",
        "no open or clicked impression for the conversion",
    ]


@pytest.mark.parametrize(
    ("retracted", "left"),
    [
        ({"of": "click"}, (1, 0, 2, 3_000_000)),
        ({"of": "conversion", "order": "a"}, (1, 1, 1, 2_000_000)),
        ({"of": "impression"}, (0, 0, 0, 0)),
    ],
)
def test_a_retraction_holds_in_any_order_and_through_repeats(twins, clock, retracted, left):
    def events(name):
        sales = [conversion("1", name, order=order, value=value) for order, value in (("a", 1), ("b", 2))]
        return [impression("1", campaign=name), click("1", name), *sales, retraction("1", campaign=name, **retracted)]

    orders = {f"c{i}": order for i, order in enumerate(permutations(range(5)))}
    for step in [*range(5), *range(5)]:
        twins.send(*(events(name)[order[step]] for name, order in orders.items()))
        counters = twins.drain()
    assert {net(twins, name) for name in orders} == {left}
    once = {"impressions": 120, "clicks": 120, "conversions": 240, "retractions": 120}
    assert counters == {"received": 1200, "duplicate": 600} | once


def test_a_retracted_click_leaves_no_row_for_learning(twins, clock):
    twins.send(impression("1", ts=clock.now - 5000), click("1"))
    twins.drain()
    clock.now += 3 * DAY
    twins.send(impression("2"), retraction("1", "click"))
    twins.drain()
    evidence = twins.evidence()
    assert len(evidence.by_arm.clicks.arm) == len(evidence.by_cell.clicks.arm) == len(evidence.click_delays.arm) == 0


@pytest.mark.parametrize("value", [b"-1", b"1e10", b"1e999", b'"5"', b"NaN"])
def test_an_absurd_value_is_invalid_and_harms_nothing_else(twins, value):
    bad = b'{"type":"conversion","campaign":"suv","id":"1","value":%s}' % value
    twins.send(impression("1"), bad, conversion("1", value=2))
    assert twins.drain() == {"received": 3, "impressions": 1, "conversions": 1, "invalid": 1}
    assert net(twins) == (1, 0, 1, 2_000_000)


def test_revenue_past_64_bits_stays_exact(twins):
    for start in range(0, 12_000, 3000):
        ids = list(map(str, range(start, start + 3000)))
        twins.send(*map(impression, ids), *(conversion(id, value=limits.MAX_VALUE) for id in ids))
    twins.drain()
    twins.drain()
    assert twins.summary().revenue == sum(twins.evidence().by_arm.conversions.value.tolist()) == 12 * 10**18


def test_orders_past_the_limit_are_invalid(twins, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ORDERS", 3)
    twins.send(impression("1"), *(conversion("1", order=order) for order in [1, 2, 3, 4, 1]))
    assert twins.drain() == {"received": 6, "impressions": 1, "conversions": 3, "duplicate": 1, "invalid": 1}


def test_an_id_that_is_used_again_after_it_closed_starts_afresh(twins, clock):
    twins.send(impression("1"), click("1"), conversion("1", value=1))
    clock.now += 2 * DAY
    twins.send(impression("1", "B"), click("1"), conversion("1", value=2))
    clock.now += 6 * DAY + 20 * HOUR
    twins.send(retraction("1", "impression"))
    twins.drain()
    assert (net(twins), twins.arms()) == ((1, 1, 1, 1_000_000), {"A": (1, 1)})


def test_a_raised_setting_covers_what_is_open(twins, clock):
    twins.configure(keep="1h", conversion_window="1h")
    twins.send(impression("1"), impression("2"), conversion("2", value=3), click("early"))
    twins.configure(window="7d", conversion_window="30d")
    clock.now += 3 * HOUR
    twins.send(click("1"), impression("early"))
    twins.drain()
    clock.now += 20 * DAY
    twins.send(retraction("2", "conversion"))
    assert twins.drain() == {"received": 7, "impressions": 3, "clicks": 2, "conversions": 1, "retractions": 1}
    assert net(twins) == (3, 2, 0, 0)
