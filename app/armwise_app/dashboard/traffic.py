"""A campaign's impressions over time, from stretches that widen with age."""

import numpy as np

from armwise.arrays import Floats, Ints
from armwise.learning.evidence import Buckets

_STEPS = 120
_STRAYS = 0.001  # the earliest share of traffic is left out, or one wrong clock would squeeze the rest into a corner


def traffic(shown: Buckets, groups: Ints, until: int) -> tuple[Floats, Floats]:
    """Even steps in time, and each group's impressions around each. `groups` has every arm's group.

    A stretch's impressions are taken to be spread evenly over it.
    """
    starts, firsts, stretch = np.unique(shown.start, return_index=True, return_inverse=True)
    counts = np.zeros((int(groups.max()) + 1, len(starts)))
    np.add.at(counts, (groups[shown.arm], stretch), shown.counts)

    ends = shown.end[firsts] + 1
    so_far = counts.sum(axis=0).cumsum()
    first = starts[np.searchsorted(so_far, _STRAYS * so_far[-1])]
    edges = np.linspace(first, max(until, starts[-1]) + 1, _STEPS + 1)
    passed = ((edges - starts[:, None]) / (ends - starts)[:, None]).clip(0, 1)
    return (edges[:-1] + edges[1:]) / 2, counts @ np.diff(passed)
