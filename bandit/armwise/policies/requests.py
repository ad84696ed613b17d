"""Many requests for an ad, in flat arrays so that thousands cost little more than one."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from armwise.arrays import Bools, Floats, Ints
from armwise.learning.evidence import Names


class Requests(NamedTuple):
    """Request `r` offers `arms[bounds[r] : bounds[r + 1]]`, which all belong to one campaign."""

    bounds: Ints
    arms: Ints  # numbered as in the evidence
    values: Ints | None = None  # requests x 6: its features' values, numbered as in the evidence, or -1
    bids: Floats | None = None  # for each of `arms`

    @classmethod
    def for_all(cls, names: Names) -> Self:
        """One request for each campaign, with all of its arms, no context and no bids."""
        return cls(names.bounds, np.arange(len(names.arms)))

    @property
    def sizes(self) -> Ints:
        return np.diff(self.bounds)

    def keeping(self, kept: Bools) -> "Requests":
        """With only some of the offered arms, and without the requests that are then left with none."""
        bounds = np.append(0, kept.cumsum())[self.bounds]
        served = np.diff(bounds) > 0
        return Requests(
            np.append(0, bounds[1:][served]),
            self.arms[kept],
            None if self.values is None else self.values[served],
            None if self.bids is None else self.bids[kept],
        )


class Candidates(NamedTuple):
    """What a policy chooses among. Request `r` has at least one: those from `bounds[r]` up to `bounds[r + 1]`."""

    bounds: Ints
    parameters: Floats  # a column for each candidate; the policy says what the rows are
    bids: Floats | None = None  # above zero

    @property
    def sizes(self) -> Ints:
        return self.bounds[1:] - self.bounds[:-1]


def grouped_by_size(sizes: Ints, most_arms: int) -> Iterator[Ints]:
    """Tables of the arms of requests with these `sizes`. Each has a row for each of some requests of one size.

    A table has at most `most_arms` arms, unless one request has more.
    """
    firsts = sizes.cumsum() - sizes
    for size in np.unique(sizes[sizes > 0]).tolist():
        table = firsts[sizes == size, None] + np.arange(size)
        rows = max(most_arms // size, 1)
        for start in range(0, len(table), rows):
            yield table[start : start + rows]
