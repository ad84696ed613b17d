"""What every kind of file offers: its first rows to look at, and then all of them in batches."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Protocol

import polars as pl

from armwise.errors import ArmwiseError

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


class FrameSheet:
    """A sheet whose rows Polars already has, or can scan, in the form that `frames` gives them."""

    separator = ""

    def __init__(self, name: str, rows: pl.LazyFrame) -> None:
        self.name, self._rows = name, rows
        with reading(name):
            head = rows.head(HEAD_ROWS).collect().rows()
        self.head = [Row(number, ["" if cell is None else str(cell).strip() for cell in row]) for number, *row in head]

    def frames(self, first: int, width: int, columns: Sequence[int]) -> Iterator[pl.DataFrame]:
        rows = self._rows.select(ROW, *map(str, columns)).filter(pl.col(ROW) >= first)
        with reading(self.name):
            yield from rows.collect_batches(chunk_size=BATCH_CELLS // (len(columns) + 1))


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Only a scan can fail, and only Parquet is scanned."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0][:100]
        raise ArmwiseError(f"{name}: cannot read the Parquet file ({reason}); export it again") from None


def text_frame(rows: Sequence[tuple[object, ...]], columns: Sequence[int]) -> pl.DataFrame:
    """A frame as a sheet gives it, from each row's number followed by its text in `columns`."""
    return pl.DataFrame(rows, {ROW: pl.UInt32} | {str(place): pl.String for place in columns}, orient="row")


def filled_width(cells: Sequence[str]) -> int:
    """The number of cells up to the last one that holds something."""
    return next((place for place in range(len(cells), 0, -1) if cells[place - 1].strip()), 0)
