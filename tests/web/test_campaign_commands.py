"""`armwise campaign`, on the real servers."""

import json
from datetime import timedelta

import pytest
import xlsxwriter

from armwise.config.durations import format_duration, parse_duration
from armwise.errors import ArmwiseError
from armwise.schema.campaign import Campaign
from armwise.schema.events import now_ms
from armwise.storage.view import View
from armwise_app.steering.id_file import read_ids
from tests.consumer.pipeline import click, conversion, impression
from tests.servers import wait_until


@pytest.fixture
def campaign(armwise):
    return lambda *arguments, **options: armwise("campaign", *arguments, **{"check": True, "input": ""} | options)


def settings_of(store, name="suv"):
    return View(store).snapshot([name]).evidence.campaigns[0]


def test_steering_needs_no_consumer(campaign, pipeline, store):
    created = campaign("create", "suv", "--arms", 'Ad 1, "Ad 2, blue"', "--policy", "UCB", "--window", "90 minutes")
    assert "takes effect when a consumer runs" in created.stdout
    campaign("add", "suv", "Ad 3")
    campaign("pause", "suv", "Ad 1", "Ad 3")
    campaign("resume", "suv", "Ad 1")
    campaign("pin", "suv", "Ad 1")
    assert pipeline.drain() == {}
    assert settings_of(store) == Campaign(
        arms=["Ad 1", "Ad 2, blue", "Ad 3"], paused=["Ad 3"], pin="Ad 1", policy="ucb", window="1h30m"
    )


def test_a_new_policy_keeps_what_was_learned_and_a_reset_asks_first(campaign, pipeline, consumer):
    pipeline.send(impression("1"), click("1"))
    assert campaign("create", "suv", "--arms", "A,B").stdout.endswith(".\n")
    assert campaign("set", "suv", "--policy", "thompson").stdout == "Changed campaign suv.\n"
    listed = json.loads(campaign("list", "--json").stdout)
    assert listed == {
        "campaigns": {
            "suv": {"policy": "thompson", "goal": "clicks", "stopped": False, "arms": 2, "impressions": 1, "clicks": 1}
        }
    }
    assert "--yes" in campaign("reset", "suv", check=False).stderr
    assert pipeline.arms() == {"A": (1, 1), "B": (0, 0)}
    campaign("reset", "suv", input="y\n")
    assert pipeline.arms() == {"A": (0, 0), "B": (0, 0)}


def test_apply_previews_and_leaves_pauses_and_stops_alone(campaign, consumer, store, tmp_path):
    campaign("create", "suv", "--arms", "A,B,C", "--holdout", "0.1")
    campaign("pause", "suv", "B", "C")
    campaign("stop", "suv")
    (tmp_path / "ads.yaml").write_text("campaigns:\n  suv:\n    arms: [A, B, no]\n  van:\n    policy: ucb\n")
    assert campaign("apply", "ads.yaml", "--dry-run").stdout.splitlines() == [
        "change suv",
        "  arms: +no, -C",
        "  paused: -C",
        "  holdout: 0.1 -> 0.0",
        "create van",
        "  policy: delayed-thompson -> ucb",
    ]
    assert settings_of(store).holdout == 0.1
    campaign("apply", "ads.yaml")
    assert settings_of(store) == Campaign(arms=["A", "B", "no"], paused=["B"], stopped=True)
    assert campaign("apply", "ads.yaml").stdout == "Nothing to change.\n"


def test_mistakes_get_one_line_and_change_nothing(campaign, pipeline, tmp_path):
    campaign("create", "suv", "--arms", "Ad 1,Ad 2")
    pipeline.drain()
    (tmp_path / "ads.yaml").write_text("campaigns:\n  suv:\n    windw: 2h\n")
    for arguments, expected in {
        ("pause", "suvv", "Ad 1"): "did you mean 'suv'",
        ("pause", "suv", "ad 1"): "did you mean 'Ad 1'",
        ("create", "van", "--arms", "A,A"): "listed twice",
        ("set", "suv", "--window", "soon"): "not a duration",
        ("apply", "ads.yaml"): "did you mean 'window'",
        ("prune",): "say which ones are junk",
        ("apply", "missing.yaml"): "missing.yaml",
    }.items():
        done = campaign(*arguments, check=False)
        (line,) = done.stderr.splitlines()
        assert done.returncode == 1
        assert expected in line
    assert sum(span.end for span in pipeline.log.spans(pipeline.log.topics.events).values()) == 1


@pytest.mark.parametrize(
    ("text", "seconds"), [("1h30m", 5400), ("1.5 Hours", 5400), ("250ms", 0.25), ("7d", 604800), ("90", 90), (0, 0)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == timedelta(seconds=seconds) == parse_duration(format_duration(parse_duration(text)))


def test_settings_may_come_before_the_command(armwise, settings, pipeline):
    pipeline.send(impression("1"))
    pipeline.drain()
    flags = "--namespace", settings.namespace, f"--redis-url={settings.redis_url}"
    assert "suv" in armwise(*flags, "campaign", "list", env={"ARMWISE_NAMESPACE": "other"}, check=True).stdout


def test_none_restores_a_default_and_the_history_names_the_author(campaign, pipeline, store):
    campaign("create", "suv", "--arms", "A,B", "--features", "device", "--goal", "revenue", "--conversion-window", "2d")
    campaign("set", "suv", "--arms", "none", "--by", "ops")
    pipeline.drain()
    assert settings_of(store) == Campaign(features=["device"], goal="revenue", conversion_window="2d")
    last = json.loads(campaign("show", "suv", "--json").stdout)["history"][-1]
    assert (last["by"], last["change"], last["applied"]) == ("ops", "dropped A, B", True)


def test_junk_is_previewed_and_deleted_but_nothing_that_was_declared(campaign, pipeline, consumer, store):
    pipeline.configure(arms=["A"])
    busy = [impression(str(n), campaign="test-busy") for n in range(3)]
    pipeline.send(*busy, *(impression("1", campaign=f"test-{n}") for n in range(30)), impression("1", "stray"))
    wait_until(lambda: pipeline.counters().get("impressions") == 34)
    assert "30 campaigns with 30 impressions" in campaign("prune", "--under", 3, "--dry-run").stdout
    assert "--yes" in campaign("prune", "--like", "*", check=False).stderr
    assert len(View(store).summaries()) == 32
    campaign("prune", "--like", "test-*", "--under", 3, "--yes")
    assert set(View(store).summaries()) == {"suv", "test-busy"}
    assert "Deleted 1 arm from suv." in campaign("prune-arms", "suv", "--yes").stdout
    assert pipeline.arms() == {"A": (0, 0)}
    campaign("delete", "suv", "--yes")
    assert set(View(store).summaries()) == {"test-busy"}


def test_retract_says_what_became_of_each_id(armwise, pipeline, consumer, tmp_path):
    old = now_ms() - 3 * 3_600_000
    pipeline.configure(conversion_window="1h")
    pipeline.send(*map(impression, "abc"), click("a"), click("b"), impression("old", ts=old), click("old", ts=old))
    pipeline.send(conversion("a", order="o-1", value=5))
    wait_until(lambda: pipeline.counters().get("conversions"))
    (tmp_path / "bots.txt").write_bytes("\ufeffa\r\nb\r\n\r\nb\r\nc\r\nold\r\nunknown\r\n".encode())
    assert armwise("retract", "suv", "bots.txt", "--of", "click", check=True).stdout.splitlines() == [
        "Sent 5 retractions.",
        "Taken back: 2 clicks.",
        "Rejected as past the conversion window: 1. `armwise rejected list` shows them.",
        "No impression is known for about 1. They wait for one, and are rejected if none comes.",
        "Taken back before, or never clicked: 1.",
    ]
    (tmp_path / "refunds.csv").write_text("Order ID;Impression ID\no-1;a\n")
    assert "Taken back: 1 conversion." in armwise("retract", "suv", "refunds.csv", "--of", "conversion").stdout
    assert (pipeline.arms(), pipeline.summary().revenue) == ({"A": (4, 1)}, 0)


@pytest.mark.parametrize(
    ("content", "column"),
    [
        (b"007\nx-2", None),
        (b'ID\n"007"\n"x-2"\n', None),
        ("id\r\n007\r\n x-2 \r\n".encode("utf-16"), None),
        (b"Fraud report\n\ncampaign,score,id\nsuv,0.9,007\nvan,1,z\nsuv,1,x-2\nsuv,1,\n", None),
        (b'{"id": "007", "ip": "a"}\n{"id": "x-2", "ip": "b"}\n', None),
        (b"0.9\t007\n0.8\tx-2\n", "2"),
        (b"request,score\n007,1\nx-2,1\n", "Request"),
        (b"click_id\n007\nx-2\n", None),
        (b"Click ID\n007\nx-2\n", None),
        (b"requestId\n007\nx-2\n", None),
        (b"click_id,score\n007,1\nx-2,1\n", None),
        (b"click_id,impression_id\nc1,007\nc2,x-2\n", None),
        (b"id score\n007 1\nx-2 1\n", None),
    ],
)
def test_ids_are_read_as_people_save_them(tmp_path, content, column):
    (file := tmp_path / "ids").write_bytes(content)
    assert read_ids(file, "suv", column, None, False, [])["id"].to_list() == ["007", "x-2"]


@pytest.mark.parametrize(
    ("header", "ids"),
    [
        ("", ["a b", "c d", "e f"]),
        ("", ["a,b", "c", "d e"]),
        ("", ["c", "a,b"]),
        ("", ["bot-id", "valid"]),
        ("id\n", ["1,a", "2,b", "3,c"]),
        ("click id\n", ["a b", "c d", "e f"]),
        ("request_id\n", ["a;b", "c;d"]),
    ],
)
def test_a_line_is_one_id_whatever_it_holds(tmp_path, header, ids):
    (file := tmp_path / "ids").write_text(header + "\n".join(ids))
    assert read_ids(file, "suv", None, None, False, [])["id"].to_list() == ids


def test_ids_that_a_spreadsheet_has_rounded_or_that_have_no_column_are_refused(tmp_path):
    with xlsxwriter.Workbook(file := tmp_path / "ids.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["id", 1234, "x-2"])
    assert read_ids(file, "suv", None, None, False, [])["id"].to_list() == ["1234", "x-2"]
    for content, problem in {"id\n1.23457E+17\n": "rounded", "a,1\nb,2\n": "--id", "id\n": "no rows"}.items():
        (file := tmp_path / "ids.csv").write_text(content)
        with pytest.raises(ArmwiseError, match=problem):
            read_ids(file, "suv", None, None, False, [])
