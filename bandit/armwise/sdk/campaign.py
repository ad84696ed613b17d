"""A campaign as a client knows it, and what it keeps of a request's context."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

from armwise.arrays import Ints
from armwise.policies.policy import LocalPolicy, Values
from armwise.schema.context import MISSING
from armwise.sdk.context import as_mapping, checked_context, distinct_contexts
from armwise.sdk.memory import Memory

# What is logged of a context (None for a campaign without features), and what the policy needs to know of it.
ReadContext = tuple[dict[str, str] | None, Values]

_ALL_MISSING = repeat(MISSING)


class ReadContexts(NamedTuple):
    distinct: list[ReadContext]
    places: Ints  # for each decision, the place of its context in `distinct`


@dataclass(slots=True)
class LocalCampaign:
    """What all of a campaign's sets of candidates share."""

    name: str
    policy: LocalPolicy
    memory: Memory
    pin: str | None = None
    min_share: float = 0.0
    holdout: float = 0.0
    features: tuple[str, ...] | None = None  # None for a fallback, which ignores any context without a warning

    def read_context(self, context: object) -> ReadContext:
        """Check the declared features, and warn of any others."""
        given = as_mapping(context)
        declared = checked_context(given, self.features or ())
        if len(declared) < len(given):
            self._warn_of_undeclared(given)
        return self._with_values(declared)

    def read_contexts(self, contexts: object, count: int) -> ReadContexts:
        """The same for `count` decisions."""
        given = as_mapping(contexts)
        distinct, places = distinct_contexts(given, self.features or (), count)
        self._warn_of_undeclared(given)
        return ReadContexts(list(map(self._with_values, distinct)), places)

    def _with_values(self, declared: dict[str, str]) -> ReadContext:
        if not self.features:
            return None, ()
        return declared, self.policy.relevant(map(declared.get, self.features, _ALL_MISSING))

    def _warn_of_undeclared(self, context: Mapping[str, object]) -> None:
        if self.features is not None:
            for feature in context:
                if feature not in self.features:
                    self.memory.warn_of_undeclared(self.name, feature)
