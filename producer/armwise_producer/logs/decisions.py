"""Reads a log into flat arrays, with one value for each impression."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from armwise.arrays import Bools, Floats, Ints
from armwise.config.durations import format_duration, millis
from armwise.errors import ArmwiseError
from armwise.schema.limits import MAX_SKEW_MS
from armwise_producer.logs.clicks import read_ids, with_clicks
from armwise_producer.logs.columns import LogColumns, constant_propensity
from armwise_producer.logs.delays import DelayColumn
from armwise_producer.logs.details import CAMPAIGN, Details
from armwise_producer.logs.layout import CONTEXT, LogTable
from armwise_producer.logs.names import ArmNumbers, Codes, EligibleSets
from armwise_producer.tables import cells
from armwise_producer.tables.sheet import ROW
from armwise_producer.tables.table import Table


class Feature(NamedTuple):
    values: list[str]  # "" stands for a missing one
    codes: Codes  # each impression's place in `values`


@dataclass(frozen=True)
class DecisionLog:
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


def read_decisions(log: LogTable, *, timed: bool, features: Sequence[str] = ()) -> DecisionLog:
    """The impressions that have a propensity. With `timed`, also their times and delays, where the log has them.

    The features are those of `features` that the log has, those that --features names, and all those of an export.
    """
    names = ArmNumbers(log)
    details = Details(log, ["position", "bid", "conversions", "revenue"], [*features, *log.exported_features()])
    rows = read_impressions(log, names, details, weighed=True, timed=timed)
    values: dict[str, Any] = {column.name: column.to_numpy() for column in rows}
    sets, arms, numbers = names.eligible_sets(), names.arms(), values.pop(ROW)
    choice = sets.places(values.pop("set", 0), arm := values.pop("arm"))
    if len(stray := np.flatnonzero(choice < 0)):
        raise ArmwiseError(
            f"{log.table.sheet.name}, row {numbers[stray[0]]}: arm {arms[arm[stray[0]]]!r} is not among the row's "
            "eligible arms; correct the list or remove the row"
        )
    context = {key.removeprefix(CONTEXT): Feature([*texts], values.pop(key)) for key, texts in details.values.items()}
    return DecisionLog(arms, sets, choice, features=context, **values)


def read_impressions(log: LogTable, names: ArmNumbers, details: Details, *, weighed: bool, timed: bool) -> pl.DataFrame:
    """Each impression's `ROW`, `arm`, `click` and details, and the other columns that `LogColumns` picks."""
    columns, timed = LogColumns.of(log, weighed=weighed, timed=timed), timed or log.layout.window is not None
    delays = None if columns.delay is None else DelayColumn(log, columns.delay)
    rows = pl.concat(_read(log, columns, names, details, delays, timed), how="diagonal")
    timed &= columns.time is not None
    if log.layout.clicks and columns.id is not None:
        rows = with_clicks(log, columns.id, rows, log.layout.clicks, timed=timed)
    if delays:
        delays.check_unit(rows["delay"].to_numpy())
    elif timed and "clicked_at" in rows:
        rows = rows.with_columns(delay=pl.when("click").then(pl.col("clicked_at") - pl.col("time")).otherwise(0))
    if "delay" in rows:
        rows = _within_window(log, rows)
    if columns.propensity is not None:
        rows = _without_fallbacks(log.table, columns.propensity, rows)
    elif weighed:
        rows = rows.with_columns(propensity=constant_propensity(log))
    if "key" in rows:
        rows = _without_repeats(log.table, rows)
    return rows.drop("key", "clicked_at", strict=False)


def _read(
    log: LogTable, columns: LogColumns, names: ArmNumbers, details: Details, delays: DelayColumn | None, timed: bool
) -> Iterator[pl.DataFrame]:
    """The cells as numbers. An id becomes its hash, `key`."""
    for batch in log.batches([*columns, *details.columns.values()]):
        read: dict[str, Any] = {ROW: batch.frame[ROW]}
        if columns.time is not None:
            read["time"] = log.times(columns.time).read(batch, optional=not timed)
        if columns.id is not None:
            read["key"] = read_ids(batch, columns.id).hash()
        if columns.reward is not None:
            read["click"] = cells.flags(batch, [columns.reward])[:, 0]
        if columns.click_time is not None:
            times = read["clicked_at"] = log.times(columns.click_time).read(batch, optional=True)
            untimed = times.is_null() & pl.Series(read.setdefault("click", times.is_not_null()))
            batch.refuse(untimed, columns.click_time, "is no time for the row's click; fill it in")
        if delays:
            read["delay"] = delays.read(batch, read["click"])
        rows = pl.DataFrame(read)
        if columns.propensity is not None:
            rows = rows.with_columns(propensity=cells.propensities(batch, columns.propensity))
            if not (chosen := rows["propensity"].is_not_null()).all():
                yield rows.filter(~chosen)  # fallbacks, which may have clicks, but whose arms must not be numbered
                rows, batch = rows.filter(chosen), batch.filter(chosen)
        rows = rows.with_columns(**details.read(batch))
        if columns.eligible is not None:
            rows = rows.with_columns(set=names.set_codes(batch, columns.eligible))
        yield rows.with_columns(arm=names.arm_codes(batch, columns.arm))


def _within_window(log: LogTable, rows: pl.DataFrame) -> pl.DataFrame:
    delay, window = rows["delay"].round().cast(pl.Int64), log.layout.window
    if window is not None and (late := delay > millis(window)).any():
        log.table.note(f"{late.sum():,} of the clicks came after {format_duration(window)}, and do not count")
        rows = rows.with_columns(click=rows["click"] & ~late)
    if early := (delay < -MAX_SKEW_MS).sum():
        log.table.note(
            f"{early:,} of the clicks are stamped well before their impression, and count with no delay; "
            "are both times in one zone?"
        )
    return rows.with_columns(delay=delay.clip(0))


def _without_fallbacks(table: Table, column: int, rows: pl.DataFrame) -> pl.DataFrame:
    label, left_out = table.label(column), rows[ROW].filter(rows["propensity"].is_null())
    if len(left_out) == len(rows):
        raise table.error(f"{label} is empty; without propensities, a log cannot tell what another policy earns")
    if len(left_out):
        table.note(f"{label} is empty in {len(left_out):,} of the rows, from row {left_out[0]}; they are left out")
    return rows.drop_nulls("propensity")


def _without_repeats(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """Of a campaign's impressions with one id the first counts, as it does in a live campaign."""
    keys = rows["key"] ^ rows[CAMPAIGN].cast(pl.UInt64) if CAMPAIGN in rows else rows["key"]
    if not (repeats := np.count_nonzero(np.diff(np.sort(keys.to_numpy())) == 0)):
        return rows
    table.note(f"{repeats:,} of the rows repeat an id, and only the first of each counts")
    return rows.filter(keys.is_first_distinct())
