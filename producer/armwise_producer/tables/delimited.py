"""CSV and TSV files, read a block at a time.

Polars reads a block in which every line is one full row, which is nearly all of them. It refuses a stray quote and
pads a short row in silence, so the `csv` module, which is several times slower, reads any other block.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from typing import TextIO

import numpy as np
import polars as pl

from armwise.errors import ArmwiseError
from armwise_producer.tables import text
from armwise_producer.tables.sheet import HEAD_ROWS, ROW, Row, filled_width, text_frame

_STATED_SEPARATOR = re.compile(r'"?sep=([\t;,| ])"?[\t;,]*\n', re.IGNORECASE)  # Excel's first line
_PADDED_QUOTE = re.compile(r' "(?<=[\t;,| ] ")[^"]')  # as in `1, "a"`
_REMARK = re.compile(r"[#©*]|\S+ \S+ \S")
_END = "\x01"  # added to each line as one more cell, which lands in the last column only if the row is full

_Parsed = tuple[int, list[str], int]  # a row's number, its cells, and the number of the line after it

csv.field_size_limit(max(csv.field_size_limit(), 3 * text.MAX_LINE))  # more than the head can hold


class DelimitedSheet:
    def __init__(self, file: text.TextFile, start: str, notes: list[str], separator: str | None = None) -> None:
        self.name, self._file, self._notes = file.name, file, notes
        lines = list(islice(io.StringIO(start), 10 * HEAD_ROWS))
        if stated := _STATED_SEPARATOR.match(start):
            self.separator, lines[0] = stated[1], "\n"
        else:
            self.separator = separator or _separator([line for line in lines[:HEAD_ROWS] if line.strip()])
        rows = (row for row in self._rows(lines, 1, padded=True, strict=False) if filled_width(row[1]))
        self.head = [Row(number, [cell.strip() for cell in cells]) for number, cells, _ in islice(rows, HEAD_ROWS)]

    def frames(self, first: int, width: int, columns: Sequence[int]) -> Iterator[pl.DataFrame]:
        with self._file.open() as file:
            for _ in range(first - 1):
                file.readline()
            while block := self._file.block(file, text.BLOCK):
                padded = '"' in block and _PADDED_QUOTE.search(block) is not None
                regular = None if padded else self._regular(block, first, width, columns)
                frame, first = regular or self._irregular(block, file, first, width, columns, padded=padded)
                yield frame

    def _regular(self, block: str, first: int, width: int, columns: Sequence[int]) -> tuple[pl.DataFrame, int] | None:
        """The block's rows and the next line's number, if each line is empty, or a full row with something to read."""
        lines = block.encode()
        lengths = np.diff(np.flatnonzero(np.frombuffer(lines, np.uint8) == ord("\n")), prepend=-1)
        numbers = first + np.flatnonzero(lengths > 1)
        if len(numbers) < len(lengths):  # on Windows, Python's csv module is apt to leave every other line empty
            lines = re.sub(rb"\n\n+", b"\n", lines).lstrip(b"\n")
        marked = lines.replace(b"\n", f"{self.separator}{_END}\n".encode())
        schema = {str(place): pl.String for place in range(width + 1)}
        try:
            frame = pl.read_csv(
                marked, has_header=False, separator=self.separator, schema=schema, columns=[*columns, width]
            )
        except pl.exceptions.PolarsError:
            return None
        if frame.height != len(numbers) or not frame.drop_in_place(str(width)).eq_missing(_END).all():
            return None
        suspects = frame.filter(_blank(str(columns[0])))
        if suspects.height and suspects.select(pl.all_horizontal(_blank("*")).any()).item():
            return None
        return frame.insert_column(0, pl.Series(ROW, numbers, pl.UInt32)), first + len(lengths)

    def _irregular(
        self, block: str, rest: TextIO, first: int, width: int, columns: Sequence[int], *, padded: bool
    ) -> tuple[pl.DataFrame, int]:
        """The rows that start in the block, and the next line's number."""
        rows = self._rows(chain(io.StringIO(block), rest), first, padded=padded, strict=True)
        full, end = [], first + block.count("\n")
        for number, cells, first in rows:
            if (len(cells) == width and cells[0].strip()) or 0 < filled_width(cells) <= width <= len(cells):
                full.append((number, *[cells[place] for place in columns]))
            elif filled_width(cells):
                self._leave_out_footer(Row(number, cells), (cells for _, cells, _ in rows), width)
            if first >= end:
                break
        return text_frame(full, columns), first

    def _leave_out_footer(self, row: Row, below: Iterable[list[str]], width: int) -> None:
        """A row of the wrong width is refused, unless it is a remark, such as a copyright, below the last full row."""
        written, found = repr(self.separator.join(row.cells)[:60]), len(row.cells)
        remark = found < width and _REMARK.match(row.cells[0]) and not any(map(str.isdigit, row.cells))
        if not remark or any(len(cells) >= width and filled_width(cells) for cells in below):
            fix = f"quote any value that holds {self.separator!r}" if found > width else "complete or remove the row"
            raise ArmwiseError(
                f"{self.name}, row {row.number}: {written} has {found} of the table's {width} columns; {fix}"
            )
        self._notes.append(f"{self.name}: the footer from row {row.number} on, {written}, is left out")

    def _rows(self, lines: Iterable[str], first: int, *, padded: bool, strict: bool) -> Iterator[_Parsed]:
        reader, number = csv.reader(lines, delimiter=self.separator, skipinitialspace=padded, strict=strict), first
        try:
            for cells in reader:
                yield number, cells, (number := first + reader.line_num)
        except csv.Error as error:
            fix = 'close each quote, and write one inside a value as ""'
            raise ArmwiseError(f"{self.name}, row {number}: {error}; {fix}") from None


def _separator(lines: Sequence[str]) -> str:
    """The one that splits the most lines in a row alike. Titles mislead `csv.Sniffer`, and CleverCSV too."""

    def agreeing(separator: str) -> int:
        widths = map(len, csv.reader(lines, delimiter=separator, skipinitialspace=True))
        return max((max(Counter(run).values()) for split, run in groupby(widths, lambda n: n > 1) if split), default=0)

    rows = sum(1 for _ in csv.reader(lines))
    usual = max("\t;,", key=agreeing)  # a tie goes to the earlier, as commas also turn up in numbers
    rare = "" if 2 * agreeing(usual) > rows else "| "  # these turn up in names, so they must fit nearly all lines
    return next((separator for separator in rare if agreeing(separator) > 0.8 * rows), usual)


def _blank(columns: str) -> pl.Expr:
    return pl.col(columns).str.strip_chars().fill_null("") == ""
