"""The arms that one request may be given, and the draw among them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
from msgspec import Raw

from armwise.arrays import Bools, Floats, Ints
from armwise.policies import rules
from armwise.policies.policy import Chances, LocalPolicy, Values
from armwise.policies.uniform import LocalUniform
from armwise.schema.context import MISSING
from armwise.schema.events import ABSENT
from armwise.sdk.checks import Bids, checked_name
from armwise.sdk.distribution import ArmDistribution
from armwise.sdk.memory import Cache, Draw, Memory


@dataclass(slots=True)
class LocalCampaign:
    """What all of a campaign's sets of candidates share."""

    name: str
    policy: LocalPolicy
    memory: Memory
    pin: str | None = None
    min_share: float = 0.0
    holdout: float = 0.0
    features: tuple[str, ...] | None = None  # None for a fallback, which logs no context

    def declared(self, context: dict[str, str]) -> dict[str, str] | None:
        """The part of a checked context that may be logged, or None if the campaign has no features."""
        if self.features is None:
            return None
        kept = {feature: context[feature] for feature in self.features if feature in context}
        if len(kept) < len(context):
            for feature in context.keys() - kept.keys():
                self.memory.warn_of_undeclared(self.name, checked_name(feature, "a feature's name"))
        return kept if self.features else None

    def values(self, context: dict[str, str]) -> Values:
        """What the policy needs to know of a context."""
        return self.policy.relevant([context.get(feature, MISSING) for feature in self.features or ()])


class CandidateSet:
    """Safe across threads: two that miss a cache at once put equal things in it."""

    is_fallback = False

    def __init__(
        self, campaign: LocalCampaign, live: tuple[str, ...], eligible: tuple[str, ...] | None, logged: Raw = ABSENT
    ) -> None:
        """`live` is the arms before the pin is applied. `eligible` is for decisions, and `logged` for impressions."""
        self.campaign, self.eligible, self.logged_eligible = campaign, eligible, logged
        self.arms = self._live = live
        if campaign.pin is not None:
            pinned = np.array([arm == campaign.pin for arm in live])
            self.arms = tuple(compress(live, rules.allowed(np.ones_like(pinned), pinned, np.array([len(live)]))))
        self.holdout = 0.0 if self.arms == (campaign.pin,) else campaign.holdout
        self.even = 1 / len(self.arms)
        self._prepared: Cache[Values, Chances] = Cache()
        self._without_bids: Cache[Values, ArmDistribution] = Cache()

    def draw(self, point: float, holdout: float, values: Values, bids: Bids | None, ts: int) -> Draw:
        """Draw an arm with a number in [0, 1), of which those below `holdout` split the arms evenly."""
        distribution = (bids is None and self._without_bids.get(values)) or self.distribution(values, bids)
        place = distribution.place(point, holdout)
        return self.arms[place], distribution.chances[place], point < holdout

    def draw_many(self, points: Floats, values: Values, bids: Bids | None, ts: int) -> tuple[Ints, Floats, Bools]:
        """What `draw` gives for each point, with an arm's place for the arm. `ts` is the latest of their times."""
        distribution = self.distribution(values, bids)
        places = distribution.places(points, self.holdout)
        return places, np.array(distribution.chances)[places], points < self.holdout

    def distribution(self, values: Values, bids: Bids | None) -> ArmDistribution:
        if bids is not None:
            return self._with_floor(self._chances(values)([bids[arm] for arm in self.arms]))
        if cached := self._without_bids.get(values):
            return cached
        distribution = self._with_floor(self.campaign.policy.among(self.arms, values)(None))
        return self.campaign.memory.cache(self._without_bids, values, distribution, len(self.arms))

    def without(self, arm: str) -> "CandidateSet | None":
        """The candidates for the next slot of a slate, if there are any."""
        if cached := self._next_slots.get(arm):
            return cached
        if not (left := tuple(other for other in self._live if other != arm)):
            return None
        candidates = type(self)(self.campaign, left, self.eligible, self.logged_eligible)
        return self.campaign.memory.cache(self._next_slots, arm, candidates, len(left))

    @cached_property
    def _next_slots(self) -> Cache[str, "CandidateSet"]:
        return Cache()

    def _chances(self, values: Values) -> Chances:
        campaign = self.campaign
        return self._prepared.get(values) or campaign.memory.cache(
            self._prepared, values, campaign.policy.among(self.arms, values), len(self.arms)
        )

    def _with_floor(self, chances: list[float]) -> ArmDistribution:
        if min_share := self.campaign.min_share:
            chances = rules.with_floor(np.array(chances), np.array([len(chances)]), np.array([min_share])).tolist()
        return ArmDistribution(chances)


class CountingCandidateSet(CandidateSet):
    """For a policy that counts its choices. Its chances move with each, so a retry's answer has to be remembered."""

    def draw(self, point: float, holdout: float, values: Values, bids: Bids | None, ts: int) -> Draw:
        memory = self.campaign.memory
        with memory.lock:
            draw = memory.draws.get(point)
            if draw is None or draw[0] not in self._places:
                draw = super().draw(point, holdout, values, bids, ts)
                self.campaign.policy.chose(draw[0], ts)
                memory.remember(point, draw)
        return draw

    def draw_many(self, points: Floats, values: Values, bids: Bids | None, ts: int) -> tuple[Ints, Floats, Bools]:
        draws = [self.draw(point, self.holdout, values, bids, ts) for point in points.tolist()]
        places = np.array([self._places[arm] for arm, _, _ in draws], np.int64)
        return places, np.array([chance for _, chance, _ in draws]), np.array([held for _, _, held in draws], np.bool_)

    def distribution(self, values: Values, bids: Bids | None) -> ArmDistribution:
        return self._with_floor(self._chances(values)(None if bids is None else [bids[arm] for arm in self.arms]))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {arm: place for place, arm in enumerate(self.arms)}


class Fallback(CandidateSet):
    """The caller's own arm. No policy chose it, so it has no propensity."""

    is_fallback = True

    def __init__(self, campaign: str, arm: str, memory: Memory) -> None:
        super().__init__(LocalCampaign(campaign, LocalUniform(), memory), (arm,), None)

    def distribution(self, values: Values, bids: Bids | None) -> ArmDistribution:
        return super().distribution(values, None)
