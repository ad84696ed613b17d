"""The lift and the traffic chart, from campaigns that the real client and consumer have played."""

import numpy as np
import pytest

from armwise.learning.evidence import Buckets
from armwise.schema.events import Configure, ImportedRow, Totals
from armwise.storage.control import publish
from armwise_app.dashboard.timeline import spread, steps
from armwise_app.embedded import Embedded
from armwise_app.status.lift import lifts
from tests.consumer.pipeline import conversion
from tests.web.serving import click, impression, send

START, MINUTE = 1_700_000_000_000, 60_000


def play(campaigns, rates, per_step, seed=0):
    """The campaigns' evidence after eight steps.

    Half way, every rate doubles and the holdout shrinks, which would pass for a lift in plain totals.
    """
    random, now = np.random.default_rng([seed, 1]), START  # not the client's own stream
    names = [f"campaign-{n}" for n in range(campaigns)]
    with Embedded(clock=lambda: now) as embedded:
        client = embedded.client(seed)
        for step in range(8):
            if step % 4 == 0:
                changes = [Configure(name, {"arms": list(rates), "holdout": 0.1 if step else 0.4}) for name in names]
                publish(embedded.log, embedded.store, changes)
            embedded.settle()
            now += MINUTE
            for name in names:
                made = client.choose_many(name, per_step, ts=now)
                chances = np.array([rates[arm] for arm in made.arms]) * (2 if step >= 4 else 1)
                for index in np.flatnonzero(random.random(per_step) < chances):
                    client.click(name, made.ids[index], ts=now)
        embedded.settle()
        return embedded.view.snapshot(names).evidence


def test_with_identical_arms_the_interval_holds_zero_in_about_95_percent_of_runs():
    found = lifts(play(400, dict.fromkeys("ABCDEFGHIJ", 0.05), per_step=200)).values()
    assert len(found) > 390
    assert 0.92 <= np.mean([low <= 0 <= high for low, high in (lift["interval"] for lift in found)]) <= 0.98
    assert np.median([lift["estimate"] for lift in found]) == pytest.approx(0, abs=0.04)


def test_a_real_lift_is_found():
    lift = lifts(play(1, {"good": 0.15, "poor": 0.05}, per_step=20_000))[0]
    low, high = lift["interval"]
    assert 0.25 < low < lift["estimate"] < high < 0.55  # 0.5 once the policy has learned, and 0 before


def test_too_few_clicks_give_no_lift():
    assert lifts(play(1, {"A": 0.01, "B": 0.01}, per_step=10)) == {}


def side(name, impressions, clicks, sales=0, value=0, **fields):
    yield from (impression("suv", f"{name}{n}", ts=START, **fields) for n in range(impressions))
    yield from (click("suv", f"{name}{n}", ts=START) for n in range(clicks))
    yield from (conversion(f"{name}{n}", ts=START, value=value) for n in range(sales))


@pytest.mark.parametrize(("goal", "expected"), [("clicks", 0), ("conversions", 0.5), ("revenue", 2)])
def test_the_lift_is_in_the_goal_and_ignores_fallbacks_and_imports(embedded, goal, expected):
    embedded.configure("suv", goal=goal)
    send(embedded.log, [*side("policy", 2000, 200, 60, 20), *side("held", 1000, 100, 20, 10, holdout=True)])
    send(
        embedded.log,
        [*side("fallback", 750, 0, fallback=True), Totals("suv", "old", rows=[ImportedRow("A", 900, 1, START)])],
    )
    lift = embedded.status()["campaigns"]["suv"]["lift"]
    assert lift["estimate"] == pytest.approx(expected)
    assert lift["interval"][0] < expected < lift["interval"][1]


def test_the_interval_of_a_revenue_lift_allows_for_lopsided_orders():
    random, names = np.random.default_rng(0), [f"campaign-{n}" for n in range(150)]
    with Embedded() as embedded:
        publish(embedded.log, embedded.store, [Configure(name, {"goal": "revenue"}) for name in names])
        for name in names:
            send(embedded.log, (impression(name, n, ts=START, holdout=n % 2 == 0) for n in range(400)))
            sold = np.flatnonzero(random.random(400) < 0.25).tolist()
            send(embedded.log, (conversion(str(n), name, ts=START, value=random.lognormal(3, 1)) for n in sold))
        intervals = [campaign["lift"]["interval"] for campaign in embedded.status()["campaigns"].values()]
    assert 0.9 <= np.mean([low <= 0 <= high for low, high in intervals]) < 1


def test_traffic_is_spread_over_its_buckets_and_ignores_a_stray():
    arm, start, end, counts = np.array(
        [(0, START - 10**10, START - 10**10, 1), (0, START, START + 5999, 6000), (1, START + 6000, START + 11_999, 600)]
    ).T
    shown = Buckets(arm, 0 * arm, 0 * arm, start, end, counts, 0.0 * arm, 0.0 * arm, 0 * arm)
    edges = steps(shown, START + 11_999, 120)
    assert edges[[0, -1]].tolist() == [START, START + 12_000]
    expected = np.array([[100] * 60 + [0] * 60, [0] * 60 + [10] * 60])
    assert spread(shown, counts, np.array([0, 1]), edges) == pytest.approx(expected)
