"""Each arm's present rate, from log rate = level(time) + quality(arm, time).

The level is followed by the hour, which takes the time of day out of each arm's exposure. Quality moves slowly, so it
is fitted in a few periods, together with the level's mean in each. The two fits take turns, each a step of Newton's
method, and between turns each campaign revises how far its arms differ, drift and jump.
"""

from typing import NamedTuple

import numpy as np

from armwise.arrays import Bools, Floats, Ints
from armwise.learning.counts import rate_of, sum_by
from armwise.learning.distributions import Normal
from armwise.learning.rates.inputs import Observed, Priors
from armwise.learning.rates.level import Hourly
from armwise.learning.rates.numerics import TINY, reduce_by, scaling_step, weight_of
from armwise.learning.rates.steps import Steps
from armwise.learning.rates.timeline import Timeline
from armwise.learning.rates.walks import Walks

_TURNS, _GUESSES = 4, 5
_GUESS_WORTH = 4.0  # events; how firmly the first guess holds an arm, or an hour, to the usual rate
_RECENT_DAYS, _MEMORY_DAYS = 3.0, 14.0  # the ages at which counts weigh 1/e in `History`
_FIRST_MOVEMENT = 0.1**2  # of the level in a day, for the first turn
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
    spread: Floats  # for each campaign: the variance of its new arms' quality
    events: Floats
    expected: Floats  # the events that the fit expects of all the arm's exposure
    dispersion: Floats  # the variance of the arm's events over their mean
    history: History


def fit_quality(rows: Observed, owner: Ints, live: Bools, now: Ints, priors: Priors) -> Quality:
    times = Timeline(rows, owner, now)
    events, exposure = times.by_arm_period(times.events), times.by_arm_period(times.exposure)
    steps = Steps(exposure > 0, times.period_gaps, owner, priors)

    # The fit works in logs of rates over the campaign's usual one.
    arm_events, arm_exposure = events.sum(axis=0), exposure.sum(axis=0)
    usual = rate_of(sum_by(owner, arm_events, len(now)), sum_by(owner, arm_exposure, len(now)))
    lifetime = (arm_events + _GUESS_WORTH) / (arm_exposure * usual[owner] + _GUESS_WORTH)
    dispersion = 1 - np.minimum(lifetime * usual[owner], _HIGHEST_RATE) * priors.clicks
    baseline = times.exposure * usual[owner][times.arm]
    walks, level, cycle = _fit_walks(times, steps, baseline, dispersion, owner, priors)

    full_variance = walks.variance()
    best_known = np.lexsort((full_variance, ~live, owner))[owner.searchsorted(owner)]
    level_variance = reduce_by(np.maximum, walks.level_variance(best_known), owner, len(now))
    present = np.log(usual) + walks.level[-1] + times.newest(cycle)
    expected = times.by_arm_period(baseline * _exp(level)[times.hour]) * _exp(walks.quality)
    recent, remembered = (np.exp(-times.period_ages / days)[:, owner] for days in (_RECENT_DAYS, _MEMORY_DAYS))
    history = steps.days, remembered * events, recent * events, recent * expected
    return Quality(
        Normal(np.clip(present[owner] + walks.quality[-1], -_FARTHEST, _FARTHEST), walks.variance(best_known)),
        full_variance,
        Normal(np.clip(present, -_FARTHEST, _FARTHEST), steps.spread + level_variance),
        steps.spread,
        arm_events,
        expected.sum(axis=0),
        dispersion,
        History._make(table.sum(axis=0) for table in history),
    )


def _fit_walks(
    times: Timeline, steps: Steps, baseline: Floats, dispersion: Floats, owner: Ints, priors: Priors
) -> tuple[Walks, Floats, Floats]:
    """The walks, each hour's level, and the part of that which is the daily cycle."""
    hourly = Hourly(times.hour_owner, times.hour_ages, times.hour_widths, len(steps.spread))
    start, level = _first_guess(times, baseline, len(owner))
    events, baseline = times.events / dispersion[times.arm], baseline / dispersion[times.arm]
    hour_events, period_events = times.by_hour(events), times.by_arm_period(events)
    quality = start + np.zeros_like(period_events)
    cycle, movement = np.zeros(len(level)), np.full(len(steps.spread), _FIRST_MOVEMENT)
    for turn in range(_TURNS):
        without_level = baseline * _exp(quality).take(times.arm_period)
        seen, weight = _linearized(level, hour_events, times.by_hour(without_level) * _exp(level))
        if 0 < turn < _TURNS - 1:
            movement = hourly.learn_movement(seen - cycle, weight, priors.level)
        walk, cycle = hourly.smooth(seen, weight, movement)
        level, period_level = walk + cycle, times.period_means(walk)

        expected = times.by_arm_period(without_level * _exp(level)[times.hour])
        seen, weight = _linearized(quality + period_level[:, owner], period_events, expected)
        level_steps = steps.of_level(movement * times.period_gaps + times.period_totals(hourly.unwatched))
        walks = Walks(seen, weight, steps.of_arms(), level_steps, owner)
        quality, level = walks.quality, level + (walks.level - period_level).take(times.campaign_period)

        if turn < _TURNS - 1:
            surprise = walks.arm_surprise()
            steps.learn_spread(surprise)
            if turn:  # the first turn is too far from the answer to tell a surprise
                steps.learn_drift(surprise)
                steps.find_jumps(surprise, walks.level_surprise)
    return walks, level, cycle


def _first_guess(times: Timeline, baseline: Floats, arms: int) -> tuple[Floats, Floats]:
    """A fixed quality for each arm, from its share of the events in each hour, and each hour's level.

    Where an arm had most of some hours, the turns would be slow to tell it from their level. This starts them close.
    """
    quality, events = np.ones(arms), sum_by(times.arm, times.events, arms) + _GUESS_WORTH
    hour_events = times.by_hour(times.events)
    for _ in range(_GUESSES):
        expected = baseline * quality[times.arm]
        share = expected / times.by_hour(expected)[times.hour]
        expected = share * hour_events[times.hour]
        total, information = (sum_by(times.arm, column, arms) for column in (expected, expected * (1 - share)))
        quality = quality * np.exp(scaling_step(events, total + _GUESS_WORTH * quality, information + _GUESS_WORTH))
    level = (hour_events + _GUESS_WORTH) / (times.by_hour(baseline * quality[times.arm]) + _GUESS_WORTH)
    return np.log(quality), np.log(level)


def _linearized(log_rate: Floats, events: Floats, expected: Floats) -> tuple[Floats, Floats]:
    """The normal observation, and its precision, that stands in for Poisson counts near a log rate."""
    weight = weight_of(events, expected + TINY)
    return log_rate + (events - expected) / weight, weight


def _exp(log_rate: Floats) -> Floats:
    rate: Floats = np.exp(np.minimum(np.maximum(log_rate, -_FARTHEST), _FARTHEST))
    return rate
