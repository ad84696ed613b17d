"""Reads cells as clicks, probabilities, counts, amounts and names. A value that could mean two things is refused."""

from collections.abc import Callable, Sequence

import polars as pl

from armwise.arrays import Bools
from armwise.schema.limits import MAX_NAME_LENGTH, MAX_TOTAL
from armwise_producer.tables.table import Batch

# Spreadsheets write truth values in the language of whoever saves the file.
_YES = ["true", "t", "yes", "y", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"]
_NO = ["false", "f", "no", "n", "falsch", "faux", "falso", "onwaar"]
_MISSING = ["", "na", "n/a", "nan", "#n/a", "<na>", "nat", "null", "none", "\\n"]
ROUNDED_ID = r"^(\d[.,]\d+[eE]\+\d+|\d{17,}\.0)$"  # as a spreadsheet or pandas writes a long one
WAS_ROUNDED = "is an id that was rounded as a number; export the table again with its ids as text"
BLANK = r"^[-\u2013\u2014]{0,3}$"  # ad platforms write `--` where there is nothing to show

_CURRENCY = r"^(?:[A-Z]{3}|[A-Z]{0,2}\p{Sc})\s*|\s*(?:[A-Z]{3}|\p{Sc})$"
_GROUPED = r"^[1-9]\d{{0,2}}(?:[{mark}\s'\u2019]\d{{2,3}})*[{mark}\s'\u2019]\d{{3}}(?:[{point}]\d+)?$"

CellTest = Callable[[pl.Series], pl.Series]


def text(cells: pl.Series) -> pl.Series:
    """The cells as trimmed text, with an empty one as "" and a whole number without its `.0`."""
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).fill_null("").str.strip_suffix(".0")
    return cells.cast(pl.String).fill_null("").str.strip_chars()


def missing(cells: pl.Series) -> pl.Series:
    """Which cells are empty, or hold what R, pandas or a database writes for that."""
    return text(cells).str.to_lowercase().is_in(_MISSING)


def blank(cells: pl.Series) -> pl.Series:
    return text(cells).str.contains(BLANK)


def empty(cells: pl.Series) -> pl.Series:
    return blank(cells) | missing(cells)


def require(batch: Batch, column: int, valid: pl.Series, exempt: CellTest, problem: str) -> None:
    """Refuse the first cell that holds something, and is neither `valid` nor `exempt`."""
    wrong = batch.filter(~valid.fill_null(False) & batch[column].is_not_null())
    wrong.refuse(~exempt(wrong[column]), column, problem)


def are_whole(numbers: pl.Series, least: float, most: float) -> pl.Series:
    return ((numbers == numbers.round()) & numbers.is_between(least, most)).fill_null(False)


def as_numbers(cells: pl.Series) -> pl.Series:
    """Numbers with a decimal point or comma; null for anything else."""
    if not cells.dtype.is_numeric():
        cells = cells.cast(pl.String)
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() > cells.null_count():
        numbers = text(cells).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return numbers.fill_nan(None)


def as_flags(cells: pl.Series) -> pl.Series:
    """True and false however they are spelt; null for anything else."""
    if cells.dtype == pl.Boolean:
        return cells
    yes, no = ("1", "0") if cells.dtype == pl.String else (1, 0)
    if (cells.dtype == pl.String or cells.dtype.is_numeric()) and ((ones := cells == yes) | (cells == no)).all():
        return ones
    cells = cells.cast(pl.String)
    spellings = cells.unique()
    words, numbers = text(spellings).str.to_lowercase(), as_numbers(spellings)
    true, false = (spellings.filter(words.is_in(some) | (numbers == value)) for some, value in ((_YES, 1), (_NO, 0)))
    ones = cells.is_in(true.implode())
    return pl.select(pl.when(ones | cells.is_in(false.implode())).then(ones)).to_series()


def flags(batch: Batch, columns: Sequence[int]) -> Bools:
    """A row of clicks for each row, with one for each of `columns`."""
    cells = [batch[column] for column in columns]
    if len({column.dtype for column in cells}) > 1:
        cells = [column.cast(pl.String) for column in cells]
    values = as_flags(pl.concat(cells))
    if values.has_nulls():
        index, place = min(divmod(at, len(batch))[::-1] for at in values.is_null().arg_true())
        raise batch.error(index, columns[place], "is not a click; write 1 or TRUE for one, and 0 or FALSE for none")
    return values.to_numpy().reshape(len(columns), len(batch)).T


def propensities(batch: Batch, column: int) -> pl.Series:
    """Probabilities, written as fractions or with a % sign. Null where there is none."""
    cells = batch[column]
    numbers = as_numbers(cells)
    if numbers.null_count() > cells.null_count():
        written = text(cells)
        percent = as_numbers(written.str.strip_suffix("%").str.strip_chars() + "e-2")
        numbers = percent.zip_with(written.str.ends_with("%"), numbers)
    require(batch, column, numbers.is_not_null(), missing, "is not a probability; write it like 0.25 or 25%")
    problem = "is not the probability of an arm that was shown, which is above 0 and at most 1 (or 100%, with the sign)"
    batch.refuse(~numbers.is_between(1e-100, 1), column, problem)
    return numbers


def quantities(batch: Batch, column: int, *, whole: bool = False) -> pl.Series:
    """Numbers that may have their thousands marked, or a currency; null for anything else."""
    cells, point = batch[column], batch.table.decimal_mark
    if cells.dtype != pl.String:
        return as_numbers(cells)
    plain = cells.cast(pl.Float64 if point == "." and not whole else pl.Int64, strict=False)
    if plain.null_count() == cells.null_count():
        return as_numbers(plain)
    written, mark = text(cells) if whole else text(cells).str.replace(_CURRENCY, ""), "," if point == "." else "."
    if whole:
        doubtful = written.str.contains(rf"^[1-9]\d{{0,2}}(?:[{point}]\d{{3}})+$")
        batch.refuse(doubtful, column, "could be thousands or decimals; write counts as plain digits")
    if (grouped := written.str.contains(_GROUPED.format(mark=mark, point=point))).any():
        batch.table.note(f"{batch.table.label(column)} is read with thousands marked and {point!r} for decimals")
        written = written.str.replace_all(rf"[^\d{point}]", "").zip_with(grouped, written)
    return as_numbers(written)


def counts(batch: Batch, column: int) -> pl.Series:
    """Whole numbers; null where a cell is blank."""
    numbers = quantities(batch, column, whole=True)
    problem = f"is not a count; write a whole number from 0 to {MAX_TOTAL:,}"
    require(batch, column, are_whole(numbers, 0, MAX_TOTAL), blank, problem)
    return numbers.cast(pl.Int64)


def amounts(batch: Batch, column: int) -> pl.Series:
    """Sums of money, or conversions, which ad platforms split into fractions; null where a cell is empty."""
    numbers = quantities(batch, column)
    problem = f"is not an amount; write a number from 0 to {MAX_TOTAL:,}, like 59.90"
    require(batch, column, numbers.is_between(0, MAX_TOTAL), empty, problem)
    return numbers


def check_name(name: str) -> str | None:
    """What is wrong with an arm's name, if anything."""
    if not name:
        return "names no arm; fill it in or remove the row"
    if len(name) > MAX_NAME_LENGTH:
        return f"is longer than the {MAX_NAME_LENGTH} characters that an arm's name may have"
    return None
