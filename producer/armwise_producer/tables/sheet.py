"""What every kind of file offers: its first rows to look at, and then all of them in batches."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import polars as pl

HEAD_ROWS = 200
BATCH_CELLS = 2_000_000
ROW = "row"


class Row(NamedTuple):
    number: int  # as an editor or a spreadsheet shows it; 0 for column names that are in no row, as in Parquet
    cells: list[str]  # trimmed


class Sheet(Protocol):
    name: str  # how a message names it
    head: list[Row]  # the first rows that are not empty
    separator: str  # empty unless the file is CSV or TSV

    def frames(self, first: int, width: int, columns: Sequence[int]) -> Iterator[pl.DataFrame]:
        """The rows from number `first` on that are not empty, each of which must be `width` cells wide.

        A frame holds the rows' numbers as `ROW`, and each of `columns` under its place, as in "0".
        """


def text_frame(rows: Sequence[tuple[object, ...]], columns: Sequence[int]) -> pl.DataFrame:
    """A frame as a sheet gives it, from each row's number followed by its text in `columns`."""
    return pl.DataFrame(rows, {ROW: pl.UInt32} | {str(place): pl.String for place in columns}, orient="row")


def filled_width(cells: Sequence[str]) -> int:
    """The number of cells up to the last one that holds something."""
    return next((place for place in range(len(cells), 0, -1) if cells[place - 1].strip()), 0)
