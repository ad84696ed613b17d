"""What each arm's mean order is worth.

Order values have a heavy tail, and later orders are larger. So an arm's largest orders are capped, its mean is raised
for the orders still to come, and the result is shrunk toward the campaign's.
"""

from typing import NamedTuple

import numpy as np

from armwise.arrays import Floats, Ints
from armwise.learning.counts import sum_by, weighed_totals, weights
from armwise.learning.delay import Delay, bin_of
from armwise.learning.distributions import Normal
from armwise.learning.evidence import Buckets, Evidence
from armwise.learning.rates.numerics import TINY
from armwise.storage.cells import Source

_ARM_SPREAD = 0.28  # between the logs of arms' mean orders
_STANDARD_ERRORS = 2.5  # within so many, an arm's mean order is taken to be like the rest
_ORDER_VARIANCE, _PRIOR_ORDERS = 1.5, 20  # of an order over its arm's mean, at first, and how many orders that is worth
_REPEATS = 3  # a size that so many of an arm's orders reach is no accident, and is never capped
_BINS_TO_A_BAND = 16  # order sizes are compared between bands of delay, each four times as long as the last
_PRIOR_BAND_ORDERS = 5  # imaginary ones of the usual size, in each band
_MOST_EXCESS = 0.1  # the most that one order adds beyond its cap, as a share of the campaign's revenue
_MOST_RISE = 4  # under a half-life, one time bucket's orders count for at most this times the arm's mean, and one cap
_LEAST_ORDER = 1.0  # in millionths; where no order has a value, all count alike


class Orders(NamedTuple):
    """On the scale of the log of the mean order, in the campaign's currency."""

    arms: Normal
    untried: Normal  # for each campaign
    level_variance: Floats  # for each arm: the error that it takes from the campaign's mean order

    @classmethod
    def learn(cls, evidence: Evidence, delay: Delay) -> "Orders":
        conversions, arms = evidence.by_arm.conversions, len(evidence.arms)
        imported = conversions.take(conversions.source == Source.IMPORT)
        orders = Buckets._make(map(np.concatenate, zip(evidence.order_values, imported, strict=True)))
        orders = orders.take(orders.value > 0)
        counts = sum_by(conversions.arm, conversions.counts, arms)

        cap = _caps(evidence, orders, counts)
        sizes = np.minimum(orders.value / orders.counts, cap[orders.arm])
        revenue = sum_by(orders.arm, orders.counts * sizes, arms)
        mean = revenue / np.maximum(counts, 1)
        usual_orders = sum_by(imported.arm, imported.counts, arms) + _as_usual_orders(evidence, delay, cap, mean)
        final_mean = revenue * _uncapping(evidence, orders, sizes) / np.maximum(usual_orders, 1e-9)
        final_mean *= _fading(evidence, cap, mean)

        variance = _relative_variance(evidence, orders, sizes, mean)[evidence.owner]
        precision = weighed_totals(evidence, conversions, conversions.counts) / variance
        return cls._shrunk(evidence, np.maximum(final_mean, _LEAST_ORDER) / 1e6, precision)

    @classmethod
    def _shrunk(cls, evidence: Evidence, mean: Floats, precision: Floats) -> "Orders":
        """Move each arm's mean toward its campaign's. A precision is one over the variance of a log."""
        owner, campaigns = evidence.owner, len(evidence.campaigns)
        weight = precision / (precision + _ARM_SPREAD**-2) + 1e-12
        total_weight = sum_by(owner, weight, campaigns)
        usual = np.maximum(sum_by(owner, weight * mean, campaigns) / (total_weight + 1e-30), _LEAST_ORDER / 1e6)

        # An arm that is clearly far from the rest sells something else, so its prior is wider.
        beyond_chance = np.log(mean / usual[owner]) ** 2 - _STANDARD_ERRORS**2 / np.maximum(precision, 1e-9)
        prior_precision = 1 / (_ARM_SPREAD**2 + np.maximum(beyond_chance, 0) / 2)
        variance = 1 / (precision + prior_precision)
        shrunk = (precision * mean + prior_precision * usual[owner]) * variance
        usual_variance = 1 / (total_weight / _ARM_SPREAD**2 + 1)
        return cls(
            Normal(np.log(shrunk), variance),
            Normal(np.log(usual), np.full(campaigns, _ARM_SPREAD**2)),
            usual_variance[owner] * (prior_precision * variance) ** 2,
        )


def _caps(evidence: Evidence, orders: Buckets, counts: Floats) -> Floats:
    """The most that one order counts for in each arm. It moves the arm's mean by about one standard error."""
    owners, campaigns = evidence.owner[orders.arm], len(evidence.campaigns)
    sizes = orders.value / orders.counts
    shares = orders.counts / sum_by(owners, orders.counts, campaigns)[owners]
    typical = np.full(campaigns, np.inf)
    for _ in range(3):  # a geometric mean, which an absurd order would raise if it counted in full
        typical = np.exp(sum_by(owners, shares * np.log(np.minimum(sizes, 10 * typical[owners])), campaigns))
    cap: Floats = 2 * np.sqrt(counts + 9) * typical[evidence.owner]

    descending = np.lexsort((-sizes, orders.arm))
    arm, some = orders.arm[descending], np.minimum(orders.counts[descending], _REPEATS)
    so_far = some.cumsum()
    repeated = so_far - (so_far - some)[arm.searchsorted(arm)] >= _REPEATS
    np.maximum.at(cap, arm[repeated], sizes[descending][repeated])
    return cap


def _uncapping(evidence: Evidence, orders: Buckets, sizes: Floats) -> Floats:
    """For each arm, the factor that gives back what the caps took. It is the same for all the arms of a campaign."""
    owners, campaigns = evidence.owner[orders.arm], len(evidence.campaigns)
    capped = sum_by(owners, orders.counts * sizes, campaigns) + _LEAST_ORDER
    excess = np.minimum(orders.value / orders.counts - sizes, _MOST_EXCESS * capped[owners])
    return (1 + sum_by(owners, orders.counts * excess, campaigns) / capped)[evidence.owner]


def _fading(evidence: Evidence, cap: Floats, mean: Floats) -> Floats:
    """For each arm, its mean order under the half-life over its plain mean order."""
    rows, arms = evidence.by_arm.conversions, len(evidence.arms)
    value = np.minimum(rows.value, cap[rows.arm] + _MOST_RISE * mean[rows.arm] * rows.counts) + _LEAST_ORDER
    faded, plain = (
        (sum_by(rows.arm, w * value, arms) + TINY) / (sum_by(rows.arm, w * rows.counts, arms) + TINY)
        for w in (weights(evidence, rows), 1)
    )
    return faded / plain


def _relative_variance(evidence: Evidence, orders: Buckets, sizes: Floats, mean: Floats) -> Floats:
    """For each campaign, the variance of an order over its arm's mean. An import does not list its orders."""
    owners, campaigns = evidence.owner[orders.arm], len(evidence.campaigns)
    counts = orders.counts * (orders.source != Source.IMPORT)
    squares = sum_by(owners, counts * (sizes / mean[orders.arm] - 1) ** 2, campaigns)
    return (squares + _PRIOR_ORDERS * _ORDER_VARIANCE) / (sum_by(owners, counts, campaigns) + _PRIOR_ORDERS)


def _as_usual_orders(evidence: Evidence, delay: Delay, cap: Floats, mean: Floats) -> Floats:
    """Each arm's orders, each counted as the size of an order of its delay over that of an order of any delay."""
    rows, arms = evidence.conversion_delays, len(evidence.arms)
    campaigns, bins = delay.to_come.shape
    bands = bins // _BINS_TO_A_BAND + 1
    band: Ints = evidence.owner[rows.arm] * bands + bin_of(rows.start) // _BINS_TO_A_BAND
    every_band = np.arange(campaigns)[:, None] * bands + np.arange(bins - 1) // _BINS_TO_A_BAND
    share = sum_by(every_band.ravel(), -np.diff(delay.to_come).ravel(), campaigns * bands).reshape(campaigns, bands)

    # An arm's mean and a band's size each explain part of a row's value, so they are fitted in turn.
    value = np.minimum(rows.value, cap[rows.arm] * np.sqrt(rows.counts)) + _LEAST_ORDER * rows.counts
    arm_value, arm_mean = sum_by(rows.arm, value, arms), np.maximum(mean, _LEAST_ORDER)
    came = sum_by(band, rows.counts, campaigns * bands)
    for _ in range(4):
        relative = sum_by(band, value / arm_mean[rows.arm], len(came))
        size = (relative + _PRIOR_BAND_ORDERS) / (came + _PRIOR_BAND_ORDERS)
        size /= np.maximum((share * size.reshape(share.shape)).sum(axis=1), 1e-9).repeat(bands)
        usual_orders = sum_by(rows.arm, rows.counts * size[band], arms)
        arm_mean = arm_value / np.maximum(usual_orders, 1e-9)
    return usual_orders
