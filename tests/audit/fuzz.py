"""What to call with arbitrary bytes. None may raise. Those for stored state return the errors that users would see."""

import copy
from functools import cache

import msgspec
from xxhash import xxh3_64_intdigest

from armwise.errors import ArmwiseError
from armwise.learning.beliefs import learn
from armwise.storage.store import FORMAT
from armwise.storage.view import View
from armwise_consumer.recovery.checkpoint import Piece
from armwise_consumer.recovery.reading import PartitionReader
from armwise_consumer.tools.audit.run import audit
from tests.audit.logs import RESET, TICK, World, click, configure, conversion, impression, line, retraction

LINES = [
    impression("old"),
    RESET,
    configure(arms=["A", "B"], half_life="1h", prior=[1, 20], features=["device"]),
    impression("gone", campaign="cab"),
    line("armwise.delete", "cab"),
    line("armwise.totals", id="t", arms={"A": [100, 7]}),
    impression("a", holdout=True, propensity=0.5, eligible=["A"], context={"device": "tv"}, position=2),
    impression("b", arm="B", ts="2023-11-14T22:13:19.5Z"),
    impression("a", campaign="van", ts=1699999999999.5),
    click("a"),
    conversion("a", order="o-1", value=59.9),
    retraction("b", "click"),
    click("early"),
    TICK,
]


def record(value):
    """The consumer takes any record, counts it as the recount does, and can load what it then commits."""
    world = World(homes=2)
    world.send(value)
    world.send(*LINES[-8:])
    world.catch_up()
    world.restart()
    world.send(TICK, after=10**9)
    world.catch_up()
    assert audit(world.log, world.store).problems == []


def _world():
    world = World()
    world.log.topic_id = lambda topic: topic  # so that one world's state fits another's log
    world.send(*LINES)
    return world


@cache
def _sample():
    (world := _world()).catch_up()
    return world.store


def stored_values():
    """Every string, hash field and list item of a small partition: its key, its field or index, and its bytes."""
    for key, value in sorted(_sample()._partitions[0].items()):
        if isinstance(value, dict):
            yield from ((key, field, item) for field, item in sorted(value.items()) if isinstance(item, bytes))
        elif isinstance(value, list):
            yield from ((key, index, item) for index, item in enumerate(value))
        elif key != "token":
            yield key, None, bytes(value)


def stored(key, field, value):
    world = _world()
    world.store.homes(1)
    keys = world.store._partitions[0] = copy.deepcopy(_sample()._partitions[0])
    if field is None:
        keys[key] = bytearray(value)
    else:
        keys[key][field] = value
    return _read_in_every_way(world)


def sample_checkpoint():
    saved = PartitionReader(_sample(), 0).saved(View(_sample()).head(0))
    saved.campaigns = dict(sorted(saved.campaigns.items()))  # so that an edit falls in the same place in every run
    return msgspec.msgpack.encode(saved)


def checkpoint(data):
    """As a record of its own, and as the content of a checkpoint whose digest is right."""
    world = _world()
    world.log.trim(world.log.topics.events, 0, 1)
    for value in data, msgspec.msgpack.encode(Piece(1, FORMAT, 0, 0, 0, xxh3_64_intdigest(data), memoryview(data))):
        world.log.publisher().send(world.log.topics.checkpoints, value, partition=0)
    return _read_in_every_way(world)


def _read_in_every_way(world):
    def as_a_client():
        view = View(world.store)
        view.heads()
        learn(view.snapshot(view.summaries()).evidence)

    def as_a_consumer():
        world.consumer.step()
        for lines, after in (
            ([click("b"), click("old"), impression("early"), impression("c", arm="C")], 1),
            (LINES, 10**9),
        ):
            world.send(*lines, after=after)
            world.consumer.step()
        world.consumer.leave()

    def as_an_auditor():
        errors.extend(audit(world.log, world.store).problems)

    errors = []
    for read in as_a_client, as_an_auditor, as_a_consumer, as_an_auditor:
        try:
            read()
        except ArmwiseError as error:
            errors.append(str(error))
    return errors
