"""Between the arrays that policies work on and the lists that a model holds."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, repeat

import numpy as np

from armwise.arrays import Floats, Ints
from armwise.policies.requests import Requests


def for_each_request(requests: Requests, *rows: Floats) -> Iterator[list[list[float]]]:
    """Each request's part of each of some rows that have a number for every offered arm."""
    lists = [row.tolist() for row in rows]
    for start, end in pairwise(requests.bounds.tolist()):
        yield [row[start:end] for row in lists]


class Columns:
    """A column for each of a model's arms, and a last one for any arm that it does not list."""

    def __init__(self, arms: Sequence[str]) -> None:
        self._count = len(arms)
        self._columns = dict(zip(arms, range(len(arms)), strict=True))

    def of(self, arms: Sequence[str]) -> Ints:
        return np.fromiter(map(self._columns.get, arms, repeat(-1)), np.int64, len(arms))

    def table(self, *rows: list[float], untried: Sequence[float]) -> Floats:
        if any(len(row) != self._count for row in rows):
            raise ValueError("one of its lists does not have a number for each arm")
        return np.array([[*row, last] for row, last in zip(rows, untried, strict=True)])
