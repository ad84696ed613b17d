"""Groups a log's rows into the requests that a contextual policy can tell apart."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from armwise.arrays import Ints
from armwise.errors import ArmwiseError
from armwise_producer.logs.decisions import Decisions
from armwise_producer.logs.names import Menus

_MOST_OFFERS = 50_000_000  # the arms of all distinct requests


class Split(NamedTuple):
    log: Decisions  # with a list of eligible arms for each distinct request
    original: Ints  # for each list: its number before the split
    contexts: Ints  # lists x the columns that they were split by


def split_by(log: Decisions, columns: Sequence[Ints]) -> Split:
    """`columns` have a number from -1 up for each row."""
    menus = log.menus
    if not columns:
        return Split(log, np.arange(len(menus.bounds) - 1), np.zeros((len(menus.bounds) - 1, 0), np.int64))
    request = menu = menus.owner[log.choice]
    for column in columns:
        _, examples, request = np.unique(request * (column.max() + 2) + column, return_index=True, return_inverse=True)
    original = menu[examples]
    if np.diff(menus.bounds)[original].sum() > _MOST_OFFERS:
        raise ArmwiseError(
            f"the log's distinct contexts times their arms are over {_MOST_OFFERS:,}; pick a part of it with --where"
        )
    bounds, places = places_of(menus, original)
    choice = log.choice - menus.bounds[menu] + bounds[request]
    split = replace(log, menus=Menus(bounds, menus.arms[places]), choice=choice)
    return Split(split, original, np.column_stack([column[examples] for column in columns]))


def places_of(menus: Menus, some: Ints) -> tuple[Ints, Ints]:
    """Some lists end to end: their bounds, and the place in `menus.arms` of each of their arms."""
    sizes = menus.bounds[some + 1] - menus.bounds[some]
    bounds = np.append(0, sizes.cumsum())
    return bounds, np.arange(bounds[-1]) + (menus.bounds[some] - bounds[:-1]).repeat(sizes)
