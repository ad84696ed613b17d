"""The scores that `delayed-thompson` draws from: an arm's posterior, made narrower and moved up.

A draw from the posterior as it is explores by luck alone, and is as often pessimistic as optimistic. Here most of that
noise gives way to a bonus which, like a Gittins index, grows with what a trial could still win. It counts an
outstanding impression as information on its way, so an arm gets its trial at once and then waits for the result.

Trials are measured in the events that they would earn at the campaign's usual rate. The stake is an estimate of the
events that the campaign has still to earn.
"""

from typing import NamedTuple

import numpy as np

from armwise.arrays import Floats
from armwise.learning.counts import sum_by
from armwise.learning.distributions import Normal
from armwise.learning.evidence import Names
from armwise.learning.goal import Goal
from armwise.learning.rates import Appeal

_BONUS = 0.24  # the bonus in standard deviations is this times ln(1 + stake * variance)
_LEAST_STAKE = 1000.0  # events
_FUTURE = 0.3  # the share of a campaign's events so far that is added to its stake
_TURNOVER = 2.0  # what each retired arm adds to the stake's divisor

# Sales are far rarer than clicks, and a trial of them costs more. So they get smaller bonuses, and no first one.
_SALES_BONUS = 0.75  # a share of that for clicks
_LEAST_SALES_STAKE = 250.0

_FIRST_BONUS = 1.0  # an untried arm gets this too, in case it is far better than the rest or its bid hides that
_FIRST_TRIAL = 2.0  # the trial at which that has fallen to 1/e
_STAKE_FOR_EACH = 100.0  # the first bonus shrinks where the stake for each live arm is under this

_NOISE = 0.25  # the share of a well-tried arm's standard deviation that stays in its draw
_FAIR_TRIAL = 0.27  # the trial at which half of the rest of the variance has gone
_TIE = 0.015  # arms that are about this close share the traffic until they are told apart
_WIDEST = 4.0  # the largest variance that earns a bonus, or is drawn from

_APPEAL_BONUS = 0.3  # the share of the bonus that doubt about a value's appeal earns
_VALUE_STAKE = 0.2  # the share of the stake that is taken to ride on one value of a feature
_APPEAL_NOISE = 0.2  # the share of its standard deviation that stays in the draw

_TRUSTED_TRIALS = 4000  # the most that may be outstanding for an arm that has earned nothing
_TRUSTED_EVENTS = 4.0  # that limit is raised until it would earn this at the usual rate
_WAITING = 3.0  # beyond the limit, the arm's rate is divided by this

_RETRIAL = 0.012  # the most of a campaign's remembered events that one arm's retrial may take
_RETRIAL_DAYS = 10.0  # the age at which an arm is due all of that
_RETRIED_ARMS = 4  # with more arms than this, each arm's retrial shrinks in proportion
_LEAST_RETRIAL = 10.0  # events; a shorter one would tell nothing
_RETRIAL_WORTH = 2.5  # events; how firmly a retried arm is held to an untried one's rate


class Explored(NamedTuple):
    arms: Normal
    untried: Normal  # for each campaign
    appeal: Appeal


def explore(names: Names, goal: Goal) -> Explored:
    # After the arms comes an untried one for each campaign.
    arms, campaigns = len(names.owner), len(names.campaigns)
    owner = np.concatenate([names.owner, np.arange(campaigns)])
    events, trials, exposed, stalled = np.concatenate([goal.progress, np.zeros((4, campaigns))], axis=1)
    mean, variance = np.concatenate([goal.arms, goal.untried], axis=1)
    variance = np.minimum(variance, _WIDEST)
    rate, outstanding = goal.usual_rate[owner], np.maximum(trials - exposed, 0)

    live = sum_by(names.owner, names.live, campaigns)
    for_sales = np.array([campaign.goal != "clicks" for campaign in names.campaigns], np.bool_)
    stake = _stake(names, np.where(for_sales, _LEAST_SALES_STAKE, _LEAST_STAKE), (rate * trials)[:arms])[owner]
    settled = variance / (1 + outstanding * rate * variance)  # once the outstanding events are in
    affordable = np.minimum(stake / (_STAKE_FOR_EACH * np.maximum(live, 1)[owner]), 1)
    bonus, first_bonus = _bonus(settled, stake), _FIRST_BONUS * affordable * np.exp(-rate * trials / _FIRST_TRIAL)
    scores = mean + np.where(for_sales[owner], _SALES_BONUS * bonus, bonus + first_bonus)
    scores[:arms] = np.maximum(scores[:arms], _retrial_scores(names, goal, (outstanding * rate)[:arms], live))
    waits = (events == 0) & (outstanding > np.maximum(_TRUSTED_TRIALS, _TRUSTED_EVENTS / rate))

    noise = variance * (_NOISE**2 + (1 - _NOISE**2) / (1 + rate * trials / _FAIR_TRIAL))
    noise += np.minimum(variance - noise, _TIE**2)
    # If an arm that earns nothing holds the traffic, only another arm's event can restart the feed's clock.
    noise *= 1 + stalled / (exposed + _TRUSTED_EVENTS / rate)
    drawn = Normal(scores - waits * np.log(_WAITING), np.minimum(noise, _WIDEST))
    return Explored(drawn.take(slice(arms)), drawn.take(slice(arms, None)), _appeal(goal.appeal, settled, stake))


def _stake(names: Names, least: Floats, trials: Floats) -> Floats:
    """Estimate each campaign's future events, which set the value of exploring. Each retired arm lowers them."""
    so_far, retired = (sum_by(names.owner, c, len(names.campaigns)) for c in (trials, ~names.live & (trials > 0)))
    return (least + _FUTURE * so_far) / (1 + _TURNOVER * retired)


def _bonus(variance: Floats, stake: Floats) -> Floats:
    bonus: Floats = _BONUS * np.log1p(stake * variance) * np.sqrt(variance)
    return bonus


def _appeal(appeal: Appeal, variance: Floats, stake: Floats) -> Appeal:
    """A value's appeal adds to the doubt about an arm, and so to its bonus and its noise."""
    variance, stake = variance[appeal.arm], _VALUE_STAKE * stake[appeal.arm]
    bonus = _APPEAL_BONUS * (_bonus(variance + appeal.variance, stake) - _bonus(variance, stake))
    return appeal._replace(mean=appeal.mean + bonus, variance=_APPEAL_NOISE**2 * appeal.variance)


def _retrial_scores(names: Names, goal: Goal, outstanding: Floats, live: Floats) -> Floats:
    """An upper confidence bound on each arm's rate from its last few days alone, or minus infinity if it needs none.

    An arm may have jumped while it was not shown, and no count would tell. So one that has had little traffic lately
    is shown until recent counts rule it out again. The older the arm and the busier the campaign, the more it takes.
    """
    history, owner, campaigns = goal.history, names.owner, len(names.campaigns)
    crowd = np.maximum(live / _RETRIED_ARMS, 1)
    budget = _RETRIAL * sum_by(owner, history.events, campaigns) / crowd
    due = budget[owner] * np.minimum(history.days / _RETRIAL_DAYS, 1) ** 2

    over_untried = np.exp(goal.arms.mean - goal.untried.mean[owner])
    outstanding = outstanding * np.minimum(over_untried, 1)
    events = history.recent_events + outstanding + _RETRIAL_WORTH
    expected = history.recent_expected + outstanding + _RETRIAL_WORTH * over_untried
    errors = np.sqrt(2 * np.log(np.maximum(due / (events + _LEAST_RETRIAL), 1)))
    return np.where(errors > 0, goal.arms.mean + np.log(events / expected) + errors / np.sqrt(events), -np.inf)
