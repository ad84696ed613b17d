"""Each arm's rate on like traffic, from events and exposure. `docs/policies.md` states the model.

    log rate = level(time) + quality(arm, time) + slot + eligible set + each value's effect + appeal(arm, value)

`contexts` fits the last four terms, which says how favourable each arm's traffic was. `quality` fits the first two to
exposure that is corrected for that. A fit is a function of the counts alone, and handles many campaigns at once.
"""

from typing import NamedTuple

import numpy as np

from armwise.arrays import Floats, Ints
from armwise.learning.distributions import Beta, Normal
from armwise.learning.evidence import Names
from armwise.learning.rates.contexts import Appeal, fit_contexts
from armwise.learning.rates.inputs import Observed, Priors
from armwise.learning.rates.numerics import TINY
from armwise.learning.rates.quality import History, Quality, fit_quality

__all__ = ["Appeal", "History", "Observed", "Priors", "Rates", "fit_rates"]

_MARGIN = 1.5  # what intervals add to the variance that comes from movement, since its size is only an estimate
_LEAST_BETA = 1.0
_CROWD = 50  # the tried arms at which reports use half of the fitted prior


class Rates(NamedTuple):
    """At the present time, on the campaign's present mix of traffic."""

    arms: Normal  # of the log of each arm's rate; the variance of a difference is the sum of two of these
    level_variance: Floats  # what to add to that variance for an interval of the rate itself, which may be below zero
    mix_variance: Floats  # the part of that variance which comes of restating the arm's own traffic as the present mix
    posterior: Beta  # of a click rate, for reports
    history: History
    untried: Normal  # for each campaign
    appeal: Appeal
    appeal_spread: Floats  # campaigns x features; zero for one that has not shown that it matters
    value_effect: Floats  # for each value: what it adds to every arm's log rate
    position_effect: Floats  # campaigns x positions: the same, from the first


def fit_rates(names: Names, now: Ints, by_arm: Observed, by_cell: Observed, priors: Priors) -> Rates:
    """`now` is for each campaign. `by_cell` is needed only for those that have several contexts."""
    owner, effects = names.owner, fit_contexts(names, by_arm, by_cell, priors)
    fit = fit_quality(by_arm._replace(exposure=by_arm.exposure * effects.mix), owner, names.live, now, priors)
    arms = Normal(fit.arms.mean, fit.arms.variance + effects.mix_variance)
    from_movement = np.maximum(fit.full_variance - fit.dispersion / (fit.expected + TINY), 0)
    untried, full_variance = fit.untried, fit.full_variance + _MARGIN * from_movement + effects.mix_variance
    prior = _weak_prior(fit, owner, full_variance)

    given = np.array([priors.clicks and campaign.prior is not None for campaign in names.campaigns], np.bool_)
    if given.any():
        set_priors = np.array([campaign.prior or (1.0, 1.0) for campaign in names.campaigns]).T
        prior = Beta(*np.where(given[owner], set_priors[:, owner], prior))
        arms = prior.after(*_restated(fit, arms.variance)).log_normal().where(given[owner], arms)
        untried = Beta(*set_priors).log_normal().where(given, untried)

    posterior = prior.after(*_restated(fit, full_variance))
    level_variance = np.where(given[owner], posterior.log_normal().variance, full_variance) - arms.variance
    by_context = effects.appeal, effects.appeal_spread, effects.value_effect, effects.position_effect
    return Rates(arms, level_variance, effects.mix_variance, posterior, fit.history, untried, *by_context)


def _restated(fit: Quality, variance: Floats) -> tuple[Floats, Floats]:
    """Each arm's events and exposure as if all were present traffic, discounted to be no surer than the fit."""
    kept = np.minimum(fit.dispersion / (fit.expected * variance + TINY), 1)
    return kept * fit.events, kept * fit.expected / np.exp(fit.arms.mean)


def _weak_prior(fit: Quality, owner: Ints, variance: Floats) -> Beta:
    """The prior for reports.

    Among a few arms it is one click at the usual rate, which puts an untried arm in the right range and leaves the rest
    to its own counts. Among many it grows toward the fitted prior, or lucky arms with few trials would stand out.
    It does not hold back an arm that is clearly above the usual rate.
    """
    events, exposure = _restated(fit, variance)
    tried = np.bincount(owner, exposure > 0, len(fit.untried.mean))
    worth = np.maximum(tried / (tried + _CROWD) / fit.spread, 1)[owner]
    at_least = np.maximum(np.sqrt(events) - 1, 0) ** 2 / (np.maximum(exposure, events) + 1)  # less two errors
    rate = np.maximum(np.exp(fit.untried.mean)[owner], at_least)
    return Beta(worth, np.maximum(worth * (1 / rate - 1), _LEAST_BETA))
