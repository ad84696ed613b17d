"""A flood of clicks whose impressions never come has a bounded cost."""

from contextlib import closing

import pytest

from armwise.schema import limits
from armwise_consumer.join import join
from armwise_consumer.runtime.consumer import Consumer
from tests.consumer.pipeline import click, impression

HOUR = 3_600_000


@pytest.mark.parametrize("together", [True, False])
def test_past_the_limit_a_click_is_unmatched_at_once_however_the_log_is_cut(twins, monkeypatch, together):
    monkeypatch.setattr(limits, "MAX_WAITING", 3)
    twins.configure()
    events = [*map(click, "1234"), impression("1"), click("5"), click("6"), impression("5"), impression("4")]
    for record in [events] if together else [[event] for event in events]:
        twins.send(*record)
        counters = twins.drain()
    assert counters == {"received": 9, "impressions": 3, "clicks": 2, "waiting": 2, "unmatched": 2}
    assert (twins.summary().waiting, twins.summary().rejected) == (2, 2)


def test_one_campaigns_flood_leaves_room_for_another(twins, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WAITING", 100)
    twins.send(*(click(str(i)) for i in range(300)))
    twins.drain()
    twins.send(click("1", "van"), impression("1", campaign="van"))
    assert twins.drain() == {"received": 302, "impressions": 1, "clicks": 1, "waiting": 100, "unmatched": 200}


def test_many_clicks_can_wait_for_one_impression(twins, clock):
    twins.send(*[click("1"), click("2")] * 200)
    twins.drain()
    clock.now += 20 * HOUR
    twins.send(click("1"), click("2"), impression("2"))
    clock.now += 10 * HOUR
    twins.send(impression("1", ts=clock.now - 10 * HOUR))
    assert twins.drain() == {"received": 404, "impressions": 2, "clicks": 2, "duplicate": 200, "unmatched": 200}


def test_expired_clicks_are_reported_a_few_at_a_commit_and_none_is_lost_to_a_crash(twins, clock, monkeypatch):
    monkeypatch.setattr(join, "_UNMATCHED_PER_COMMIT", 300)
    twins.send(*(click(str(i)) for i in range(2000)))
    clock.now += 26 * HOUR
    twins.send(impression("other"))
    with closing(Consumer(twins.log, twins.store)) as consumer:
        while not twins.counters():
            consumer.step(fit=False)
    assert twins.counters()["unmatched"] == 2000
    assert 300 <= len(twins.rejected()) < 1000
    twins.drain()
    assert sorted(rejected["origin"]["line"] for rejected in twins.rejected()) == list(range(2000))
    assert sum(span.end for span in twins.log.spans(twins.log.topics.rejected).values()) < 100
