"""Groups a log's rows into the requests that a contextual policy can tell apart."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from armwise.arrays import Ints
from armwise.errors import ArmwiseError
from armwise_producer.logs.decisions import DecisionLog
from armwise_producer.logs.names import EligibleSets

_MOST_OFFERS = 50_000_000  # the arms of all distinct requests


class Split(NamedTuple):
    log: DecisionLog  # with an eligible set for each distinct request
    original: Ints  # for each set: its number before the split
    contexts: Ints  # sets x the columns that they were split by


def split_by(log: DecisionLog, columns: Sequence[Ints]) -> Split:
    """`columns` have a number from -1 up for each row."""
    sets = log.eligible
    if not columns:
        return Split(log, np.arange(len(sets.bounds) - 1), np.zeros((len(sets.bounds) - 1, 0), np.int64))
    request = set_number = sets.owner[log.choice]
    for column in columns:
        _, examples, request = np.unique(request * (column.max() + 2) + column, return_index=True, return_inverse=True)
    original = set_number[examples]
    if np.diff(sets.bounds)[original].sum() > _MOST_OFFERS:
        raise ArmwiseError(
            f"the log's distinct contexts times their arms are over {_MOST_OFFERS:,}; pick a part of it with --where"
        )
    bounds, places = places_of(sets, original)
    choice = log.choice - sets.bounds[set_number] + bounds[request]
    split = replace(log, eligible=EligibleSets(bounds, sets.arms[places]), choice=choice)
    return Split(split, original, np.column_stack([column[examples] for column in columns]))


def places_of(sets: EligibleSets, some: Ints) -> tuple[Ints, Ints]:
    """Some sets end to end: their bounds, and the place in `sets.arms` of each of their arms."""
    sizes = sets.bounds[some + 1] - sets.bounds[some]
    bounds = np.append(0, sizes.cumsum())
    return bounds, np.arange(bounds[-1]) + (sets.bounds[some] - bounds[:-1]).repeat(sizes)
