"""A cell is what an impression counts toward: a campaign's generation, an arm, a context and a source.

It is one 64-bit integer, so the join can carry it without knowing what it means. A generation is a campaign from its
start or reset until its next reset or deletion. Arms and contexts are numbered within a generation.
"""

from enum import IntEnum
from typing import TypeVar

from armwise.arrays import Ints

Cells = TypeVar("Cells", int, Ints)

_SOURCE_BITS, _CONTEXT_BITS, _ARM_BITS = 2, 14, 18
_ARM_SHIFT = _SOURCE_BITS + _CONTEXT_BITS
_GENERATION_SHIFT = _ARM_SHIFT + _ARM_BITS

NO_GENERATION = 0  # of an impression that belongs to no campaign
NO_ARM = 0  # of a fallback
LAST_ARM = (1 << _ARM_BITS) - 1
PLAIN_CONTEXT = 0  # the first position, no eligible set and no feature
ALL_CONTEXTS = (1 << _CONTEXT_BITS) - 1  # in a count row that adds them all up


class Source(IntEnum):
    """How an impression's arm was chosen."""

    POLICY = 0
    HOLDOUT = 1
    FALLBACK = 2
    IMPORT = 3


def cell(generation: Cells | int, arm: Cells, context: Cells | int, source: Cells | int) -> Cells:
    return generation << _GENERATION_SHIFT | arm << _ARM_SHIFT | context << _SOURCE_BITS | source


def generation_of(cells: Cells) -> Cells:
    return cells >> _GENERATION_SHIFT


def arm_of(cells: Cells) -> Cells:
    return cells >> _ARM_SHIFT & LAST_ARM


def context_of(cells: Cells) -> Cells:
    return cells >> _SOURCE_BITS & ALL_CONTEXTS


def source_of(cells: Cells) -> Cells:
    return cells & (1 << _SOURCE_BITS) - 1


def generation_and_arm(cells: Cells) -> Cells:
    """One number for the two. It orders arms by generation, and then by their number."""
    return cells >> _ARM_SHIFT


def with_generation(cells: Cells, generation: Cells | int) -> Cells:
    return cells & (1 << _GENERATION_SHIFT) - 1 | generation << _GENERATION_SHIFT


def in_all_contexts(cells: Cells) -> Cells:
    return cells | ALL_CONTEXTS << _SOURCE_BITS


def in_plain_context(cells: Cells) -> Cells:
    return cells & ~(ALL_CONTEXTS << _SOURCE_BITS)
