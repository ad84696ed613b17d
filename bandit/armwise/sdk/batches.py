"""Makes many independent decisions at once."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from armwise.arrays import Floats, Ints
from armwise.policies.policy import Values
from armwise.policies.rules import with_holdout
from armwise.sdk.candidates import CandidateSet
from armwise.sdk.checks import Bids
from armwise.sdk.context import DistinctContexts
from armwise.sdk.decisions import Columns, bid_of

MAX_DECISIONS = 1_000_000  # in one call

T = TypeVar("T")


def decide_many(
    candidates: CandidateSet,
    ids: list[str],
    points: Floats,
    contexts: DistinctContexts,
    bids: Bids | None,
    times: list[int],
) -> Columns:
    """Decisions whose contexts look the same to the policy are drawn together."""
    campaign, count = candidates.campaign, len(ids)
    groups: dict[Values, int] = {}
    group_of_context = [groups.setdefault(campaign.values(context), len(groups)) for context in contexts.distinct]
    group = np.array(group_of_context)[contexts.numbers]
    order = group.argsort(kind="stable")

    latest = max(times, default=0)
    places, chances, held = np.empty(count, np.int64), np.empty(count), np.empty(count, np.bool_)
    for values, rows in zip(groups, np.split(order, np.bincount(group).cumsum()[:-1]), strict=True):
        distribution = candidates.distribution(values, bids)
        places[rows], chances[rows], held[rows] = distribution.draw_many(points[rows], candidates.holdout, latest)

    propensities = with_holdout(chances, candidates.even, candidates.holdout)
    return Columns(
        ids,
        _looked_up(candidates.arms, places),
        [None] * count if candidates.is_fallback else propensities.tolist(),
        _looked_up([None, True], held.astype(np.int64)),
        _looked_up([campaign.declared(context) for context in contexts.distinct], contexts.numbers),
        [None] * count if bids is None else _looked_up([bid_of(arm, bids) for arm in candidates.arms], places),
    )


def _looked_up(table: Sequence[T], places: Ints) -> list[T]:
    column: list[T] = np.fromiter(table, object, len(table))[places].tolist()
    return column
