"""The arms that one request may be given, and their distribution for each context and set of bids."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property, partial
from itertools import compress

import numpy as np
from msgspec import Raw

from armwise.policies import rules
from armwise.policies.policy import Chances, Values
from armwise.policies.uniform import LocalUniform
from armwise.schema.events import ABSENT
from armwise.sdk.campaign import LocalCampaign
from armwise.sdk.checks import Bids
from armwise.sdk.distribution import ArmDistribution, Distribution, MovingDistribution
from armwise.sdk.memory import BoundedCache, Memory


class CandidateSet:
    """Safe across threads: two that miss a cache at once put equal things in it."""

    def __init__(
        self, campaign: LocalCampaign, live: tuple[str, ...], eligible: tuple[str, ...] | None, logged: Raw = ABSENT
    ) -> None:
        """`live` has the arms before any pin is applied. `eligible` goes into decisions, and `logged` is its JSON."""
        self.campaign, self.eligible, self.logged_eligible = campaign, eligible, logged
        self.arms = self._live = live
        if campaign.pin is not None:
            pinned = np.array([arm == campaign.pin for arm in live])
            self.arms = tuple(compress(live, rules.allowed(np.ones_like(pinned), pinned, np.array([len(live)]))))
        self.holdout = 0.0 if self.arms == (campaign.pin,) else campaign.holdout
        self.is_fallback = False
        self.even = 1 / len(self.arms)
        self.cached: BoundedCache[Values, Distribution] = BoundedCache()  # for requests without bids
        self._prepared: BoundedCache[Values, Chances] = BoundedCache()  # for those with bids

    def distribution(self, values: Values, bids: Bids | None) -> Distribution:
        memory, count = self.campaign.memory, len(self.arms)
        if bids is None or self.is_fallback:
            return self.cached.get(values) or memory.cache(
                self.cached, values, self._distribution(self._prepare(values), None), count
            )
        chances = self._prepared.get(values) or memory.cache(self._prepared, values, self._prepare(values), count)
        return self._distribution(chances, [bids[arm] for arm in self.arms])

    def without(self, arm: str) -> "CandidateSet | None":
        """The candidates for the next slot of a slate, if there are any."""
        if cached := self._next_slots.get(arm):
            return cached
        if not (left := tuple(other for other in self._live if other != arm)):
            return None
        candidates = CandidateSet(self.campaign, left, self.eligible, self.logged_eligible)
        return self.campaign.memory.cache(self._next_slots, arm, candidates, len(left))

    @cached_property
    def _next_slots(self) -> BoundedCache[str, "CandidateSet"]:
        return BoundedCache()

    def _prepare(self, values: Values) -> Chances:
        """The policy's chances, with each arm raised to the campaign's `min_share`."""
        policy = self.campaign.policy
        with self.campaign.memory.lock if policy.counts_choices else nullcontext():
            chances = policy.among(self.arms, values)
        if not self.campaign.min_share:
            return chances
        size, min_share = np.array([len(self.arms)]), np.array([self.campaign.min_share])

        def floored(bids: Sequence[float] | None) -> list[float]:
            weights = chances(bids)
            raised: list[float] = rules.with_floor(np.divide(weights, sum(weights)), size, min_share).tolist()
            return raised

        return floored

    def _distribution(self, chances: Chances, bids: list[float] | None) -> Distribution:
        campaign = self.campaign
        if campaign.policy.counts_choices:
            return MovingDistribution(self.arms, partial(chances, bids), campaign.policy, campaign.memory)
        return ArmDistribution(self.arms, chances(bids))


def fallback_to(arm: str, campaign: str, memory: Memory) -> CandidateSet:
    """The caller's own arm. No policy chose it, so it has no propensity."""
    candidates = CandidateSet(LocalCampaign(campaign, LocalUniform(), memory), (arm,), None)
    candidates.is_fallback = True
    return candidates
