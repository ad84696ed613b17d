"""Turns campaigns, as they are stored, into the evidence that learning works on."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from armwise.arrays import Ints
from armwise.learning.evidence import Clocks, Contexts, Evidence, Names, Values
from armwise.schema.campaign import Campaign
from armwise.storage import cells, layout, packing
from armwise.storage.counts import Rows
from armwise.storage.layout import Summary


class Stored(NamedTuple):
    """One campaign. See `layout` for its parts."""

    name: str
    summary: Summary
    settings: Campaign
    arms: dict[str, int]
    values: Sequence[tuple[str, str]]
    contexts: bytes | bytearray
    counts: bytes
    recent: bytes | bytearray
    log_time: int

    def packed_rows(self) -> bytes:
        return packing.decompress(self.counts, packing.ROW.itemsize) + self.recent


@dataclass(frozen=True)
class Snapshot:
    """Some campaigns at one moment. `names`, `summaries` and the evidence's campaigns are in the same order."""

    names: Sequence[str]
    summaries: Sequence[Summary]
    evidence: Evidence

    @classmethod
    def of(cls, campaigns: Sequence[Stored]) -> "Snapshot":
        arms, bounds, rows = _arms(campaigns, packing.unpack_rows([c.packed_rows() for c in campaigns]))
        cuts = pairwise(bounds.tolist())
        live = [
            flag for c, (start, end) in zip(campaigns, cuts, strict=True) for flag in c.settings.live(arms[start:end])
        ]
        values = _values(campaigns)
        settings = [c.settings for c in campaigns]
        names = Names(settings, bounds, arms, np.array(live, np.bool_), _contexts(campaigns, values), values)
        evidence = Evidence.of(names, _clocks(campaigns), rows)
        return cls([c.name for c in campaigns], [c.summary for c in campaigns], evidence)


def _arms(campaigns: Sequence[Stored], rows: Rows) -> tuple[list[str], Ints, Rows]:
    """Leave out fallbacks, and each arm that is not declared and has no counts. Number the rest without gaps."""
    rows = rows.take(cells.arm_of(rows.cell) != cells.NO_ARM)
    names = [arm for c in campaigns for arm in c.arms]
    bounds = _bounds([len(c.arms) for c in campaigns])
    owners = np.repeat(np.arange(len(campaigns)), np.diff(bounds))
    numbers = np.array([number for c in campaigns for number in c.arms.values()], np.int64)
    known, wanted = cells.generation_and_arm(cells.cell(owners, numbers, 0, 0)), cells.generation_and_arm(rows.cell)
    arm = known.searchsorted(wanted)
    if (np.append(known, -1)[arm] != wanted).any():
        raise ValueError("a count row has an arm that its campaign does not have")

    kept = np.bincount(arm, rows.net().counts * ~rows.is_for_arm, len(names)) > 0
    if not kept.all():
        kept |= [name in declared for c in campaigns for declared in [set(c.settings.arms)] for name in c.arms]
    if not (counted := kept[arm]).all():  # all of an arm's events were retracted
        rows, arm = rows.take(counted), arm[counted]
    before = np.concatenate([[0], np.cumsum(kept)])
    number = (before[1:] - before[bounds[owners]])[arm]
    cell = cells.cell(owners[arm], number, cells.context_of(rows.cell), cells.source_of(rows.cell))
    return [names[i] for i in np.flatnonzero(kept).tolist()], before[bounds], rows._replace(cell=cell)


def _values(campaigns: Sequence[Stored]) -> Values:
    places = [
        c.settings.features.index(feature) if feature in c.settings.features else -1
        for c in campaigns
        for feature, _ in c.values
    ]
    names = [value for c in campaigns for _, value in c.values]
    return Values(_bounds([len(c.values) for c in campaigns]), np.array(places, np.int64), names)


def _contexts(campaigns: Sequence[Stored], values: Values) -> Contexts:
    """A stored context lists its values by the features of its day. Here they follow today's."""
    table, owners = packing.unpack([c.contexts for c in campaigns], layout.CONTEXT)
    layout.check_contexts(table, np.diff(values.bounds)[owners, None])
    context, column = np.nonzero(table["values"] >= 0)
    value = values.bounds[owners[context]] + table["values"][context, column]
    declared = values.feature[value] >= 0
    by_feature = np.full(table["values"].shape, -1, np.int64)
    by_feature[context[declared], values.feature[value[declared]]] = value[declared]
    bounds = owners.searchsorted(np.arange(len(campaigns) + 1))
    return Contexts(bounds, table["position"].astype(np.int64), table["eligible"].astype(np.int64), by_feature)


def _clocks(campaigns: Sequence[Stored]) -> Clocks:
    times = [
        (
            s.first,
            s.impression_clock,
            s.click_clock,
            s.conversion_clock,
            s.bucket_clock,
            s.expired_watermark,
            c.log_time,
        )
        for c in campaigns
        for s in [c.summary]
    ]
    return Clocks(*np.array(times, np.int64).reshape(-1, len(Clocks._fields)).T)


def _bounds(sizes: list[int]) -> Ints:
    return np.array([0, *accumulate(sizes)], np.int64)
