"""Each arm's present rate, from log rate = level(time) + quality(arm, time).

The level is followed by the hour, which takes the time of day out of each arm's exposure. Quality moves slowly, so it
is fitted in a few periods, together with the level's mean in each. The two fits take turns, each a step of Newton's
method, and between turns each campaign revises how far its arms differ, drift and jump.
"""

from typing import NamedTuple

import numpy as np

from armwise.arrays import Bools, Floats, Ints
from armwise.learning.counts import sum_by
from armwise.learning.distributions import Normal
from armwise.learning.rates.inputs import Observed, Priors
from armwise.learning.rates.level import Hourly
from armwise.learning.rates.numerics import TINY, weight_of
from armwise.learning.rates.steps import Steps
from armwise.learning.rates.timeline import Timeline
from armwise.learning.rates.walks import Walks

_TURNS = 4
_RECENT_DAYS, _MEMORY_DAYS = 3.0, 14.0  # the ages at which counts weigh 1/e in `History`
_HIGHEST_RATE = 0.9  # for the binomial variance
_FARTHEST = 40.0  # from the campaign's usual log rate; this only keeps absurd counts from overflowing


class History(NamedTuple):
    """For each arm, what decides whether it is due another trial."""

    days: Floats  # since it was first shown
    events: Floats  # of about the last two weeks
    recent_events: Floats  # of the last few days
    recent_expected: Floats  # what the fit expects of the same exposure


class Quality(NamedTuple):
    arms: Normal  # of the present log rate, without the error that arms share, so that two variances add up
    full_variance: Floats  # with that error
    untried: Normal  # for each campaign
    events: Floats
    expected: Floats  # the events that the fit expects of all the arm's exposure
    dispersion: Floats  # the variance of the arm's events over their mean
    history: History


def fit_quality(rows: Observed, owner: Ints, live: Bools, now: Ints, priors: Priors) -> Quality:
    times = Timeline(rows, owner, now)
    events, exposure = times.by_arm_period(times.events), times.by_arm_period(times.exposure)
    steps = Steps(exposure > 0, times.period_gaps, owner, priors)

    # The fit starts from lifetime rates, and works in logs of rates over the campaign's usual one.
    arm_events, arm_exposure = events.sum(axis=0), exposure.sum(axis=0)
    usual = (sum_by(owner, arm_events, len(now)) + 0.5) / (sum_by(owner, arm_exposure, len(now)) + 1)
    lifetime = (arm_events + 4) / (arm_exposure * usual[owner] + 4)
    dispersion = 1 - np.minimum(lifetime * usual[owner], _HIGHEST_RATE) * priors.clicks
    baseline = times.exposure * usual[owner][times.arm]
    walks, level, cycle = _fit_walks(times, steps, baseline, np.log(lifetime), dispersion, owner, priors)

    full_variance = walks.variance()
    best_known = np.lexsort((full_variance, ~live, owner))[owner.searchsorted(owner)]
    present = np.log(usual) + walks.level[-1] + times.newest(cycle)
    expected = times.by_arm_period(baseline * _exp(level)[times.hour]) * _exp(walks.quality)
    recent, remembered = (np.exp(-times.period_ages / days)[:, owner] for days in (_RECENT_DAYS, _MEMORY_DAYS))
    history = steps.days, remembered * events, recent * events, recent * expected
    return Quality(
        Normal(np.clip(present[owner] + walks.quality[-1], -_FARTHEST, _FARTHEST), walks.variance(best_known)),
        full_variance,
        Normal(np.clip(present, -_FARTHEST, _FARTHEST), steps.spread),
        arm_events,
        expected.sum(axis=0),
        dispersion,
        History._make(table.sum(axis=0) for table in history),
    )


def _fit_walks(
    times: Timeline, steps: Steps, baseline: Floats, start: Floats, dispersion: Floats, owner: Ints, priors: Priors
) -> tuple[Walks, Floats, Floats]:
    """The walks, each hour's level, and the part of that which is the daily cycle."""
    hourly = Hourly(times.hour_owner, times.hour_ages, times.hour_widths, len(steps.spread))
    events, baseline = times.events / dispersion[times.arm], baseline / dispersion[times.arm]
    hour_events, period_events = times.by_hour(events), times.by_arm_period(events)
    quality, level = np.tile(start, (len(period_events), 1)), np.zeros(len(hour_events))
    for turn in range(_TURNS):
        without_level = baseline * _exp(quality).take(times.arm_period)
        seen, weight = _linearized(level, hour_events, times.by_hour(without_level) * _exp(level))
        if turn % 2 == 0:
            movement = hourly.learn_movement(seen, weight, priors.level)
        walk, cycle = hourly.smooth(seen, weight, movement)
        level, period_level = walk + cycle, times.period_means(walk)

        expected = times.by_arm_period(without_level * _exp(level)[times.hour])
        seen, weight = _linearized(quality + period_level[:, owner], period_events, expected)
        walks = Walks(seen, weight, steps.of_arms(), steps.of_level(movement), owner)
        quality, level = walks.quality, level + (walks.level - period_level).take(times.campaign_period)

        if turn < _TURNS - 1:
            surprise = walks.arm_surprise()
            steps.learn_spread(surprise)
            if turn:  # the first turn is too far from the answer to tell a surprise
                steps.learn_drift(surprise)
                steps.find_jumps(surprise, walks.level_surprise)
    return walks, level, cycle


def _linearized(log_rate: Floats, events: Floats, expected: Floats) -> tuple[Floats, Floats]:
    """The normal observation, and its precision, that stands in for Poisson counts near a log rate."""
    weight = weight_of(events, expected + TINY)
    return log_rate + (events - expected) / weight, weight


def _exp(log_rate: Floats) -> Floats:
    rate: Floats = np.exp(np.minimum(np.maximum(log_rate, -_FARTHEST), _FARTHEST))
    return rate
