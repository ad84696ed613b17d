import csv
import json
from random import Random
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armwise.adapters.memory import log as memory_log
from armwise.errors import ArmwiseError
from armwise.schema.events import now_ms
from armwise.storage.cells import ALL_CONTEXTS, Source
from armwise_consumer.join import open as open_impressions
from armwise_consumer.tools.export import Exported, decisions, export
from armwise_consumer.tools.export import run as exporting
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
from tests.audit.traffic import Traffic

HOUR = 3_600_000


@pytest.fixture
def world():
    return World()


@pytest.fixture
def run(world, tmp_path):
    def run(name="out.csv", campaign="suv"):
        exported = export(world.log, world.store, campaign, tmp_path / name)
        assert [path.name for path in tmp_path.iterdir()] == [name]
        if name.endswith(".parquet"):
            return exported, pl.read_parquet(tmp_path / name)
        with (tmp_path / name).open(newline="") as file:
            return exported, list(csv.DictReader(file))

    return run


def test_a_row_is_a_decision_with_its_click(world, run, tmp_path):
    world.send(click("a", ts=START + 4321), impression("other", campaign="van"))
    world.send(impression("a", propensity=0.25, holdout=True, eligible=["A", "B"]), impression("a", arm="B"))
    world.send(impression("b", arm="B", eligible=None), click("a"), after=7)
    world.send(click("b"), after=HOUR + 1)
    assert run()[0] == Exported(decisions=2, click_clock=START, without_propensity=1)
    assert (tmp_path / "out.csv").read_text().splitlines() == [
        "id,time,day,arm,propensity,eligible,holdout,position,bid,click,delay,conversions,revenue",
        'a,2023-11-14T22:13:20.000Z,2023-11-14,A,0.25,"[""A"",""B""]",1,1,,1,4.321,0,0.0',
        'b,2023-11-14T22:13:20.007Z,2023-11-14,B,,"[""A"",""B""]",0,1,,0,,0,0.0',
    ]


def test_a_click_that_is_delivered_hours_later_is_joined(world, run, monkeypatch):
    monkeypatch.setattr(decisions, "_PART_BYTES", 1)
    world.send(*(impression(str(n)) for n in range(5)))
    world.send(click("3", ts=START + 1000), after=20 * HOUR)
    world.send(impression("5"), after=20 * HOUR)
    _, table = run("out.parquet")
    assert table.select("id", "click").rows() == [(str(n), n == 3) for n in range(6)]
    assert table.schema["time"] == pl.Datetime("ms", "UTC")


def test_an_open_window_is_left_out_even_where_the_click_has_come(world, run):
    world.now = now = now_ms()
    world.send(configure(click_lag="1h"))
    for id, age in [("closed", 2.1), ("lagging", 1.9), ("open", 0.5)]:
        world.send(impression(id, ts=now - age * HOUR), click(id, ts=now - age * HOUR))
    exported, rows = run()
    assert (exported.still_open, [row["id"] for row in rows]) == (2, ["closed"])


def serve(world, monkeypatch, *, serving, until, delivered=lambda ts: ts, rate=0.2):
    """An impression every ten seconds, with clicks up to an hour later. Returns the ids that are ever clicked."""
    rng, records, clicked = np.random.default_rng(0), [], set()
    for ts in range(START, START + int(serving * HOUR), 10_000):
        records.append((ts, impression(str(ts), ts=ts)))
        if rng.random() < rate:
            at = ts + int(HOUR * rng.random() ** 3)
            records.append((delivered(at), click(str(ts), ts=at)))
            clicked.add(str(ts))
    now = START + int(until * HOUR)
    for arrival, event in sorted(record for record in records if record[0] <= now):
        world.send(event, after=arrival - world.now)
    monkeypatch.setattr(exporting, "now_ms", lambda: now)
    return clicked


def every(hours):
    return lambda ts: ts + (START - ts) % (hours * HOUR)


def down_after(hours):
    return lambda ts: ts if ts < START + hours * HOUR else np.inf


@pytest.mark.parametrize(
    ("traffic", "hours_written", "hours_awaiting"),
    [
        pytest.param({"serving": 8, "until": 8}, 7, 0, id="prompt"),
        pytest.param({"serving": 8, "until": 7.9, "delivered": every(1)}, 6, 0.9, id="hourly"),
        pytest.param({"serving": 8, "until": 7.9, "delivered": every(4)}, 3, 3.9, id="four-hourly"),
        pytest.param({"serving": 8, "until": 8, "delivered": every(24)}, 0, 7, id="before the first batch"),
        pytest.param({"serving": 8, "until": 8, "delivered": down_after(5)}, 4, 3, id="feed down"),
        pytest.param({"serving": 4, "until": 8, "delivered": down_after(4)}, 3, 1, id="feed down as it ends"),
        pytest.param({"serving": 4, "until": 5.1}, 4, 0, id="ended"),
        pytest.param({"serving": 4, "until": 30, "delivered": every(4)}, 4, 0, id="ended, in batches"),
        pytest.param({"serving": 8, "until": 8, "rate": 0.002}, 7, 0, id="seldom clicked"),
        pytest.param({"serving": 4, "until": 8, "rate": 0}, 0, 4, id="never clicked"),
        pytest.param({"serving": 4, "until": 30, "rate": 0}, 4, 0, id="never clicked, and expired"),
    ],
)
def test_no_decision_is_written_before_its_click_has_come(
    world, run, monkeypatch, traffic, hours_written, hours_awaiting
):
    clicked = serve(world, monkeypatch, **traffic)
    exported, rows = run()
    assert [row["id"] for row in rows if (row["id"] in clicked) != (row["click"] == "1")] == []
    assert len(rows) == exported.decisions == pytest.approx(360 * hours_written, abs=15)
    assert exported.awaiting_clicks == pytest.approx(360 * hours_awaiting, abs=15)
    assert exported.decisions + exported.awaiting_clicks + exported.still_open == world.recount().events.impressions


def test_a_burst_waits_for_its_next_batch_though_the_first_showed_no_long_delay(world, run, monkeypatch):
    world.send(*(impression(str(n)) for n in range(100)))
    world.send(click("0", ts=START + 1000), after=HOUR // 6)
    monkeypatch.setattr(exporting, "now_ms", lambda: START + 2 * HOUR)
    assert run()[0] == Exported(awaiting_clicks=100, click_clock=START + 1000)


def test_decisions_before_the_last_reset_are_left_out(world, run, monkeypatch):
    monkeypatch.setattr(decisions, "_PART_BYTES", 1)
    world.send(impression("expired"))
    world.send(impression("open"), RESET, click("open"), impression("new", propensity=1), after=48 * HOUR)
    world.send(TICK, after=48 * HOUR)
    exported, rows = run()
    assert (exported, [row["id"] for row in rows]) == (Exported(decisions=1, before_reset=2), ["new"])


def test_no_name_runs_as_a_formula(world, run):
    names = ["=1+1", "+1", "-1", "@A1", "\tx", "'=x", "it's", 'a,"b"\n=c']
    world.send(configure(features=["=f"]), *(impression(name, arm=name, context={"=f": name}) for name in names))
    guarded = ["'=1+1", "'+1", "'-1", "'@A1", "'\tx", "''=x", *names[-2:]]
    assert [(row["id"], row["arm"], row["'=f"]) for row in run()[1]] == [(name, name, name) for name in guarded]


def test_events_that_nobody_has_forwarded_are_mentioned(tmp_path):
    world = World(homes=2)
    world.send(impression("a"))
    world.send(click("a"), partition=1 - world.home)
    assert export(world.log, world.store, "suv", tmp_path / "out.csv").unforwarded == 1


@pytest.mark.parametrize(
    ("name", "campaign", "problem"),
    [
        ("out.csv", "sub", "nothing of campaign 'sub'"),
        ("out.xls", "suv", ".csv or .parquet"),
        ("a/b.csv", "suv", "folder"),
    ],
)
def test_a_refusal_leaves_an_earlier_file_alone(world, run, tmp_path, name, campaign, problem):
    world.send(impression("a"))
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(ArmwiseError, match=problem):
        run(name, campaign)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_row_has_its_slot_bid_features_and_sales_net_of_retractions(world, run):
    world.send(configure(features=["device", "day", "context.day"]))
    world.send(impression("a", position=2, bid=1.25, context={"device": "tv", "day": 7, "ip": "private"}), click("a"))
    world.send(*(conversion("a", order=order, value=value) for order, value in enumerate([0.1, 0.200001, None, 50])))
    world.send(retraction("a", "conversion", order=3), retraction("b", "click"), retraction("c", "impression"))
    world.send(impression("b", bid="high"), click("b"), conversion("b", value=5), impression("c"), click("c"))
    exported, table = run("out.parquet")
    assert table.columns[13:] == ["device", "context.context.day", "context.day"]
    assert table.select("id", pl.nth(range(7, 15))).rows() == [
        ("a", 2, 1.25, 1, 0.0, 3, 0.300001, "tv", "7"),
        ("b", 1, None, 0, None, 1, 5.0, None, None),
    ]
    assert (exported.decisions, exported.retracted) == (2, 1)


def eligible(rows):
    return {row["id"]: "".join(json.loads(row["eligible"])) for row in rows}


def test_every_row_says_which_arms_it_chose_among(world, run):
    world.send(configure(arms=["A", "B"]), impression("both"))
    world.send(line("armwise.configure", add=["C"]), impression("added"), after=5000)
    world.send(impression("delivered late", ts=START + 4000), impression("fast clock", "C", ts=START + 4999))
    world.send(impression("restricted", eligible=["C", "A", "Z"]), impression("slot 2", position=2, above=["B"]))
    world.send(impression("stray", "Z"), impression("fallback", "H", fallback=True, propensity=1))
    world.send(line("armwise.configure", pause=["B"]), impression("paused"), impression("stale", "B"), after=5000)
    world.send(configure(pin="C"), impression("pinned", "C"), impression("no pin", eligible=["A", "B"]), after=5000)
    exported, rows = run()
    assert eligible(rows) == {
        "both": "AB",
        "added": "ABC",
        "delivered late": "AB",
        "fast clock": "ABC",
        "restricted": "CA",
        "slot 2": "AC",
        "stray": "ABCZ",
        "fallback": "H",
        "paused": "AC",
        "stale": "ABC",
        "pinned": "C",
        "no pin": "A",
    }
    assert exported.without_propensity == len(rows)


def test_without_declared_arms_it_chose_among_those_known_so_far(world, run):
    world.send(impression("1"), impression("2", "B"), line("armwise.totals", id="t", arms={"C": [9, 1]}))
    world.send(impression("3"), line("armwise.remove", arms=["B"]), impression("4"))
    assert eligible(run()[1]) == {"1": "A", "2": "AB", "3": "ABC", "4": "AC"}


def test_a_trimmed_log_starts_with_the_settings_of_its_day(world, run):
    world.send(configure(arms=["A", "B"], window="2h"))
    world.catch_up()
    world.trim()
    world.send(impression("before"), after=1)
    world.send(click("before"), after=2 * HOUR)
    world.send(line("armwise.configure", set={"window": "1h"}, add=["C"], if_revision=1), impression("after"))
    world.catch_up()
    exported, rows = run()
    assert (exported.trimmed, eligible(rows), rows[0]["delay"]) == (True, {"before": "AB", "after": "ABC"}, "7200.0")


def test_a_campaign_that_was_deleted_and_started_again_has_only_its_new_decisions(world, run):
    world.send(configure(arms=["A", "B"]), impression("old"), DELETE, impression("on its way"))
    world.send(impression("new"), after=48 * HOUR)
    assert eligible(run()[1]) == {"new": "A"}


@pytest.mark.parametrize(("uploaded_until", "days_known"), [(10, 3), (8, 2), (0, 2)])
def test_sales_are_empty_until_their_window_has_closed(world, run, monkeypatch, uploaded_until, days_known):
    """Every decision is clicked at once, and sells after 6.5 days. Sales are uploaded at the end of each day."""
    for day in range(11):
        sold = [n for n in range(4) if n + 7 == day <= uploaded_until]
        world.send(*(conversion(str(n), value=2, ts=START + (24 * n + 156) * HOUR) for n in sold), b"")
        world.send(impression(str(day)), click(str(day)))
        world.now += 24 * HOUR
    monkeypatch.setattr(exporting, "now_ms", lambda: START + 240 * HOUR)
    exported, rows = run()
    known = [("1", "2.0") if uploaded_until else ("0", "0.0")] * days_known
    assert [(row["conversions"], row["revenue"]) for row in rows] == known + [("", "")] * (10 - len(known))
    assert exported.awaiting_conversions == 10 - len(known)


@settings(max_examples=settings().max_examples // 2)
@given(st.integers(0, 2**32))
def test_it_adds_up_to_the_recount(tmp_path_factory, seed):
    world, path = World(), tmp_path_factory.getbasetemp() / "random.parquet"
    traffic = Traffic(world, Random(seed))
    traffic.mix["remove"] = 0  # the export keeps a removed arm's decisions
    for _ in range(40):
        traffic.send()
    world.send(configure(), TICK, after=100 * 24 * HOUR)
    counted = [0, 0, 0, 0]
    for bucket, total in world.recount().campaigns.by_name["suv"].counts.merged():
        if bucket.context != ALL_CONTEXTS and bucket.source != Source.IMPORT:
            counted[bucket.measure] += total.count
            counted[3] += total.value
    with patch.object(open_impressions, "MOST_HOT", 1), patch.object(memory_log, "POLL_BYTES", 5000):
        export(world.log, world.store, "suv", path)
    table = pl.read_parquet(path)
    revenue = sum(round(value * 10**6) for value in table["revenue"])
    assert [len(table), table["click"].sum(), table["conversions"].sum(), revenue] == counted
