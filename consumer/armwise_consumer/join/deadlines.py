"""When things expire. Deadlines are rounded, so that many entries share one and expire together."""

from collections.abc import Iterator

import numpy as np

from armwise.arrays import Ints

NEVER = 2**63 - 1
_PRECISION_BITS = 6


def rounded_up(times: Ints, lifetimes: Ints) -> Ints:
    """Each time, rounded up to a power of two that is a 32nd to a 64th of its lifetime."""
    step = 1 << np.maximum(np.frexp(lifetimes)[1].astype(np.int64) - _PRECISION_BITS, 0)
    rounded: Ints = (times + step - 1) & -step
    return rounded


def renewed(ts: Ints, lifetimes: Ints, deadline: int) -> Ints:
    """A later deadline for what is due but covered by a setting that has since been raised, and 0 for the rest."""
    return np.where(ts + lifetimes > deadline, rounded_up(ts + lifetimes, lifetimes), 0)


def grouped(deadlines: Ints) -> Iterator[tuple[int, Ints | slice]]:
    """Each distinct deadline, and where it occurs. Mostly there is one."""
    if len(deadlines) and deadlines.min() == deadlines.max():
        yield int(deadlines[0]), slice(None)
    elif len(deadlines):
        order = np.argsort(deadlines, kind="stable")
        for some in np.split(order, np.flatnonzero(np.diff(deadlines[order])) + 1):
            yield int(deadlines[some[0]]), some
