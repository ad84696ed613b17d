"""The audit finds what has been tampered with, and finds nothing where consumers merely run, lag or were trimmed."""

import json
import secrets
from itertools import product

import numpy as np
import pytest

from armwise.storage import layout, packing
from armwise.storage.counts import RETRACTED, Measure
from armwise_consumer.join import open as open_impressions
from armwise_consumer.join.saved import TABLE_WIDTHS
from armwise_consumer.recovery.loss import accept_loss
from armwise_consumer.runtime.writer import KafkaWriter
from armwise_consumer.tools.audit import readings, table
from armwise_consumer.tools.audit.run import audit
from tests.audit.logs import START, World, click, configure, conversion, impression, retraction


@pytest.fixture
def world():
    world = World(homes=2)
    world.send(configure(policy="ucb", features=["device"]), impression("a"), click("a"), conversion("a", value=59.9))
    world.send(impression("b", "B", position=2, context={"device": "tv"}), click("b"), retraction("b", "click"))
    world.send(click("early"), b"junk")
    world.catch_up()
    return world


def run(world):
    return audit(world.log, world.store)


def write(world, *command):
    assert world.store.commit(world.home, None, secrets.token_hex(), [command])


def replace(world, key, old, new):
    (value,) = world.store.read(world.home, [("GET", key, ())])
    assert old in value
    write(world, "SET", key, [value.replace(old, new)])


def test_it_says_what_it_recounted_and_what_is_not_yet_applied(world):
    world.send(impression("c"))
    report = run(world)
    assert (report.problems, report.notes, report.events, report.campaigns, report.unapplied) == ([], [], 8, 1, 1)


@pytest.mark.parametrize(
    ("key", "old", "new", "problem"),
    [
        ("head", b'"invalid":1', b'"invalid":2', "invalid: Redis has 2, and the log gives 1"),
        ("head", b'"orders":{"size":1', b'"orders":{"size":0', "size of table orders: Redis has 0"),
        ("campaign:suv", b'"ucb"', b'"thompson"', "'suv', policy: Redis has 'thompson', and the log gives 'ucb'"),
        ("campaign:suv", b'"B"', b'"C"', "arms seen: Redis has {'A': 1, 'C': 2}, and the log gives {'A': 1, 'B': 2}"),
        ("campaign:suv", b'"tv"', b'"pc"', "feature values: Redis has [('device', 'pc')]"),
        ("contexts:suv", b"\x02", b"\x03", "contexts: Redis has"),
    ],
)
def test_it_names_a_changed_value(world, key, old, new, problem):
    replace(world, key, old, new)
    assert problem in "\n".join(run(world).problems)


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        (("HSET", "arms:suv", ["clicks:A", 2]), "hash field clicks:A: Redis has 2, and the log gives 1"),
        (("HSET", "arms:suv", ["revenue:A", "59.900001"]), "revenue:A: Redis has 59900001, and the log gives 59900000"),
        (("HSET", "arms:suv", ["impressions:Z", 2]), "hash field impressions:Z: Redis has 2, and the log gives 0"),
        (("UNLINK", "arms:suv", ()), "hash field impressions:B: Redis has 0"),
        (("UNLINK", "recent:suv", ()), "arm 'B' (policy, context 1), impressions from 2023-11-14 22:00:00 UTC"),
        (("UNLINK", "campaign:suv", ()), "damaged"),
        (("HDEL", "summaries", ["suv"]), "campaign 'suv' is in the log only"),
        (("HDEL", "models", ["suv"]), "campaign 'suv', model: Redis has none"),
        (("HSET", "models", ["suv", '{"policy":"ucb","arms":["A"],"pin":"A"}']), "model's pin: Redis has 'A'"),
        (("HSET", "models", ["van", '{"policy":"ucb","arms":[]}']), "a model for 'van', which is not a campaign"),
        (("HSET", "deleted", ["van", START]), "deleted, van: Redis has 1700000000000, and the log gives None"),
        (("UNLINK", layout.WAITING, ()), "the waiting events are missing from Redis"),
        *((("UNLINK", f"{name}:journal", ()), f"the entries in {name}:") for name in TABLE_WIDTHS),
    ],
)
def test_it_names_a_changed_key(world, command, problem):
    write(world, *command)
    assert problem in "\n".join(run(world).problems)


def test_it_finds_a_change_to_any_part_of_any_count_row(world):
    (packed,) = world.store.read(world.home, [("GET", "recent:suv", ())])
    rows = np.frombuffer(packed, packing.ROW)
    assert set(rows["measure"] % RETRACTED) == set(Measure)
    for index, field in product(range(len(rows)), packing.ROW.names):
        changed = rows.copy()
        changed[field][index] += 1000 if field.startswith("time") else 1
        changed["time_squares"][index] *= 2 if field == "time_squares" else 1
        write(world, "SET", "recent:suv", [changed.tobytes()])
        assert run(world).problems, (rows[index], field)


def test_it_finds_deleted_delay_rows_and_a_zeroed_click_clock(world):
    packed, (summary,) = world.store.read(world.home, [("GET", "recent:suv", ()), ("HMGET", layout.SUMMARIES, ["suv"])])
    rows, summary = np.frombuffer(packed, packing.ROW), json.loads(summary)
    write(world, "SET", "recent:suv", [rows[rows["measure"] != Measure.CLICK_DELAYS].tobytes()])
    write(world, "HSET", layout.SUMMARIES, ["suv", json.dumps(summary | {"click_clock": 0})])
    assert [problem.split("'suv', ")[1] for problem in run(world).problems] == [
        "arm 'A' (policy), click delays from 0: Redis has 0, and the log gives 1",
        "arm 'B' (policy), click delays from 0: Redis has -1, and the log gives 0",
        f"summary of click_clock: Redis has 0, and the log gives {START}",
    ]


def test_it_checks_the_hours_that_are_kept_for_reports(world):
    old = [impression(str(hours), ts=START - hours * 3_600_000) for hours in range(1000)]
    world.send(*old)
    world.catch_up()
    assert run(world).problems == []
    write(world, "UNLINK", "hours:suv", ())
    assert "arm 'A' (policy), impressions from 2023-10-04 07:00:00 UTC: Redis has 0" in run(world).problems[0]


@pytest.mark.parametrize(("name", "kind"), [("shown", "open"), ("clicked", "clicked"), ("orders", "with orders")])
def test_it_checks_each_entry_of_a_partition_that_stands_still(world, name, kind):
    (items,) = world.store.read(world.home, [("LRANGE", f"{name}:journal", [0, -1])])
    numbers = np.frombuffer(b"".join(items), "<i8").copy()
    numbers[-1] ^= 1
    write(world, "UNLINK", f"{name}:journal", ())
    write(world, "RPUSH", f"{name}:journal", [numbers.tobytes()])
    (problem,) = run(world).problems
    assert kind in problem and "in Redis are not the" in problem


def test_an_empty_redis_is_clean_only_beside_an_empty_log():
    world = World()
    assert run(world).problems == []
    world.send(impression("a"))
    assert "Redis has counted none of the records on partition 0" in run(world).problems[0]


def test_a_consumer_may_commit_between_any_two_reads(world, monkeypatch):
    monkeypatch.setattr(readings, "_CAMPAIGNS_PER_READ", 1)
    names = iter(range(1000))

    class Busy:
        homes, cluster = world.store.homes, world.store.cluster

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
        patch.setattr(KafkaWriter, "send", lambda *_: None)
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
    replace(world, "head", b'"duplicate":3', b'"duplicate":1')
    assert "duplicate: Redis has 1" in run(world).problems[0]


def test_a_trimmed_log_that_reaches_no_checkpoint_is_not_clean(world):
    world.log.trim(world.log.topics.events, world.home, 1)
    assert "nothing can be checked" in run(world).problems[0]


@pytest.mark.parametrize("fault", ["trimmed", "recreated"])
def test_a_gap_fails_it_until_the_loss_is_accepted(world, fault):
    world.restart()
    world.send(impression("lost"))
    if fault == "trimmed":
        world.log.trim(world.log.topics.events, world.home, 4)
    else:
        world.log.delete(world.log.topics.events)
        world.log.ensure_topics()
    world.send(click("b"))
    assert "armwise accept-loss" in run(world).problems[0]
    accept_loss(world.log, world.store)
    world.catch_up()
    report = run(world)
    assert (report.problems, report.events) == ([], 1)


def test_it_checks_cold_impressions_and_holds_few_entries_in_memory(world, monkeypatch):
    monkeypatch.setattr(open_impressions, "MOST_HOT", 0)
    monkeypatch.setattr(table, "MOST_IN_MEMORY", 10)
    world.send(*(impression(str(n)) for n in range(100)))
    world.catch_up()
    world.consumer._seal()
    world.send(*(click(str(n)) for n in range(50)))
    world.catch_up()
    recount, shown = world.recount(world.home), []
    assert (len(recount.open), recount.events.clicks) == (102, 52)
    assert max(len(each._in_memory) for each in recount.tables) <= 10
    assert audit(world.log, world.store, shown.append).problems == []
    assert f"Recounting partition {world.home}: 5 of 5 records" in shown

    write(world, "UNLINK", f"{layout.COLD}0:0", ())
    assert "its impressions and waiting events in Redis are damaged" in run(world).problems[0]
