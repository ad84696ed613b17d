"""The two steps from an impression to a sale: clicks on impressions, and conversions on clicks.

Each step has its own feed and delay, and gives the same model of rates its events and exposure.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from armwise.arrays import Bools, Floats, Ints
from armwise.learning.counts import Aligned, rate_of, sum_by, weights, with_hour
from armwise.learning.delay import Delay
from armwise.learning.evidence import Evidence, Table
from armwise.learning.exposure import Exposure
from armwise.learning.feeds import Feed
from armwise.learning.rates import Observed, Priors, Rates, fit_rates
from armwise.storage.cells import Source


class Rows:
    """The rows that both steps work on."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.by_arm = Aligned.of(evidence.by_arm)
        self.weights = weights(evidence, self.by_arm.shown)

    @cached_property
    def by_cell(self) -> Aligned:
        """Only of the campaigns whose impressions differ in context."""
        varied = (np.diff(self.evidence.contexts.bounds) > 1)[self.evidence.owner]
        if not varied.any():
            return Aligned(self.by_arm.shown.take(slice(0)), np.zeros(0), np.zeros(0))
        table = self.evidence.by_cell
        return Aligned.of(table if varied.all() else Table._make(rows.take(varied[rows.arm]) for rows in table))

    def for_cells(self, values: Floats) -> Floats:
        """For each row of `by_cell`, the mean of a value over the finer rows of its arm within its time bucket."""
        if not len(self.by_cell.clicks):
            return np.zeros(0)
        fine, fine_bucket, cell_bucket = self._nesting
        size, counts = len(cell_bucket), self.by_arm.shown.counts[fine].astype(np.float64) + 1e-9
        means = sum_by(fine_bucket, counts * values[fine], size) / np.maximum(sum_by(fine_bucket, counts, size), 1e-9)
        return means[cell_bucket]

    def arm_totals(self, values: Floats) -> Floats:
        return sum_by(self.by_arm.shown.arm, values, len(self.evidence.arms))

    def campaign_totals(self, arm_values: Floats) -> Floats:
        return sum_by(self.evidence.owner, arm_values, len(self.evidence.campaigns))

    @cached_property
    def _nesting(self) -> tuple[Ints, Ints, Ints]:
        """The rows of `by_arm` that have cells, and which coarse bucket each of them, and each cell, lies in."""
        shown, cells = self.by_arm.shown, self.by_cell.shown
        fine = np.flatnonzero(np.bincount(cells.arm, minlength=len(self.evidence.arms))[shown.arm])
        fine_keys, cell_keys = (with_hour(rows.arm * len(Source) + rows.source, rows.end) for rows in (shown, cells))
        coarse, cell_bucket = np.unique(cell_keys, return_inverse=True)
        return fine, np.minimum(coarse.searchsorted(fine_keys[fine]), len(coarse) - 1), cell_bucket


class Progress(NamedTuple):
    """How far each arm's test has got, faded by the half-life. All but `events` are numbers of trials."""

    events: Floats
    trials: Floats
    exposed: Floats
    stalled: Floats  # see `Exposure`


class Step(ABC):
    priors: Priors

    def __init__(self, rows: Rows, feed: Feed, fitted: Bools) -> None:
        """`fitted` says which campaigns need `rates`."""
        self._rows, self._feed, self._fitted, self._evidence = rows, feed, fitted, rows.evidence

    @abstractmethod
    def _events(self, table: Aligned) -> Floats: ...

    @abstractmethod
    def _trials(self, table: Aligned) -> Floats: ...

    @cached_property
    def delay(self) -> Delay:
        return Delay.learn(self._evidence, self._feed)

    @cached_property
    def exposure(self) -> Exposure:
        return Exposure.of(self._evidence, self._feed, self.delay, self._rows.by_arm.shown, *self._faded)

    @cached_property
    def progress(self) -> Progress:
        trials, events = self._faded
        columns = events * self.exposure.usable, trials, trials * self.exposure.exposed, trials * self.exposure.stalled
        return Progress._make(map(self._rows.arm_totals, columns))

    @cached_property
    def usual_rate(self) -> Floats:
        """For each campaign, its events for a trial."""
        events, exposed = map(self._rows.campaign_totals, (self.progress.events, self.progress.exposed))
        return rate_of(events, np.maximum(exposed, events))

    @cached_property
    def plain_rate(self) -> Floats:
        """For each arm, its events for a trial, starting from one event at the usual rate."""
        events, exposed = self.progress.events, self.progress.exposed
        rate: Floats = (events + 1) / (np.maximum(exposed, events) + 1 / self.usual_rate[self._evidence.owner])
        return rate

    @cached_property
    def expected(self) -> Floats:
        """For each arm, the events still to come from impressions already shown."""
        return self._rows.arm_totals(self._trials(self._rows.by_arm) * self.exposure.to_come) * self.plain_rate

    @cached_property
    def rates(self) -> Rates:
        rows, evidence = self._rows, self._evidence
        weight, exposed = rows.weights * self.exposure.usable, rows.weights * self.exposure.exposed
        by_arm = self._observed(rows.by_arm, weight, exposed)
        by_cell = self._observed(rows.by_cell, rows.for_cells(weight), rows.for_cells(exposed))
        return fit_rates(evidence, evidence.clocks.bucket, by_arm, by_cell, self.priors)

    @cached_property
    def _faded(self) -> tuple[Floats, Floats]:
        """The trials and the events of each row."""
        table, weight = self._rows.by_arm, self._rows.weights
        return weight * self._trials(table), weight * self._events(table)

    def _observed(self, table: Aligned, weight: Floats, exposed: Floats) -> Observed:
        shown = table.shown
        counts = weight * self._events(table), exposed * self._trials(table)
        observed = Observed(shown.arm, shown.context, shown.start, shown.end, *counts)
        return observed if self._fitted.all() else observed.take(self._fitted[self._evidence.owner][shown.arm])


class Clicks(Step):
    priors = Priors()

    def __init__(self, rows: Rows, fitted: Bools) -> None:
        super().__init__(rows, Feed.of_clicks(rows.evidence), fitted)

    def _events(self, table: Aligned) -> Floats:
        return table.clicks

    def _trials(self, table: Aligned) -> Floats:
        return table.shown.counts.astype(np.float64)


class Conversions(Step):
    """A trial is a click, whether it has come or is still expected. An impression is also a small part of one.

    That part is the campaign's conversions for an impression. It is slight where clicks far outnumber conversions, and
    it is all there is where no clicks are sent, so conversions that follow no click need no model of their own.
    """

    priors = Priors(spread=0.42, drift=0.02, jumps_a_day=0.005, any_matter=0.2, clicks=False)

    def __init__(self, rows: Rows, clicks: Clicks, fitted: Bools) -> None:
        super().__init__(rows, Feed.of_conversions(rows.evidence), fitted)
        self._clicks = clicks

    @cached_property
    def has_clicks(self) -> Bools:
        """For each campaign."""
        return self._rows.campaign_totals(self._clicks.progress.events) > 0

    @cached_property
    def unclicked(self) -> Floats:
        """For each campaign, the part of a trial that an impression is, clicked or not."""
        rows = self._rows
        conversions = rows.campaign_totals(rows.arm_totals(rows.weights * rows.by_arm.conversions))
        return rate_of(conversions, rows.campaign_totals(self._clicks.progress.trials))

    def _events(self, table: Aligned) -> Floats:
        return table.conversions

    def _trials(self, table: Aligned) -> Floats:
        to_come = 1 - self._clicks.exposure.exposed
        if table is not self._rows.by_arm:
            to_come = self._rows.for_cells(to_come)
        arm = table.shown.arm
        each = to_come * self._clicks.plain_rate[arm] + self.unclicked[self._evidence.owner][arm]
        return table.clicks + table.shown.counts * each
