"""A campaign's exact counts for each period and arm, net of retractions and without imported history.

A click or a conversion is counted in the period of its impression.
"""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from armwise.arrays import Ints
from armwise.config.durations import millis
from armwise.files.spreadsheet import as_text
from armwise.schema.campaign import Campaign
from armwise.schema.events import now_ms
from armwise.storage import cells
from armwise.storage.buckets import HOUR
from armwise.storage.counts import Measure
from armwise.storage.layout import Head, Summary, read_settings
from armwise.storage.log import home_of
from armwise.storage.view import View, has_owner
from armwise_app.formats import moment
from armwise_app.reports.periods import Periods
from armwise_app.steering.known import unknown_campaign

MEANINGS = {
    "provisional": "events for these rows can still come, or be retracted",
    "approximate": "armwise 0.1 counted it in spans of time that cross hours and days; only the sum of these is exact",
}

_encode = msgspec.json.Encoder(decimal_format="number").encode


class Delivered(Struct):
    impressions: int
    clicks: int
    conversions: int
    revenue: Decimal | float  # always a Decimal, written as a JSON number; `float` says so in the OpenAPI document


class ReportRow(Delivered):
    """`arm` is null for the impressions whose arm was the caller's fallback."""

    period: str
    arm: str | None
    provisional: bool
    approximate: bool

    @property
    def marks(self) -> list[str]:
        return [mark for mark in MEANINGS if getattr(self, mark)]


class Document(Struct, rename={"first": "from", "last": "to"}):
    """Only a period and arm with something to count has a row."""

    campaign: str
    first: str
    last: str
    timezone: str
    by: str
    rows: list[ReportRow]
    totals: Delivered
    notes: list[str]


class _Period(NamedTuple):
    label: str
    provisional: bool
    approximate: bool


@dataclass(frozen=True)
class Delivery:
    """Rows are made only when they are asked for, as a page shows few of what may be a million."""

    campaign: str
    asked: Periods
    notes: list[str]
    _periods: list[_Period]
    _arms: dict[int, str]
    _keys: Ints  # for each row: its period's index, and its arm's number
    _counts: NDArray[Any]  # for each row: the three measures, and revenue in millionths

    def __len__(self) -> int:
        return len(self._keys)

    @property
    def totals(self) -> Delivered:
        return Delivered(*_figures(*self._counts.sum(axis=0).tolist()))

    def rows(self, which: slice = slice(None)) -> Iterator[ReportRow]:
        for (period, arm), counts in zip(self._keys[which].tolist(), self._counts[which].tolist(), strict=True):
            label, provisional, approximate = self._periods[period]
            yield ReportRow(*_figures(*counts), label, self._arms.get(arm), provisional, approximate)

    def as_json(self) -> bytes:
        asked = str(self.asked.first), str(self.asked.last), str(self.asked.zone), self.asked.step
        return _encode(Document(self.campaign, *asked, list(self.rows()), self.totals, self.notes))

    def as_csv(self) -> str:
        writer = csv.writer(text := io.StringIO(), lineterminator="\r\n")
        writer.writerow([self.asked.step, "arm", *Delivered.__struct_fields__, "fallback", *MEANINGS])
        for row in self.rows():
            counts = row.impressions, row.clicks, row.conversions, f"{row.revenue:f}"
            flags = (str(flag).lower() for flag in (row.arm is None, row.provisional, row.approximate))
            writer.writerow([row.period, as_text(row.arm or ""), *counts, *flags])
        return text.getvalue()


def delivery(view: View, name: str, asked: Periods) -> Delivery:
    view.require_format()
    asked.around(asked.start // HOUR * HOUR)  # refuses a zone that cuts hours, even where there is nothing to report
    summary, stored = view.summaries([name]).get(name), view.delivery(name)
    if not (summary and stored):
        raise unknown_campaign(view, name)
    about, rows = stored
    rows = rows.take((asked.start <= rows.time) & (rows.time < asked.end))
    present = np.isin(cells.arm_of(rows.cell), [cells.NO_ARM, *about.arms.values()])
    rows = rows.take(present & (cells.source_of(rows.cell) != cells.Source.IMPORT)).net()

    hours, hour = np.unique(rows.time // HOUR, return_inverse=True)
    spans = [asked.around(start) for start in (hours * HOUR).tolist()]
    numbers = {span: number for number, span in enumerate(dict.fromkeys(spans))}
    period = np.array([numbers[span] for span in spans], np.int64)[hour]
    keys, line = np.unique(period * (cells.LAST_ARM + 1) + cells.arm_of(rows.cell), return_inverse=True)

    could_overflow = np.abs(rows.value).sum(dtype=np.float64) > 2.0**62
    counts = np.zeros((len(keys), 4), object if could_overflow else np.int64)
    np.add.at(counts, (line, rows.measure), rows.counts)
    np.add.at(counts[:, 3], line, np.where(rows.measure == Measure.CONVERSIONS, rows.value, 0).astype(counts.dtype))
    kept = (counts != 0).any(axis=1)

    head = view.head(home_of(name, view.homes or 1)) or Head()
    settings = read_settings(bytes(about.settings))
    periods = [
        _Period(label, _may_change(end, summary, settings, head), start < about.blurred_until)
        for label, start, end in numbers
    ]
    resets = [change.time for change in view.history(name) if change.action == "reset" and change.time > asked.start]
    notes = [f"The campaign was reset at {moment(resets[-1])}, and nothing from before that is kept."] if resets else []
    notes += [
        f"{mark.capitalize()}: {why}." for mark, why in MEANINGS.items() if any(getattr(p, mark) for p in periods)
    ]
    arms = {number: arm for arm, number in about.arms.items()}
    return Delivery(name, asked, notes, periods, arms, np.c_[np.divmod(keys[kept], cells.LAST_ARM + 1)], counts[kept])


def _may_change(end: int, summary: Summary, settings: Campaign, head: Head) -> bool:
    """Whether a period still has open impressions, or clicked ones that a conversion or a retraction can reach."""
    counted_until = max(head.log_time, now_ms()) if has_owner(head) else head.log_time
    reach = millis(settings.window + settings.keep + settings.conversion_window)
    return min(end - 1, summary.impression_clock) > summary.expired_watermark or end + reach > counted_until


def _figures(impressions: int, clicks: int, conversions: int, millionths: int) -> tuple[int, int, int, Decimal]:
    return impressions, clicks, conversions, Decimal(millionths) / 1_000_000
