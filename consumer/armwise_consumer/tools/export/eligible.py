"""Which arms each decision chose among. An impression lists them only where the request restricted them."""

from bisect import bisect_right
from collections.abc import Iterable
from functools import lru_cache

import msgspec
import numpy as np

from armwise.policies.rules import allowed
from armwise.schema.campaign import Campaign
from armwise.schema.events import UNREADABLE, Impression, encode

_read_arms = msgspec.json.Decoder(list[str]).decode


class EligibleArms:
    """Follows one campaign's settings and arms along the log."""

    def __init__(self) -> None:
        self._changed_at: list[int] = []  # log times
        self._settings = [Campaign()]  # before the first change, and after each
        self._seen: dict[str, None] = {}
        self._among = lru_cache(maxsize=256)(self._work_out)

    def steer(self, settings: Campaign, arms: Iterable[str], log_time: int) -> None:
        """Take note of the campaign as a control record has left it."""
        if settings != self._settings[-1]:
            self._changed_at.append(log_time)
            self._settings.append(settings)
        self._seen = dict.fromkeys(arms)
        self._among.cache_clear()

    def of(self, event: Impression, ts: int, *, is_fallback: bool) -> str:
        """A JSON list, which always has the impression's own arm."""
        if is_fallback:
            return encode([event.arm]).decode()
        if event.arm not in self._seen:
            self._seen[event.arm] = None
            self._among.cache_clear()
        # An impression can reach the log well after its decision, so its own time says which settings held. One from
        # before the first settings is a backfill or a replay, and there only its place in the log can tell.
        version = bisect_right(self._changed_at, ts) or len(self._changed_at)
        return self._among(version, event.arm, bytes(event.eligible), bytes(event.above))

    def _work_out(self, version: int, arm: str, eligible: bytes, above: bytes) -> str:
        """If those settings rule the arm out, the client had the next ones already, or still had the last."""
        listed, placed = _arms_in(eligible), set(_arms_in(above))
        nearby = [self._settings[v] for v in (version, version + 1, version - 1) if 0 < v < len(self._settings)]
        found = [self._candidates(settings, listed, placed) for settings in nearby or self._settings[:1]]
        return encode(next((arms for arms in found if arm in arms), [*found[0], arm])).decode()

    def _candidates(self, settings: Campaign, listed: list[str], placed: set[str]) -> list[str]:
        arms = [arm for arm in dict.fromkeys(listed or settings.arms or self._seen) if arm not in placed]
        live, pinned = np.array(settings.live(arms), np.bool_), np.array([a == settings.pin for a in arms], np.bool_)
        return [arms[index] for index in np.flatnonzero(allowed(live, pinned, np.array([len(arms)])))]


def _arms_in(field: bytes) -> list[str]:
    try:
        return _read_arms(field)
    except UNREADABLE:
        return []
