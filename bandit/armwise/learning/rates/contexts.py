"""How the context moves a rate, and so how favourable each arm's traffic has been.

The fit needs no model of time: each time bucket gets a multiplier for the campaign, and a smaller one for each arm.
"""

from typing import NamedTuple

import numpy as np

from armwise.arrays import Floats, Ints
from armwise.learning.counts import rate_of, sum_by, with_hour
from armwise.learning.evidence import Names
from armwise.learning.rates.factor import ARM_WORTH, Factor
from armwise.learning.rates.inputs import Observed, Priors
from armwise.learning.rates.numerics import TINY, distinct, posterior_weights
from armwise.schema.limits import MAX_FEATURES, MAX_POSITION
from armwise.storage.buckets import HOUR

_ROUNDS = 4
_APPEAL_SCALES = np.array([0, 0.6, 1.3, 3])  # the candidates for a feature's spread of appeal, over the prior's
_APPEAL_CHANCES = np.array([0.4, 0.56, 0.04])  # of those above zero, if the feature matters
_LEAST_APPEAL = 0.05  # a feature with a smaller spread is left out
_CONVINCED = 0.75  # the chance at which reports say that a feature matters
_BUCKET_WORTH = 50.0  # events; how firmly an arm in one time bucket is held to the arm's rate and the bucket's
_PRESENT_HOURS = 24  # the age at which traffic weighs 1/e in the present mix
_MOST_PAIRS = 20_000  # of arms and values, for one feature of one campaign; the rarest values go without appeal
_POSITION, _ELIGIBLE = MAX_FEATURES, MAX_FEATURES + 1  # the factors after the features


class Appeal(NamedTuple):
    """What a feature's value adds to an arm's log rate. A pair that is not listed adds nothing."""

    arm: Ints
    value: Ints
    mean: Floats
    variance: Floats


class Effects(NamedTuple):
    """All are measured from the campaign's present mix of traffic."""

    mix: Floats  # for each row of `by_arm`: how many present trials one of its trials is worth
    mix_variance: Floats  # for each arm: of the log of that
    appeal: Appeal
    appeal_spread: Floats  # campaigns x features; zero for one that has not shown that it matters
    value_effect: Floats  # for each value: what it adds to every arm's log rate
    position_effect: Floats  # campaigns x positions: the same


class _Buckets:
    """The coarse time buckets of each arm."""

    def __init__(self, rows: Observed, owner: Ints, campaigns: int) -> None:
        hours = rows.start // HOUR
        starts, when = distinct(hours - hours.min())
        keys, self.of_row = distinct(rows.arm * len(starts) + when)
        self.arm, when = np.divmod(keys, len(starts))
        self._hour, self._owner, self._campaigns = starts[when] + hours.min(), owner[self.arm], campaigns
        _, self._shared = distinct(self._owner * len(starts) + when)
        self._events = self.totals(rows.events)

    def totals(self, row_values: Floats) -> Floats:
        return sum_by(self.of_row, row_values, len(self.arm))

    def usual_rates(self, exposure: Floats) -> Floats:
        events, exposure = (sum_by(self._owner, column, self._campaigns) for column in (self._events, exposure))
        return rate_of(events, exposure)[self._owner]

    def rates(self, exposure: Floats) -> Floats:
        """The campaign's usual rate, times a multiplier for the time, times one for the arm at that time."""
        rates = self.usual_rates(exposure)
        events, expected = np.bincount(self._shared, self._events), np.bincount(self._shared, exposure * rates)
        rates *= ((events + ARM_WORTH) / (expected + ARM_WORTH))[self._shared]
        return rates * (self._events + _BUCKET_WORTH) / (exposure * rates + _BUCKET_WORTH)

    def recency(self) -> Floats:
        newest = np.zeros(self._campaigns, np.int64)
        np.maximum.at(newest, self._owner, self._hour)
        weights: Floats = np.exp((self._hour - newest[self._owner]) / _PRESENT_HOURS)
        return weights

    def for_fine_rows(self, values: Floats, rows: Observed) -> Floats:
        """The value of the bucket that each row lies in, or 1 for an arm that has no buckets here."""
        keys = with_hour(self.arm, self._hour * HOUR)
        found = np.maximum(keys.searchsorted(with_hour(rows.arm, rows.start), "right") - 1, 0)
        return np.where(self.arm[found] == rows.arm, values[found], 1)


def fit_contexts(names: Names, by_arm: Observed, rows: Observed, priors: Priors) -> Effects:
    """`rows` are by cell. Campaigns that have a single context need none."""
    owner, campaigns, bounds = names.owner, len(names.campaigns), names.contexts.bounds
    if not len(rows.arm):
        return _effects(names, {}, np.ones(len(by_arm.arm)))

    # Here a cell is an arm in a context, at all times and from all sources.
    width = int(np.diff(bounds).max())
    offsets = np.arange(len(owner)) * width - bounds[owner]
    keys, cell = distinct(rows.context + offsets[rows.arm])
    arm = keys // width
    factors = _factors(names, arm, keys - offsets[arm], sum_by(cell, rows.events, len(keys)))

    buckets, exposure = _Buckets(rows, owner, campaigns), rows.exposure + 1e-9
    worth = plain = buckets.totals(exposure)
    quality, multipliers = np.ones(len(owner)), np.ones(len(arm))
    for turn in range(_ROUNDS):
        weighed = worth * quality[buckets.arm]
        rates = buckets.rates(weighed) if turn else buckets.usual_rates(weighed)
        base = sum_by(cell, exposure * rates[buckets.of_row], len(arm))
        if turn > 1:  # by now the effects are close
            _learn_appeal([factor for number, factor in factors.items() if number < MAX_FEATURES], priors)
        for factor in factors.values():
            multipliers /= factor.cell_multipliers
            quality = factor.refit(base * multipliers, quality)
            multipliers *= factor.cell_multipliers
        worth = buckets.totals(exposure * multipliers[cell])

    recent = sum_by(cell, exposure * buckets.recency()[buckets.of_row], len(arm))
    present = _centre(list(factors.values()), recent, owner[arm], names)
    return _effects(names, factors, buckets.for_fine_rows(worth / (plain * present[buckets.arm]), by_arm))


def _factors(names: Names, arm: Ints, context: Ints, events: Floats) -> dict[int, Factor]:
    """Those that vary. A feature's label is its value's number in the campaign from 1, or 0 if none was recorded."""
    contexts, campaigns = names.contexts, len(names.campaigns)
    before_first = names.values.bounds[:-1].repeat(np.diff(contexts.bounds)) - 1
    columns = dict(enumerate(np.where(contexts.values.T < 0, 0, contexts.values.T - before_first)))
    _, eligible = np.unique(contexts.eligible, return_inverse=True)
    columns = {_POSITION: contexts.position} | columns | {_ELIGIBLE: eligible}
    return {
        number: Factor(labels[context], arm, events, names.owner, campaigns)
        for number, labels in columns.items()
        if labels.min() < labels.max()
    }


def _learn_appeal(features: list[Factor], priors: Priors) -> None:
    """Give each feature its posterior mean variance of appeal. Where one feature matters, the others are likelier to.

    A feature is used while it is still in doubt, since arms that are shown to different values are what settles it.
    """
    variances = (priors.appeal * _APPEAL_SCALES) ** 2
    chances = np.array([1 - priors.each_matters, *priors.each_matters * _APPEAL_CHANCES])[:, None]
    likelihoods = [np.array([feature.log_likelihood(variance) for variance in variances]) for feature in features]
    log_odds = [likelihood - likelihood[0] + np.log(chances) for likelihood in likelihoods]
    none_to_some = np.log(1 / priors.any_matter - 1) - sum(np.logaddexp.reduce(odds) for odds in log_odds)
    any_matter = np.exp(-np.logaddexp(0, none_to_some))
    for feature, odds in zip(features, log_odds, strict=True):
        weights = posterior_weights(odds) * any_matter * feature.varies
        variance = variances @ weights
        measurable = variance * feature.events > 1  # so that a campaign with few events keeps a small model
        feature.appeal_variance = variance * (measurable & (variance > _LEAST_APPEAL**2))
        feature.matters = weights[1:].sum(axis=0) > _CONVINCED


def _centre(factors: list[Factor], recent: Floats, cell_owner: Ints, names: Names) -> Floats:
    """Centre the factors on the cells' `recent` exposure. Returns each arm's multiplier on that mix."""
    earning = recent * np.prod([factor.cell_effects() for factor in factors], axis=0)
    earned, exposure = (sum_by(cell_owner, column, len(names.campaigns)) + TINY for column in (earning, recent))
    appeal = np.prod([factor.centre(earning / earned[cell_owner]) for factor in factors], axis=0)
    multipliers: Floats = (earned / exposure)[names.owner] * appeal
    return multipliers


def _effects(names: Names, factors: dict[int, Factor], mix: Floats) -> Effects:
    campaigns = len(names.campaigns)
    spreads, positions = np.zeros((campaigns, MAX_FEATURES)), np.zeros((campaigns, MAX_POSITION))
    values, mix_variance = np.zeros(names.values.bounds[-1]), np.zeros(len(names.owner))
    appeal = [Appeal(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0), np.zeros(0))]
    for number, factor in factors.items():
        mix_variance += factor.mix_variance()
        if number == _POSITION:
            positions[factor.owner, factor.label - 1] = np.log(factor.effect)
        elif number != _ELIGIBLE:
            recorded = factor.label > 0
            values[(names.values.bounds[factor.owner] + factor.label - 1)[recorded]] = np.log(factor.effect[recorded])
            spreads[:, number] = np.sqrt(factor.appeal_variance) * factor.matters
            appeal.append(_appeal(names, factor))
    return Effects(
        mix, mix_variance, Appeal._make(map(np.concatenate, zip(*appeal, strict=True))), spreads, values, positions
    )


def _appeal(names: Names, factor: Factor) -> Appeal:
    """Of the commonest values to every arm, in the campaigns where the feature matters."""
    order = np.lexsort((-factor.share, factor.owner))
    owner, label = factor.owner[order], factor.label[order]
    rank, arms = np.arange(len(owner)) - owner.searchsorted(owner), np.diff(names.bounds)[owner]
    arms *= (factor.appeal_variance[owner] > 0) & (label > 0) & ((rank + 1) * arms <= _MOST_PAIRS)
    arm = np.arange(arms.sum()) + (names.bounds[owner] - arms.cumsum() + arms).repeat(arms)
    value = names.values.bounds[owner] + label - 1
    return Appeal(arm, value.repeat(arms), *factor.appeal(arm, label.repeat(arms)))
