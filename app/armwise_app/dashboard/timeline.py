"""A campaign's traffic and rates over time, from buckets that widen with age. Imported history is left out."""

from collections.abc import Mapping, Sequence

import numpy as np
from markupsafe import Markup

from armwise.arrays import Floats, Ints
from armwise.learning.evidence import Buckets, Evidence
from armwise.storage.cells import Source
from armwise_app import charts
from armwise_app.charts import GREY, Axis, Mark, figure
from armwise_app.dashboard.widgets import nothing
from armwise_app.status.wording import GOALS

_SHARE_STEPS, _RATE_STEPS = 120, 24
_EARLIEST_SHARE = 0.001  # of traffic is left out, so that one event with a wrong time does not stretch the axis
_SHORTEST_MS = 5000  # traffic that lasted less than this is drawn as one step
_ENOUGH_EVENTS = 10  # a point is drawn where an average arm would have had this many
_EVENTS_PER_STEP = 100  # so that an arm with a tenth of the traffic is drawn
_TIME = Axis("Time (UTC)", "time")


class TimeCharts:
    def __init__(self, evidence: Evidence, colours: Sequence[int], labels: Mapping[int, str], marks: list[Mark]):
        """`colours` has every arm's. Arms of one colour are drawn as one, under its label."""
        self._shown, self._clicks, self._sales = (rows.take(rows.source != Source.IMPORT) for rows in evidence.by_arm)
        self._until, self._goal = int(evidence.clocks.impression[0]), evidence.campaigns[0].goal
        used, self._groups = np.unique(np.array(colours, np.int64), return_inverse=True)
        self._colours: list[int] = used.tolist()
        self._labels = [labels.get(colour, "All others") for colour in self._colours]
        self._marks = marks

    def shares(self) -> Markup:
        title, note = "Share of traffic", "Numbers mark changes in the history." if self._marks else None
        if not len(self._shown.arm):
            return figure(title, nothing("No impressions yet."))
        edges = steps(self._shown, self._until, _SHARE_STEPS)
        counts = spread(self._shown, self._shown.counts, self._groups, edges)
        chart = charts.stacked(self._labels, self._colours, _middles(edges), counts, _TIME, self._marks)
        return figure(title, chart, note=note)

    def rates(self) -> Markup:
        title = f"{GOALS[self._goal].rate} over time"
        events = self._clicks if self._goal == "clicks" else self._sales
        count = int(min(events.counts.sum() // _EVENTS_PER_STEP, _RATE_STEPS))
        if count < 2 or not len(self._shown.arm) or len(edges := steps(self._shown, self._until, count)) < 3:
            return figure(title, nothing("There is too little to draw yet."))
        shown = spread(self._shown, self._shown.counts, self._groups, edges)
        earned = spread(events, events.value / 1e3 if self._goal == "revenue" else events.counts, self._groups, edges)
        enough = shown * events.counts.sum() / self._shown.counts.sum() >= _ENOUGH_EVENTS
        rates = np.divide(earned, shown, out=np.full(shown.shape, np.nan), where=enough)
        series = [
            charts.Series(label, _middles(edges), rate, colour)
            for label, colour, rate, drawn in zip(self._labels, self._colours, rates, enough, strict=True)
            if drawn.sum() > 1 and colour != GREY
        ]
        total = shown.sum(axis=0)
        overall = earned.sum(axis=0) / np.where(total > 0, total, np.nan)
        series.append(charts.Series("All arms", _middles(edges), overall, GREY, dashed=True))
        unit = Axis() if self._goal == "revenue" else Axis(unit="percent")
        note = "Raw, where an arm had enough traffic. The newest part reads low while results are still to come."
        return figure(title, charts.lines(series, _TIME, unit, self._marks), note=note)


def steps(shown: Buckets, until: int, count: int) -> Floats:
    """The edges of even steps in time that cover the traffic."""
    order = shown.start.argsort()
    so_far = shown.counts[order].cumsum()
    first = shown.start[order[so_far.searchsorted(_EARLIEST_SHARE * so_far[-1])]]
    last = max(until, shown.start.max()) + 1
    return np.linspace(first, last, count + 1 if last - first >= _SHORTEST_MS else 2)


def spread(rows: Buckets, values: Ints | Floats, groups: Ints, edges: Floats) -> Floats:
    """Each group's sum in each step. `groups` has every arm's, and a bucket's events are taken to be even over it."""
    starts, firsts, bucket = np.unique(rows.start, return_index=True, return_inverse=True)
    size = int(groups.max()) + 1
    sums = np.bincount(groups[rows.arm] * len(starts) + bucket, values, size * len(starts)).reshape(size, -1)
    ends = np.clip(rows.end[firsts] + 1, starts + 1, np.maximum(edges[-1], starts + 1))
    passed = ((edges - starts[:, None]) / (ends - starts)[:, None]).clip(0, 1)
    return np.asarray(sums @ np.diff(passed), np.float64)


def _middles(edges: Floats) -> Floats:
    return (edges[:-1] + edges[1:]) / 2
