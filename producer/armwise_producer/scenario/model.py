"""What a scenario file holds. Times are in seconds."""

import math
from typing import Annotated, Self

from pydantic import Field, model_validator

from armwise.config.validation import did_you_mean
from armwise.schema.campaign import Goal, Name, Share
from armwise.schema.limits import MAX_ARMS, MAX_CONTEXTS, MAX_FEATURE_VALUES, MAX_FEATURES, MAX_POSITION
from armwise_producer.scenario.parts import (
    Bots,
    Conversions,
    Cycle,
    Delays,
    Factor,
    Fatigue,
    FeatureValue,
    Moment,
    Part,
    Period,
    Shock,
    Span,
)

MAX_IMPRESSIONS = 10**12
MAX_REFRESHES = 100_000
MAX_TOTAL_ARMS = 100_000  # here and below, an arm counts once for each segment and slot
MAX_ARM_REFRESHES = 200_000_000
MAX_SLATE_OFFERS = 10_000_000  # in one refresh: the arms offered for the last slot, after each distinct beginning
MAX_CLICKS = 30_000_000  # each is drawn by itself

Money = Annotated[float, Field(ge=1e-6, le=1e6)]
Shocks = Annotated[tuple[Shock, ...], Field(max_length=50)]
FeatureValues = Annotated[dict[Name, FeatureValue], Field(min_length=1, max_length=MAX_FEATURE_VALUES)]


class Arm(Period):
    ctr: Share
    name: Name | None = None
    delay_scale: float = Field(1, ge=1e-6, le=1e6)
    shocks: Shocks = ()
    fatigue: Fatigue | None = None
    appeal: dict[Name, dict[Name, Factor]] = Field({})  # by feature and value: a factor on its click rate
    only: dict[Name, list[Name]] = Field({})  # by feature: the values for which it is eligible
    bid: Money | None = None
    conversion_rate: Share = 0  # of its users' clicks
    order_value: Money | None = None  # the mean
    bots: Bots | None = None


class Arms(Part):
    arms: list[Arm] = Field(min_length=1, max_length=MAX_ARMS)


class Scenario(Part):
    duration_s: Span
    impressions: int = Field(ge=1, le=MAX_IMPRESSIONS)  # for each campaign and slot, evenly spaced
    refresh_s: Span  # how often the policy sees new state
    window_s: Span
    delay: Delays | None = None  # a delay over the window is drawn again
    click_batch_s: Span | None = None
    click_outage_s: tuple[Moment, Moment] | None = None
    cycle: Cycle | None = None
    shocks: Shocks = ()
    features: dict[Name, FeatureValues] = Field({}, max_length=MAX_FEATURES)
    undeclared: tuple[Name, ...] = ()  # the features that policies are not told
    slots: list[Share] = Field([1.0], min_length=1, max_length=MAX_POSITION)  # what each multiplies click rates by
    goal: Goal = "clicks"
    conversions: Conversions = Conversions()
    campaigns: list[Arms] = Field(min_length=1)

    @property
    def arms(self) -> list[Arm]:
        return [arm for campaign in self.campaigns for arm in campaign.arms]

    @property
    def refreshes(self) -> int:
        return min(math.ceil(self.duration_s / self.refresh_s), self.impressions)

    @property
    def contexts(self) -> int:
        return math.prod(map(len, self.features.values())) * len(self.slots)

    @property
    def is_plain(self) -> bool:
        """Whether each arm has one fixed click rate, and all clicks are real and worth the same."""
        varies = self.cycle or self.shocks or self.contexts > 1 or self.goal != "clicks"
        return not (varies or any(arm.shocks or arm.fatigue or arm.bid or arm.bots for arm in self.arms))

    @property
    def most_runs(self) -> int:
        """How many times over the campaigns can be simulated within the limits."""
        arms = len(self.arms) * self.contexts
        by_arms = MAX_TOTAL_ARMS / arms, MAX_ARM_REFRESHES / arms / self.refreshes
        return int(min(*by_arms, MAX_CLICKS / self._clicks, MAX_SLATE_OFFERS / self._slate_offers))

    def highest_rate(self, arm: Arm) -> float:
        """A bound on the arm's click rate at any time and in any context, with bots' clicks."""
        rate = arm.ctr * (1 + self.cycle.swing if self.cycle else 1)
        for feature, values in self.features.items():
            rate *= max(value.factor * arm.appeal.get(feature, {}).get(name, 1) for name, value in values.items())
        highest = rate
        for shock in sorted([*self.shocks, *arm.shocks], key=lambda shock: shock.at_s):
            highest = max(highest, rate := rate * shock.factor)
        return min(highest + (arm.bots.share if arm.bots else 0), 1)

    @property
    def _slate_offers(self) -> int:
        requests, slots = math.ceil(self.impressions / self.refreshes), len(self.slots)
        sizes = [len(campaign.arms) for campaign in self.campaigns]
        return sum(
            arms * min(requests, self.contexts // slots * math.perm(arms, min(slots - 1, arms))) for arms in sizes
        )

    @property
    def _clicks(self) -> float:
        rates = sum(max(map(self.highest_rate, campaign.arms)) for campaign in self.campaigns)
        return max(self.impressions * len(self.slots) * rates, 1)

    @model_validator(mode="after")
    def _check_times(self) -> Self:
        if self.click_outage_s and self.click_outage_s[0] >= self.click_outage_s[1]:
            raise ValueError("click_outage_s is [from, to]; the second must come after the first")
        if self.delay and not self.delay.can_come_within(self.window_s / max(arm.delay_scale for arm in self.arms)):
            raise ValueError("no click would come within window_s; lengthen it, or shorten the delay")
        if self.conversions.delay and not self.conversions.delay.can_come_within(self.conversions.window_s):
            raise ValueError("no conversion would come within conversions.window_s; lengthen it, or shorten the delay")
        return self

    @model_validator(mode="after")
    def _check_contexts(self) -> Self:
        if self.slots != sorted(self.slots, reverse=True):
            raise ValueError("slots has each slot's share of attention; list the best slot first")
        for feature in self.undeclared:
            _check_known(feature, list(self.features), "the scenario's features")
        for arm in self.arms:
            for feature, values in [*arm.appeal.items(), *arm.only.items()]:
                _check_known(feature, list(self.features), "the scenario's features")
                for value in values:
                    _check_known(value, list(self.features[feature]), f"the values of {feature!r}")
        return self

    @model_validator(mode="after")
    def _check_money(self) -> Self:
        arms = self.arms
        if len({arm.bid is None for arm in arms}) > 1:
            raise ValueError("some arms have a bid and some have none; give each a bid")
        if self.goal != "clicks" and not any(arm.conversion_rate for arm in arms):
            raise ValueError(f"the goal is {self.goal}, but no arm has a conversion_rate")
        if self.goal == "revenue" and any(arm.conversion_rate and not arm.order_value for arm in arms):
            raise ValueError("the goal is revenue, so each arm with a conversion_rate needs an order_value")
        return self

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.refreshes > MAX_REFRESHES:
            raise ValueError(f"{self.refreshes:,} refreshes are over the limit of {MAX_REFRESHES:,}; raise refresh_s")
        if self.contexts >= MAX_CONTEXTS:
            raise ValueError(f"the features' values and the slots must make under {MAX_CONTEXTS:,} combinations")
        if self._clicks > MAX_CLICKS:
            raise ValueError(f"could earn over the limit of {MAX_CLICKS:,} clicks; use fewer impressions or campaigns")
        if self._slate_offers > MAX_SLATE_OFFERS:
            raise ValueError(
                "too many different slates could be shown in one refresh; lower refresh_s, or use fewer slots"
            )
        if not self.most_runs:
            raise ValueError(
                f"over the limit of {MAX_TOTAL_ARMS:,} arms times segments and slots, or of {MAX_ARM_REFRESHES:,} of "
                "those times refreshes; use fewer campaigns or values, or raise refresh_s"
            )
        return self


def _check_known(name: str, known: list[str], what: str) -> None:
    if name not in known:
        raise ValueError(f"{name!r} is not one of {what}; {did_you_mean(name, known) or 'add it under features'}")
