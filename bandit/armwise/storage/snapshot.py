"""Turns campaigns, as they are stored, into the evidence that learning works on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from armwise.arrays import Ints
from armwise.learning.evidence import Buckets, Evidence
from armwise.schema.campaign import Campaign
from armwise.schema.limits import EARLIEST_TS
from armwise.storage import ledger
from armwise.storage.layout import Summary
from armwise.storage.ledger import CLICKED, DELAY, HOLDOUT, IMPORTED, KIND_MASK, SHOWN, TIME_MASK


class Stored(NamedTuple):
    name: str
    summary: Summary
    settings: Campaign
    arms: Sequence[str]
    ledger: bytes | bytearray


@dataclass(frozen=True)
class Snapshot:
    """Some campaigns at one moment. `names`, `summaries` and the evidence's campaigns are in the same order."""

    names: Sequence[str]
    summaries: Sequence[Summary]
    evidence: Evidence

    @classmethod
    def of(cls, campaigns: Sequence[Stored]) -> "Snapshot":
        return cls([c.name for c in campaigns], [c.summary for c in campaigns], _evidence(campaigns))


def _evidence(campaigns: Sequence[Stored]) -> Evidence:
    clocks = [(c.summary.first, c.summary.impression_clock, c.summary.click_clock) for c in campaigns]
    first, impression_clock, click_clock = np.array(clocks, np.int64).reshape(-1, 3).T
    rows, owner = ledger.unpack([c.ledger for c in campaigns])
    names, bounds, arm = _arms(campaigns, owner, ledger.arm_of(rows.keys))

    kind = rows.keys & KIND_MASK
    blur = ledger.spread(rows.keys, impression_clock[owner])
    time = (rows.keys & TIME_MASK) + np.where(kind == DELAY, 0, EARLIEST_TS)
    start = time - (rows.keys & blur)
    end = start + blur
    start = np.where(kind < IMPORTED, np.clip(first[owner], start, end), start)  # no traffic before the first
    everything = Buckets(arm, start, end, *rows.from_earlier(time - start)[1:])

    def buckets(wanted: int, either: int = 0) -> Buckets:
        return everything.take(np.flatnonzero(kind | either == wanted | either))

    cuts = bounds.tolist()
    live = [flag for i, c in enumerate(campaigns) for flag in c.settings.live(names[cuts[i] : cuts[i + 1]])]
    return Evidence(
        campaigns=[c.settings for c in campaigns],
        bounds=bounds,
        arms=names,
        live=np.array(live, np.bool_),
        impression_clock=impression_clock,
        click_clock=click_clock,
        shown=buckets(SHOWN, either=HOLDOUT),
        clicked=buckets(CLICKED, either=HOLDOUT),
        delays=buckets(DELAY),
        imported_shown=buckets(IMPORTED),
        imported_clicked=buckets(IMPORTED | CLICKED),
        holdout_shown=buckets(HOLDOUT),
        holdout_clicked=buckets(HOLDOUT | CLICKED),
    )


def _arms(campaigns: Sequence[Stored], owner: Ints, place: Ints) -> tuple[list[str], Ints, Ints]:
    """Number the arms across campaigns. One that is not declared and has no counts is left out.

    Returns their names, each campaign's bounds, and each row's arm.
    """
    sizes = np.array([len(c.arms) for c in campaigns], np.int64)
    if (place >= sizes[owner]).any():
        raise ValueError("a ledger counts an arm that its campaign does not have")
    bounds = np.concatenate([[0], np.cumsum(sizes)])
    arm = bounds[owner] + place
    names = [name for c in campaigns for name in c.arms]
    kept = np.zeros(len(names), np.bool_)
    kept[arm] = True
    if kept.all():
        return names, bounds, arm
    kept |= [name in declared for c in campaigns for declared in [set(c.settings.arms)] for name in c.arms]
    before = np.concatenate([[0], np.cumsum(kept)])
    return [names[i] for i in np.flatnonzero(kept)], before[bounds], before[arm]
