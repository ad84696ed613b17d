"""Clicks and conversions each come late, by a feed of their own. A `Feed` says how far one has got."""

from typing import NamedTuple

import numpy as np

from armwise.arrays import Bools, Ints
from armwise.learning.counts import in_millis
from armwise.learning.evidence import Buckets, Evidence
from armwise.storage.buckets import HOUR
from armwise.storage.cells import Source

_UPLOAD_INTERVAL = 26 * HOUR  # sales are often uploaded once a day, and not always on time


class Feed(NamedTuple):
    """The times are for each campaign."""

    events: Buckets  # for each arm, at their impressions' times
    delays: Buckets
    clock: Ints  # the time of its latest event
    heard: Ints  # every event up to this time is taken to have come
    overdue: Ints  # an event up to this time should have come, even if the feed has been silent
    now: Ints  # the same for a feed that is up to date
    closed: Ints  # impressions up to this time can earn no more

    @classmethod
    def of_clicks(cls, evidence: Evidence) -> "Feed":
        clocks = evidence.clocks
        lag = in_millis(campaign.click_lag for campaign in evidence.campaigns).astype(np.int64)
        now = np.maximum(clocks.impression, clocks.click) - lag
        times = clocks.click, clocks.click - lag, now, now, clocks.expired_watermark
        return cls(evidence.by_arm.clicks, evidence.click_delays, *times)

    @classmethod
    def of_conversions(cls, evidence: Evidence) -> "Feed":
        clocks = evidence.clocks
        now = np.maximum.reduce([clocks.impression, clocks.click, clocks.conversion])
        life = in_millis(c.window + c.keep + c.conversion_window for c in evidence.campaigns).astype(np.int64)
        overdue = np.maximum(clocks.conversion, now - _UPLOAD_INTERVAL)
        closed = np.minimum(clocks.expired_watermark, clocks.log_time - life)
        times = clocks.conversion, clocks.conversion, overdue, now, closed
        return cls(evidence.by_arm.conversions, evidence.conversion_delays, *times)

    def is_open(self, evidence: Evidence, rows: Buckets) -> Bools:
        """Whether each row's impressions can still earn events. Imported ones have had all of theirs."""
        can_earn = np.where(self.closed < evidence.clocks.impression, self.closed, np.iinfo(np.int64).max)
        is_open: Bools = (rows.end > can_earn[evidence.owner][rows.arm]) & (rows.source != Source.IMPORT)
        return is_open
