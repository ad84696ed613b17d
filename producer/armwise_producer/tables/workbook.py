"""Excel and OpenDocument workbooks. The formats hold about a million rows at most, and are read whole."""

import zipfile
from functools import partial
from pathlib import Path

import fastexcel
import polars as pl

from armwise.errors import ArmwiseError
from armwise_producer.tables.sheet import ROW, FrameSheet

MAX_UNPACKED_BYTES = 1 << 30

_TOO_LONG = 1e16


def workbook_sheets(path: Path) -> list[FrameSheet]:
    """The sheets that are not hidden and hold something."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                    raise ArmwiseError(f"{path}: the workbook unpacks to over 1 GB; save the sheet as CSV")
        book = fastexcel.read_excel(path.read_bytes())
        sheets = {name: _rows(book, name) for name in book.sheet_names}
    except (fastexcel.FastExcelError, zipfile.BadZipFile):
        raise ArmwiseError(
            f"{path}: cannot read this as a workbook; unpack it if it is an archive, or save it without a password"
        ) from None
    return [FrameSheet(f"{path}, sheet {name!r}", rows.lazy()) for name, rows in sheets.items() if rows.height]


def _rows(book: fastexcel.ExcelReader, name: str) -> pl.DataFrame:
    """The rows that are not empty, as text. fastexcel rounds numbers there, so their digits come from a second reading.

    A number too long to have kept its digits is written with an exponent, which is how a rounded id is known.
    """
    load = partial(book.load_sheet, name, header_row=None, skip_rows=0)
    sheet = load(dtypes="string")
    if sheet.visible != "visible" or not sheet.width:
        return pl.DataFrame()
    cells = {}
    for place, (text, exact) in enumerate(zip(sheet.to_polars(), load(dtypes="float").to_polars(), strict=True)):
        inexact = text.cast(pl.Float64, strict=False) != exact
        if (long := exact >= _TOO_LONG).any():  # only numbers, and not digits kept as text, can be read as truth values
            inexact |= long & load(dtypes="boolean", use_columns=[place]).to_polars().to_series().is_not_null()
        cells[str(place)] = exact.cast(pl.String).zip_with(inexact.fill_null(False), text)
    filled = pl.any_horizontal(pl.exclude(ROW).str.strip_chars() != "")
    return pl.DataFrame(cells).with_row_index(ROW, 1).filter(filled)
