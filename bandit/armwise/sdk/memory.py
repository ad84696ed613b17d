"""What a client remembers between calls, across all of its campaigns. Each part has a bound."""

import logging
import threading
from collections import OrderedDict, deque
from collections.abc import Hashable
from typing import Any, TypeVar
from weakref import ref

from armwise.schema.limits import MAX_NAME_LENGTH

CACHED_ARMS = 200_000  # summed over all that is cached for eligible sets and contexts; a few hundred bytes each
REMEMBERED_DRAWS = 50_000
_ENTRY_COST = 10  # an entry's fixed cost in memory, counted as this many arms
_MOST_WARNINGS = 1000

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")
Draw = tuple[str, float, bool]  # the arm, its chance outside the holdout, and whether this is holdout traffic

_logger = logging.getLogger("armwise")


class BoundedCache(dict[Key, Value]):
    """A dict that `Memory.cache` fills and evicts from. It is a subclass so that it can be weakly referenced."""


class Memory:
    def __init__(self) -> None:
        self.lock = threading.Lock()  # for `draws`, and for every policy that counts its choices
        self.draws: OrderedDict[float, Draw] = OrderedDict()  # those policies' latest draws by point, for retries
        self._cached: deque[tuple[ref[BoundedCache[Any, Any]], Hashable, int]] = deque()
        self._cached_arms = 0
        self._warned: set[tuple[str, str]] = set()

    def cache(self, cache: BoundedCache[Key, Value], key: Key, value: Value, arms: int) -> Value:
        """Store and return a value, and drop the oldest of any cache to make room.

        An empty key stands for a campaign's plain request, and stays for as long as its cache does.
        """
        cache[key] = value
        if key:
            self._cached.append((ref(cache), key, cost := arms + _ENTRY_COST))
            self._cached_arms += cost
        while self._cached_arms > CACHED_ARMS:
            try:
                owner, oldest, cost = self._cached.popleft()
            except IndexError:  # another thread has taken the last
                break
            self._cached_arms -= cost
            if alive := owner():
                alive.pop(oldest, None)
        return value

    def remember(self, point: float, draw: Draw) -> None:
        self.draws[point] = draw
        if len(self.draws) > REMEMBERED_DRAWS:
            self.draws.popitem(last=False)

    def warn_of_undeclared(self, campaign: str, feature: object) -> None:
        """Once for each campaign and feature."""
        feature = str(feature)[:MAX_NAME_LENGTH]
        if (campaign, feature) not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add((campaign, feature))
            _logger.warning(
                "armwise: campaign %r does not declare the feature %.100r, so it is left out; "
                "declare it with `armwise campaign set --features`",
                campaign,
                feature,
            )
