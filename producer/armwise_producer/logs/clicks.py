"""A separate table of clicks, and its join to the impressions."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from armwise.arrays import Bools, Ints
from armwise_producer.logs.layout import USUAL_NAMES, Layout, LogTable
from armwise_producer.tables import cells
from armwise_producer.tables.table import Batch, fold
from armwise_producer.tables.times import NO_TIME, TimeColumn

NO_CLICK = -2


class Clicks:
    """The earliest click on each id."""

    def __init__(self, path: Path, layout: Layout, notes: list[str], *, timed: bool) -> None:
        names = [layout.columns.get("click-id") or layout.columns.get("id", "id"), *USUAL_NAMES["click-id"]]
        names.sort(key=lambda name: fold(name) == "id")  # a click's plain `id` may be its own
        log = LogTable(path, replace(layout, where=(), features={}), notes, key=names)
        self._table = table = log.table
        ids = log.required("click-id", names)
        time_names = [*USUAL_NAMES["click-time"], layout.columns.get("time", "time"), *USUAL_NAMES["time"]]
        time = (log.column if layout.window is None else log.required)("click-time", time_names) if timed else None
        flag = log.column("reward")
        reader = None if time is None else TimeColumn(table, time, layout.day_first)

        frames = []
        for batch in log.batches([ids, time, flag]):
            if flag is not None:
                batch = batch.filter(pl.Series(cells.flags(batch, [flag])[:, 0]))
            times = reader.read(batch) if reader else np.full(len(batch), NO_TIME)
            frames.append(pl.DataFrame({"id": read_ids(batch, ids), "time": times}))
        every = pl.concat(frames)
        first = every.group_by("id", maintain_order=True).min().with_columns(key=pl.col("id").hash())
        if repeats := every.height - first.height:
            table.note(f"{repeats:,} of the clicks repeat an id, and only the first on each counts")
        self.timed = reader is not None
        self._first = first.sort("key").rechunk()
        self._matched = np.zeros(first.height, np.bool_)

    def times(self, ids: pl.Series) -> Ints:
        """The time of each impression's click: `NO_TIME` where that is not known, `NO_CLICK` where there is none."""
        found, places = _look_up(self._first["key"], ids)
        self._matched[places] = True
        times = np.full(len(ids), NO_CLICK)
        times[found] = self._first["time"].to_numpy()[places]
        return times

    def finish(self, impressions: LogTable, column: int) -> None:
        """Refuse a join that is in doubt, and account for the clicks that found no impression."""
        matched = self._first["key"].filter(self._matched)
        for batch in impressions.passed_over(column):
            found, _ = _look_up(matched, _ids(batch[column]))
            problem = (
                "is the id both of this row and of one that --where picks, so its click could be either's; "
                "save the rows that you want, and their clicks, as two files of their own"
            )
            batch.refuse(pl.Series(found), column, problem)
        unmatched = self._first["id"].filter(~self._matched)
        if unmatched.is_empty():
            return
        if len(numbers := unmatched.filter(unmatched.str.contains(r"^\d+$"))):
            keys = numbers.str.strip_chars_start("0").hash().sort()
            for batch in impressions.batches([column]):
                found, _ = _look_up(keys, read_ids(batch, column).str.strip_chars_start("0"))
                problem = f"is in {self._table.sheet.name} with other leading zeros; export both with their ids as text"
                batch.refuse(pl.Series(found), column, problem)
        example = repr(unmatched[0][:60])
        if not self._matched.any() and not impressions.layout.where:
            raise self._table.error(f"no click has an impression's id (one has {example}); check --id and --click-id")
        self._table.note(f"{len(unmatched):,} of the clicks match no impression, such as {example}, and are left out")


def read_ids(batch: Batch, column: int) -> pl.Series:
    ids = _ids(batch[column])
    short = batch.filter(ids.str.len_bytes() < 5)  # only these can be a word for "missing", and few ids are
    short.refuse(cells.missing(short[column]), column, "is no id; fill it in or remove the row")
    batch.refuse(ids.str.contains(cells.ROUNDED_ID), column, cells.WAS_ROUNDED)
    return ids


def _ids(column: pl.Series) -> pl.Series:
    """Ids as text, without the `.0` that pandas gives a column of whole numbers that had a gap."""
    ids = cells.text(column)
    return ids.str.replace(r"^(\d{1,16})\.0$", "$1") if ids.str.ends_with(".0").any() else ids


def _look_up(keys: pl.Series, ids: pl.Series) -> tuple[Bools, Ints]:
    """Which ids have their hash among the sorted `keys`, and where."""
    if keys.is_empty():
        return np.zeros(len(ids), np.bool_), np.zeros(0, np.int64)
    known, wanted = keys.to_numpy(), ids.hash().to_numpy()
    places = np.searchsorted(known, wanted).clip(max=len(known) - 1)
    found = known[places] == wanted
    return found, places[found]
