"""The consumer equals the recount, however the log is cut into polls and wherever the consumer is replaced."""

import sys
from collections import Counter
from contextlib import contextmanager
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import asdict

from armwise.schema import limits
from armwise.storage.view import View
from armwise_consumer.ingest.rejects import Reason
from armwise_consumer.tools.audit.run import audit
from tests.audit.evidence import assert_same_evidence
from tests.audit.logs import World
from tests.audit.traffic import Traffic

SMALL_LIMITS = {"MAX_ARMS": 4, "MAX_IMPORTS": 2, "MAX_PARTITION_CAMPAIGNS": 3, "MAX_PARTITION_ARMS": 7}
SMALL_LIMITS |= {"MAX_ORDERS": 2, "MAX_FEATURE_VALUES": 3, "MAX_CONTEXTS": 8}

seeds = st.integers(0, 2**32)
lengths = st.integers(1, 60)


@contextmanager
def limited(values):
    with pytest.MonkeyPatch.context() as patch:
        for name, module in list(sys.modules.items()):
            if module is limits or name.startswith("armwise_consumer"):
                for limit in values.keys() & vars(module).keys():
                    patch.setattr(module, limit, values[limit])
        yield


def play(world, seed, length, cuts, *, trims=False):
    """Send random traffic, while `cuts` decides when the consumer polls, is replaced, and takes a checkpoint."""
    traffic, eagerness = Traffic(world, Random(seed)), cuts.choice([0, 0.1, 0.4, 1])
    for _ in range(length):
        traffic.send()
        if cuts.random() < eagerness:
            world.consumer.step()
            if cuts.random() < 0.2:
                world.restart()
            elif trims and cuts.random() < 0.3:
                world.catch_up()
                world.trim()
    world.catch_up()


def assert_clean(world):
    report = audit(world.log, world.store)
    assert (report.problems, report.unapplied) == ([], 0)


@given(seeds, lengths, seeds, st.integers(1, 3), st.integers(0, 1), st.sampled_from([{}, SMALL_LIMITS]))
def test_the_join_equals_the_recount(seed, length, cuts, homes, added, some_limits):
    world = World(homes)
    world.log.grow(world.log.topics.events, homes + added)
    with limited(some_limits):
        play(world, seed, length, Random(cuts))
        assert_clean(world)


@given(seeds, lengths, seeds, st.integers(1, 2))
def test_a_recount_from_a_checkpoint_equals_the_join(seed, length, cuts, homes):
    world = World(homes)
    play(world, seed, length, Random(cuts), trims=True)
    assert_clean(world)


def test_the_traffic_reaches_every_counter_and_every_reason():
    reached = Counter()
    for seed in range(20):
        with limited(SMALL_LIMITS if seed % 2 else {}):
            play(world := World(2), seed, 60, Random(seed))
        for head in View(world.store).heads().values():
            reached.update(asdict(head.events) | head.reasons)
    assert set(+reached) == {*asdict(head.events), *(reason.phrase for reason in Reason)}


@given(seeds, lengths, seeds, seeds)
def test_the_evidence_is_the_same_however_the_log_is_cut(seed, length, cuts, other_cuts):
    play(one := World(), seed, length, Random(cuts))
    play(other := World(), seed, length, Random(other_cuts))
    assert_same_evidence(one, other)
