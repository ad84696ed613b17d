"""What the two readers share: `Subscription`'s bookkeeping, and the settings that must agree within a group.

A reader's own positions are the truth. Its client is only ever told where to start, and never resets by itself.
"""

import gc
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from armwise.arrays import Ints
from armwise.config.settings import Settings
from armwise.errors import ArmwiseError
from armwise.schema.events import now_ms
from armwise.storage.log import MAX_VALUE_BYTES, OVERSIZED, Records

SESSION_MS = 8000  # a member that dies keeps its partitions for this long
HEARTBEAT_MS = 150  # a member hears of a rebalance at its next heartbeat, and moving a partition takes two
METADATA_MS = 3000  # added partitions are noticed within this
FETCH_BYTES = 1 << 20  # as stored, so most often compressed; over a backlog one partition fills a fetch


class Reader(ABC):
    """A member of `group`; or, given a `partition`, a reader of that one alone, outside any group."""

    def __init__(self, settings: Settings, topic: str, group: str, partition: int | None = None) -> None:
        self._settings, self._topic, self._group = settings, topic, group
        self._owned: set[int] = set() if partition is None else {partition}
        self._positions: dict[int, int] = {}
        self._moved = False  # whether the client has yet to hear of a change to the positions
        self._rebalanced = False

    def poll(self, timeout: float) -> list[Records]:
        deadline = time.monotonic() + timeout
        self._rebalanced = False
        while True:
            with _collector_paused():
                found = self._fetch(max(deadline - time.monotonic(), 0))
            for records in found:
                _replace_oversized(records.values)
            self._positions |= {records.partition: records.next_offset for records in found}
            if found or self._rebalanced or time.monotonic() >= deadline:
                return found

    def assignment(self) -> set[int]:
        return set(self._owned)

    def unpositioned(self) -> set[int]:
        return self._owned - self._positions.keys()

    def seek(self, partition: int, offset: int) -> None:
        if partition in self._owned and self._positions.get(partition) != offset:
            self._positions[partition] = offset
            self._moved = True

    @abstractmethod
    def mark(self, offsets: Mapping[int, int]) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _fetch(self, timeout: float) -> list[Records]:
        """What follows the positions. It may come back empty before the timeout."""

    def _reassign(self, gained: Iterable[int] = (), lost: Iterable[int] = ()) -> None:
        gained, lost = set(gained), set(lost)
        self._owned = self._owned - lost | gained
        self._positions = {number: at for number, at in self._positions.items() if number not in gained | lost}
        self._moved = self._rebalanced = True

    def _unreadable(self, cause: str) -> ArmwiseError:
        return ArmwiseError(
            f"cannot read a batch of {self._topic} ({cause}); start again, and if it recurs, check the broker's disk "
            "and the producer's compression"
        )


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A fetch makes an object for each record and frees them all. Tracing them meanwhile adds a quarter to its cost."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _replace_oversized(values: list[bytes]) -> None:
    if max(map(len, values), default=0) > MAX_VALUE_BYTES:
        values[:] = [value if len(value) <= MAX_VALUE_BYTES else OVERSIZED for value in values]


def no_records(partition: int, next_offset: int) -> Records:
    return Records(partition, [], np.empty(0, np.int64), np.empty(0, np.int64), next_offset)


def capped(stamps: Ints, by_broker: Callable[[int], bool]) -> Ints:
    """Bring producers' stamps that lie in the future back to the present. The broker's stand as they are."""
    now = now_ms()
    for index in np.flatnonzero(stamps > now).tolist():
        if not by_broker(index):
            stamps[index] = now
    return stamps
