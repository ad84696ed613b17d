"""A table within a file: its header, and the rows below it."""

import gzip
import re
import stat
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import polars as pl

from armwise.config.validation import did_you_mean
from armwise.errors import ArmwiseError
from armwise_producer.tables.delimited import DelimitedSheet
from armwise_producer.tables.json_lines import JsonLinesSheet
from armwise_producer.tables.parquet import parquet_sheet
from armwise_producer.tables.sheet import ROW, Row, Sheet, filled_width, text_frame
from armwise_producer.tables.text import MAX_LINE, TextFile, only_member
from armwise_producer.tables.workbook import workbook_sheets

TOTAL = (
    r"(?i)^\s*((grand |sub)?total[ae]?s?( général| general)?|sum(me|a)?|gesamt(ergebnis)?|итого|合計|合计)"
    r"\s*(:.*|\s[-\u2013]\s.*)?$"
)

# Given a sheet's first rows, the place of the header among them: -1 where there is none above the data, and None
# where the sheet does not hold the table that is wanted.
HeaderFinder = Callable[[Sequence[Row]], int | None]

_DECIMAL = r"^\p{{Sc}}?(0[{0}]\d+|\d[\d\s{1}]*[{0}](\d\d?|\d{{4,}}))\s*[%\p{{Sc}}]?$"  # no thousands look like this
_VALUE = re.compile(r"(?i).*\d|(true|false|yes|no)$")


class Table:
    def __init__(self, sheet: Sheet, header: int, notes: list[str]) -> None:
        self.sheet = sheet
        self.notes = notes
        self.sample = sheet.head[header + 1 :]  # the first rows of data
        if header >= 0 and all(row.cells == sheet.head[header].cells for row in self.sample):
            raise self.error("there are no rows below the header")
        if header > 0:
            self.note(f"row {sheet.head[header].number} is the header; what is above it is left out")
        self.names = self._names(sheet.head[header].cells) if header >= 0 else [""] * len(self.sample[0].cells)
        width = len(self.names)
        self.sample = [Row(number, (cells + [""] * width)[:width]) for number, cells in self.sample]
        self.sample[1:] = [row for row in self.sample[1:] if row.cells != self.names]

    def _names(self, header: list[str]) -> list[str]:
        names = [unicodedata.normalize("NFC", name) for name in header]
        if self._numbered() and filled_width(self.sample[0].cells) == len(names) + 1:
            self.note("the header is one name short, so the first column is read as R's row numbers")
            return ["", *names]
        return names[: max(filled_width(names), min(len(row.cells) for row in self.sample))]

    def _numbered(self) -> bool:
        """Whether rows start with R's row numbers, which keep their values through sorting and filtering."""
        firsts = [row.cells[0] for row in self.sample]
        if self.sheet.separator == ",":  # here one cell too many is more likely an unquoted 2,551
            return firsts == [str(number) for number in range(1, len(firsts) + 1)]
        return len({first for first in firsts if first.isdigit() and first != "0"}) == len(firsts)

    @cached_property
    def decimal_mark(self) -> str:
        """The one that the first rows prove, as `2,5` does. Failing that, a comma in a file with semicolons."""
        cells = pl.Series([cell for row in self.sample for cell in row.cells], dtype=pl.String)
        proven = [point for point, mark in (".,", ",.") if cells.str.contains(_DECIMAL.format(point, mark)).any()]
        return proven[0] if len(proven) == 1 else "," if self.sheet.separator == ";" else "."

    def error(self, problem: str) -> ArmwiseError:
        return ArmwiseError(f"{self.sheet.name}: {problem}")

    def note(self, assumption: str) -> None:
        """Record, once, something that the user should know was assumed."""
        if (note := f"{self.sheet.name}: {assumption}") not in self.notes:
            self.notes.append(note)

    def label(self, column: int) -> str:
        return f"column {self.names[column][:60]!r}" if self.names[column] else f"column {column + 1}"

    def find(self, names: Iterable[str]) -> int | None:
        """The column with the first of `names` that any has, whatever its case, spacing and accents."""
        for name in names:
            places = [place for place, other in enumerate(self.names) if fold(other) == fold(name)]
            places = [place for place in places if self.names[place] == name] or places
            if len(places) > 1:
                raise self.error(f"columns {places[0] + 1} and {places[1] + 1} are both named {name!r}; rename one")
            if places:
                return places[0]
        return None

    def column(self, name: str, *spellings: str) -> int:
        """The column that an option gives by its name, or else by its number. Any `spellings` stand for the name."""
        if (column := self.find(spellings or [name])) is not None:
            return column
        if name.isdecimal() and 0 < int(name[:9]) <= len(self.names):
            return int(name) - 1
        hint = did_you_mean(name, self.names) or f"pick one from {self.listed()}"
        raise self.error(f"no column is named {name!r}; {hint}")

    def listed(self) -> str:
        names = [repr(name[:30]) for name in self.names if name]
        listed = names or [f"{number} ({cell[:30]!r})" for number, cell in enumerate(self.sample[0].cells, 1)]
        text = ", ".join(listed[:20]) + (f" and {len(listed) - 20} more" if len(listed) > 20 else "")
        return text if names else f"the columns' numbers, as there is no header: {text}"

    def sample_batch(self, column: int) -> "Batch":
        """A column's first rows, to see what it holds."""
        return Batch(self, text_frame([(row.number, row.cells[column]) for row in self.sample], [column]), last=False)

    def batches(self, columns: Iterable[int], *, keep_total: bool = False) -> Iterator["Batch"]:
        """The rows of data. A last row that alone is labelled as a total is left out, unless `keep_total`."""
        frames = self.sheet.frames(self.sample[0].number, len(self.names), sorted({0, *columns}))
        held = None
        for frame in map(self._without_headers, frames):
            if held is None or frame.height < 2:  # so that the last row comes with others to compare it with
                held = frame if held is None else pl.concat([held, frame])
            else:
                yield Batch(self, held, last=False)
                held = frame
        if held is not None:
            batch = Batch(self, held, last=True)
            yield batch.without_total() if not keep_total and _ends_in_total(held) else batch

    def _without_headers(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Files that were joined end to end, such as the shards of an export, bring their headers along."""
        names = {place: self.names[int(place)] for place in frame.columns if place != ROW}
        if not self.sheet.separator or all(name in ("", "0", "1") for name in names.values()):
            return frame
        rows = frame
        for place, name in reversed(names.items()):
            rows = rows.filter(rows[place].fill_null("").str.strip_chars(" \ufeff") == name)
            if rows.is_empty():
                return frame
        self.note("the header is repeated further down, and is left out there")
        return frame.filter(~pl.col(ROW).is_in(rows[ROW].implode()))


@dataclass(frozen=True)
class Batch:
    table: Table
    frame: pl.DataFrame
    last: bool

    def __len__(self) -> int:
        return self.frame.height

    def __getitem__(self, column: int) -> pl.Series:
        return self.frame[str(column)]

    def row(self, index: int) -> int:
        return int(self.frame[ROW][index])

    def filter(self, kept: pl.Series) -> "Batch":
        return replace(self, frame=self.frame.filter(kept))

    def without_total(self) -> "Batch":
        self.table.note(f"row {self.row(-1)} holds totals, and is left out")
        return replace(self, frame=self.frame[:-1])

    def error(self, index: int, column: int, problem: str) -> ArmwiseError:
        value = self[column][index]
        shown = "an empty cell" if value is None or not str(value).strip() else repr(str(value)[:60])
        return ArmwiseError(
            f"{self.table.sheet.name}, row {self.row(index)}, {self.table.label(column)}: {shown} {problem}"
        )

    def refuse(self, wrong: pl.Series, column: int, problem: str) -> None:
        """Raise for the first row that is `wrong`, if there is one."""
        if wrong.any():
            raise self.error(wrong.arg_true()[0], column, problem)


def open_table(path: Path, find_header: HeaderFinder, notes: list[str], separator: str | None = None) -> Table:
    """The table in the file, or on the one sheet of a workbook that fits. What it assumes is added to `notes`."""
    sheets = [sheet for sheet in _sheets(path, notes, separator) if sheet.head]
    if not sheets:
        raise ArmwiseError(f"{path}: the file is empty")
    fitting = [(sheet, header) for sheet in sheets if (header := find_header(sheet.head)) is not None]
    if len(fitting) > 1:
        names = ", ".join(sheet.name.removeprefix(f"{path}, ") for sheet, _ in fitting[:5])
        raise ArmwiseError(f"{path}: {names} could each be the table; hide or delete all but one")
    sheet, header = fitting[0] if fitting else (sheets[0], _likeliest_header(sheets[0].head))
    table = Table(sheet, header if sheet.head[0].number else 0, notes)
    if len(sheets) > 1:
        table.note("the workbook's other sheets do not hold such a table, and are left out")
    return table


def fold(name: str) -> str:
    """A name without its case, accents and spacing."""
    return re.sub(r"[\s_\-\u0300-\u036f\u200b\ufeff]", "", unicodedata.normalize("NFKD", name.casefold()))


def _sheets(path: Path, notes: list[str], separator: str | None) -> Sequence[Sheet]:
    if not stat.S_ISREG(path.stat().st_mode):
        raise ArmwiseError(f"{path}: this is a folder or a pipe; give the name of a file")
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        return [parquet_sheet(path)]
    if zipped := magic == b"PK\x03\x04" and only_member(path):
        text = TextFile(path, zipped)
    elif magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return workbook_sheets(path)
    else:
        text = TextFile(path, partial(gzip.open, path) if magic.startswith(b"\x1f\x8b") else partial(open, path))
    if text.encoding == "Windows-1252":
        notes.append(f"{path}: the text is read as Windows-1252; if a name looks wrong, save the file as UTF-8")
    with text.open() as lines:
        start = text.block(lines, MAX_LINE)
    if re.match(r"(?i)\s*<(\?xml|!doctype|html|table)", start):
        raise ArmwiseError(f"{path}: this is HTML or XML; export the table as CSV, JSON Lines, Parquet or xlsx")
    if re.match(r'[\s\[]*\{\s*"', start):
        return [JsonLinesSheet(text)]
    return [DelimitedSheet(text, start, notes, separator)]


def is_data(head: Sequence[Row], place: int) -> bool:
    """Whether a row is no header: it has values rather than words in just the columns where the next row does."""
    if place + 1 == len(head):
        return False
    pairs = [pair for pair in zip(head[place].cells, head[place + 1].cells, strict=False) if all(pair)]
    above, below = ([bool(_VALUE.match(pair[side])) for pair in pairs] for side in (0, 1))
    return any(above) and above == below


def _likeliest_header(head: Sequence[Row]) -> int:
    widest = max(range(len(head)), key=lambda place: filled_width(head[place].cells))
    return -1 if is_data(head, 0) else widest


def _ends_in_total(frame: pl.DataFrame) -> bool:
    labelled = (cells for cells in frame if cells.dtype == pl.String and re.match(TOTAL, cells[-1] or ""))
    return frame.height > 1 and any(" - " not in cells[-1] and (cells == cells[-1]).sum() == 1 for cells in labelled)
