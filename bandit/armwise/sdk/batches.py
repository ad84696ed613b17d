"""Makes many independent decisions at once."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np

from armwise.arrays import Floats, Ints
from armwise.policies.policy import Values
from armwise.policies.rules import with_holdout
from armwise.sdk.campaign import ReadContexts
from armwise.sdk.candidates import CandidateSet
from armwise.sdk.checks import Bids
from armwise.sdk.decisions import DecisionColumns, bid_of

MAX_DECISIONS = 1_000_000  # in one call

T = TypeVar("T")


def decide_many(
    candidates: CandidateSet,
    ids: list[str],
    points: Floats,
    contexts: ReadContexts,
    bids: Bids | None,
    times: list[int],
) -> DecisionColumns:
    """Decisions whose contexts look the same to the policy are drawn together."""
    count, latest = len(ids), max(times, default=0)
    places, chances, held = np.empty(count, np.int64), np.empty(count), np.empty(count, np.bool_)
    for values, rows in _groups(contexts):
        distribution = candidates.distribution(values, bids)
        places[rows], chances[rows], held[rows] = distribution.draw_many(points[rows], candidates.holdout, latest)

    propensities = with_holdout(chances, candidates.even, candidates.holdout)
    return DecisionColumns(
        ids,
        _looked_up(candidates.arms, places),
        [None] * count if candidates.is_fallback else propensities.tolist(),
        _looked_up([None, True], held.astype(np.int64)) if candidates.holdout else [None] * count,
        _looked_up([declared for declared, _ in contexts.distinct], contexts.places),
        [None] * count if bids is None else _looked_up([bid_of(arm, bids) for arm in candidates.arms], places),
    )


def _groups(contexts: ReadContexts) -> Iterable[tuple[Values, Ints | slice]]:
    """Each set of values that the policy tells apart, with the decisions that have it."""
    groups: dict[Values, int] = {}
    group_of_context = [groups.setdefault(values, len(groups)) for _, values in contexts.distinct]
    if len(groups) == 1:
        return zip(groups, [slice(None)], strict=True)
    group = np.array(group_of_context)[contexts.places]
    return zip(groups, np.split(group.argsort(kind="stable"), np.bincount(group).cumsum()[:-1]), strict=True)


def _looked_up(table: Sequence[T], places: Ints) -> list[T]:
    if len(table) == 1:
        return [table[0]] * len(places)
    column: list[T] = np.fromiter(table, object, len(table))[places].tolist()
    return column
