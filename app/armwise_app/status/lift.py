"""How much more the policy's traffic is clicked than the holdout's.

Only a holdout can tell. Worked out from the policy's own traffic, the arms that it dropped after an unlucky start keep
their unlucky rates, and identical arms show a lift.

The two are compared within each stretch of time and then pooled, so that neither drifting rates, nor a holdout that
was changed on the way, nor clicks that are still to come favour one side. That is the Mantel-Haenszel risk ratio, with
Greenland and Robins's variance.
"""

from math import exp, sqrt
from typing import NamedTuple

import numpy as np

from armwise.arrays import Floats
from armwise.learning.evidence import Buckets, Evidence

FEWEST_CLICKS = 5  # on each side; with fewer, the normal approximation fails
_Z_95 = 1.96


class Lift(NamedTuple):
    """0.1 is 10% more clicks per impression."""

    estimate: float
    low: float
    high: float


def lift(evidence: Evidence) -> Lift | None:
    """The lift of a single campaign with its 95% interval, or None while there are too few clicks to tell."""
    stretches = np.unique(evidence.shown.start)

    def totals(buckets: Buckets) -> Floats:
        return np.bincount(np.searchsorted(stretches, buckets.start), buckets.counts, len(stretches)).astype(float)

    shown, clicks = totals(evidence.shown), totals(evidence.clicked)
    held, held_clicks = totals(evidence.holdout_shown), totals(evidence.holdout_clicked)
    led, led_clicks = shown - held, clicks - held_clicks
    if min(led_clicks[held > 0].sum(), held_clicks[led > 0].sum()) < FEWEST_CLICKS:
        return None

    above, below = (led_clicks * held / shown).sum(), (held_clicks * led / shown).sum()
    variance = ((led * held * clicks / shown - led_clicks * held_clicks) / shown).sum() / (above * below)
    ratio, margin = float(above / below), exp(_Z_95 * sqrt(max(variance, 0)))
    return Lift(ratio - 1, ratio / margin - 1, ratio * margin - 1)
