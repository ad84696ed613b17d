"""What a scenario file holds. Times are in seconds."""

import math
from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator
from scipy.special import ndtr, ndtri

from armwise.arrays import Floats
from armwise.schema.campaign import Name, Share
from armwise.schema.limits import MAX_ARMS

MAX_IMPRESSIONS = 10**12
MAX_REFRESHES = 100_000
MAX_TOTAL_ARMS = 100_000
MAX_ARM_REFRESHES = 200_000_000
MAX_CLICKS = 30_000_000  # each is drawn by itself

_TEN_YEARS = 3650 * 86_400
Moment = Annotated[float, Field(ge=0, le=_TEN_YEARS)]
Span = Annotated[float, Field(ge=0.001, le=_TEN_YEARS)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Lognormal(_Part):
    median_s: Span
    sigma: float = Field(gt=0, le=10)


class Delays(_Part):
    """The time from an impression to its click."""

    lognormal: Lognormal | None = None
    quantiles: list[tuple[Share, Span]] | None = Field(None, min_length=2)  # interpolated in log seconds

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.lognormal is None) == (self.quantiles is None):
            raise ValueError("give either lognormal or quantiles")
        if any(p >= q or early > late for (p, early), (q, late) in pairwise(self.quantiles or ())):
            raise ValueError("quantiles are [probability, seconds] pairs; list them in rising order")
        return self

    def cdf(self, seconds: Floats) -> Floats:
        if self.lognormal:
            return ndtr(np.log(seconds / self.lognormal.median_s) / self.lognormal.sigma)
        shares, times = np.array(self.quantiles).T
        return np.asarray(np.interp(np.log(seconds), np.log(times), shares, left=0, right=1))

    def quantile(self, shares: Floats) -> Floats:
        if self.lognormal:
            return self.lognormal.median_s * np.exp(self.lognormal.sigma * ndtri(shares))
        known, times = np.array(self.quantiles).T
        return np.exp(np.interp(shares, known, np.log(times)))


class Arm(_Part):
    ctr: Share
    name: Name | None = None
    from_s: Moment = 0
    until_s: Moment = _TEN_YEARS
    delay_scale: float = Field(1, ge=1e-6, le=1e6)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.until_s <= self.from_s:
            raise ValueError("until_s must come after from_s")
        return self


class Arms(_Part):
    arms: list[Arm] = Field(min_length=1, max_length=MAX_ARMS)


class Scenario(_Part):
    duration_s: Span
    impressions: int = Field(ge=1, le=MAX_IMPRESSIONS)  # for each campaign, evenly spaced
    refresh_s: Span  # how often the policy sees new state
    window_s: Span
    delay: Delays | None = None  # a delay over the window is drawn again
    click_batch_s: Span | None = None
    click_outage_s: tuple[Moment, Moment] | None = None
    campaigns: list[Arms] = Field(min_length=1)

    @property
    def arms(self) -> list[Arm]:
        return [arm for campaign in self.campaigns for arm in campaign.arms]

    @property
    def refreshes(self) -> int:
        return min(math.ceil(self.duration_s / self.refresh_s), self.impressions)

    @property
    def most_runs(self) -> int:
        """How many times over the campaigns can be simulated within the limits."""
        arms = len(self.arms)
        return int(min(MAX_TOTAL_ARMS / arms, MAX_ARM_REFRESHES / arms / self.refreshes, MAX_CLICKS / self._clicks))

    @property
    def _clicks(self) -> float:
        return max(self.impressions * sum(max(arm.ctr for arm in campaign.arms) for campaign in self.campaigns), 1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.click_outage_s and self.click_outage_s[0] >= self.click_outage_s[1]:
            raise ValueError("click_outage_s is [from, to]; the second must come after the first")
        slowest = max(arm.delay_scale for arm in self.arms)
        if self.delay and self.delay.cdf(np.array([self.window_s / slowest]))[0] < 1e-6:
            raise ValueError("no click would come within window_s; lengthen it, or shorten the delay")
        if self.refreshes > MAX_REFRESHES:
            raise ValueError(f"{self.refreshes:,} refreshes are over the limit of {MAX_REFRESHES:,}; raise refresh_s")
        if self._clicks > MAX_CLICKS:
            raise ValueError(f"could earn over the limit of {MAX_CLICKS:,} clicks; use fewer impressions or campaigns")
        if not self.most_runs:
            raise ValueError(
                f"over the limit of {MAX_TOTAL_ARMS:,} arms, or of {MAX_ARM_REFRESHES:,} arms times refreshes; "
                "use fewer campaigns, or raise refresh_s"
            )
        return self
