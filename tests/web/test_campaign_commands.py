"""`armwise campaign`, on the real servers."""

import json
from datetime import timedelta

import pytest

from armwise.config.durations import format_duration, parse_duration
from armwise.schema.campaign import Campaign
from armwise.storage.view import View
from tests.consumer.pipeline import click, impression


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
    assert listed == {"campaigns": {"suv": {"policy": "thompson", "arms": 2, "impressions": 1, "clicks": 1}}}
    assert "--yes" in campaign("reset", "suv", check=False).stderr
    assert pipeline.arms() == {"A": (1, 1), "B": (0, 0)}
    campaign("reset", "suv", input="y\n")
    assert pipeline.arms() == {"A": (0, 0), "B": (0, 0)}


def test_apply_previews_and_leaves_pauses_alone(campaign, consumer, store, tmp_path):
    campaign("create", "suv", "--arms", "A,B,C", "--holdout", "0.1")
    campaign("pause", "suv", "B", "C")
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
    assert settings_of(store) == Campaign(arms=["A", "B", "no"], paused=["B"])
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
