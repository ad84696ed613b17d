"""Picks the columns of a log that a job needs. The others are never read, so they may hold anything."""

import re
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

import polars as pl

from armwise.config.validation import as_share
from armwise_producer.logs.layout import USUAL_NAMES, LogTable, distinct_columns
from armwise_producer.tables import cells


class LogColumns(NamedTuple):
    arm: int
    reward: int | None
    propensity: int | None
    eligible: int | None
    id: int | None
    time: int | None
    click_time: int | None
    delay: int | None

    @classmethod
    def of(cls, log: LogTable, *, weighed: bool, timed: bool) -> "LogColumns":
        """Propensities and eligible arms if `weighed`, and otherwise dates. Delays if `timed`, or for a window."""
        joined, windowed = log.layout.clicks is not None, log.layout.window is not None
        timed = timed or windowed
        arm = log.required("arm")
        _check_options(log)
        if weighed:
            _check_weighable(log)
        propensity = log.required("propensity") if weighed and constant_propensity(log) is None else None
        eligible = log.column("eligible") if weighed else None
        ids = log.required("id") if joined else log.column("id", ["impression_id"])  # a plain `id` may be a user's
        reward, click_time, delay = (None, None, None) if joined else _click_columns(log, timed)
        distinct_columns(log.table, arm=arm, reward=reward, propensity=propensity, id=ids)
        if windowed and not joined and delay is None and click_time is None:
            raise log.table.error("--window needs the clicks' times; name their column with --click-time or --delay")
        if windowed and delay is None:
            time: int | None = log.required("time")
        elif weighed:
            time = _dated_column(log) if timed else None
        else:
            time = log.date_column
        return cls(arm, reward, propensity, eligible, ids, time, click_time, delay)


def constant_propensity(log: LogTable) -> float | None:
    """The probability that --propensity gives every row, if it is that and no column."""
    written = log.layout.columns.get("propensity", "")
    if not re.fullmatch(r"[\d.]*[.%/][\d.]*%?", written) or log.table.find([written]) is not None:
        return None
    with suppress(ValueError, ZeroDivisionError):
        if 0 < (value := float(Fraction(str(as_share(written))))) <= 1:
            return value
    raise log.table.error(f"--propensity {written} is not a probability; write it like 0.25, 25% or 1/4")


def _check_options(log: LogTable) -> None:
    """An option that would have no effect is a mistake, even one that names a column which this job does not read."""
    layout, table = log.layout, log.table
    if layout.clicks is None and "click-id" in layout.columns:
        raise table.error("--click-id names a column in a table of clicks; give that table with --clicks")
    if layout.clicks and "delay" in layout.columns:
        raise table.error("--delay is not read with --clicks; name the column of the clicks' times with --click-time")
    for role in layout.columns:
        if role != "propensity" and (layout.clicks is None or role not in ("click-id", "click-time", "reward")):
            log.column(role)
    if layout.clicks and (own := table.find(USUAL_NAMES["reward"])) is not None:
        table.note(f"{table.label(own)} is not read, as the clicks come from {layout.clicks}")


def _check_weighable(log: LogTable) -> None:
    """Propensities hold for rows picked by what was known before the arm was chosen, and for no others."""
    table = log.table
    outcomes = [log.column("arm"), None if log.layout.clicks else log.column("reward")]
    outcomes += [log.column(role) for role in ("bid", "conversions", "revenue")]
    for column, _ in log.conditions:
        if column in outcomes or (log.exported and table.names[column] == "holdout"):
            raise table.error(
                f"--where on {table.label(column)} would bias the estimates, as the propensities hold only for all "
                "such rows together; leave it out, and pick what to evaluate with --policy"
            )
    if (impressions := log.column("impressions")) is not None:
        table.note(f"each row is read as one impression, whatever {table.label(impressions)} says")


def _click_columns(log: LogTable, timed: bool) -> tuple[int | None, int | None, int | None]:
    """The reward, the click's time and its delay. A time alone is enough to tell that there was a click."""
    reward, click_time = log.column("reward"), log.column("click-time")
    if click_time is not None and (reward is None or (timed and "delay" not in log.layout.columns)):
        return reward, click_time, None
    return log.required("reward"), None, log.column("delay") if timed else None


def _dated_column(log: LogTable) -> int | None:
    """The column of times, unless it merely counts rounds."""
    table, column = log.table, log.column("time")
    if column is not None and cells.as_numbers(pl.Series([table.sample[0].cells[column]])).lt(10_000).any():
        table.note(f"{table.label(column)} holds no dates, so rows are taken in the file's order")
        return None
    return column
