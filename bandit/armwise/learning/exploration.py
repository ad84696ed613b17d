"""The scores that `delayed-thompson` draws from: an arm's posterior, made narrower and moved up.

A draw from the posterior as it is explores by luck alone, and is as often pessimistic as optimistic. Here most of that
noise gives way to a bonus which, like a Gittins index, grows with what a trial could still win. It counts an
outstanding impression as information on its way, so an arm gets its trial at once and then waits for the result.
"""

import numpy as np

from armwise.learning.counts import sum_by
from armwise.learning.distributions import Normal
from armwise.learning.evidence import Names
from armwise.learning.goal import Goal

_NARROWING = 30.0  # the most by which a variance is divided, less one
_FAIR_TRIAL = 8.0  # the events' worth of trials at which half of that applies
_BONUS = 0.29  # standard deviations, for each factor of e by which the stake exceeds the arm's trial
_LEAST_STAKE = 1000.0  # events
_TURNOVER = 2.0
_TRUSTED_TRIALS = 4000  # so many may be outstanding for an arm that has earned nothing,
_TRUSTED_EVENTS = 4.0  # or more, if it takes more to earn this at the usual rate
_WAITING = 3.0  # what its rate is divided by beyond that
_WIDEST = 4.0


def explore(names: Names, goal: Goal) -> tuple[Normal, Normal]:
    """The scores of the arms, and of an untried arm in each campaign."""
    arms, campaigns = len(names.arms), len(names.campaigns)
    owner = np.concatenate([names.owner, np.arange(campaigns)])
    events, trials, exposed, stalled = np.pad(goal.progress, ((0, 0), (0, campaigns)))
    mean, variance = np.concatenate([goal.arms, goal.untried], axis=1)
    rate, outstanding = goal.usual_rate[owner], np.maximum(trials - exposed, 0)

    trial = rate * trials
    retired = sum_by(names.owner, ~names.live & (trials[:arms] > 0), campaigns)
    stake = (sum_by(owner, trial, campaigns) + _LEAST_STAKE) / (1 + _TURNOVER * retired)
    settled_variance = variance / (1 + outstanding * rate * variance)
    bonus = _BONUS * np.log1p(stake[owner] / (trial + 1)) * np.sqrt(settled_variance)
    waits = (events == 0) & (outstanding > np.maximum(_TRUSTED_TRIALS, _TRUSTED_EVENTS / rate))
    narrowing = (1 + _NARROWING * trial / (trial + _FAIR_TRIAL)) / (1 + stalled / (exposed + 4 / rate))
    scores = Normal(mean + np.log1p(bonus) - waits * np.log(_WAITING), np.minimum(variance / narrowing, _WIDEST))
    return scores.take(slice(arms)), scores.take(slice(arms, None))
