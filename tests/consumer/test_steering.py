"""Deleting, resetting and removing arms, and the history of those changes."""

import pytest
import redis

from armwise import Client
from armwise.schema import limits
from armwise.schema.events import Configure, Delete, RemoveArms, Reset
from armwise.storage import layout
from armwise.storage.log import home_of
from armwise.storage.view import View
from tests.consumer.pipeline import click, impression

HOUR = 3_600_000


def test_deleting_removes_every_key_and_late_events_do_not_bring_it_back(pipeline, settings):
    pipeline.configure(arms=["A"], features=["device"])
    pipeline.send(impression("1", context={"device": "tv"}))
    pipeline.drain()
    pipeline.steer(Delete("suv"))
    pipeline.send(click("1"), impression("2"), click("2"))
    assert pipeline.drain() == {"received": 4, "impressions": 2, "clicks": 2}
    assert (pipeline.campaigns(), pipeline.model()) == ({}, None)
    with redis.Redis.from_url(settings.redis_url) as client:
        assert client.keys(f"{settings.namespace}:*:suv") == []


@pytest.mark.parametrize("restart", [False, True])
def test_a_deleted_name_can_be_used_again(twins, clock, restart):
    twins.send(impression("1", "old"), impression("1", campaign="van"))
    twins.drain()
    twins.steer(Delete("suv"), Delete("van"), Configure("suv", {"arms": ["new"]}))
    twins.send(click("1"), impression("2", campaign="van"))
    if restart:
        twins.drain()
    twins.drain()
    assert {name: arms for name, (_, _, arms) in twins.campaigns().items()} == {"suv": {"new": (0, 0)}}
    clock.now += 26 * HOUR
    twins.send(impression("3", campaign="van"))
    twins.drain()
    assert twins.arms("van") == {"A": (1, 0)}


def test_resets_and_deletions_free_names(twins, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PARTITION_ARMS", 25)
    monkeypatch.setattr(limits, "MAX_PARTITION_CAMPAIGNS", 5)
    junk = [name for name in map(str, range(200)) if home_of(name, twins.homes) == twins.home]
    twins.configure(arms=list("ABCDEFGHIJ"))
    for start in range(0, 30, 3):
        twins.send(*(impression("1", campaign=name) for name in junk[start : start + 3]))
        twins.steer(Reset("suv"), *map(Delete, junk[start : start + 3]))
    assert twins.drain() == {"received": 30, "impressions": 30}
    assert list(twins.campaigns()) == ["suv"]


def test_a_removed_arm_loses_its_counts_and_its_late_clicks(twins):
    twins.configure(arms=["A"])
    twins.send(impression("1"), impression("2", "junk"), click("2"), impression("3", "junk"))
    twins.drain()
    twins.send(impression("4", "junk"))
    twins.steer(RemoveArms("suv", ["junk", "A", "unknown"]))
    twins.send(click("3"), impression("5", "junk"))
    twins.drain()
    twins.drain()
    assert twins.arms() == {"A": (1, 0), "junk": (1, 0)}
    assert (twins.summary().impressions, twins.summary().clicks) == (2, 0)


def test_the_history_says_what_changed_and_a_stale_change_is_rejected(twins):
    twins.steer(Configure("suv", {"arms": ["A", "B"]}, by="ops"), Configure("suv", {"arms": ["A", "B"]}))
    twins.steer(
        Configure("suv", pause=["B"], if_revision=1), Configure("suv", {"pin": "A"}, if_revision=1), Reset("suv")
    )
    assert twins.drain() == {"received": 1, "invalid": 1}
    assert [(change.action, change.by, change.settings) for change in View(twins.store).history("suv")] == [
        ("create", "ops", {"arms": ([], ["A", "B"])}),
        ("configure", None, {"paused": ([], ["B"])}),
        ("reset", None, {}),
    ]


def test_a_short_keep_does_not_let_a_deleted_campaign_back_sooner(twins, clock):
    twins.configure(window="1m", keep="0s")
    twins.steer(Delete("suv"))
    clock.now += HOUR
    twins.send(impression("1"))
    twins.drain()
    assert twins.campaigns() == {}


def test_a_client_does_not_take_a_deleted_campaign_back_from_an_older_redis(twins):
    twins.configure(arms=["A"])
    twins.drain()
    (model,) = twins.store.read(twins.home, [("HGET", layout.MODELS, ["suv"])])
    with Client(log=twins.log, store=twins.store, background=False) as client:
        assert client.load(["suv"]) == []
        twins.steer(Delete("suv"))
        twins.drain()
        assert client.load(["suv"]) == ["suv"]
        twins.store.commit(twins.home, None, "restored", [("HSET", layout.MODELS, ["suv", model])])
        assert client.choose("suv", fallback="House", log=False).arm == "House"
        twins.configure(arms=["B"])
        twins.drain()
        client.load(["suv"])
        assert client.choose("suv", log=False).arm == "B"
