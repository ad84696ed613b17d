"""A campaign's settings, and how a record in the log changes them."""

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from armwise.config.durations import Duration, Period
from armwise.config.validation import as_keyword, as_share, validated
from armwise.schema.events import Configure
from armwise.schema.limits import MAX_ARMS, MAX_FEATURES, MAX_NAME_LENGTH

PolicyName = Literal["delayed-thompson", "thompson", "ucb", "uniform"]
POLICIES: tuple[PolicyName, ...] = get_args(PolicyName)
Goal = Literal["clicks", "conversions", "revenue"]
GOALS: tuple[Goal, ...] = get_args(Goal)

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
Names = Annotated[tuple[Name, ...], Field(max_length=MAX_ARMS, fail_fast=True)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(as_share)]
PriorWeight = Annotated[float, Field(ge=0.01, le=1e12)]


class Campaign(BaseModel):
    """Everything that an operator decides about a campaign."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    policy: Annotated[PolicyName, BeforeValidator(as_keyword)] = "delayed-thompson"
    arms: Names = Field((), description="The arms that may be chosen. With none declared, every arm seen may be.")
    paused: Names = Field((), description="Arms that are counted but not chosen.")
    pin: Name | None = Field(None, description="The arm that gets all traffic.")
    stopped: bool = Field(False, description="Whether all choosing is stopped. Events still count.")
    features: tuple[Name, ...] = Field((), max_length=MAX_FEATURES, description="The context features to learn by.")
    goal: Annotated[Goal, BeforeValidator(as_keyword)] = Field(
        "clicks", description="What to earn most of: clicks, conversions or revenue."
    )
    window: Period = Field(timedelta(hours=1), description="How long after its impression a click still counts.")
    conversion_window: Period = Field(
        timedelta(days=7), description="How long after its impression a conversion or a retraction still counts."
    )
    keep: Duration = Field(timedelta(hours=24), description="How long past the window an event waits for its match.")
    click_lag: Duration = Field(timedelta(0), description="How far the slowest click feed runs behind the fastest.")
    half_life: Period | None = Field(None, description="The age at which an impression and its click weigh half.")
    prior: tuple[PriorWeight, PriorWeight] | None = Field(None, description="Alpha and beta of each arm's prior.")
    min_share: Share = Field(0.0, description="The least share of traffic that each live arm gets.")
    holdout: Share = Field(0.0, description="The share of traffic that is split evenly, to measure lift against.")

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for kind, names in (("arm", self.arms), ("feature", self.features)):
            if repeated := [name for name, times in Counter(names).items() if times > 1]:
                raise ValueError(f"{kind} {repeated[0]!r} is listed twice")
        if "position" in self.features:
            raise ValueError("'position' is the slot of a slate, and is always learned; give the feature another name")
        if self.arms and (unknown := {*self.paused, self.pin} - {*self.arms, None}):
            raise ValueError(f"{min(map(str, unknown))!r} is not one of the campaign's arms")
        if self.pin in self.paused:
            raise ValueError(f"arm {self.pin!r} cannot be both pinned and paused; unpin or resume it first")
        return self

    def live(self, arms: Sequence[str]) -> list[bool]:
        """Which of `arms` are declared, or need not be, and are not paused. The pin is a policy's business."""
        allowed = set(self.arms or arms).difference(self.paused)
        return [arm in allowed for arm in arms]

    def changed(self, change: Configure, seen: Sequence[str]) -> "Campaign":
        """The settings after `change`, or ArmwiseError.

        Adding to undeclared arms declares those `seen` too. An arm that is dropped takes its pause or pin with it.
        """
        where = f"campaign {change.campaign!r}"
        kept = dict(self)
        if declared := set(validated(Campaign, {"arms": change.set.get("arms", ())}, where).arms):
            kept["paused"] = [arm for arm in self.paused if arm in declared]
            kept["pin"] = self.pin if self.pin in declared else None
        new = validated(Campaign, kept | change.set, where)
        arms = dict.fromkeys([*(new.arms or seen), *change.add]) if change.add else new.arms
        resumed = set(change.resume)
        paused = [arm for arm in dict.fromkeys([*new.paused, *change.pause]) if arm not in resumed]
        return validated(Campaign, dict(new) | {"arms": tuple(arms), "paused": paused}, where)
