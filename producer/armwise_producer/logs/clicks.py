"""A separate table of clicks, and its join to the impressions."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import polars as pl

from armwise_producer.logs.layout import USUAL_NAMES, LogTable
from armwise_producer.tables import cells
from armwise_producer.tables.table import Batch, Table, fold

_SHARED_ID = (
    "is the id both of this row and of one that --where picks, so its click could be either's; "
    "save the rows that you want, and their clicks, as two files of their own"
)


def with_clicks(log: LogTable, id_column: int, rows: pl.DataFrame, path: Path, *, timed: bool) -> pl.DataFrame:
    """Adds `click` to the rows by their `key`, and `clicked_at` if `timed` and known. Refuses a doubtful join."""
    table, clicks = _first_clicks(log, path, timed)
    found = rows.select("key").join(clicks.drop("id"), on="key", how="left", maintain_order="left")
    rows = rows.with_columns(found.with_columns(pl.col("click").fill_null(False)))

    matched = rows["key"].filter(rows["click"])
    unmatched = clicks["id"].filter(~clicks["key"].is_in(matched.implode()))
    _refuse_any(log.passed_over(id_column), id_column, matched, _SHARED_ID)
    if len(numbers := unmatched.filter(unmatched.str.contains(r"^\d+$"))):
        problem = f"is in {table.sheet.name} with other leading zeros; export both with their ids as text"
        _refuse_any(log.batches([id_column]), id_column, numbers.str.strip_chars_start("0").hash(), problem, "0")
    if len(unmatched):
        example = repr(unmatched[0][:60])
        if matched.is_empty() and not log.layout.where:
            raise table.error(f"no click has an impression's id (one has {example}); check --id and --click-id")
        table.note(f"{len(unmatched):,} of the clicks match no impression, such as {example}, and are left out")
    return rows


def read_ids(batch: Batch, column: int) -> pl.Series:
    ids = cells.text(batch[column])
    suspects = batch.filter((ids.str.len_bytes() < 5) | ids.str.contains("[.,]"))  # few are, and the checks are slow
    suspects.refuse(cells.missing(suspects[column]), column, "is no id; fill it in or remove the row")
    suspects.refuse(cells.text(suspects[column]).str.contains(cells.ROUNDED_ID), column, cells.WAS_ROUNDED)
    return _without_point(ids) if len(suspects) else ids


def _first_clicks(impressions: LogTable, path: Path, timed: bool) -> tuple[Table, pl.DataFrame]:
    """The table of clicks, and the earliest on each id."""
    layout = impressions.layout
    if path.samefile(impressions.path):
        raise impressions.table.error("--clicks names the log itself; save its clicks as a file of their own")
    names = [layout.columns.get("click-id") or layout.columns.get("id", "id"), *USUAL_NAMES["click-id"]]
    names.sort(key=lambda name: fold(name) == "id")  # a click's plain `id` may be its own
    log = LogTable(path, replace(layout, where=(), features={}), impressions.table.notes, key=names)
    ids = log.required("click-id", names)
    time_names = [*USUAL_NAMES["click-time"], layout.columns.get("time", "time"), *USUAL_NAMES["time"]]
    time = (log.column if layout.window is None else log.required)("click-time", time_names) if timed else None
    flag = log.column("reward")

    frames = []
    for batch in log.batches([ids, time, flag]):
        if flag is not None:
            batch = batch.filter(pl.Series(cells.flags(batch, [flag])[:, 0]))
        times = {} if time is None else {"clicked_at": log.times(time).read(batch)}
        frames.append(pl.DataFrame({"id": read_ids(batch, ids), **times}))
    every = pl.concat(frames)
    first = every.group_by("id", maintain_order=True).min().with_columns(key=pl.col("id").hash(), click=True)
    if repeats := every.height - first.height:
        log.table.note(f"{repeats:,} of the clicks repeat an id, and only the first on each counts")
    return log.table, first


def _without_point(ids: pl.Series) -> pl.Series:
    """pandas writes `.0` after the whole numbers of a column that has a gap."""
    return ids.str.replace(r"^(\d{1,16})\.0$", "$1")


def _refuse_any(batches: Iterable[Batch], column: int, keys: pl.Series, problem: str, padding: str = "") -> None:
    """Refuses the first id whose hash, without any leading `padding`, is among `keys`."""
    keys = keys.sort()
    for batch in batches:
        wanted = _without_point(cells.text(batch[column])).str.strip_chars_start(padding).hash()
        batch.refuse(keys.gather(keys.search_sorted(wanted), null_on_oob=True) == wanted, column, problem)
