"""What an impression counts toward: its context and its source."""

from collections import Counter

import pytest

from armwise.schema import limits
from armwise.schema.events import ImportedRow, Totals
from armwise.storage import buckets
from armwise.storage.counts import Measure
from armwise.storage.view import View
from armwise_consumer.join import counts
from armwise_consumer.recovery.checkpoint import read_checkpoints
from tests.consumer.pipeline import click, impression

HOUR, DAY = 3_600_000, 86_400_000


def by_context(twins):
    """Impressions by position and features' values."""
    evidence, found = twins.evidence(), Counter()
    shown, features = evidence.by_cell.impressions, len(evidence.campaigns[0].features)
    for context, count in zip(shown.context, shown.counts, strict=True):
        values = [evidence.values.names[v] if v >= 0 else None for v in evidence.contexts.values[context][:features]]
        found[evidence.contexts.position[context], *values] += count
    return found


def test_only_declared_features_are_stored(twins):
    twins.configure(features=["device", "hour"])
    twins.send(
        impression("1", context={"device": "tv", "hour": 7, "email": "someone@example.com"}, position=2),
        impression("2", context={"hour": "7", "device": "tv"}, position=2),
        impression("3", context={"device": "tv"}),
    )
    twins.drain()
    assert by_context(twins) == {(2, "tv", "7"): 2, (1, "tv", ""): 1}
    assert "example" not in repr(View(twins.store).about(["suv"]))


@pytest.mark.parametrize("junk", [None, True, -3, 2.5, "top", [1], {"device": {"a": 1}}, 10**40, {"device": "\ud83d"}])
def test_an_impression_counts_whatever_its_other_fields_hold(twins, junk):
    twins.configure(features=["device"])
    twins.send(impression("1", context=junk, position=junk, eligible=junk, bid=junk, title=junk), click("1"))
    assert twins.drain() == {"received": 2, "impressions": 1, "clicks": 1}
    assert twins.arms() == {"A": (1, 1)}


def test_half_a_character_in_an_id_is_invalid(twins):
    twins.send(impression("\ud83d"), impression("\ud83d\ude00", title="\\ud83d \ude00"))
    assert twins.drain() == {"received": 2, "impressions": 1, "invalid": 1}


def test_counts_follow_a_feature_when_the_list_changes(twins):
    twins.configure(features=["device", "country"])
    twins.send(impression("1", context={"device": "tv", "country": "DE"}))
    twins.configure(features=["country", "slot"])
    twins.send(impression("2", context={"device": "tv", "country": "DE", "slot": "a"}))
    twins.drain()
    assert by_context(twins) == {(1, "DE", None): 1, (1, "DE", "a"): 1}


def test_endless_contexts_take_bounded_room_and_still_count(twins, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CONTEXTS", 400)
    twins.configure(features=["user", "site"])
    twins.send(*(impression(str(i), context={"user": i, "site": i % 300}, eligible=["A", str(i)]) for i in range(3000)))
    twins.drain()
    evidence = twins.evidence()
    assert len(evidence.values.names) == 2 * limits.MAX_FEATURE_VALUES
    assert len(evidence.contexts.position) == 400
    assert evidence.by_cell.impressions.counts.sum() == 3000


def test_a_fallback_is_counted_apart_and_starts_nothing(twins):
    twins.send(impression("1"), impression("2", "House", fallback=True), click("2"))
    twins.send(impression("3", "House", campaign="sub", fallback=True), click("3", "sub"), click("4", "stray"))
    assert twins.drain() == {"received": 6, "impressions": 3, "clicks": 2, "waiting": 1}
    assert list(twins.campaigns()) == ["suv"]
    assert (twins.arms(), twins.summary().fallbacks, twins.model().arms) == ({"A": (1, 0)}, 1, ["A"])


def test_one_id_with_two_arms_is_counted(twins):
    twins.send(impression("1", "A"), impression("1", "A"), impression("1", "B"))
    twins.drain()
    assert twins.summary().conflicts == View(twins.store).head(twins.home).conflicts == 1


def test_imported_rows_keep_their_dates_and_contexts(twins, clock):
    twins.configure(features=["device"])
    then = clock.now - 90 * DAY
    twins.steer(Totals("suv", "log", rows=[ImportedRow("A", 100, 5, then, {"device": "tv"}, 2, 1, 9.5)]))
    twins.drain()
    shown = twins.evidence().by_arm.impressions
    assert shown.start + shown.sums / shown.counts == pytest.approx([then], abs=1)
    assert (by_context(twins), twins.summary().revenue) == ({(2, "tv"): 100}, 9_500_000)


def test_hours_outlast_what_learning_reads(twins, clock, monkeypatch):
    monkeypatch.setattr(counts, "_LEAST_RECENT_BYTES", 0)
    times = []
    for _ in range(30):
        clock.now += 2 * DAY
        times += (new := [clock.now - minutes * 60_000 for minutes in range(0, 1200, 7)])
        twins.send(*(impression(str(ts), ts=ts) for ts in new))
        twins.drain()
    _, rows = View(twins.store).delivery("suv")
    assert (rows.measure == Measure.IMPRESSIONS).all()
    assert Counter((rows.time // HOUR).repeat(rows.counts).tolist()) == Counter(ts // HOUR for ts in times)

    shown = twins.evidence().by_arm.impressions
    assert shown.counts.tolist() == [
        sum(a <= ts <= b for ts in times) for a, b in zip(shown.start, shown.end, strict=True)
    ]
    assert shown.counts.sum() == len(times)
    assert (shown.start < buckets.hourly_from(clock.now)).sum() < 10


def test_totals_past_64_bits_are_checkpointed_or_refused(twins):
    twins.steer(Totals("suv", "rich", rows=[ImportedRow("A", 9, 1, conversions=1, revenue=1e12)] * 19))
    twins.send({"type": "armwise.totals", "campaign": "suv", "id": "absurd", "rows": [["A", 10**13, 0]] * 2})
    assert twins.drain() == {"received": 1, "invalid": 1}
    (checkpoint,) = read_checkpoints(twins.log, twins.home, twins.homes).checkpoints
    assert checkpoint.campaigns["suv"].summary.revenue == 19 * 10**18
