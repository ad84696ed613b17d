"""The simulator and offline replay learn from what the consumer would have counted."""

import numpy as np
import pytest

from armwise.schema.events import encode
from armwise.storage.counts import Measure
from armwise_app.embedded import Embedded
from armwise_producer.offline.counting import ContextTable, OfflineCounts
from armwise_producer.scenario import Scenario
from armwise_producer.simulation.contenders import CONTENDERS
from armwise_producer.simulation.learner import START
from armwise_producer.simulation.scenario_world import ScenarioWorld

DEVICES, SLOW = ["mobile", "desktop"], {"lognormal": {"median_s": 1800, "sigma": 1}}
ARM = {"conversion_rate": 0.4, "order_value": 20, "bots": {"share": 0.1, "retracted_after_s": 900}}
SCENARIO = Scenario(
    duration_s=36_000,
    impressions=1000,
    refresh_s=1800,
    window_s=18_000,
    delay=SLOW,
    features={"device": {"mobile": {"factor": 2}, "desktop": {}}},
    slots=[1, 0.5],
    goal="revenue",
    conversions={"delay": SLOW, "order_sigma": 1},
    campaigns=[{"arms": [{"name": "a", "ctr": 0.1, **ARM}, {"name": "b", "ctr": 0.2, **ARM}]}],
)


def as_events(world, shown, outcomes, now):
    """Each impression gets an id of its own, and each click the next unclicked one of its time and cell."""

    def id_of(arm, context, ts, number):
        return f"{arm}-{context}-{ts}-{number}"

    for arm, context, ts, count in np.transpose(shown).tolist():
        where = {"context": {"device": DEVICES[context % 2]}, "position": context // 2 + 1}
        for number in range(count):
            yield {
                "type": "impression",
                "id": id_of(arm, context, ts, number),
                "arm": world.names[arm],
                "ts": ts,
            } | where
    clicked = {}
    for order, (*cell, ts, measure, delay, value, reported) in enumerate(np.transpose(outcomes).tolist()):
        delays = clicked.setdefault((*cell, ts), [])
        if measure == Measure.CLICKS:
            event, number = {"type": "click"}, len(delays)
            delays.append(delay)
        elif measure == Measure.CONVERSIONS:
            event, number = {"type": "conversion", "order": order, "value": value / 1e6}, 0
        else:
            event, number = {"type": "retraction", "of": "click"}, delays.index(delay)
        if reported <= now:
            yield event | {"id": id_of(*cell, ts, number), "ts": ts + delay}


def by_context(evidence, rows):
    """The rows in an order that does not depend on how contexts were numbered."""
    contexts, names = evidence.contexts, evidence.values.names
    where = [(contexts.position[c], names[contexts.values[c, 0]]) if c >= 0 else () for c in rows.context]
    order = sorted(range(len(where)), key=lambda row: (rows.arm[row], where[row], rows.start[row]))
    return [where[row] for row in order], np.array(rows._replace(context=0 * rows.context).take(order))


def test_offline_counts_give_the_evidence_that_the_consumer_does():
    world = ScenarioWorld.of(SCENARIO)
    settings, now = CONTENDERS["delayed-thompson"].settings_in(world), START + world.duration
    table = ContextTable({"device": DEVICES}, np.array([[0], [1], [0], [1]]), np.array([1, 1, 2, 2]), np.zeros(4, int))
    counts, users = OfflineCounts(settings, world.bounds, world.names, table), world.users(np.random.SeedSequence(0))
    random, lines = np.random.default_rng(0), []
    for step in world.steps():
        shown, outcomes = users.see(step, random.integers(30, size=(2, 2, 2)))
        shown = shown._replace(ts=START + shown.ts)
        outcomes = outcomes._replace(ts=START + outcomes.ts, reported=START + outcomes.reported)
        counts.evidence(START + step.at)  # so that rows are merged along the way
        counts.add(shown, outcomes)
        lines += [encode(event | {"campaign": "c"}) for event in as_events(world, shown, outcomes, now)]

    with Embedded(clock=lambda: now) as live:
        live.configure("c", arms=world.names, features=["device"], goal="revenue", window="5h")
        live.log.publisher().send(live.log.topics.events, b"\n".join(lines), partition=0)
        live.settle()
        counted = live.view.snapshot(["c"]).evidence
    offline = counts.evidence(now)
    assert np.array(offline.clocks).tolist() == np.array(counted.clocks).tolist()
    tables = [[*e.by_arm, *e.by_cell, e.click_delays, e.conversion_delays, e.order_values] for e in (offline, counted)]
    for ours, theirs in zip(*tables, strict=True):
        (our_contexts, our_rows), (their_contexts, their_rows) = by_context(offline, ours), by_context(counted, theirs)
        assert our_contexts and our_contexts == their_contexts
        assert our_rows[:6].tolist() == their_rows[:6].tolist()
        assert our_rows == pytest.approx(their_rows, rel=1e-6, abs=1)
