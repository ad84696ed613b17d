"""The consumer equals the recount, however the log is cut into polls and wherever the consumer is replaced."""

import sys
from collections import Counter
from contextlib import contextmanager
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import asdict

from armwise.learning.evidence import Buckets
from armwise.schema import limits
from armwise.storage.view import View, total_events
from armwise_consumer.ingest.rejects import Reason
from armwise_consumer.tools.audit.recount import Recount
from armwise_consumer.tools.audit.run import audit
from tests.audit.logs import World
from tests.audit.traffic import Traffic

SMALL_LIMITS = {"MAX_ARMS": 4, "MAX_IMPORTS": 2, "MAX_PARTITION_CAMPAIGNS": 3, "MAX_PARTITION_ARMS": 7}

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


def rows(evidence, campaign):
    """A campaign's evidence, with arms by name. Each stretch has its count, sum and squares under the powers 0 to 2."""
    summed = Counter()
    for kind, buckets in list(vars(evidence).items()):
        if isinstance(buckets, Buckets):
            for arm, start, end, *totals in zip(*(column.tolist() for column in buckets), strict=True):
                if evidence.owner[arm] == campaign:
                    summed.update({(kind, evidence.arms[arm], start, end, i): x for i, x in enumerate(totals)})
    return +summed


def learned(world):
    view = View(world.store)
    snapshot = view.snapshot(view.summaries())
    evidence = snapshot.evidence
    return total_events(view.heads()), {
        name: (
            evidence.campaigns[c],
            evidence.arms[evidence.bounds[c] : evidence.bounds[c + 1]],
            (evidence.impression_clock[c], evidence.click_clock[c]),
            rows(evidence, c),
        )
        for c, name in enumerate(snapshot.names)
    }


@given(seeds, lengths, seeds, seeds)
def test_the_evidence_is_the_same_however_the_log_is_cut(seed, length, cuts, other_cuts):
    play(one := World(), seed, length, Random(cuts))
    play(other := World(), seed, length, Random(other_cuts))
    assert learned(one) == learned(other)


class Remembering(Recount):
    def __init__(self, topic_id):
        super().__init__(0, 1, topic_id)
        self.shown, self.delays = [], {}

    def opened(self, shown, event):
        self.shown.append((event, shown))

    def clicked(self, shown, delay):
        self.delays[id(shown)] = delay


@given(seeds, lengths, seeds)
def test_each_impression_and_delay_lies_in_a_stretch_that_counts_it(seed, length, cuts):
    play(world := World(), seed, length, Random(cuts))
    recount = world.recount(into=Remembering(world.topic_id))
    for name, (*_, stretches) in learned(world)[1].items():
        times = {"shown": [], "clicked": [], "delays": []}
        for event, shown in recount.shown:
            if shown.tally is recount.campaigns[name]:
                times["shown"].append((event.arm, shown.ts))
                if shown.clicked:
                    times["clicked"].append((event.arm, shown.ts))
                    times["delays"].append((event.arm, recount.delays[id(shown)]))
        for kind, found in times.items():
            totals = {key[1:]: total for key, total in stretches.items() if key[0] == kind}
            assert sum(total for (*_, power), total in totals.items() if power == 0) == len(found)
            for arm, a, b, _ in totals:
                inside = [t - a for x, t in found if x == arm and a <= t <= b]
                for power in range(3):
                    assert totals.get((arm, a, b, power), 0) == pytest.approx(sum(t**power for t in inside))
