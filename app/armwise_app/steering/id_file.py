"""Reads a file of impressions' ids: one a line, or a column of any table."""

import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from armwise.schema.limits import MAX_ID_LENGTH
from armwise_producer.tables import cells
from armwise_producer.tables.sheet import Row
from armwise_producer.tables.table import Batch, Table, fold, open_table

_PLAIN_NAMES = ("impression_id", "id", "ids", "decision_id")
_ID_NAMES = (*_PLAIN_NAMES, "click_id")
_ORDER_NAMES = ("order", "order_id")
_HEADING = re.compile(r"(?i:([a-z]+[ _.])+ids?)|[A-Za-z]*[a-z]I[Dd]s?")  # such as `request_id` or `bidId`
_NO_SEPARATOR = "\x1f"  # a control character that no line holds, so that each line is one cell


def read_ids(
    path: Path, campaign: str, id_column: str | None, order_column: str | None, with_orders: bool, notes: list[str]
) -> pl.DataFrame:
    """The distinct pairs of `id` and `order`, which may be empty. A column is given by its name or its number."""
    table = _open(path, id_column)
    ids = 0 if len(table.names) == 1 and not id_column else _column(table, id_column, _ID_NAMES)
    if ids is None:
        raise table.error(
            "it has several columns, and none is named id; give the ids' with --id NAME or --id NUMBER, "
            "or, if each whole line is an id, add a first line that says id"
        )
    if table.names[ids] and not id_column and fold(table.names[ids]) not in map(fold, _PLAIN_NAMES):
        table.note(f"{table.label(ids)} is read as the ids of the impressions")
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
    notes += table.notes
    return pl.concat(parts).unique(maintain_order=True)


def _open(path: Path, id_column: str | None) -> Table:
    """As a table if it is one, and otherwise as whole lines, since an id may hold a space or a comma."""
    headings = {fold(name) for name in (*_ID_NAMES, id_column) if name and not name.isdecimal()}

    def find_header(head: Sequence[Row]) -> int:
        first = 0 if len(head[0].cells) == 1 and _HEADING.fullmatch(head[0].cells[0]) else -1
        return next((place for place, row in enumerate(head) if headings.intersection(map(fold, row.cells))), first)

    table = open_table(path, find_header, [])
    head, separator = table.sheet.head, table.sheet.separator
    if not separator or (id_column or "").isdecimal():
        return table
    lines = open_table(path, find_header, [], _NO_SEPARATOR)
    if (header := find_header(head)) >= 0:  # `click id` is one heading, and not two
        is_table = len(head[header].cells) > 1 and not (separator == " " and any(lines.names))
    else:
        is_table = separator != " " and 2 * sum(len(row.cells) > 1 for row in head) > len(head)
    return table if is_table else lines


def _column(table: Table, given: str | None, usual: Sequence[str]) -> int | None:
    return table.find(usual) if given is None else table.column(given)


def _checked(batch: Batch, column: int) -> pl.Series:
    texts = cells.text(batch[column])
    batch.refuse(texts.str.len_chars() > MAX_ID_LENGTH, column, f"is longer than {MAX_ID_LENGTH:,} characters")
    batch.refuse(texts.str.contains(cells.ROUNDED_ID), column, cells.WAS_ROUNDED)
    return texts
