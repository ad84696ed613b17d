"""Exposure: each impression counts for as much of its chance of a click as it has had."""

from typing import NamedTuple

import numpy as np

from armwise.arrays import Floats, Ints
from armwise.learning.counts import Counts, even_span, in_millis, sum_by
from armwise.learning.delay import Delay
from armwise.learning.evidence import Buckets, Evidence
from armwise.storage.ledger import KIND_SHIFT

_SILENT_CLICKS = 3  # how many missing clicks an arm answers for while the click clock stands still
_TELLING_SILENCE = 7  # clicks; a feed that is up to date misses so many in a row one time in a thousand


class Exposure(NamedTuple):
    """For each arm."""

    exposed: Floats  # weighed by age
    stalled: Floats  # what more it would have if the click clock had not stopped
    outstanding: Floats  # the part of its impressions whose clicks are still to come, not weighed


def exposure(evidence: Evidence, counts: Counts, delay: Delay) -> Exposure:
    """Ages run on the click clock, so that a batched or broken click feed does not look like misses.

    Alone, that would let an arm that nobody clicks take the traffic and stop the clock. So each arm also gets what
    more it would have on the impression clock, up to the exposure that earns a few clicks at the campaign's rate.
    """
    arms, campaigns, owner = len(evidence.arms), len(evidence.campaigns), evidence.owner
    lag = in_millis(campaign.click_lag for campaign in evidence.campaigns).astype(np.int64)
    click_clock = evidence.click_clock - lag
    latest = np.maximum(evidence.impression_clock, evidence.click_clock) - lag

    young = np.flatnonzero(evidence.shown.end > (click_clock - delay.longest)[owner][evidence.shown.arm])
    rows = _summed(evidence.shown.take(young))
    middle, length = even_span(rows.counts, rows.sums, rows.squares)
    first, last = (rows.start + np.rint(middle + side * (length - 1)).astype(np.int64) for side in (-0.5, 0.5))
    owners, weights = owner[rows.arm], counts.weighed(rows)

    def to_come(clock: Ints) -> Floats:
        now = clock[owners]
        return 1 - delay.mean_cdf(owners, now - last, now - first) ** delay.slowness[rows.arm]

    unheard, unripe = to_come(click_clock), to_come(latest)
    exposed = np.maximum(counts.weighed_impressions - sum_by(rows.arm, weights * unheard, arms), 0)
    further = sum_by(rows.arm, weights * (unheard - unripe), arms)
    clicks = sum_by(owner, counts.weighed_clicks, campaigns)
    per_click = np.maximum(sum_by(owner, exposed, campaigns), clicks) / np.maximum(clicks, 1e-9)
    cap = np.where(clicks > 1e-9, _SILENT_CLICKS * per_click, np.inf)
    granted = np.minimum(further, cap[owner])
    behind = sum_by(owner, further, campaigns) > _TELLING_SILENCE * per_click  # or else nobody happened to click
    outstanding = sum_by(rows.arm, rows.counts * np.where(behind[owners], unheard, unripe), arms)
    return Exposure(exposed + granted, further - granted, outstanding)


def _summed(rows: Buckets) -> Buckets:
    """One row for each stretch of each arm, however the consumer's commits have split it."""
    order = np.argsort((rows.arm << KIND_SHIFT) + rows.start, kind="stable")
    arm, start, end, *totals = rows.take(order)
    firsts = np.flatnonzero(np.diff(arm, prepend=-1) | np.diff(start, prepend=-1))
    return Buckets(arm[firsts], start[firsts], end[firsts], *(np.add.reduceat(column, firsts) for column in totals))
