"""Each arm's rate, from its events and exposure."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from armwise.arrays import Floats, Ints
from armwise.learning.counts import sum_by
from armwise.learning.distributions import Beta
from armwise.learning.evidence import Names
from armwise.learning.prior import Pool
from armwise.schema.limits import MAX_FEATURES, MAX_POSITION


class Observed(NamedTuple):
    """Events and exposure are faded by the half-life."""

    arm: Ints
    context: Ints
    start: Ints
    end: Ints
    events: Floats
    exposure: Floats


@dataclass(frozen=True)
class Priors:
    spread: float = 0.5
    conversions: bool = False  # a campaign's `prior` is for clicks, and a trial may earn several conversions


class Appeal(NamedTuple):
    """What a feature's value adds to an arm's log rate."""

    arm: Ints
    value: Ints
    mean: Floats
    variance: Floats


class Rates(NamedTuple):
    mean: Floats  # for each arm: the log of its mean rate
    variance: Floats
    level_variance: Floats
    events: Floats
    exposure: Floats
    untried_mean: Floats  # for each campaign
    untried_variance: Floats
    appeal: Appeal
    appeal_spread: Floats  # campaigns x features
    value_effect: Floats  # for each value: what it adds to every arm's log rate
    position_effect: Floats  # campaigns x positions: the same, from the first


def fit_rates(names: Names, now: Ints, by_arm: Observed, by_cell: Observed, priors: Priors) -> Rates:
    owner, arms, campaigns = names.owner, len(names.arms), len(names.campaigns)
    events, exposure = sum_by(by_arm.arm, by_arm.events, arms), sum_by(by_arm.arm, by_arm.exposure, arms)
    prior = Pool.of(owner, events, np.maximum(exposure, events), campaigns).prior(np.arange(campaigns))
    for c, campaign in enumerate(names.campaigns):
        if campaign.prior and not priors.conversions:
            prior[:, c] = campaign.prior
    tried, untried = Beta(*prior[:, owner]).after(events, exposure).log_normal(), Beta(*prior).log_normal()
    no_appeal = Appeal(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0), np.zeros(0))
    effects = (
        np.zeros((campaigns, MAX_FEATURES)),
        np.zeros(len(names.values.names)),
        np.zeros((campaigns, MAX_POSITION)),
    )
    return Rates(*tried, np.zeros(arms), events, exposure, *untried, no_appeal, *effects)
