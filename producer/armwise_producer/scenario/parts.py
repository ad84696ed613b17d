"""The parts of a scenario that describe how users behave. Times are in seconds."""

from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator
from scipy.special import ndtr, ndtri

from armwise.arrays import Floats
from armwise.schema.campaign import Share

DAY = 86_400
TEN_YEARS = 3650 * DAY

Moment = Annotated[float, Field(ge=0, le=TEN_YEARS)]
Span = Annotated[float, Field(ge=0.001, le=TEN_YEARS)]
Factor = Annotated[float, Field(ge=0, le=1000)]


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class Period(Part):
    from_s: Moment = 0
    until_s: Moment = TEN_YEARS

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.until_s <= self.from_s:
            raise ValueError("until_s must come after from_s")
        return self


class Lognormal(Part):
    median_s: Span
    sigma: float = Field(gt=0, le=10)


class Delays(Part):
    """The time from an impression to its click, or from a click to its conversion."""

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

    def quantile_within(self, shares: Floats, longest: Floats) -> Floats:
        """Of the distribution that is left when a delay over `longest` is drawn again."""
        return np.minimum(self.quantile(shares * self.cdf(longest * (1 + 1e-9))), longest)

    def can_come_within(self, seconds: float) -> bool:
        return bool(self.cdf(np.array([seconds]))[0] >= 1e-6)


class Cycle(Part):
    """Every click rate rises and falls by the share `swing`."""

    swing: Share
    period_s: Span = DAY
    peak_s: Moment = 0


class Shock(Part):
    """Click rates are multiplied by `factor` from then on."""

    at_s: Moment
    factor: Factor


class Fatigue(Part):
    """From its start an arm loses the share `loss` of its click rate, half of it in each half-life."""

    loss: Share
    half_life_s: Span


class FeatureValue(Part):
    share: float = Field(1, ge=1e-9, le=1e12)  # of the traffic, relative to the feature's other values
    factor: Factor = 1  # multiplies every arm's click rate


class Bots(Period):
    """Bots click a share of the arm's impressions that no user does."""

    share: Share
    retracted_after_s: Span | None = None  # from each click; without it they are never caught


class Conversions(Part):
    window_s: Span = 7 * DAY
    delay: Delays | None = None
    batch_s: Span | None = None
    order_sigma: float = Field(0, ge=0, le=3)  # order values are lognormal
