"""Collects one campaign's decisions and outcomes from the join. They go to disk in parts, which bounds the memory."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

import msgspec
import numpy as np
import polars as pl

from armwise.arrays import Ints
from armwise.schema.context import read_position
from armwise.schema.events import UNREADABLE, Event, Impression
from armwise.schema.limits import MAX_VALUE
from armwise.storage import cells
from armwise.storage.cells import Source
from armwise.storage.counts import Measure
from armwise_consumer.join.orders import orders_key
from armwise_consumer.join.table import CELL, KEY, TS
from armwise_consumer.tools.export.eligible import EligibleArms
from armwise_consumer.tools.export.windows import FeedHistory
from armwise_consumer.tools.progress import Progress

_PART_BYTES = 16 << 20
_FRAME_BYTES = 4096  # what a table takes however few its rows
_ROWS_AT_ONCE = 1000  # each may list thousands of arms

_FIELDS = {
    "id": pl.String,
    "arm": pl.String,
    "propensity": pl.Float64,
    "eligible": pl.String,
    "position": pl.Int16,
    "bid": pl.Float64,
    "context": pl.Binary,
}

_read_number = msgspec.json.Decoder(float).decode


class Parts:
    """A table that is kept in files."""

    def __init__(self, prefix: Path) -> None:
        self._prefix = prefix
        self._files: list[Path] = []
        self._unsaved: list[pl.DataFrame] = []
        self._unsaved_bytes = 0

    def add(self, rows: pl.DataFrame) -> None:
        self._unsaved.append(rows)
        self._unsaved_bytes += _FRAME_BYTES + int(rows.estimated_size())
        if self._unsaved_bytes >= _PART_BYTES:
            self._save()

    def each(self) -> Iterator[pl.DataFrame]:
        self._save()
        return (_scan([file]).collect() for file in self._files)

    def whole(self) -> pl.LazyFrame:
        self._save()
        return _scan(self._files)

    def _save(self) -> None:
        if self._unsaved:
            self._files.append(Path(f"{self._prefix}-{len(self._files)}"))
            pl.concat(self._unsaved).write_parquet(self._files[-1], compression="lz4")
            self._unsaved, self._unsaved_bytes = [], 0


class DecisionTables:
    """Those of one generation. Each table names an impression by a `key` and its `time`."""

    def __init__(self, folder: Path, eligible: EligibleArms) -> None:
        self.count = 0
        self._eligible = eligible
        kinds = "decisions", "arrivals", "changes", "joined"
        self._decisions, self._arrivals, self._changes, self._joined = (Parts(folder / kind) for kind in kinds)

        impressions, numbers = np.zeros((0, 3), np.int64), np.zeros(0, np.int64)  # so that each table has its columns
        self._decisions.add(self._described([], impressions, numbers, numbers))
        self.add_arrivals(Measure.CLICKS, impressions, numbers, numbers)
        self.add_changes(Measure.CLICKS, impressions, numbers, numbers)

    def add(self, events: Sequence[Event], impressions: Ints, log_times: Ints, deadlines: Ints) -> None:
        self.count += len(events)
        for start in range(0, len(events), _ROWS_AT_ONCE):
            some = slice(start, start + _ROWS_AT_ONCE)
            self._decisions.add(self._described(events[some], impressions[some], log_times[some], deadlines[some]))

    def add_arrivals(self, measure: Measure, impressions: Ints, delays: Ints, log_times: Ints) -> None:
        self._arrivals.add(_table(impressions, measure=np.full(len(delays), measure), delay=delays, log_time=log_times))

    def add_changes(self, measure: Measure, impressions: Ints, changes: Ints, amounts: Ints) -> None:
        table = _table(impressions, measure=np.full(len(changes), measure), change=changes, amount=amounts)
        self._changes.add(table.filter(pl.col("change") != 0))

    def with_outcomes(self, feeds: dict[Measure, FeedHistory], progress: Progress) -> pl.LazyFrame:
        """Each decision with its net counts. On the way, the feeds are told how their events arrived."""
        measure, change, amount = pl.col("measure"), pl.col("change"), pl.col("amount")
        is_click, is_conversion = measure == Measure.CLICKS, measure == Measure.CONVERSIONS
        net = {
            "retracted": (measure == Measure.IMPRESSIONS).any(),
            "click": (change * is_click).sum(),
            "delay": (change * amount * is_click).sum(),
            "conversions": (change * is_conversion).sum(),
            "revenue": (change * amount.clip(0) * is_conversion).sum(),
        }
        done = 0
        for part in self._decisions.each():
            progress(f"Joining outcomes: {done:,} of {self.count:,} decisions")
            done += len(part)
            arrivals = _about(part, self._arrivals).collect().join(part.select("key", "arrival"), "key")
            for kind, feed in feeds.items():
                feed.add(arrivals.filter(measure == kind))
            outcomes = _about(part, self._changes).group_by("key").agg(**net).collect()
            joined = part.join(outcomes, "key", "left", maintain_order="left")
            self._joined.add(joined.with_columns(pl.col(*net).fill_null(strategy="zero")))
        return self._joined.whole()

    def _described(self, events: Sequence[Event], impressions: Ints, log_times: Ints, deadlines: Ints) -> pl.DataFrame:
        sources = cells.source_of(impressions[:, CELL])
        times, fallbacks = impressions[:, TS].tolist(), (sources == Source.FALLBACK).tolist()
        rows = [
            (
                *(event.id, event.arm, None if is_fallback else event.propensity),
                self._eligible.of(event, ts, is_fallback=is_fallback),
                *(read_position(bytes(event.position)), _bid(event), bytes(event.context)),
            )
            for event, ts, is_fallback in zip(cast(Sequence[Impression], events), times, fallbacks, strict=True)
        ]
        holdout = (sources == Source.HOLDOUT).astype(np.int64)
        numbers = _table(impressions, holdout=holdout, arrival=log_times, deadline=deadlines)
        return numbers.hstack(pl.DataFrame(rows, _FIELDS, orient="row"))


def _table(impressions: Ints, **columns: Ints) -> pl.DataFrame:
    key = orders_key(impressions[:, KEY], impressions[:, TS], impressions[:, CELL])  # an id may be used again
    return pl.DataFrame({"key": key, "time": impressions[:, TS].copy(), **columns}).cast(pl.Int64)


def _about(decisions: pl.DataFrame, outcomes: Parts) -> pl.LazyFrame:
    """The test of the time lets most files be skipped."""
    times = decisions["time"].to_numpy()
    near = outcomes.whole().filter(pl.col("time").is_between(times.min(initial=2**62), times.max(initial=0)))
    return near.filter(pl.col("key").is_in(decisions["key"].implode()))


def _scan(files: list[Path]) -> pl.LazyFrame:
    return pl.scan_parquet(files, glob=False, hive_partitioning=False)


def _bid(event: Impression) -> float | None:
    """None unless it is an amount that a client could have used."""
    try:
        bid = _read_number(event.bid) if event.bid else None
    except UNREADABLE:
        return None
    return bid if bid is not None and 0 <= bid <= MAX_VALUE else None
