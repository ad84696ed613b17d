"""Further columns of a log or a table of totals: campaign, features, position, bid, conversions, revenue."""

import re
from collections.abc import Callable, Iterable
from functools import partial

import polars as pl

from armwise_producer.logs.layout import CONTEXT, LogTable
from armwise_producer.logs.names import coded
from armwise_producer.tables import cells
from armwise_producer.tables.table import Batch

CAMPAIGN = "campaign"

_POSITIONS = 1, 1e9


class Details:
    """Reads each under its role, and a feature as `context.NAME`. Text is given as codes into `values`."""

    def __init__(self, log: LogTable, roles: Iterable[str], features: Iterable[str]) -> None:
        self._log = log
        self.columns = {role: column for role in roles if (column := self._usable(role)) is not None}
        self.columns |= {CONTEXT + name: column for name, column in log.feature_columns(features).items()}
        self.values: dict[str, dict[str, int]] = {key: {} for key in self.columns if key not in _NUMBERS}

    def read(self, batch: Batch) -> dict[str, pl.Series]:
        """Empty conversions or revenue are none, except in an export, where they are not known yet and stay null."""
        found = {key: coded(batch, self.columns[key], partial(self._code, key)) for key in self.values}
        for key in [key for key in self.columns if key in _NUMBERS]:
            numbers = _NUMBERS[key](batch, self.columns[key])
            found[key] = numbers if key == "bid" or self._log.exported else numbers.fill_null(0)
        if "revenue" in found and "conversions" not in found:
            self._log.table.note("no column counts conversions, so a row with revenue is read as one")
            found["conversions"] = (found["revenue"] > 0).cast(pl.Float64)
        return found

    def _usable(self, role: str) -> int | None:
        """A column that merely has the usual name may mean something else, as `position` does if it holds `top`."""
        column, table = self._log.column(role), self._log.table
        if column is None or role not in _NUMBERS or role in self._log.layout.columns:
            return column
        sample = table.sample_batch(column)[column]
        sample = sample.filter(~cells.empty(sample))
        if role == "position":
            fits = cells.are_whole(cells.as_numbers(sample), *_POSITIONS).all()
        else:
            fits = not len(sample) or sample.str.contains(r"\d").any()
        if not fits:
            table.note(f"{table.label(column)} is not read as the {role}; to see why, name it with --{role}")
        return column if fits else None

    def _code(self, key: str, written: str) -> int:
        value = self._log.name(written)
        if not self._log.exported:
            value = "" if re.match(cells.BLANK, value) else value
            value = value if key == CAMPAIGN else re.sub(r"^(\d+)\.0$", r"\1", value)  # as pandas writes a number
        return self.values[key].setdefault(value, len(self.values[key]))


def _positions(batch: Batch, column: int) -> pl.Series:
    """0 where there is none."""
    numbers, problem = cells.as_numbers(batch[column]), "is not a position; write a whole number, counting from 1"
    cells.require(batch, column, cells.are_whole(numbers, *_POSITIONS), cells.missing, problem)
    return numbers.fill_null(0).cast(pl.Int64)


_NUMBERS: dict[str, Callable[[Batch, int], pl.Series]] = {
    "position": _positions,
    "bid": cells.amounts,
    "conversions": cells.amounts,
    "revenue": cells.amounts,
}
