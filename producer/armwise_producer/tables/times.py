"""Reads timestamps in their usual spellings as epoch milliseconds."""

from functools import cached_property

import polars as pl

from armwise.arrays import Ints
from armwise.schema.events import now_ms
from armwise.schema.limits import EARLIEST_TS
from armwise_producer.tables.cells import as_numbers, missing, text
from armwise_producer.tables.table import Batch, Table

NO_TIME = -1

_DAY = 86_400_000
_SPREADSHEET_EPOCH = 25_569  # 1970, in a spreadsheet's days
_COUNTED = "an epoch time"
_DIGITS = ["YYYYMMDD", "YYMMDDHH", "YYYYMMDDHH", "YYMMDDHHMM", "YYYYMMDDHHMM", "YYMMDDHHMMSS", "YYYYMMDDHHMMSS"]
_DAY_OR_MONTH = r"^(\d{1,2})[/-](\d{1,2})[/-](\d{4}|\d\d)\b"
_ROUNDED = r"^\d[.,]\d{1,5}E\+\d+$"
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_RESPELLINGS = [  # towards "2024-01-31 10:00:00+0000", in lower case
    (r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +", ""),
    (r"^(\d{4})(\d\d)(\d\d)[t _](\d\d):?(\d\d):?(\d\d)", "$1-$2-$3 $4:$5:$6"),
    (r"([+-]\d{4}) [a-z]+$", "$1"),
    (r"^(\d{4})[/.](\d\d?)[/.](\d\d?)", "$1-$2-$3"),
    (r"^(\d\d?)\.(\d\d?)\.(\d{4}|\d\d)\b", "$3-$2-$1"),
    (r"^(\d\d?)[ /-]([a-z]{3})[a-z]*\.?[ /-](\d{4}|\d\d)\b", "$3-$2-$1"),
    (r"^([a-z]{3})[a-z]*\.? (\d\d?),? (\d{4})", "$3-$1-$2"),
    (r"^(\d\d)-", "20$1-"),
    (r"(\d)(?:t|,? +|:)(\d\d?:\d\d:)", "$1 $2"),
    (r"^([^ :]+?)(?:t|,? +)(\d\d?:\d\d)( *[a-z+-].*)?$", "$1 $2:00$3"),
    (r"^([^ :]+)$", "$1 00:00:00"),
    (r"(:\d\d),(\d)", "$1.$2"),
    (r"\s*(z|utc|gmt)$", "+0000"),
    (r"(utc|gmt)([+-]\d\d:?\d\d)$", "$2"),
    (r"\s+([+-]\d\d:?\d\d)$", "$1"),
    (r"(\d)\s*([ap]m)", "$1 $2"),
]
_FORMATS = ["%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f"]
_COMMON_FORMATS = ["%Y-%m-%d %H:%M:%S%.f UTC", "%d.%m.%Y %H:%M:%S", "%Y/%m/%d %H:%M:%S"]  # spared the slow respelling
_CLOCK_FORMATS = ["%Y-%m-%d %I:%M:%S%.f %p", "%Y-%m-%d %I:%M:%S%.f %p%#z"]


class TimeColumn:
    def __init__(self, table: Table, column: int, day_first: bool | None) -> None:
        self._table = table
        self._column = column
        self._stated_day_first = day_first

    def read(self, batch: Batch, *, optional: bool = False) -> Ints:
        """The batch's times. If they are `optional`, an empty cell is `NO_TIME`."""
        cells = batch[self._column]
        if isinstance(cells.dtype, pl.Datetime | pl.Date):
            times = cells.dt.epoch("ms")
        else:
            if cells.dtype == pl.String:
                problem = "is a time that a spreadsheet rounded; format the column as a whole number and save it again"
                batch.refuse(cells.str.contains(_ROUNDED), self._column, problem)
            times = self._from_numbers(cells)
            if times.null_count() > cells.null_count() and not cells.dtype.is_numeric():
                times = times.fill_null(self._from_text(text(cells), times.is_null()))
        wrong = ~_plausible(times)
        batch.refuse(
            wrong & ~missing(cells) if optional else wrong,
            self._column,
            "is not a time from 2000 to now; write it like 2024-01-31T10:00:00Z, or in epoch seconds or milliseconds",
        )
        return times.fill_null(NO_TIME).to_numpy()

    def _from_numbers(self, cells: pl.Series) -> pl.Series:
        numbers = as_numbers(cells)
        if numbers.null_count() == len(numbers):
            return numbers.cast(pl.Int64)
        if self._number_form != _COUNTED:
            self._note(f"is read as {self._number_form}, in UTC")
        elif _plausible(_from_days(numbers)).any():
            self._note("is read as a spreadsheet's day numbers, in UTC")
        return _number_times(numbers, self._number_form)

    def _from_text(self, written: pl.Series, wanted: pl.Series) -> pl.Series:
        wanted = wanted & (written != "")
        first, formats = written.filter(wanted)[:1], _FORMATS + _COMMON_FORMATS
        if first.str.contains(_DAY_OR_MONTH).any():
            day = "%d/%m" if self._day_first else "%m/%d"
            formats = [f"{day}/%Y {clock}" for clock in ("%H:%M:%S", "%H:%M", "%I:%M:%S %p")]
        times = self._parsed(written, wanted, [form for form in formats if not _parse(first, form).has_nulls()])
        left = wanted & ~_plausible(times)
        if not left.any():
            return times
        distinct = written.filter(left).unique()
        respelt = distinct.str.to_lowercase()
        if respelt.str.contains(_DAY_OR_MONTH).any():
            respelt = respelt.str.replace(_DAY_OR_MONTH, "$3-$2-$1" if self._day_first else "$3-$1-$2")
        for pattern, spelling in _RESPELLINGS:
            respelt = respelt.str.replace(pattern, spelling)
        respelt = respelt.str.replace_many(_MONTHS, [f"{month:02}" for month in range(1, 13)])
        parsed = self._parsed(respelt, respelt.is_not_null(), _FORMATS + _CLOCK_FORMATS)
        return written.replace_strict(distinct, parsed, default=None).zip_with(left, times)

    def _parsed(self, written: pl.Series, wanted: pl.Series, formats: list[str]) -> pl.Series:
        """Try the formats until every wanted cell is read, starting with one that fits the first of them."""
        first = written.filter(wanted)[:1]
        times = pl.Series(dtype=pl.Int64).extend_constant(None, len(written))
        for form in sorted(formats, key=lambda form: _parse(first, form).null_count()):
            if not (wanted & times.is_null()).any():
                break
            before, times = times.null_count(), times.fill_null(_parse(written, form))
            if times.null_count() < before and not form.endswith(("z", "UTC")):
                self._note("has times without a zone, which are read as UTC")
        return times

    @cached_property
    def _number_form(self) -> str:
        """Whether numbers count from an epoch or spell a date: the form that fits the most rows from the top."""
        forms, doubt = [_COUNTED, *_DIGITS], None
        for batch in self._table.batches([self._column]):
            numbers = as_numbers(batch[self._column])
            if not len(distinct := numbers.drop_nulls().unique(maintain_order=True)):
                continue
            fitting = {form: int(_plausible(_number_times(distinct, form)).cum_min().sum()) for form in forms}
            most = max(fitting.values())
            forms = [form for form in forms if fitting[form] == most]
            if len(forms) == 1 or most < len(distinct):  # a row that fits none is refused when it is read
                return forms[0]
            problem = f"could be {' or '.join(forms)}; write it like 2024-01-31T10:00:00Z, or in epoch milliseconds"
            doubt = doubt or batch.error(numbers.is_not_null().arg_true()[0], self._column, problem)
        if doubt:
            raise doubt
        return _COUNTED

    @cached_property
    def _day_first(self) -> bool:
        """Whether 01/02/2024 is in February. One date in the column with a number above 12 settles it."""
        if self._stated_day_first is not None:
            return self._stated_day_first
        doubt = None
        for batch in self._table.batches([self._column]):
            written = text(batch[self._column])
            first, second = (written.str.extract(_DAY_OR_MONTH, group).cast(pl.Int64) for group in (1, 2))
            if (telling := (first > 12) | (second > 12)).any():
                index = telling.arg_true()[0]
                self._note(
                    f"is read with the {'day' if first[index] > 12 else 'month'} first, as in {written[index]!r}"
                )
                return bool(first[index] > 12)
            if not doubt and (differing := first != second).any():
                problem = "could have the day or the month first; say which with --day-first or --month-first"
                doubt = batch.error(differing.arg_true()[0], self._column, problem)
        if doubt:
            raise doubt
        return True

    def _note(self, assumption: str) -> None:
        self._table.note(f"{self._table.label(self._column)} {assumption}")


def _parse(cells: pl.Series, form: str) -> pl.Series:
    return cells.str.to_datetime(form, time_unit="ms", strict=False, cache=False).dt.epoch("ms")


def _plausible(times: pl.Series) -> pl.Series:
    """A log is of the past, give or take a clock. That tells a number's unit, and 2024013112 from seconds in 2034."""
    return times.is_between(EARLIEST_TS, now_ms() + 366 * _DAY).fill_null(False)


def _from_days(numbers: pl.Series) -> pl.Series:
    return (numbers - _SPREADSHEET_EPOCH) * _DAY


def _number_times(numbers: pl.Series, form: str) -> pl.Series:
    if form == _COUNTED:
        readings = [numbers * 1e3, numbers, numbers / 1e3, numbers / 1e6, _from_days(numbers)]
        times = pl.coalesce(pl.when(_plausible(ms)).then(ms) for ms in readings)
        return pl.select(times.round().cast(pl.Int64)).to_series()
    digits = text(numbers).str.extract(rf"^(\d{{{len(form)}}})$")
    full = (digits if form.startswith("YYYY") else "20" + digits).str.pad_end(14, "0")
    return _parse(full, "%Y%m%d%H%M%S")
