"""Cuts a sequence into parts of a bounded size."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def in_parts(items: Sequence[Item], size_of: Callable[[Item], int], limit: int) -> Iterator[Sequence[Item]]:
    """Each part ends with the item that takes its size to the limit."""
    start = size = 0
    for end, item in enumerate(items, 1):
        size += size_of(item)
        if size >= limit or end == len(items):
            yield items[start:end]
            start, size = end, 0
