"""Reads a log into flat arrays, with one value for each impression."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from armwise.arrays import Bools, Floats, Ints
from armwise.config.durations import format_duration, millis
from armwise.errors import ArmwiseError
from armwise.schema.limits import MAX_SKEW_MS
from armwise_producer.logs.clicks import NO_CLICK, Clicks, read_ids
from armwise_producer.logs.columns import Columns, constant_propensity
from armwise_producer.logs.delays import DelayColumn
from armwise_producer.logs.details import CAMPAIGN, Details
from armwise_producer.logs.layout import CONTEXT, LogTable
from armwise_producer.logs.names import Codes, EligibleSets, Names
from armwise_producer.tables import cells
from armwise_producer.tables.sheet import ROW
from armwise_producer.tables.table import Batch
from armwise_producer.tables.times import NO_TIME, TimeColumn


class Feature(NamedTuple):
    values: list[str]  # "" stands for a missing one
    codes: Codes  # each impression's place in `values`


@dataclass(frozen=True)
class Decisions:
    """What is None is not in the log, or was not asked for."""

    arms: list[str]
    eligible: EligibleSets
    choice: Ints  # a place in `eligible.arms`, which tells both the arm shown and the arms that were eligible
    click: Bools
    propensity: Floats
    time: Ints | None = None  # epoch milliseconds
    delay: Ints | None = None  # of the click, in milliseconds
    features: dict[str, Feature] = field(default_factory=dict)
    position: Ints | None = None  # 0 where a row has none
    bid: Floats | None = None  # of the arm shown; NaN where a row has none
    conversions: Floats | None = None  # NaN, as is the revenue, where an export does not know them yet
    revenue: Floats | None = None

    def __len__(self) -> int:
        return len(self.choice)


def read_decisions(log: LogTable, *, timed: bool, features: Sequence[str] = ()) -> Decisions:
    """The impressions that have a propensity. With `timed`, also their times and delays, where the log has them.

    The features are those of `features` that the log has, those that --features names, and all those of an export.
    """
    names = Names(log)
    details = Details(log, ["position", "bid", "conversions", "revenue"], [*features, *log.exported_features()])
    values = _Reader(log, names, details, weighed=True, timed=timed).read()
    sets, arms, rows = names.eligible_sets(), names.arms(), values.pop(ROW, None)
    choice = sets.places(values.pop("set"), arm := values.pop("arm"))
    if rows is not None and len(stray := np.flatnonzero(choice < 0)):
        raise ArmwiseError(
            f"{log.table.sheet.name}, row {rows[stray[0]]}: arm {arms[arm[stray[0]]]!r} is not among the row's "
            "eligible arms; mend the list or remove the row"
        )
    context = {key.removeprefix(CONTEXT): Feature([*texts], values.pop(key)) for key, texts in details.values.items()}
    return Decisions(arms, sets, choice, features=context, **values)


def read_impressions(log: LogTable, names: Names, details: Details) -> dict[str, NDArray[Any]]:
    """Every impression's `arm`, `click` and details, and its `time` if the log is dated."""
    values = _Reader(log, names, details, weighed=False, timed=False).read()
    values.pop("delay", None)
    return values


class _Reader:
    def __init__(self, log: LogTable, names: Names, details: Details, *, weighed: bool, timed: bool) -> None:
        layout = log.layout
        self._log, self._table, self._window = log, log.table, layout.window
        self._names, self._details = names, details
        self._columns = columns = Columns.of(log, weighed=weighed, timed=timed)
        self._propensity = constant_propensity(log) if weighed else None
        self._needs_times = timed or layout.window is not None
        self._clocks = {
            column: TimeColumn(log.table, column, layout.day_first)
            for column in (columns.time, columns.click_time)
            if column is not None
        }
        timed = self._needs_times and columns.time is not None
        if layout.clicks and layout.clicks.samefile(log.path):
            raise log.table.error("--clicks names the log itself; save its clicks as a file of their own")
        self._clicks = layout.clicks and Clicks(layout.clicks, layout, log.table.notes, timed=timed)
        self._fallbacks: list[pl.Series] = []
        self._late = self._early = 0
        self._delays = None if columns.delay is None else DelayColumn(log, columns.delay)

    def read(self) -> dict[str, NDArray[Any]]:
        parts = defaultdict(list)
        for batch in self._log.batches([*self._columns, *self._details.columns.values()]):
            for name, part in self._values(batch).items():
                parts[name].append(part)
        if self._fallbacks:
            self._note_fallbacks(kept=sum(map(len, parts["arm"])))
        if self._clicks and self._columns.id is not None:
            self._clicks.finish(self._log, self._columns.id)
        if self._delays:
            self._delays.finish()
        if self._late and self._window is not None:
            self._table.note(
                f"{self._late:,} of the clicks came after {format_duration(self._window)}, and do not count"
            )
        if self._early:
            self._table.note(
                f"{self._early:,} of the clicks are stamped well before their impression, and count with no delay; "
                "are both times in one zone?"
            )
        values = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
        return self._without_repeats(values) if "key" in values else values

    def _values(self, batch: Batch) -> dict[str, NDArray[Any]]:
        values: dict[str, NDArray[Any]] = {}
        if self._columns.time is not None:
            values["time"] = self._clocks[self._columns.time].read(batch, optional=not self._needs_times)
        values |= self._outcomes(batch, values.get("time"))
        if self._columns.propensity is not None:
            values["propensity"] = cells.propensities(batch, self._columns.propensity)
            if (fallback := np.isnan(values["propensity"])).any():
                self._fallbacks.append(batch.frame[ROW].filter(fallback))
                batch = batch.filter(pl.Series(~fallback))
                values = {name: part[~fallback] for name, part in values.items()}
        elif self._propensity is not None:
            values["propensity"] = np.full(len(batch), self._propensity)
        if "propensity" in values:
            values["set"] = np.zeros(len(batch), np.int32)
        read = self._details.read(batch)
        if self._columns.eligible is not None:
            read |= {"set": self._names.set_codes(batch, self._columns.eligible), ROW: batch.frame[ROW]}
        read["arm"] = self._names.arm_codes(batch, self._columns.arm)
        return values | {key: column.to_numpy() for key, column in read.items()}

    def _outcomes(self, batch: Batch, time: Ints | None) -> dict[str, NDArray[Any]]:
        """Whether each row was clicked, and where they are wanted its id's hash and its click's delay."""
        values: dict[str, NDArray[Any]] = {}
        clicked_at = delay = None
        if self._columns.id is not None:
            ids = read_ids(batch, self._columns.id)
            values["key"] = ids.hash().to_numpy()
            if self._clicks:
                times = self._clicks.times(ids)
                values["click"] = times != NO_CLICK
                clicked_at = times if self._clicks.timed else None
        if self._columns.reward is not None:
            values["click"] = cells.flags(batch, [self._columns.reward])[:, 0]
        if self._columns.click_time is not None:
            clicked_at = self._clocks[self._columns.click_time].read(batch, optional=True)
            untimed = values.setdefault("click", clicked_at != NO_TIME) & (clicked_at == NO_TIME)
            batch.refuse(pl.Series(untimed), self._columns.click_time, "is no time for the row's click; fill it in")

        if self._delays:
            delay = self._delays.read(batch, values["click"])
        elif clicked_at is not None and time is not None and self._needs_times:
            delay = np.where(values["click"], clicked_at - time, 0)
        if delay is not None:
            self._early += int((delay < -MAX_SKEW_MS).sum())
            values["delay"] = delay.clip(min=0)
            if self._window is not None:
                late = delay > millis(self._window)
                self._late += int(late.sum())
                values["click"] = values["click"] & ~late
        return values

    def _note_fallbacks(self, kept: int) -> None:
        assert self._columns.propensity is not None
        label, rows = self._table.label(self._columns.propensity), pl.concat(self._fallbacks)
        if not kept:
            raise self._table.error(
                f"{label} is empty; without propensities, a log cannot tell what another policy earns"
            )
        self._table.note(f"{label} is empty in {len(rows):,} of the rows, from row {rows[0]}; they are left out")

    def _without_repeats(self, values: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """Of a campaign's impressions with one id the first counts, as it does in a live campaign."""
        keys = values.pop("key") + values[CAMPAIGN].astype(np.uint64) if CAMPAIGN in values else values.pop("key")
        if not (repeats := np.count_nonzero(np.diff(np.sort(keys)) == 0)):
            return values
        self._table.note(f"{repeats:,} of the rows repeat an id, and only the first of each counts")
        first = pl.Series(keys).is_first_distinct().to_numpy()
        return {name: part[first] for name, part in values.items()}
