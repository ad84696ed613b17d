"""Parquet files. Their columns keep their types, and their names stand in a row 0."""

from pathlib import Path

import polars as pl

from armwise_producer.tables.sheet import ROW, FrameSheet, Row, reading


def parquet_sheet(path: Path) -> FrameSheet:
    scan = pl.scan_parquet(path.resolve(), glob=False)
    with reading(str(path)):
        schema = scan.collect_schema()
    columns = (_plain(pl.nth(place), kind).alias(str(place)) for place, kind in enumerate(schema.dtypes()))
    sheet = FrameSheet(str(path), scan.select(columns).with_row_index(ROW, 1))
    sheet.head.insert(0, Row(0, [name.strip() for name in schema]))
    return sheet


def _plain(column: pl.Expr, kind: pl.DataType) -> pl.Expr:
    """A list as JSON and a duration in seconds, as in a CSV file."""
    if kind.is_nested():
        text = pl.struct(x=column).struct.json_encode().str.strip_prefix('{"x":').str.strip_suffix("}")
        return pl.when(column.is_not_null()).then(text)
    if kind == pl.Duration:
        return column.dt.total_seconds(fractional=True)
    return column.bin.encode("hex") if kind == pl.Binary else column
