"""The audit finds what has been tampered with, and finds nothing where consumers merely run, lag or were trimmed."""

import pytest

from armwise.storage import layout
from armwise.storage.view import View
from armwise_consumer.recovery.loss import accept_loss
from armwise_consumer.runtime.writer import Outbox
from armwise_consumer.tools.audit import stored
from armwise_consumer.tools.audit.run import audit
from armwise_consumer.tools.export import export
from tests.audit.logs import START, World, click, configure, impression


@pytest.fixture
def world():
    world = World(homes=2)
    world.send(configure(policy="ucb"), impression("a"), impression("b", arm="B"), click("a"), b"junk")
    world.catch_up()
    return world


def run(world):
    return audit(world.log, world.store)


def write(world, *command):
    assert world.store.commit(world.home, None, "tampered", [command])


def replace(world, key, old, new):
    (value,) = world.store.read(world.home, [("GET", key, ())])
    assert old in value
    write(world, "SET", key, [value.replace(old, new)])


def test_it_says_what_it_recounted_and_what_is_not_yet_applied(world):
    world.send(impression("c"))
    report = run(world)
    assert (report.problems, report.notes, report.events, report.campaigns, report.unapplied) == ([], [], 4, 1, 1)


@pytest.mark.parametrize(
    ("key", "old", "new", "problem"),
    [
        ("head", b'"invalid":1', b'"invalid":2', "invalid: Redis has 2, and the log gives 1"),
        ("about:suv", b'"ucb"', b'"thompson"', "campaign 'suv', policy: Redis has 'thompson', and the log gives 'ucb'"),
        ("about:suv", b'["A","B"]', b'["B","A"]', "campaign 'suv', arm 'A', clicks: Redis has 0, and the log gives 1"),
        ("about:suv", b'"B"', b'"C"', "arms seen: Redis has ['A', 'C'], and the log gives ['A', 'B']"),
    ],
)
def test_it_names_a_changed_value(world, key, old, new, problem):
    replace(world, key, old, new)
    assert any(found.startswith(f"partition {world.home}: ") and problem in found for found in run(world).problems)


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        (("HSET", "arms:suv", ["clicks:A", 2]), "hash field clicks:A: Redis has 2, and the log gives 1"),
        (("HSET", "arms:suv", ["impressions:Z", 2]), "hash field impressions:Z: Redis has 2, and the log gives 0"),
        (("UNLINK", "arms:suv", ()), "hash field impressions:B: Redis has 0"),
        (("UNLINK", "ledger:suv", ()), "arm 'B', impressions: Redis has 0"),
        (("UNLINK", "about:suv", ()), "damaged"),
        (("HDEL", "campaigns", ["suv"]), "campaign 'suv' is in the log only"),
    ],
)
def test_it_names_a_changed_key(world, command, problem):
    write(world, *command)
    assert problem in "\n".join(run(world).problems)


def test_it_names_open_impressions_and_waiting_clicks_that_are_gone(world):
    world.send(click("early"))
    world.catch_up()
    (deadline,) = View(world.store).head(world.home).deadlines
    assert world.store.commit(
        world.home, None, "tampered", [("UNLINK", f"{layout.OPEN}{deadline}", ()), ("UNLINK", layout.WAITING, ())]
    )
    assert [problem.split(": ", 1)[1] for problem in run(world).problems] == [
        "stored waiting clicks: Redis has 0, and the log gives 1",
        f"the open impressions in open:{deadline} are missing from Redis",
    ]


def test_an_empty_redis_is_clean_only_beside_an_empty_log():
    world = World()
    assert run(world).problems == []
    world.send(impression("a"))
    assert "Redis has counted none of the records on partition 0" in run(world).problems[0]


def test_a_consumer_may_commit_between_any_two_reads(world, monkeypatch):
    monkeypatch.setattr(stored, "_CAMPAIGNS_PER_READ", 1)
    names = iter(range(1000))

    class Busy:
        homes = world.store.homes

        def read(self, partition, commands):
            n = next(names)
            world.send(*(impression(str(n), campaign=f"c{older}") for older in range(min(n, 12))))
            world.consumer.step()
            return world.store.read(partition, commands)

    for _ in range(2):
        report = audit(world.log, Busy())
        assert report.problems == []
    assert report.campaigns == 13


def test_a_forwarded_event_may_be_on_its_way_but_not_lost(world, monkeypatch):
    away = 1 - world.home
    world.send(impression("c"), partition=away)
    world.consumer.step()
    assert (run(world).problems, run(world).unapplied) == ([], 1)

    with monkeypatch.context() as patch:
        patch.setattr(Outbox, "send", lambda *_: None)
        world.send(b"", impression("d"), impression("e"), partition=away)
        world.catch_up()
    world.send(impression("f"), partition=away)
    world.catch_up()
    (problem,) = run(world).problems
    assert problem.endswith(f"never arrived on partition {world.home}, their home: 2, the first at offset 1, line 1")


def test_a_trimmed_log_is_recounted_from_a_checkpoint(world):
    world.trim()
    world.send(click("b"), click("a"), impression("b"))
    world.catch_up()
    report = run(world)
    assert (report.problems, report.events) == ([], 3)
    assert "started from a checkpoint" in report.notes[0]
    replace(world, "head", b'"duplicate":2', b'"duplicate":1')
    assert "duplicate: Redis has 1" in run(world).problems[0]


def test_a_trimmed_log_that_reaches_no_checkpoint_is_not_clean(world):
    world.log.trim(world.log.topics.events, world.home, 1)
    assert "nothing can be checked" in run(world).problems[0]


@pytest.mark.parametrize("fault", ["trimmed", "recreated"])
def test_a_gap_fails_it_until_the_loss_is_accepted(world, fault):
    world.restart()
    world.send(impression("lost"))
    if fault == "trimmed":
        world.log.trim(world.log.topics.events, world.home, 2)
    else:
        world.log.delete(world.log.topics.events)
        world.log.ensure_topics()
    world.send(click("b"))
    assert "armwise accept-loss" in run(world).problems[0]
    accept_loss(world.log, world.store)
    world.catch_up()
    report = run(world)
    assert (report.problems, report.events) == ([], 1)


def test_an_export_of_a_trimmed_log_uses_the_window_that_is_gone_from_it(world, tmp_path):
    world.send(configure(window="2h"))
    world.catch_up()
    world.trim()
    world.send(impression("c"))
    world.send(click("c", ts=START + 7_000_000), after=7_000_000)
    assert export(world.log, world.store, "suv", tmp_path / "out.csv").trimmed
    assert (tmp_path / "out.csv").read_text().splitlines()[1:] == ["c,2023-11-14T22:13:20.000Z,A,,,0,1,7000.0"]
