"""The lift and the traffic chart, from campaigns that the real client and consumer have played."""

import numpy as np
import pytest
from armwise_app.dashboard.traffic import traffic
from armwise_app.monitoring.feeds import silence

from armwise.learning.evidence import Buckets
from armwise.schema.events import Configure
from armwise.storage.control import publish
from armwise.storage.layout import Summary
from armwise_app.embedded import Embedded
from armwise_app.status.lift import lift

START, MINUTE, HOUR = 1_700_000_000_000, 60_000, 3_600_000


def play(campaigns, rates, per_step, seed=0):
    """Each campaign's evidence after eight steps.

    Half way, every rate doubles and the holdout shrinks, which would pass for a lift in plain totals.
    """
    random, now = np.random.default_rng(seed), START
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
        return [embedded.view.snapshot([name]).evidence for name in names]


def test_with_identical_arms_the_interval_holds_zero_in_about_95_percent_of_runs():
    lifts = [lift(evidence) for evidence in play(400, dict.fromkeys("ABCDEFGHIJ", 0.05), per_step=200)]
    assert 0.92 <= np.mean([found.low <= 0 <= found.high for found in lifts]) <= 0.98
    assert np.median([found.estimate for found in lifts]) == pytest.approx(0, abs=0.04)


def test_a_real_lift_is_found():
    (evidence,) = play(1, {"good": 0.15, "poor": 0.05}, per_step=20_000)
    found = lift(evidence)
    assert 0.25 < found.low < found.estimate < found.high < 0.55  # 0.5 once the policy has learned, and 0 before


def test_too_few_clicks_give_no_lift():
    assert lift(*play(1, {"A": 0.01, "B": 0.01}, per_step=10)) is None


def test_traffic_is_spread_over_its_stretches_and_ignores_a_stray():
    rows = [
        (0, START - 10**10, START - 10**10, 1),
        (0, START, START + 5999, 6000),
        (1, START + 6000, START + 11_999, 600),
    ]
    at, counts = traffic(Buckets.even(*np.array(rows).T), np.array([0, 1]), START + 11_999)
    assert at[[0, -1]].tolist() == [START + 50, START + 11_950]
    assert counts == pytest.approx(np.array([[100] * 60 + [0] * 60, [0] * 60 + [10] * 60]))


@pytest.mark.parametrize(("clicks", "quiet_hours", "silent"), [(1000, 3, True), (1000, 1, False), (10, 3, False)])
def test_a_feed_is_silent_once_many_clicks_are_overdue(clicks, quiet_hours, silent):
    last_click = START + 24 * HOUR
    summary = Summary("ucb", 2, 10**6, clicks, START, last_click + quiet_hours * HOUR, last_click, 0, 0)
    assert silence(summary) == silent * quiet_hours * HOUR
