import csv

import numpy as np
import polars as pl
import pytest

from armwise.errors import ArmwiseError
from armwise.schema.events import now_ms
from armwise_consumer.tools import export as exporting
from armwise_consumer.tools.export import Exported, export
from tests.audit.logs import RESET, START, TICK, World, click, configure, impression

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
        "id,time,arm,propensity,eligible,holdout,click,delay",
        'a,2023-11-14T22:13:20.000Z,A,0.25,"[""A"", ""B""]",1,1,4.321',
        "b,2023-11-14T22:13:20.007Z,B,,,0,0,",
    ]


def test_a_click_that_is_delivered_hours_later_is_joined(world, run, monkeypatch):
    monkeypatch.setattr(exporting, "_ROWS_IN_MEMORY", 2)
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
    for arrival, line in sorted(record for record in records if record[0] <= now):
        world.send(line, after=arrival - world.now)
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
    monkeypatch.setattr(exporting, "_ROWS_IN_MEMORY", 1)
    world.send(impression("expired"))
    world.send(impression("open"), RESET, click("open"), impression("new", propensity=1), after=48 * HOUR)
    world.send(TICK, after=48 * HOUR)
    exported, rows = run()
    assert (exported, [row["id"] for row in rows]) == (Exported(decisions=1, before_reset=2), ["new"])


def test_no_name_runs_as_a_formula(world, run):
    names = ["=1+1", "+1", "-1", "@A1", "\tx", "'=x", "it's", 'a,"b"\n=c']
    world.send(*(impression(name, arm=name) for name in names))
    guarded = ["'=1+1", "'+1", "'-1", "'@A1", "'\tx", "''=x", *names[-2:]]
    assert [(row["id"], row["arm"]) for row in run()[1]] == [(name, name) for name in guarded]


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
