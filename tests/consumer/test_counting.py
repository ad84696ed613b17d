"""The counting rules, on cases small enough to check by hand. Each `drain` is a new consumer, so each is a reload."""

from datetime import UTC, datetime

import pytest

from armwise.schema import limits
from armwise.schema.events import Reset, Totals
from tests.consumer.pipeline import click, impression

HOUR = 3_600_000


def test_two_clicks_on_one_impression_count_once(twins):
    twins.send(impression("1"), click("1"), click("1"))
    twins.drain()
    twins.send(click("1"))
    assert twins.drain() == {"received": 4, "impressions": 1, "clicks": 1, "duplicate": 2}
    assert twins.arms() == {"A": (1, 1)}


def test_the_first_impression_with_an_id_wins(twins):
    twins.send(impression("1", "A"), impression("1", "B"), click("1"), impression("1", campaign="van"))
    assert twins.drain() == {"received": 4, "impressions": 2, "clicks": 1, "duplicate": 1}
    assert twins.arms() == {"A": (1, 1)}


def test_a_click_waits_for_its_impression(twins, clock):
    twins.send(click("1", ts=clock.now + 9), click("1", ts=clock.now - 5))
    assert twins.drain() == {"received": 2, "waiting": 2}
    clock.now += 20 * HOUR
    twins.send(impression("1", ts=clock.now - 20 * HOUR))
    assert twins.drain() == {"received": 3, "impressions": 1, "clicks": 1, "duplicate": 1}


def test_a_click_whose_impression_never_comes_is_kept_as_unmatched(twins, clock):
    position = twins.send(impression("other"), click("1"))
    twins.drain()
    clock.now += 26 * HOUR
    twins.send(impression("1"))
    assert twins.drain() == {"received": 3, "impressions": 2, "unmatched": 1}
    (rejected,) = twins.rejected()
    assert rejected["counter"] == "unmatched"
    assert rejected["event"] == '{"type": "click", "campaign": "suv", "id": "1"}'
    assert rejected["origin"] == {"topic": "armwise.events", "partition": position.partition, "offset": 0, "line": 1}


def test_late_is_tested_before_duplicate_and_the_window_is_inclusive(twins, clock):
    shown = clock.now - 2 * HOUR
    twins.send(impression("1", ts=shown), click("1", ts=shown + HOUR), click("1", ts=shown + HOUR + 1), click("1"))
    assert twins.drain() == {"received": 4, "impressions": 1, "clicks": 1, "late": 2}
    assert [rejected["reason"] for rejected in twins.rejected()] == [
        "click is past the window",
        "click without a ts is past the window",
    ]


def test_a_repeat_of_a_forgotten_impression_is_late(twins, clock):
    shown = impression("1", ts=clock.now)
    twins.send(shown)
    clock.now += 26 * HOUR
    twins.send(shown, impression("2"))
    assert twins.drain() == {"received": 3, "impressions": 2, "late": 1}


def test_every_spelling_of_a_time(twins, clock):
    moment = datetime.fromtimestamp(clock.now // 1000, UTC)
    times = [clock.now, clock.now + 0.5, moment.isoformat(), moment.strftime("%Y-%m-%dT%H:%M:%SZ"), None]
    twins.send(*(event for i, ts in enumerate(times) for event in (impression(str(i), ts=ts), click(str(i), ts=ts))))
    assert twins.drain() == {"received": 10, "impressions": 5, "clicks": 5}


@pytest.mark.parametrize("ts", [1_700_000_000, -1, 2**62, 10**30, 1e300, "2999-01-01T00:00:00Z", "2027-01-01T00:00:00"])
def test_a_wild_time_harms_nothing_else(twins, clock, ts):
    twins.send(impression("1"), impression("2", ts=ts), click("1", ts=ts), click("1"))
    assert twins.drain() == {"received": 4, "impressions": 1, "clicks": 1, "invalid": 2}


def test_a_time_slightly_ahead_does_not_make_later_impressions_late(twins, clock):
    twins.configure(window="1s", keep="1s")
    twins.send(impression("ahead", ts=clock.now + 240_000))
    clock.now += 10_000
    twins.send(impression("now"))
    assert twins.drain() == {"received": 2, "impressions": 2}


def test_two_broken_lines_do_not_fuse_into_an_event(twins):
    twins.send(b'{"type":"impression","campaign":"suv",')
    twins.send(b'"id":"1","arm":"A"}', b"", b"\xff\xfe", b"[" * 5000, impression("2", extra={"any": [1]}), b"\r")
    assert twins.drain() == {"received": 5, "impressions": 1, "invalid": 4}


def test_settings_hold_from_their_offset(twins, clock):
    shown = clock.now - 60_000
    twins.send(impression("1", ts=shown), impression("2", ts=shown), click("1"))
    twins.configure(window="10s")
    twins.send(click("2"))
    twins.configure(window="soon")
    assert twins.drain() == {"received": 5, "impressions": 2, "clicks": 1, "late": 1, "invalid": 1}


def test_after_a_reset_earlier_impressions_teach_nothing(twins):
    twins.configure(arms=["A", "B"])
    twins.send(impression("1"), impression("2", "undeclared"))
    twins.drain()
    twins.steer(Reset("suv"))
    twins.send(click("1"), impression("1"), impression("3", "B"))
    assert twins.drain() == {"received": 5, "impressions": 3, "clicks": 1, "duplicate": 1}
    assert twins.arms() == {"A": (0, 0), "B": (1, 0)}


def test_totals_count_once_for_each_id(twins):
    totals = Totals("suv", "march", {"A": (10**10, 10**8)})
    twins.steer(totals, totals)
    twins.drain()
    twins.steer(totals, Totals("suv", "april", {"A": (5, 1)}))
    assert twins.drain() == {}
    assert twins.arms() == {"A": (10**10 + 5, 10**8 + 1)}


def test_events_count_at_home_wherever_they_are_sent(twins):
    for partition in range(3):
        twins.send(impression("1"), click("1"), impression(f"only-{partition}"), b"junk", partition=partition)
    assert twins.drain() == {"received": 12, "impressions": 4, "clicks": 1, "duplicate": 4, "invalid": 3}


def test_names_past_a_limit_are_invalid(twins, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ARMS", 3)
    twins.send(*(impression(arm, arm) for arm in "ABC"), impression("D", "x" * 257), impression("E", "A"))
    assert twins.drain() == {"received": 5, "impressions": 3, "invalid": 2}


def test_a_backfill_counts_once_however_old_it_is(twins, clock):
    old = clock.now - 72 * HOUR
    twins.send(impression("expires"))
    clock.now += 26 * HOUR
    twins.send(impression("1", ts=old), click("1", ts=old + 9))
    assert twins.drain() == {"received": 3, "impressions": 1, "late": 1, "waiting": 1}
    twins.send(*[impression("1", ts=old, backfill=True)] * 2)
    assert twins.drain() == {"received": 5, "impressions": 2, "clicks": 1, "late": 1, "duplicate": 1}


def test_a_record_of_too_many_lines_is_rejected_whole_and_the_next_counts(twins):
    twins.send(impression("1"), b"\n" * 600_000)
    twins.send(impression("2"))
    assert twins.drain() == {"received": 2, "impressions": 1, "invalid": 1}
    assert twins.rejected()[0]["reason"] == "too long or too deeply nested"
