"""What each arm's mean order is worth.

Order values have a heavy tail, and later orders are larger. So an arm's largest orders are capped, its mean is raised
for the orders still to come, and the result is shrunk toward the campaign's.
"""

from typing import NamedTuple

import numpy as np

from armwise.arrays import Floats, Ints
from armwise.learning.counts import sum_by, weighed_totals
from armwise.learning.delay import Delay, bin_of
from armwise.learning.distributions import Normal
from armwise.learning.evidence import Buckets, Evidence
from armwise.storage.cells import Source

_ARM_SPREAD = 0.2  # between the logs of arms' mean orders, unless an arm is clearly further off
_ORDER_VARIANCE, _PRIOR_ORDERS = 1.5, 20  # of an order over its arm's mean, at first, and how many orders that is worth
_REPEATS = 3  # a size that so many of an arm's orders reach is no accident, and is never capped
_BINS_TO_A_BAND = 16  # order sizes are compared between bands of delay, each four times as long as the last
_LEAST_ORDER = 1.0  # in millionths; where no order has a value, all count alike


class Orders(NamedTuple):
    """On the scale of the log of the mean order, in the campaign's currency."""

    arms: Normal
    untried: Normal  # for each campaign
    level_variance: Floats  # for each campaign: the error that all its arms share

    @classmethod
    def learn(cls, evidence: Evidence, delay: Delay) -> "Orders":
        owner, arms, campaigns = evidence.owner, len(evidence.arms), len(evidence.campaigns)
        conversions = evidence.by_arm.conversions
        imported = conversions.take(conversions.source == Source.IMPORT)
        orders = Buckets._make(map(np.concatenate, zip(evidence.order_values, imported, strict=True)))
        orders = orders.take(orders.value > 0)
        counts = sum_by(conversions.arm, conversions.counts, arms)

        cap = _caps(evidence, orders, counts)
        sizes = np.minimum(orders.value / orders.counts, cap[orders.arm])
        mean = sum_by(orders.arm, orders.counts * sizes, arms) / np.maximum(counts, 1)
        variance = _relative_variance(evidence, orders, sizes, mean)[owner]
        known = sum_by(imported.arm, imported.counts, arms) + _as_usual_orders(evidence, delay, cap, mean)
        mean = np.maximum(mean * counts / np.maximum(known, 1e-9), _LEAST_ORDER)

        # An arm's mean is worth this many orders of variance 1. The prior is worth 1 / spread^2 of them.
        worth = weighed_totals(evidence, conversions, conversions.counts) / variance
        say = worth / (worth + _ARM_SPREAD**-2)
        total_say = sum_by(owner, say, campaigns)
        usual = (sum_by(owner, say * mean, campaigns) + 1e-12) / (total_say + 1e-12)
        beyond_chance = np.maximum(np.log(mean / usual[owner]) ** 2 - 6 / np.maximum(worth, 1e-9), 0)
        prior_worth = 1 / (_ARM_SPREAD**2 + np.minimum(beyond_chance, 25) / 4)
        shrunk = (worth * mean + prior_worth * usual[owner]) / (worth + prior_worth)
        return cls(
            Normal(np.log(shrunk / 1e6), 1 / (worth + prior_worth)),
            Normal(np.log(usual / 1e6), np.full(campaigns, _ARM_SPREAD**2)),
            1 / (total_say / _ARM_SPREAD**2 + 1),
        )


def _caps(evidence: Evidence, orders: Buckets, counts: Floats) -> Floats:
    """The most that one order counts for in each arm. It moves the arm's mean by about one standard error."""
    owners, campaigns = evidence.owner[orders.arm], len(evidence.campaigns)
    sizes = orders.value / orders.counts
    logs = sum_by(owners, orders.counts * np.log(sizes), campaigns)
    typical = np.exp(logs / np.maximum(sum_by(owners, orders.counts, campaigns), 1))
    cap: Floats = 2 * np.sqrt(counts + 9) * typical[evidence.owner]

    descending = np.lexsort((-sizes, orders.arm))
    arm, some = orders.arm[descending], np.minimum(orders.counts[descending], _REPEATS)
    so_far = some.cumsum()
    repeated = so_far - (so_far - some)[arm.searchsorted(arm)] >= _REPEATS
    np.maximum.at(cap, arm[repeated], sizes[descending][repeated])
    return cap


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
        size = (sum_by(band, value / arm_mean[rows.arm], len(came)) + _PRIOR_ORDERS) / (came + _PRIOR_ORDERS)
        size /= np.maximum((share * size.reshape(share.shape)).sum(axis=1), 1e-9).repeat(bands)
        usual_orders = sum_by(rows.arm, rows.counts * size[band], arms)
        arm_mean = arm_value / np.maximum(usual_orders, 1e-9)
    return usual_orders
