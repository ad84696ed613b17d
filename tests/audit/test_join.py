"""The consumer equals the recount, however the log is cut into polls and wherever the consumer is replaced."""

import math
import sys
from collections import Counter
from contextlib import contextmanager
from random import Random
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict

from armwise.policies.registry import models_of
from armwise.schema import limits
from armwise.schema.model import read_model
from armwise.storage import layout
from armwise.storage.view import View
from armwise_consumer.ingest.rejects import Reason
from armwise_consumer.publish import fitting
from armwise_consumer.tools.audit.run import audit
from tests.audit.evidence import assert_same_evidence
from tests.audit.logs import World, configure, impression
from tests.audit.traffic import Traffic

SMALL_LIMITS = {"MAX_ARMS": 4, "MAX_IMPORTS": 2, "MAX_PARTITION_CAMPAIGNS": 3, "MAX_PARTITION_ARMS": 7}
SMALL_LIMITS |= {"MAX_ORDERS": 2, "MAX_FEATURE_VALUES": 3, "MAX_CONTEXTS": 8}
SMALL_LIMITS |= {"MAX_WAITING": 5, "MAX_PARTITION_WAITING": 8}
SMALL_MEMORY = {"MOST_HOT": 2, "MOST_IN_MEMORY": 3}  # for the consumer's open impressions, and the recount's tables

seeds = st.integers(0, 2**32)
memories = st.sampled_from([{}, SMALL_MEMORY])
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
            if cuts.random() < 0.3:
                world.consumer._seal()
            if cuts.random() < 0.2:
                world.restart()
            elif trims and cuts.random() < 0.3:
                world.catch_up()
                world.trim()
    world.catch_up()


def assert_clean(world):
    report = audit(world.log, world.store)
    assert (report.problems, report.unapplied) == ([], 0)


@given(seeds, lengths, seeds, st.integers(1, 3), st.integers(0, 1), st.sampled_from([{}, SMALL_LIMITS]), memories)
def test_the_join_equals_the_recount(seed, length, cuts, homes, added, some_limits, memory):
    world = World(homes)
    world.log.grow(world.log.topics.events, homes + added)
    with limited(some_limits | memory):
        play(world, seed, length, Random(cuts))
        assert_clean(world)


@given(seeds, lengths, seeds, st.integers(1, 2), memories)
def test_a_recount_from_a_checkpoint_equals_the_join(seed, length, cuts, homes, memory):
    world = World(homes)
    with limited(memory):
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
    with limited(SMALL_MEMORY):
        play(other := World(), seed, length, Random(other_cuts))
    assert_same_evidence(one, other)


@settings(max_examples=settings().max_examples // 2)
@given(seeds)
def test_whatever_was_counted_can_be_fitted(seed):
    with patch.object(fitting, "_fit_safely", fitting._fit):
        play(world := World(), seed, 40, Random(seed))
        world.consumer.publish_models()
    view = View(world.store)
    (models,) = world.store.read(0, [("HGETALL", layout.MODELS, ())])
    assert {name.decode(): read_model(model).policy for name, model in models.items()} == {
        name: summary.policy for name, summary in view.summaries().items()
    }


def test_a_fit_that_is_not_finite_is_not_published():
    def spoil(beliefs):
        (model,) = models_of(beliefs)
        if beliefs.evidence.by_arm.impressions.counts.any():
            model.scores.mean[0] = math.nan
        return [model]

    world = World()
    world.send(configure(arms=["A", "B"], holdout=0.5), impression("a"))
    with patch.object(fitting, "models_of", spoil):
        world.catch_up()
    assert_clean(world)
