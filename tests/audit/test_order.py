"""What is learned depends on which events there were: not on their order or repeats, nor on any that were retracted."""

import json
from random import Random

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from armwise.storage.view import View, total_events
from tests.audit.evidence import assert_same_evidence
from tests.audit.logs import START, World, click, configure, conversion, impression, retraction

HOUR = 3_600_000

seeds = st.integers(0, 2**32)

# The earliest and the latest of everything. A clock shows how far a feed has got, and no retraction turns it back.
BOUNDS = [
    impression("first", ts=START - 1000 * HOUR),
    *(event("last", ts=START) for event in (impression, click, conversion)),
]


def events_of(random):
    """Slates with their clicks and orders, some of them past their windows, and retractions of some of each."""
    lines = []
    for request in range(random.randint(1, 12)):
        ts = START - 3 * HOUR - int(900 * HOUR * random.random() ** 6)
        shown = {"context": {"device": random.choice(["tv", "mobile", None])}, "holdout": random.random() < 0.2}
        shown |= {"fallback": random.random() < 0.1, "eligible": random.choice([None, ["A", "B", "C"]])}
        for position, arm in enumerate(random.sample("ABC", random.randint(1, 3)), 1):
            id = f"{request}-{position}"
            lines.append(impression(id, arm, ts=ts, position=position, **shown))
            possible = [
                (0.6, click(id, ts=ts + random.choice([0, 1500, HOUR, HOUR + 1]))),
                (0.2, retraction(id, "click", ts=ts + HOUR)),
                (0.1, retraction(id, "impression", ts=ts + 2 * HOUR)),
            ]
            for order in None, 1, "2":
                value = random.choice([None, 0, round(10 ** random.uniform(-6, 9), 6)])
                possible += [
                    (0.3, conversion(id, order=order, value=value, ts=ts + random.randrange(3 * HOUR))),
                    (0.15, retraction(id, "conversion", order=order, ts=ts)),
                ]
            lines += [line for chance, line in possible if random.random() < chance]
    return lines


def in_one_record(lines):
    world = World(homes=2)
    world.send(configure(features=["device"], conversion_window="2h"), *BOUNDS, *lines)
    world.catch_up()
    return world


def scattered(lines, random):
    """Shuffled, cut into records on any partition, and counted by consumers that come and go."""
    world, lines = in_one_record([]), random.sample(lines, len(lines))
    while lines:
        size = random.choice([1, 3, 20])
        world.send(*lines[:size], after=random.choice([0, 1, 60_000]), partition=random.randrange(2))
        del lines[:size]
        if random.random() < 0.4:
            world.consumer.step()
            if random.random() < 0.3:
                world.restart()
    world.catch_up()
    return world


def without_retracted(lines):
    events = [json.loads(line) for line in lines]
    retracted = {(event["id"], event["of"], event.get("order")) for event in events if event["type"] == "retraction"}
    return [
        line
        for line, event in zip(lines, events, strict=True)
        if event["type"] != "retraction"
        and retracted.isdisjoint([(event["id"], "impression", None), (event["id"], event["type"], event.get("order"))])
    ]


@given(seeds)
def test_order_and_repeats_change_neither_the_evidence_nor_what_the_counters_count(seed):
    lines = events_of(random := Random(seed))
    repeats = random.choices(lines, k=random.randrange(len(lines)))
    plain, shuffled = in_one_record(lines), scattered(lines + repeats, random)
    assert_same_evidence(plain, shuffled)

    once, again = (total_events(View(world.store).heads()) for world in (plain, shuffled))
    assert again.duplicate + again.late == once.late + len(repeats)
    assert replace(again, received=once.received, duplicate=0, late=once.late) == once


@given(seeds)
def test_after_a_retraction_the_evidence_is_as_if_the_event_had_never_come(seed):
    lines = events_of(random := Random(seed))
    assert_same_evidence(scattered(lines, random), in_one_record(without_retracted(lines)))
