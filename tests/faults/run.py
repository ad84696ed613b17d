"""Sends traffic through faults, and compares what was counted with what was sent."""

import json
import random
import time
from collections import Counter, defaultdict
from itertools import cycle, islice

import msgspec
import numpy as np

from armwise.schema.rejected import Rejected
from armwise.storage.control import publish
from armwise.storage.view import View
from tests.commands import Armwise
from tests.faults.kinds import KINDS
from tests.faults.traffic import SETTINGS, Cell, Traffic

_MEASURES = "impressions", "clicks", "conversions"
_OVERLAP = 0.3  # the chance that a fault strikes before the consumers have recovered from the last


def plan(faults, seed):
    """Each kind as often as any other, give or take one, in an order drawn from the seed."""
    kinds = list(islice(cycle(KINDS), faults))
    random.Random(seed).shuffle(kinds)
    return kinds


def run(rig, kinds, events):
    """Yield a line for each thing that is wrong at the end. Raises if a consumer exits or does not recover."""
    rig.wait(lambda: publish(rig.log, rig.store, SETTINGS), "the new servers to take the settings")
    start = time.monotonic()
    with Traffic(rig.settings, rig.rng.random()) as traffic:
        for consumer in [rig.add_consumer(), rig.add_consumer()]:
            rig.spring(consumer, "committed", "nothing")
        for number, kind in enumerate(kinds, 1):
            print(f"{time.monotonic() - start:5.0f} s {traffic.sent:>11,} events  {number:>3}. {kind}", flush=True)
            traffic.top_up(events * number // len(kinds))
            KINDS[kind](rig)
            if rig.rng.random() > _OVERLAP:
                rig.advance()
        rig.advance()
    rig.catch_up()
    rig.catch_up()  # with what that forwarded
    print(f"{time.monotonic() - start:5.0f} s {traffic.sent:>11,} events  sent: {traffic.events}", flush=True)
    revenue = sum(counts[3] for counts in traffic.cells.values())
    print(f"Net revenue sent: {revenue:,} millionths, in {len(traffic.cells):,} cells", flush=True)
    print(f"Segments: {dict(rig.segment_activity())}", flush=True)
    with Armwise(rig.settings) as armwise:
        yield from _wrong_status(armwise, rig.store, traffic)
        yield from _missing_rejects(rig.log, traffic)
        yield from _audit(armwise)

        # What they leave behind must load, and stay as it is.
        while rig.consumers:
            rig.stop_consumer(rig.consumers[0])
        armwise("consume", "--drain", check=True, timeout=600)
        yield from _wrong_status(armwise, rig.store, traffic)
    for what in {"sealed", "fetched", "expired"} - rig.segment_activity().keys():
        yield f"no segment was {what}, so the run has not tested that"


def _wrong_status(armwise, store, traffic):
    if (done := armwise("status", "--json")).returncode:
        yield f"status: {done.stderr}"
        return
    yield from wrong_counts(json.loads(done.stdout), store, traffic)


def wrong_counts(status, store, traffic):
    arms = {
        (campaign, arm): [*map(counts.get, _MEASURES), round(counts["revenue"] * 10**6)]
        for campaign, report in status["campaigns"].items()
        for arm, counts in report["arms"].items()
    }
    yield from _differences("counter", {name: status["events"][name] for name in traffic.events}, traffic.events)
    sent = defaultdict(_nothing)
    for cell, counts in traffic.cells.items():
        sent[cell.campaign, cell.arm] += counts
    yield from _differences("arm", _above_zero(arms), _above_zero(sent))
    yield from _differences("cell", _above_zero(_cells(View(store))), _above_zero(traffic.cells))


def _cells(view):
    """As learning reads them."""
    snapshot = view.snapshot(view.summaries())
    evidence, cells = snapshot.evidence, defaultdict(_nothing)
    for measure, rows in enumerate(evidence.by_cell):
        for arm, context, count, value in zip(rows.arm, rows.context, rows.counts, rows.value, strict=True):
            values = tuple(evidence.values.names[number] for number in evidence.contexts.values[context] if number >= 0)
            campaign, position = snapshot.names[evidence.owner[arm]], int(evidence.contexts.position[context])
            cells[Cell(campaign, evidence.arms[arm], position, values)][[measure, 3]] += count, value
    return cells


def _nothing():
    return np.zeros(4, np.int64)


def _above_zero(totals):
    return {key: [*map(int, counts)] for key, counts in totals.items() if any(counts)}


def _missing_rejects(log, traffic):
    """They come at least once, so it is their origins that are counted."""
    topic = log.topics.rejected
    rejects = (
        msgspec.json.decode(line, type=Rejected)
        for partition, span in log.spans(topic).items()
        for records in log.scan(topic, partition, *span)
        for value in records.values
        for line in value.split(b"\n")
    )
    found = Counter(counter for counter, _ in {(reject.counter, reject.origin) for reject in rejects})
    return _differences("rejected", found, {name: traffic.events[name] for name in ("invalid", "late", "unmatched")})


def _audit(armwise):
    if (audit := armwise("audit", timeout=1800)).returncode:
        yield f"audit: {audit.stdout[:2000]}{audit.stderr[-2000:]}"


def _differences(what, found, sent):
    for key in sorted({*found, *sent}):
        if found.get(key, 0) != sent.get(key, 0):
            yield f"{what} {key}: found {found.get(key)}, sent {sent.get(key)}"
