"""The state of a click or of an order: three flags that are only ever set, and above them the delay."""

from collections.abc import Callable

import numpy as np

from armwise.arrays import Bools, Ints
from armwise.storage.counts import Rows
from armwise_consumer.join.counts import CountWriter

HAPPENED = 1  # the click, or the conversion, has come
RETRACTED = 2  # it was taken back, which may be known first
IMPRESSION_RETRACTED = 4
DELAY_SHIFT = 3


def count_changes(totals: CountWriter, before: Ints, after: Ints, rows_of: Callable[[Ints], Rows]) -> Ints:
    """Count each that has now happened, and take back each that has now both happened and been retracted.

    Returns the change in each one's net count.
    """
    changes = np.zeros(len(after), np.int64)
    if len(happened := np.flatnonzero(after & ~before & HAPPENED)):
        totals.add(rows_of(happened))
        changes[happened] += 1
    if len(undone := np.flatnonzero(_is_undone(after) & ~_is_undone(before))):
        totals.add(rows_of(undone).retracted())
        changes[undone] -= 1
    return changes


def _is_undone(states: Ints) -> Bools:
    undone: Bools = (states & HAPPENED != 0) & (states & (RETRACTED | IMPRESSION_RETRACTED) != 0)
    return undone
