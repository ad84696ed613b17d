"""Reads timestamps in their usual spellings as epoch milliseconds."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from itertools import chain, product

import dateutil.parser
import polars as pl

from armwise.schema.events import now_ms
from armwise.schema.limits import EARLIEST_TS
from armwise_producer.tables.cells import as_numbers, missing, text
from armwise_producer.tables.table import Batch, Table, fold

MONTH_FIRST_COLUMNS = ["timeperiod", "gregoriandate", "startdate(inutc)"]  # of Microsoft Advertising and LinkedIn

_DAY = 86_400_000
_SPREADSHEET_EPOCH = 25_569  # 1970, in a spreadsheet's days
_COUNTED = "an epoch time"
_DIGITS = ["YYYYMMDD", *map("".join, product(["YYYYMMDD", "YYMMDD"], ["HH", "HHMM", "HHMMSS", "HHMMSSmmm"]))]
_DAY_OR_MONTH = r"^(\d{1,2})[/-](\d{1,2})[/-](\d{4}|\d\d)\b"
_ROUNDED = r"^\d[.,]\d{1,5}E\+\d+$"
_WAS_ROUNDED = "is a time that a spreadsheet rounded; format the column as a whole number and save it again"
_NO_TIME = "is not a time from 2000 to now; write it like 2024-01-31T10:00:00Z, or in epoch seconds or milliseconds"
_ZONED = ["%FT%TZ", "%+", "%FT%T%.f%#z", "%F %T%.f%#z", "%F %T%.f UTC"]  # here and below, the quickest to read first
_UNZONED = ["%FT%T", "%F %T", "%FT%T%.f", "%F %T%.f", "%d.%m.%Y %T", "%Y/%m/%d %T"]
_NO_ZONE = "has times without a zone, which are read as UTC"
_DOTTED = r"^(\d\d?)\.(\d\d?)\.(\d{4}|\d\d)\b"
_CLOCK = r"^(?<date>.+?)[T _:,]+(?<hour>\d\d?):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:[.,]\d+)?))?(?<zone>.*)$"
_NAMED_OFFSET = re.compile(r"(?:GMT|UTC)(?=[+-])|(?<=[+-]\d{4}) [A-Z]+$")  # dateutil reads GMT+1 as an hour behind


class TimeColumn:
    def __init__(self, table: Table, column: int, day_first: bool | None) -> None:
        self._table = table
        self.column = column
        self._stated_day_first = day_first

    def read(self, batch: Batch, *, optional: bool = False) -> pl.Series:
        """The batch's times. If they are `optional`, an empty cell gives null."""
        cells = batch[self.column]
        if cells.dtype == pl.String:
            batch.refuse(cells.str.contains(_ROUNDED), self.column, _WAS_ROUNDED)
        times = self.times(cells)
        wrong = batch.filter(~_plausible(times))
        wrong.refuse(~(missing(wrong[self.column]) & optional), self.column, _NO_TIME)
        return times

    def holds_times(self) -> bool:
        """Whether any of the first rows has a time, and not just a weekday or the number of a round."""
        return _plausible(self.times(self._table.sample_batch(self.column)[self.column])).any()

    def times(self, cells: pl.Series) -> pl.Series:
        """Null, or implausible, where a cell holds no time."""
        if isinstance(cells.dtype, pl.Datetime | pl.Date):
            return cells.dt.epoch("ms")
        if cells.dtype.is_numeric():
            return self._from_numbers(cells)
        times = self._like_the_first(cells := cells.cast(pl.String))
        if (left := ~_plausible(times) & cells.is_not_null()).any():
            places, written = left.arg_true(), text(cells.filter(left))
            numeric = as_numbers(written).is_not_null()
            for some, read in ((numeric, self._from_numbers), (~numeric, self._from_any_text)):
                if some.any():
                    times.scatter(places.filter(some), read(written.filter(some)))
        return times

    def _from_numbers(self, cells: pl.Series) -> pl.Series:
        if self._number_form != _COUNTED:
            self._note(f"is read as {self._number_form}, in UTC")
        elif _plausible(_from_days(as_numbers(cells[:100]))).any():
            self._note("is read as a spreadsheet's day numbers, in UTC")
        return _number_times(cells, self._number_form)

    def _like_the_first(self, cells: pl.Series) -> pl.Series:
        """The quick way: Polars reads the cells that are numbers, or in a common format, if the first ones are."""
        first = cells.drop_nulls()[:20]
        if as_numbers(first[:1]).count():
            return self._from_numbers(cells)
        formats = ["%F", *_ZONED, *_UNZONED]
        if first[:1].str.contains(_DAY_OR_MONTH).any():
            formats[1:] = [("%d/%m/%Y " if self._day_first else "%m/%d/%Y ") + clock for clock in ("%T", "%R", "%r")]
        form = max(formats, key=lambda form: _parse(first, form).count())
        if form not in ("%F", *_ZONED):
            self._note(_NO_ZONE)
        return _parse(cells, form)

    def _from_any_text(self, written: pl.Series) -> pl.Series:
        """dateutil reads any spelling, but slowly. So it reads each hour once, and minutes and seconds are added."""
        clock = written.str.extract_groups(_CLOCK).struct.unnest()
        hours = (clock["date"] + " " + clock["hour"] + ":00" + clock["zone"]).fill_null(written)
        seconds = 60 * as_numbers(clock["minute"]).fill_null(0) + as_numbers(clock["second"]).fill_null(0)
        starts = {hour: self._parsed(hour) for hour in hours.unique()}
        return hours.replace_strict(starts, return_dtype=pl.Int64) + (seconds * 1000 + 1e-6).cast(pl.Int64)

    def _parsed(self, written: str) -> int | None:
        if re.match(_DAY_OR_MONTH, written):  # dateutil would guess the order anew for each date
            written = re.sub(_DAY_OR_MONTH, r"\3-\2-\1" if self._day_first else r"\3-\1-\2", written)
        written = _NAMED_OFFSET.sub("", re.sub(_DOTTED, r"\3-\2-\1", written[:100]))
        year_first = bool(re.match(r"\d+-\d+-", written))
        try:  # the default is too early, so that a date without a year is refused
            time = dateutil.parser.parse(written, default=datetime(1970, 1, 1), yearfirst=year_first, tzinfos=_zone)
            if time.tzinfo is None and ":" in written:
                self._note(_NO_ZONE)
            return round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000)
        except (ValueError, ArithmeticError):
            return None

    @cached_property
    def _number_form(self) -> str:
        """Whether numbers count from an epoch or spell a date: the form that fits the most rows from the top."""
        forms, doubt = [_COUNTED, *_DIGITS], None
        for batch in self._from_the_top():
            batch = batch.filter(as_numbers(batch[self.column]).is_not_null())
            cells = batch[self.column]
            fitting = {form: int(_plausible(_number_times(cells, form)).cum_min().sum()) for form in forms}
            forms = [form for form in forms if fitting[form] == max(fitting.values())]
            if len(forms) == 1 or fitting[forms[0]] < len(cells):  # a row that fits none is refused when it is read
                return forms[0]
            problem = f"could be {' or '.join(forms)}; write it like 2024-01-31T10:00:00Z, or in epoch milliseconds"
            doubt = doubt or (batch.error(0, self.column, problem) if len(batch) else None)
        if doubt:
            raise doubt
        return _COUNTED

    @cached_property
    def _day_first(self) -> bool:
        """Whether 01/02/2024 is in February. One date in the column with a number above 12 settles it."""
        if self._stated_day_first is not None:
            return self._stated_day_first
        doubt = None
        for batch in self._from_the_top():
            written = text(batch[self.column])
            first, second = (written.str.extract(_DAY_OR_MONTH, group).cast(pl.Int64) for group in (1, 2))
            if (telling := (first > 12) | (second > 12)).any():
                index = telling.arg_true()[0]
                order = "day" if first[index] > 12 else "month"
                self._note(f"is read with the {order} first, as in {written[index]!r}")
                return order == "day"
            if not doubt and (differing := first != second).any():
                problem = "could have the day or the month first; say which with --day-first or --month-first"
                doubt = batch.error(differing.arg_true()[0], self.column, problem)
        if fold(self._table.names[self.column]) in MONTH_FIRST_COLUMNS:
            self._note("is read with the month first, as its platform writes it")
        elif doubt:
            raise doubt
        return False

    def _from_the_top(self) -> Iterator[Batch]:
        """The first rows, which nearly always settle a doubt, and then the whole column."""
        return chain([self._table.sample_batch(self.column)], self._table.batches([self.column]))

    def _note(self, assumption: str) -> None:
        self._table.note(f"{self._table.label(self.column)} {assumption}")


def _zone(name: str | None, offset: int | None) -> int | None:
    """Refuses a zone that is given only by a name such as CST, which stands for several."""
    if name and offset is None:
        raise ValueError(name)
    return offset


def _parse(cells: pl.Series, form: str) -> pl.Series:
    return cells.str.to_datetime(form, time_unit="ms", strict=False, cache=False).dt.epoch("ms")


def _plausible(times: pl.Series) -> pl.Series:
    """From 2000 to a year from now. This range tells a number's unit, and that 2024013112 is no epoch time."""
    return times.is_between(EARLIEST_TS, now_ms() + 366 * _DAY).fill_null(False)


def _from_days(numbers: pl.Series) -> pl.Series:
    return (numbers - _SPREADSHEET_EPOCH) * _DAY


def _number_times(cells: pl.Series, form: str) -> pl.Series:
    if form == _COUNTED:
        numbers = as_numbers(cells)
        readings = [numbers * 1e3, numbers, numbers / 1e3, numbers / 1e6, _from_days(numbers)]
        times = pl.coalesce(pl.when(_plausible(ms)).then(ms) for ms in readings)
        return pl.select(times.round().cast(pl.Int64)).to_series()
    digits = text(cells).str.extract(rf"^(\d{{{len(form)}}})(?:[.,]0+)?$")
    return _parse((digits if form.startswith("YYYY") else "20" + digits).str.pad_end(17, "0"), "%Y%m%d%H%M%S%3f")
