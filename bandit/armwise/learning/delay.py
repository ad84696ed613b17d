"""How long clicks take to come, learned from those that have. Conversions are learned in the same way, apart.

A plain histogram of delays is biased short, since long delays have not had time to show. So each delay is set against
the quicker clicks of the impressions that are old enough to have shown it: if those earned 100 clicks within an hour
and 20 more in the next few minutes, the distribution grows by a fifth there. This is the chain ladder, or Lynden-Bell's
estimator. It needs no click rates, so it is right whatever the arms' rates are and however they drift.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from armwise.arrays import Floats, Ints
from armwise.learning.counts import even_span, sum_by
from armwise.learning.evidence import Evidence
from armwise.learning.feeds import Feed
from armwise.storage.cells import Source

# Where each bin of delays starts. They are the stored buckets: single milliseconds, then eight to each doubling.
EDGES: Ints = np.concatenate([np.arange(8), (np.arange(8, 16) << np.arange(42)[:, None]).ravel()])
_WIDTHS = np.diff(EDGES)
_LEAST_SHARE = 1e-12

_PRIOR_CLICKS = 6  # imaginary ones that each arm starts with, as quick as the campaign's
_STANDARD_ERRORS = 1.7  # the standard errors within which an arm is taken to be like the rest
_BINNING_ERROR = 0.1  # the error in the log of an arm's slowness that comes from binning, however many clicks it has


def bin_of(millis: Ints) -> Ints:
    """The bin of each delay or age, which must not be negative."""
    level = np.maximum((millis.astype(np.float64).view(np.int64) >> 52) - 1026, 0)  # the float's exponent, less 3
    bins: Ints = 8 * level + (millis >> level)
    return bins


@dataclass(frozen=True)
class Delay:
    """Each campaign's distribution of delays. An arm's is that to the power of its slowness.

    Within a bin, delays are spread evenly over the span that has their mean and variance, so a fixed delay is exact.
    """

    to_come: Floats  # campaigns x bins: the share of clicks that come in a bin or after it; the last column is zero
    soonest: Floats  # campaigns x bins: where the span begins
    length: Floats  # campaigns x bins: the span's milliseconds
    slowness: Floats  # for each arm: 1 unless its clicks are clearly slower or quicker than the campaign's

    @classmethod
    def learn(cls, evidence: Evidence, feed: Feed) -> "Delay":
        delays, clicked, owner = feed.delays, feed.events.take(feed.events.source != Source.IMPORT), evidence.owner
        arms, campaigns = len(owner), len(evidence.campaigns)
        delay_bins = bin_of(delays.start)
        size = int(delay_bins.max(initial=0)) + 2
        delay_cells = (owner * size)[delays.arm] + delay_bins
        clocks = np.where(feed.is_open(evidence, clicked), feed.clock[owner][clicked.arm], clicked.end + EDGES[-1])
        oldest_cells, youngest_cells = (
            (owner * size)[clicked.arm] + bin_of(np.minimum(np.maximum(clocks - shown, 0), EDGES[size - 1]))
            for shown in (clicked.start, clicked.end)
        )

        def table(cells: Ints, values: Ints | Floats) -> Floats:
            return sum_by(cells, values, campaigns * size).reshape(campaigns, size)

        clicks, came = sum_by(delays.arm, delays.counts, arms), table(delay_cells, delays.counts)
        so_far = came.cumsum(axis=1)
        settled = ((so_far - came).take(youngest_cells) + 1) / (so_far.take(oldest_cells) + 1)
        unsettled = sum_by(clicked.arm, clicked.counts * (1 - settled), arms) / np.maximum(clicks, 1)
        weight = _arm_weights(clicks, unsettled, owner)

        moments = delays.counts, delays.sums, delays.squares
        came, sums, squares = (table(delay_cells, weight[delays.arm] * column) for column in moments)
        before = _chain_ladder(came, table(oldest_cells, weight[clicked.arm] * clicked.counts))
        after = np.ones_like(before)
        after[:, :-1] = before[:, 1:]
        lead = sum_by(clicked.arm, clicked.counts * np.log(after.take(oldest_cells)), arms)
        lead -= sum_by(
            delays.arm, delays.counts * np.log((before.take(delay_cells) + after.take(delay_cells)) / 2), arms
        )
        slowness = _slowness(clicks, np.maximum(lead, 0), unsettled, weight, owner)

        middle, length = even_span(came, sums, squares)
        length = np.minimum(length, 2 * np.minimum(middle, _WIDTHS[:size] - 1 - middle) + 1)  # within the bin
        return cls(1 - before, EDGES[:size] + middle - (length - 1) / 2, length, slowness)

    @property
    def longest(self) -> Ints:
        """For each campaign, an age by which all clicks have come."""
        longest: Ints = EDGES[np.count_nonzero(self.to_come, axis=1)] - 1
        return longest

    def cdf(self, campaign: int, ages_ms: ArrayLike) -> Floats:
        """The share of a campaign's clicks that come within each age."""
        ages = np.asarray(ages_ms).astype(np.int64)
        return self.mean_cdf(np.full_like(ages, campaign), ages, ages)

    def quantile(self, campaigns: int | Ints, share: float) -> Floats:
        """The milliseconds within which a share of the clicks come, above 0 and up to 1, for one campaign or many."""
        bins = (self.to_come[campaigns] > 1 - share).sum(axis=-1) - 1
        before, after = self.to_come[campaigns, bins], self.to_come[campaigns, bins + 1]
        part = (before - 1 + share) / (before - after)
        millis: Floats = self.soonest[campaigns, bins] + np.maximum(self.length[campaigns, bins] * part - 1, 0)
        return millis

    def mean_cdf(self, campaigns: Ints, youngest: Ints, oldest: Ints) -> Floats:
        """The distribution's mean over each range of ages. A negative age has had no chance."""
        waiting = self._waited(campaigns, oldest + 1) - self._waited(campaigns, youngest)
        mean: Floats = np.clip(1 - waiting / (oldest + 1 - youngest), 0, 1)
        return mean

    def _waited(self, campaigns: Ints, ages: Ints) -> Floats:
        """The mean of the lesser of each age and the delay, which is the sum of 1 - cdf up to that age."""
        size = self.to_come.shape[1]
        inside = np.minimum(np.maximum(ages, 0), EDGES[size - 1])
        cells = campaigns * size + bin_of(inside)
        to_come, length, past = self.to_come.take(cells), self.length.take(cells), inside - self.soonest.take(cells)
        within = np.minimum(np.maximum(past, 0), length)
        spared = within * (within + 1) / (2 * length) + np.maximum(past - length, 0)  # for a click in the age's own bin
        share = to_come - self.to_come.take(cells + 1, mode="clip")
        waited: Floats = self._waited_before.take(cells) + inside * to_come - share * spared
        return waited + np.minimum(ages, 0)

    @cached_property
    def _waited_before(self) -> Floats:
        """For each bin, the part of the mean delay that is due to earlier bins."""
        waited, means = np.zeros_like(self.to_come), self.soonest + (self.length - 1) / 2
        np.cumsum((self.to_come[:, :-1] - self.to_come[:, 1:]) * means[:, :-1], axis=1, out=waited[:, 1:])
        return waited


def _arm_weights(clicks: Floats, unsettled: Floats, owner: Ints) -> Floats:
    """What each arm's clicks weigh in teaching the delay. They average 1 in a campaign.

    `unsettled` is the share of an arm's clicks that came in the bins which its impressions are still living through.
    They fill only the start of those, so the arm misleads by about that much, however many clicks it has.
    """
    weight = 1 / (1 + clicks * unsettled**2)
    scale = (np.bincount(owner, clicks) + 1e-9) / (np.bincount(owner, weight * clicks) + 1e-9)
    scaled: Floats = weight * scale[owner]
    return scaled


def _chain_ladder(came: Floats, aged: Floats) -> Floats:
    """The share of clicks that come before each bin, from the clicks by delay and by their impression's age."""
    # The clicks quicker than a bin whose impressions are older than it. Ages are taken at the old end of their
    # bucket, which leaving out the bin's own ages makes up for; but those are all that the oldest bin has.
    quicker = np.cumsum(came - aged, axis=1) - came
    quicker = np.maximum(np.maximum(quicker, (quicker + aged) / 2), 0)
    quicker += 1  # one imaginary instant click, so that no age is ever ruled out
    before: Floats = np.maximum(np.cumprod((quicker / (quicker + came))[:, ::-1], axis=1)[:, ::-1], _LEAST_SHARE)
    before[:, 0] = 0
    return before


def _slowness(clicks: Floats, lead: Floats, unsettled: Floats, weight: Floats, owner: Ints) -> Floats:
    """Fit each arm's power. `lead` sums log(cdf(age) / cdf(delay)) over its clicks, which averages 1 / power."""
    usual = (np.bincount(owner, weight * lead) + 1) / (np.bincount(owner, clicks) + 1)
    clicks = clicks + _PRIOR_CLICKS
    estimate = np.log(clicks / (lead / usual[owner] + _PRIOR_CLICKS))
    noise = _STANDARD_ERRORS**2 * (1 / clicks + _BINNING_ERROR**2 + unsettled**2)
    slowness: Floats = np.exp(estimate * (1 - noise / np.maximum(estimate**2, noise)))
    return slowness
