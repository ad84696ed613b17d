"""Gives a number to each distinct arm and context that events name, so that later stages can work on arrays."""

from array import array
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from armwise.arrays import Ints
from armwise.schema.events import ABSENT, Event, Impression
from armwise.storage.cells import Source
from armwise.storage.log import home_of

CONTEXT_SHIFT = 32

_MOST_BYTES = 32 << 20
_LABEL_BYTES = 250  # what a label takes in memory, beside its text


class ArmLabel(NamedTuple):
    campaign: str
    arm: str
    source: Source | None  # None for an outcome, which names no arm


class Labels:
    """A label's number is its index in `arms` or `contexts`. Both count from 1, and only ever grow.

    A context label is the JSON of an impression's `context`, `position` and `eligible`, a line each.
    """

    def __init__(self, homes: int) -> None:
        self.arms, self.contexts = [ArmLabel("", "", None)], [b""]
        self._homes, self._home_of_arm = homes, array("q", [0])
        # By campaign. An arm that the policy chose is found by its name alone, which is quicker than by a pair.
        self._arm_numbers: dict[str, dict[str | tuple[str, Source | None], int]] = defaultdict(dict)
        self._context_numbers: dict[bytes, int] = {}  # already shifted
        self._bytes = 0

    @property
    def is_full(self) -> bool:
        """Whether to start afresh before the next batch."""
        return self._bytes > _MOST_BYTES

    def of(self, events: list[Event]) -> list[int]:
        """For each event, `context << CONTEXT_SHIFT | arm`: its labels' numbers. The context is 0 if there is none.

        This runs for every event, so two usual cases are looked up in place: an impression that the policy chose,
        without a context and then with one. Any other event, or a label that is new, costs a call.
        """
        arms, contexts, join = self._arm_numbers, self._context_numbers, b"\n".join
        return [
            self._of_any(event)
            if type(event) is not Impression or event.holdout or event.fallback is not ABSENT
            else arms[event.campaign].get(event.arm) or self._of_any(event)
            if event.context is event.position is event.eligible is ABSENT
            else arm | context
            if (arm := arms[event.campaign].get(event.arm))
            and (context := contexts.get(join((event.context, event.position, event.eligible))))
            else self._of_any(event)
            for event in events
        ]

    def homes(self, arms: Ints) -> Ints:
        """The home partition of each of these arm labels."""
        return np.frombuffer(self._home_of_arm, np.int64)[arms]

    def in_campaign(self, name: str) -> list[int]:
        """The numbers of its arm labels."""
        return list(self._arm_numbers[name].values())

    def _of_any(self, event: Event) -> int:
        if type(event) is not Impression:
            return self._arm(event.campaign, "", None)
        if bytes(event.fallback) == b"true":
            return self._arm(event.campaign, "", Source.FALLBACK)
        arm = self._arm(event.campaign, event.arm, Source.HOLDOUT if event.holdout else Source.POLICY)
        parts = event.context, event.position, event.eligible
        return arm | self._context(b"\n".join(parts)) if any(parts) else arm

    def _arm(self, campaign: str, arm: str, source: Source | None) -> int:
        numbers, key = self._arm_numbers[campaign], arm if source is Source.POLICY else (arm, source)
        if key not in numbers:
            self._bytes += _LABEL_BYTES * (1 if numbers else 2) + len(campaign) + len(arm)
            numbers[key] = len(self.arms)
            self.arms.append(ArmLabel(campaign, arm, source))
            self._home_of_arm.append(home_of(campaign, self._homes))
        return numbers[key]

    def _context(self, text: bytes) -> int:
        if text not in self._context_numbers:
            self._bytes += _LABEL_BYTES + len(text)
            self._context_numbers[text] = len(self.contexts) << CONTEXT_SHIFT
            self.contexts.append(text)
        return self._context_numbers[text]
