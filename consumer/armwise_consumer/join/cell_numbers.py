"""From a batch's labels to cells. This is where an impression starts the campaign, arm or context that it names."""

from functools import cache

import numpy as np

from armwise.arrays import Ints
from armwise.errors import ArmwiseError
from armwise.schema.context import read_eligible_set, read_position, read_values
from armwise.storage.cells import NO_ARM, PLAIN_CONTEXT, Source, cell, generation_of
from armwise_consumer.ingest.batch import Batch
from armwise_consumer.ingest.labels import ArmLabel, Labels
from armwise_consumer.join.registry import NO_CAMPAIGN, CampaignRegistry

REFUSED = -(2**63)  # an impression past a limit on campaigns or arms

_UNKNOWN = 2**63 - 1  # it also ends the list of pairs, so that a search never runs off the end
_ROW_SHIFT = 32  # in a pair
_MOST_PAIRS = 1_000_000


class CellNumbers:
    """Remembers what each label has been found to mean. A context label has a meaning for each campaign."""

    def __init__(self, registry: CampaignRegistry) -> None:
        self._registry = registry
        self.forget()

    def forget(self) -> None:
        """Call this when a label may have come to mean another cell."""
        self._labels: Labels | None = None
        self._arms = np.array([_UNKNOWN])  # by label
        # Pairs of a campaign's row and a context label, in order, and the context of each.
        self._pairs, self._contexts = np.array([_UNKNOWN]), np.array([PLAIN_CONTEXT])

    def of(self, batch: Batch) -> Ints:
        """For an impression, its cell with its campaign's row in place of the generation. For any other, `~row`."""
        if batch.labels is not self._labels or len(self._pairs) > _MOST_PAIRS:
            self.forget()
        self._labels = labels = batch.labels
        if (short := len(labels.arms) - len(self._arms)) > 0:
            self._arms = np.append(self._arms, np.full(max(short, len(self._arms)), _UNKNOWN))

        numbers = self._arms[batch.arms]
        unknown = np.flatnonzero(numbers == _UNKNOWN)
        numbers[unknown] = [self._arm(label, labels.arms[label]) for label in batch.arms[unknown].tolist()]
        # An impression that is refused, or is of a deleted campaign, starts no context.
        if len(placed := np.flatnonzero((batch.contexts > 0) & (numbers > 0))):
            rows = generation_of(numbers[placed])
            pairs = rows << _ROW_SHIFT | batch.contexts[placed]
            numbers[placed] |= cell(0, np.zeros_like(pairs), self._contexts_of(pairs, labels), 0)
        return numbers

    def _arm(self, number: int, label: ArmLabel) -> int:
        """What concerns a campaign that does not exist is not remembered, as the next impression may start it."""
        if (known := int(self._arms[number])) != _UNKNOWN:
            return known
        registry, (name, arm, source) = self._registry, label
        if source is None or source is Source.FALLBACK:
            row = registry.row_of(name)
            found = ~row if source is None else cell(row, NO_ARM, PLAIN_CONTEXT, source)
        elif name in registry.deleted:
            return cell(NO_CAMPAIGN, NO_ARM, PLAIN_CONTEXT, Source.POLICY)
        else:
            try:
                registry.admit(name, declared=False)
                campaign = registry.admit(name, [arm], declared=False)
            except ArmwiseError:
                return REFUSED
            row, found = campaign.row, cell(campaign.row, campaign.arms[arm], PLAIN_CONTEXT, source)
        if row != NO_CAMPAIGN:
            self._arms[number] = found
        return found

    def _contexts_of(self, pairs: Ints, labels: Labels) -> Ints:
        order = pairs.argsort()  # searching in order keeps to the cache
        places = np.empty_like(order)
        places[order] = self._pairs.searchsorted(pairs[order])
        contexts = self._contexts[places]
        if len(unknown := np.flatnonzero(self._pairs[places] != pairs)):
            new, firsts, which = np.unique(pairs[unknown], return_index=True, return_inverse=True)
            found, log_order = np.empty_like(new), firsts.argsort()
            found[log_order] = self._start_contexts(new[log_order].tolist(), labels)
            contexts[unknown] = found[which]
            at = places[unknown[firsts]]
            self._pairs, self._contexts = np.insert(self._pairs, at, new), np.insert(self._contexts, at, found)
        return contexts

    def _start_contexts(self, pairs: list[int], labels: Labels) -> list[int]:
        read, registry, numbers = cache(_read_context), self._registry, []
        for row, label in (divmod(pair, 1 << _ROW_SHIFT) for pair in pairs):
            campaign = registry.by_generation[registry.columns.generation.item(row)]
            numbers.append(registry.context_number(campaign, *read(labels.contexts[label], campaign.settings.features)))
        return numbers


def _read_context(label: bytes, features: tuple[str, ...]) -> tuple[int, int, list[tuple[str, str]]]:
    context, position, eligible = label.split(b"\n")
    values = list(zip(features, read_values(context, features), strict=True))
    return read_position(position), read_eligible_set(eligible), values
