"""The recount against cases worked out by hand. The join is then held to the recount."""

import struct

import pytest
from msgspec.structs import asdict

from armwise.schema.events import Forwarded, encode
from armwise_consumer.tools.audit.recount import Arm
from tests.audit.logs import RESET, START, TICK, World, click, configure, impression, line


@pytest.fixture
def world():
    world = World()
    world.send(configure(window="10ms", keep="20ms"))  # short enough for deadlines to be exact to the millisecond
    return world


def counted(world, partition=0):
    counters = asdict(world.recount(partition).events)
    assert counters.pop("received") == sum(counters.values())
    return {name: count for name, count in counters.items() if count}


def test_the_first_impression_wins_and_earns_one_click(world):
    world.send(click("a"), click("a"), impression("a", holdout=True), impression("a", arm="B"), click("a"))
    assert counted(world) == {"impressions": 1, "clicks": 1, "duplicate": 3}
    assert world.recount().campaigns["suv"].arms == {"A": Arm(1, 1, 1, 1), "B": Arm()}


def test_the_window_includes_its_end_and_late_comes_before_duplicate(world):
    world.send(impression("a"), click("a", ts=START + 10), click("a", ts=START + 11))
    assert counted(world) == {"impressions": 1, "clicks": 1, "late": 1}


def test_a_click_waits_until_its_own_deadline(world):
    world.send(click("a"))
    world.send(click("a"), after=29)
    assert counted(world) == {"waiting": 2}
    world.send(TICK, after=1)
    assert counted(world) == {"waiting": 1, "unmatched": 1}


def test_a_repeat_of_a_forgotten_impression_is_late(world):
    world.send(impression("a"))
    world.send(impression("a", ts=START), impression("b", ts=START + 1), after=30)
    assert counted(world) == {"impressions": 2, "late": 1}


def test_wild_times_and_junk_are_invalid_and_expire_nothing(world):
    world.send(impression("a"), impression("b", ts=START + 300_001), impression("c", ts=START // 1000), b"{", b" ")
    world.send(configure(window="soon"), click("a", ts="2023-11-14T23:13:20.0109+01:00"))
    assert counted(world) == {"impressions": 1, "clicks": 1, "invalid": 4}


def test_after_a_reset_old_impressions_teach_nothing(world):
    totals = line("armwise.totals", id="t", arms={"A": [100, 7]})
    world.send(impression("a"), totals, RESET, impression("a"), click("a"), totals, totals)
    world.send(impression("b", ts=START), after=30)
    assert counted(world) == {"impressions": 2, "clicks": 1, "duplicate": 1}
    assert world.recount().campaigns["suv"].arms == {"A": Arm(1, imported_impressions=100, imported_clicks=7)}


def test_an_event_counts_at_home_and_once_however_often_it_is_forwarded():
    world = World(homes=2)
    away = 1 - world.home
    world.send(impression("a"), b"junk", partition=away)
    for _ in range(2):
        world.send(encode(Forwarded(away, struct.pack("<qqq", 0, 0, START), world.topic_id)), impression("a"))
    assert (counted(world, away), counted(world, world.home)) == ({"invalid": 1}, {"impressions": 1})


def test_junk_under_a_forwarding_header_is_invalid_each_time(world):
    header = encode(Forwarded(7, struct.pack("<6q", 0, 0, START, 0, 1, START), world.topic_id))
    for _ in range(2):
        world.send(header, b"junk", header)
    assert counted(world) == {"invalid": 4}
