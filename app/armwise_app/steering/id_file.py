"""Reads a file of impressions' ids: one a line, or a column of any table."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from armwise.schema.limits import MAX_ID_LENGTH
from armwise_producer.tables import cells
from armwise_producer.tables.sheet import Row
from armwise_producer.tables.table import Batch, Table, fold, open_table

_ID_NAMES = ("impression_id", "id", "ids", "decision_id")
_ORDER_NAMES = ("order", "order_id")


def read_ids(
    path: Path, campaign: str, id_column: str | None, order_column: str | None, with_orders: bool, notes: list[str]
) -> pl.DataFrame:
    """The distinct pairs of `id` and `order`, which may be empty. A column is given by its name or its number."""
    headings = {fold(name) for name in (*_ID_NAMES, id_column or "") if name and not name.isdecimal()}

    def find_header(head: Sequence[Row]) -> int:
        return next((place for place, row in enumerate(head) if headings.intersection(map(fold, row.cells))), -1)

    table = open_table(path, find_header, notes)
    ids = 0 if len(table.names) == 1 and not id_column else _column(table, id_column, _ID_NAMES)
    if ids is None:
        raise table.error("it has several columns, and none is named id; give the ids' with --id NAME or --id NUMBER")
    orders = _column(table, order_column, _ORDER_NAMES) if with_orders else None
    campaigns = table.find(["campaign"])

    parts = []
    for batch in table.batches(column for column in (ids, orders, campaigns) if column is not None):
        if campaigns is not None and not (ours := cells.text(batch[campaigns]) == campaign).all():
            table.note("the rows of other campaigns are left out")
            batch = batch.filter(ours)
        order = pl.lit("") if orders is None else _checked(batch, orders)
        parts.append(pl.DataFrame({"id": _checked(batch, ids)}).with_columns(order=order).filter(pl.col("id") != ""))
    if not any(map(len, parts)):
        raise table.error(f"it has no ids for campaign {campaign!r}")
    return pl.concat(parts).unique(maintain_order=True)


def _column(table: Table, given: str | None, usual: Sequence[str]) -> int | None:
    if given is None:
        return table.find(usual)
    if (found := table.find([given])) is not None:
        return found
    if given.isdecimal() and 1 <= int(given) <= len(table.names):
        return int(given) - 1
    raise table.error(f"it has no column {given!r}")


def _checked(batch: Batch, column: int) -> pl.Series:
    texts = cells.text(batch[column])
    batch.refuse(texts.str.len_chars() > MAX_ID_LENGTH, column, f"is longer than {MAX_ID_LENGTH:,} characters")
    batch.refuse(texts.str.contains(cells.ROUNDED_ID), column, cells.WAS_ROUNDED)
    return texts
