"""Which models a consumer fits next, and how much of its time that may take."""

import heapq
import time
from collections.abc import Iterable, Sequence

from armwise_consumer.publish.fitting import fit
from armwise_consumer.publish.models import Models, Stale

_TURN_EVERY_S = 0.25
_MODELS_PER_S = 250  # over all consumers; this bounds what each client draws from Redis
_FAST_WITHIN_S, _WITHIN_S = 0.5, 30.0  # when a stale model is due, if its campaign is changing fast and if it is not

# Shares of the consumer's time. The last applies to models that are missing, or are stale for longer than `_WITHIN_S`.
_SHARE_WHEN_BEHIND, _SHARE, _SHARE_WHEN_OVERDUE = 0.03, 0.15, 0.6
_LONGEST_SAVING_S = 2.0  # an allowance that goes unused is saved up for this long


class _Allowance:
    """Grows at some rate a second. Spending may overdraw it."""

    def __init__(self) -> None:
        self.left = 0.0

    def grow(self, rate: float, seconds: float) -> None:
        self.left = min(self.left + rate * seconds, rate * min(max(seconds, _TURN_EVERY_S), _LONGEST_SAVING_S))


class FitSchedule:
    def __init__(self, homes: int) -> None:
        self._homes = homes
        self._turn_at = time.monotonic()
        self._seconds, self._overdue_seconds, self._models = _Allowance(), _Allowance(), _Allowance()
        self._seconds_each = 0.001  # to fit one campaign, as last measured

    def take_turn(self, partitions: Sequence[Models], *, behind: bool, at_once: bool = False) -> set[Models]:
        """Fit the models that are due soonest, as far as the allowances go. Returns the partitions that got any."""
        now = time.monotonic()
        if (passed := _LONGEST_SAVING_S if at_once else now - self._turn_at) < _TURN_EVERY_S:
            return set()
        self._turn_at = now
        self._seconds.grow(_SHARE_WHEN_BEHIND if behind else _SHARE, passed)
        self._overdue_seconds.grow(_SHARE_WHEN_OVERDUE, passed)
        self._models.grow(_MODELS_PER_S * min(len(partitions) / self._homes, 1), passed)

        chosen = self._choose(partitions, now)
        if chosen:
            refit(chosen)
            took = time.monotonic() - now
            self._seconds_each = took / len(chosen)
            self._seconds.left = max(self._seconds.left - took, -_LONGEST_SAVING_S * _SHARE)
            self._overdue_seconds.left -= took
            self._models.left -= sum(not stale.missing for _, stale in chosen)
        return {models for models, _ in chosen}

    def _choose(self, partitions: Iterable[Models], now: float) -> list[tuple[Models, Stale]]:
        def affordable(allowance: _Allowance) -> int:
            return int(allowance.left / self._seconds_each) + 1 if allowance.left > 0 else 0

        waiting = [(models, stale) for models in partitions for stale in models.stale.values()]
        missing = [item for item in waiting if item[1].missing][: affordable(self._overdue_seconds)]
        overdue = sum(not stale.missing and now - stale.since > _WITHIN_S for _, stale in waiting)
        count = max(affordable(self._seconds), min(overdue, affordable(self._overdue_seconds) - len(missing)))
        count = min(count, int(self._models.left + 1))
        return missing + heapq.nsmallest(count, (item for item in waiting if not item[1].missing), key=_due)


def refit(chosen: Sequence[tuple[Models, Stale]]) -> None:
    """Fit these campaigns together, whichever partitions they are on."""
    campaigns = [models.stored(stale.name) for models, stale in chosen]
    for (models, stale), fitted in zip(chosen, fit(campaigns), strict=True):
        models.put(stale.name, fitted)


def _due(item: tuple[Models, Stale]) -> float:
    _, stale = item
    return stale.since + (_FAST_WITHIN_S if stale.changing_fast else _WITHIN_S)
