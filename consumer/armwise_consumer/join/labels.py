"""From the names in events to numbers. This is the join's one Python step for each event, so it is all lookups."""

from collections.abc import Callable
from typing import Any

import numpy as np

from armwise.arrays import Ints
from armwise.errors import ArmwiseError
from armwise.schema.context import read_eligible_set, read_position, read_values
from armwise.schema.events import Event, Impression
from armwise.storage.cells import NO_ARM, PLAIN_CONTEXT, Source, cell
from armwise_consumer.join.registry import NO_CAMPAIGN, CampaignRegistry

REFUSED = -(2**63)  # an impression past a limit on campaigns or arms

_MOST_CACHED = 250_000
_LONGEST_CACHED = 1024  # bytes of context and eligible arms


class _Cache(dict[Any, int]):
    """`look_up` gives a label's number, and whether that will hold until the cache is cleared."""

    def __init__(self, look_up: Callable[[Any], tuple[int, bool]]) -> None:
        self._look_up = look_up

    def __missing__(self, label: Any) -> int:
        number, lasts = self._look_up(label)
        if lasts:
            if len(self) >= _MOST_CACHED:
                self.clear()
            self[label] = number
        return number


class Labels:
    """Starts the campaigns, arms and contexts that impressions name."""

    def __init__(self, registry: CampaignRegistry) -> None:
        self._registry = registry
        self._campaigns, self._arms, self._contexts = _Cache(self._campaign), _Cache(self._arm), _Cache(self._context)

    def numbers(self, events: list[Event]) -> Ints:
        """For an impression, its cell with its campaign's row in place of the generation. For any other, `~row`."""
        campaigns, arms, in_context = self._campaigns, self._arms, self._in_context
        numbers = [
            campaigns[event.campaign]
            if type(event) is not Impression
            else in_context(event)
            if event.context or event.position or event.eligible or event.fallback
            else arms[event.campaign, event.arm, event.holdout]
            for event in events
        ]
        return np.fromiter(numbers, np.int64, len(events))

    def forget(self) -> None:
        """Call this when a number may no longer hold."""
        for cache in (self._campaigns, self._arms, self._contexts):
            cache.clear()

    def _in_context(self, event: Impression) -> int:
        if event.fallback and bytes(event.fallback) == b"true":
            return cell(self._registry.row_of(event.campaign), NO_ARM, PLAIN_CONTEXT, Source.FALLBACK)
        arm = self._arms[event.campaign, event.arm, event.holdout]
        if arm <= 0 or not (event.context or event.position or event.eligible):
            return arm
        return arm | self._contexts[event.campaign, bytes(event.context), bytes(event.position), bytes(event.eligible)]

    def _campaign(self, name: str) -> tuple[int, bool]:
        row = self._registry.row_of(name)
        return ~row, row != NO_CAMPAIGN

    def _arm(self, label: tuple[str, str, bool | None]) -> tuple[int, bool]:
        name, arm, holdout = label
        if name in self._registry.deleted:
            return cell(NO_CAMPAIGN, NO_ARM, PLAIN_CONTEXT, Source.POLICY), False
        try:
            self._registry.admit(name, declared=False)
            campaign = self._registry.admit(name, [arm], declared=False)
        except ArmwiseError:
            return REFUSED, False
        return cell(campaign.row, campaign.arms[arm], PLAIN_CONTEXT, Source.HOLDOUT if holdout else Source.POLICY), True

    def _context(self, label: tuple[str, bytes, bytes, bytes]) -> tuple[int, bool]:
        name, context, position, eligible = label
        campaign = self._registry.by_name[name]
        features = campaign.settings.features
        values = zip(features, read_values(context, features), strict=True)
        number = self._registry.context_number(campaign, read_position(position), read_eligible_set(eligible), values)
        return cell(0, 0, number, 0), len(context) + len(position) + len(eligible) <= _LONGEST_CACHED
