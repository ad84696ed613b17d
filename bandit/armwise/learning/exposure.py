"""Exposure: each trial counts for as much of its chance as it has had.

A trial is an impression, which may earn a click, or a click, which may earn a conversion.
"""

from typing import NamedTuple

import numpy as np

from armwise.arrays import Floats, Ints
from armwise.learning.counts import even_span, sum_by
from armwise.learning.delay import Delay
from armwise.learning.evidence import Buckets, Evidence
from armwise.learning.feeds import Feed

_SILENT_EVENTS = 3  # the most missing events that count against an arm while the feed is silent
_TELLING_SILENCE = 7  # events; a feed that is up to date misses so many in a row one time in a thousand


class Exposure(NamedTuple):
    """For each row, shares of its trials."""

    exposed: Floats
    stalled: Floats  # what more would be exposed if the feed had not gone silent
    to_come: Floats  # whose events are still expected
    usable: Floats  # of its events: those within `click_lag` are left out, as their exposure is

    @classmethod
    def of(
        cls, evidence: Evidence, feed: Feed, delay: Delay, shown: Buckets, trials: Floats, events: Floats
    ) -> "Exposure":
        """Ages run on the feed's own clock, so that a batched or broken feed does not look like misses.

        Alone, that would let an arm that earns nothing take the traffic and stop the clock. So each arm also gets the
        exposure that is overdue, up to what earns a few events at the campaign's rate.
        """
        arms, campaigns, owner = len(evidence.arms), len(evidence.campaigns), evidence.owner
        owners = owner[shown.arm]
        young = np.flatnonzero((shown.end > (feed.heard - delay.longest)[owners]) & feed.is_open(evidence, shown))
        rows = shown.take(young)
        middle, length = even_span(rows.counts, rows.sums, rows.squares)
        first, last = (rows.start + np.rint(middle + side * (length - 1)).astype(np.int64) for side in (-0.5, 0.5))

        def come_by(clock: Ints) -> Floats:
            share, now = np.ones(len(owners)), clock[owners[young]]
            share[young] = delay.mean_cdf(owners[young], now - last, now - first) ** delay.slowness[rows.arm]
            return share

        heard, by_now = come_by(feed.heard), come_by(feed.now)
        overdue = (by_now if feed.overdue is feed.now else come_by(feed.overdue)) - heard
        earned = sum_by(owners, events, campaigns)
        per_event = np.maximum(sum_by(owners, trials * heard, campaigns), earned) / np.maximum(earned, 1e-9)
        most = np.where(earned > 1e-9, _SILENT_EVENTS * per_event, np.inf)
        granted = np.minimum(most[owner] / np.maximum(sum_by(shown.arm, trials * overdue, arms), 1e-9), 1)[shown.arm]
        behind = sum_by(owners, trials * (by_now - heard), campaigns) > _TELLING_SILENCE * per_event
        exposed, usable = heard + overdue * granted, np.ones(len(owners))
        if (feed.heard < feed.clock).any():
            unlagged = come_by(feed.clock)
            usable = np.divide(exposed, unlagged, out=usable, where=exposed < unlagged)
        return cls(exposed, overdue * (1 - granted), 1 - np.where(behind[owners], heard, by_now), usable)
