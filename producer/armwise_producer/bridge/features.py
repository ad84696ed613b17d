"""Keeps out of the events topic any context that a campaign has not declared as a feature."""

import logging
import time
from collections.abc import Callable, Collection, Mapping

import msgspec

from armwise.schema.events import ABSENT, Impression, decode, encode

logger = logging.getLogger(__name__)

FeatureLookup = Callable[[Collection[str]], Mapping[str, Collection[str]]]  # answers for the campaigns that exist

_FRESH_SECONDS = 2.0


class FeatureFilter:
    def __init__(self, mapped: Collection[str], look_up: FeatureLookup) -> None:
        """`mapped` are the features that the bridge file maps."""
        self._mapped, self._look_up = frozenset(mapped), look_up
        self._declared: dict[str, Collection[str]] = {}  # outlasts a Redis that is emptied and rebuilt
        self._fresh: set[str] = set()
        self._fresh_since = time.monotonic()
        self._warned: set[str] = set()

    def apply(self, lines: dict[str, list[bytes]]) -> None:
        """Remove undeclared features from each campaign's events. Raises `Unavailable` while Redis is away.

        A campaign that Redis does not have keeps all that the file maps, as Redis may be in the middle of a rebuild.
        """
        if not self._mapped:
            return
        self._refresh(lines.keys())
        for campaign, events in lines.items():
            if undeclared := self._mapped.difference(self._declared.get(campaign, self._mapped)):
                for feature in sorted(undeclared - self._warned):
                    logger.warning("%r is left out where it is not a campaign's feature, as in %r", feature, campaign)
                self._warned |= undeclared
                events[:] = [_without(undeclared, line) for line in events]

    def _refresh(self, campaigns: Collection[str]) -> None:
        if time.monotonic() - self._fresh_since > _FRESH_SECONDS:
            self._fresh, self._fresh_since = set(), time.monotonic()
        if stale := set(campaigns) - self._fresh:
            self._declared |= self._look_up(stale)
            self._fresh |= stale


def _without(features: Collection[str], line: bytes) -> bytes:
    event = decode(line)
    if not (isinstance(event, Impression) and event.context):
        return line
    kept = {name: value for name, value in msgspec.json.decode(event.context).items() if name not in features}
    event.context = msgspec.Raw(encode(kept)) if kept else ABSENT
    return encode(event)
