"""The open impressions. The newest few million are in memory, and the rest are cold."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from armwise.arrays import Ints
from armwise.storage.store import Command
from armwise_consumer.cold.impressions import ColdImpressions
from armwise_consumer.join.table import ExpiringTable

MOST_HOT = 2_500_000


class Opened(NamedTuple):
    """For each of some keys, its open impression. Both are zeros where there is none."""

    entries: Ints
    deadlines: Ints

    def take(self, which: Ints) -> "Opened":
        return Opened(self.entries.take(which, axis=0), self.deadlines[which])


class OpenImpressions:
    def __init__(self, hot: ExpiringTable, cold: ColdImpressions) -> None:
        self.hot, self.cold = hot, cold

    def find(self, keys: Ints) -> Opened:
        slots = self.hot.find(keys)
        opened = Opened(self.hot.entries(slots), self.hot.deadlines_of(slots))
        if self.cold.segments:
            missed = np.flatnonzero(slots == 0)
            which, entries, deadlines = self.cold.find(keys[missed])
            opened.entries[missed[which]], opened.deadlines[missed[which]] = entries, deadlines
        return opened

    def expire(self, deadline: int, is_renewed: Callable[[Ints], bool]) -> Iterator[Ints]:
        yield from self.hot.expire(deadline)
        yield from self.cold.expire(deadline, is_renewed)

    @property
    def should_seal(self) -> bool:
        return len(self.hot) > MOST_HOT and self.cold.has_room

    def seal(self) -> list[Command]:
        """Make one deadline's impressions cold: the earliest of those that have many. Returns its segment's writes."""
        sizes = self.hot.sizes()
        deadline = min(deadline for deadline, size in sizes.items() if 2 * size >= max(sizes.values()))
        return self.cold.add(deadline, sizes[deadline], self.hot.expire(deadline))
