"""How much more of the goal an impression of the policy's earns than one of the holdout's.

Only a holdout can tell. Worked out from the policy's own traffic, the arms that it dropped after an unlucky start keep
their unlucky rates, and identical arms show a lift. Fallbacks and imports are on neither side.

The two are compared within each time bucket and then pooled, so that neither drifting rates, nor a holdout that was
changed on the way, nor events that are still to come favour one side. That is the Mantel-Haenszel ratio, with
Greenland and Robins's variance.
"""

from typing import TypedDict

import numpy as np

from armwise.arrays import Floats, Ints
from armwise.learning.counts import even_span, pair, sum_by
from armwise.learning.evidence import Buckets, Evidence
from armwise.storage.cells import Source

FEWEST_EVENTS = 5  # on each side; with fewer, the normal approximation fails
_Z_95 = 1.96


class Lift(TypedDict):
    estimate: float  # 0.1 is 10% more
    interval: tuple[float, float]  # 95%
    until: int  # when the holdout last had traffic


def lifts(evidence: Evidence) -> dict[int, Lift]:
    """By each campaign's number. One with no holdout, or with too few events to tell, is left out."""
    table, count = evidence.by_arm, len(evidence.campaigns)
    held_rows = table.impressions.take(table.impressions.source == Source.HOLDOUT)
    if not len(held_rows.arm):
        return {}
    strata = np.unique(pair(evidence.owner[held_rows.arm], held_rows.end))
    owner = strata.real.astype(np.int64)

    def sides(rows: Buckets, values: Ints) -> Floats:
        """The policy's sum in each stratum, and the holdout's."""
        keys = pair(evidence.owner[rows.arm], rows.end)
        at = strata.searchsorted(keys).clip(max=len(strata) - 1)
        masks = ((strata[at] == keys) & (rows.source == source) for source in (Source.POLICY, Source.HOLDOUT))
        return np.array([sum_by(at[mask], values[mask], len(strata)) for mask in masks])

    goals = np.array([campaign.goal for campaign in evidence.campaigns])[owner]
    led, held = sides(table.impressions, table.impressions.counts)
    clicks, conversions = (sides(rows, rows.counts) for rows in table[1:])
    events = np.where(goals == "clicks", clicks, conversions)
    earned = np.where(goals == "revenue", sides(table.conversions, table.conversions.value), events)

    shown = led + held
    squares = earned.sum(axis=0) * np.where(goals == "revenue", _size_weighted_order(evidence)[owner], 1)
    at_most_one = np.where(goals == "clicks", clicks.prod(axis=0), 0)  # an impression has one click or none
    above, below, spread, led_events, held_events = (
        sum_by(owner, terms, count)
        for terms in (
            earned[0] * held / shown,
            earned[1] * led / shown,
            (led * held * squares / shown - at_most_one) / shown,
            *(events * (led > 0)),
        )
    )
    until = np.zeros(count, np.int64)
    np.maximum.at(until, owner, strata.imag.astype(np.int64))
    found: dict[int, Lift] = {}
    for c in np.flatnonzero((np.minimum(led_events, held_events) >= FEWEST_EVENTS) & (above * below > 0)).tolist():
        ratio, error = float(above[c] / below[c]), np.sqrt(max(spread[c], 0) / (above[c] * below[c]))
        margin = float(np.exp(min(_Z_95 * error, 20)))
        last = int(min(until[c], evidence.clocks.impression[c]))
        found[c] = {"estimate": ratio - 1, "interval": (ratio / margin - 1, ratio * margin - 1), "until": last}
    return found


def _size_weighted_order(evidence: Evidence) -> Floats:
    """For each campaign, the sum of its orders' squares over their sum. A few large orders widen the interval."""
    orders, count = evidence.order_values, len(evidence.campaigns)
    owner, sizes = evidence.owner[orders.arm], orders.start + even_span(orders.counts, orders.sums, orders.squares)[0]
    return sum_by(owner, orders.counts * sizes**2, count) / np.maximum(sum_by(owner, orders.value, count), 1)
