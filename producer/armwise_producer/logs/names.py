"""Gives numbers to the arms of a log, and to the lists of arms that were eligible."""

import re
from collections.abc import Callable
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from armwise.arrays import Ints
from armwise.files.spreadsheet import GUARDED
from armwise.schema.limits import MAX_ARMS, MAX_PARTITION_ARMS
from armwise_producer.logs.layout import LogTable
from armwise_producer.tables import cells
from armwise_producer.tables.table import Batch, fold

MAX_SETS = 500_000

Codes = NDArray[np.int32]

_decode_list = msgspec.json.Decoder(list[str | int]).decode


class EligibleSets(NamedTuple):
    """The sets of arms that decisions were made among. Set `m` is `arms[bounds[m] : bounds[m + 1]]`, in order."""

    bounds: Ints
    arms: Ints

    @property
    def owner(self) -> Ints:
        return np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.bounds))

    def places(self, set_number: Codes | int, arm: Codes) -> Ints:
        """Where in `arms` each decision's arm stands within its set, or -1."""
        if len(self.bounds) == 2:
            return arm.astype(np.int64)
        listed, wanted = self.owner * MAX_ARMS + self.arms, set_number * np.int64(MAX_ARMS) + arm
        places = np.searchsorted(listed, wanted).clip(max=len(listed) - 1)
        return np.where(listed[places] == wanted, places, -1)


class ArmNumbers:
    """Arms are numbered as they are first shown. Eligible set 0 is every arm that was."""

    def __init__(self, log: LogTable, *, campaigns: bool = False) -> None:
        self._log, self._table = log, log.table
        self._most = MAX_PARTITION_ARMS if campaigns else MAX_ARMS
        self._arms: dict[str, int] = {}
        self._sets: dict[str, int] = {"": 0}
        self._listed: list[list[str]] = []
        self._shared: dict[str | int, str] = {}  # one copy of each listed name

    def arm_codes(self, batch: Batch, column: int) -> pl.Series:
        def code(written: str) -> int:
            name = self._log.name(written)
            if problem := cells.check_name(name):
                raise ValueError(problem)
            if not self._log.exported and re.match(cells.ROUNDED_ID, name):
                raise ValueError(cells.WAS_ROUNDED)
            if name == "--" and not self._log.exported:
                raise ValueError("names no arm; pick a column that names every ad with --arm")
            if name not in self._arms and len(self._arms) == self._most:
                raise ValueError(f"is one more than the limit of {self._most:,} arms; is this their column?")
            return self._arms.setdefault(name, len(self._arms))

        return coded(batch, column, code)

    def set_codes(self, batch: Batch, column: int) -> pl.Series:
        def code(written: str) -> int:
            if (key := "" if written.strip() in ("", "NA", "null") else written) not in self._sets:
                if len(self._sets) > MAX_SETS:
                    raise ValueError(f"is one more than the {MAX_SETS:,} different lists that a log may have; split it")
                try:
                    self._listed.append([self._listed_name(name) for name in _decode_list(written)])
                except msgspec.DecodeError:
                    raise ValueError('is not a list of arms; write it in JSON, like ["Ad 1", "Ad 5"]') from None
                self._sets[key] = len(self._sets)
            return self._sets[key]

        return coded(batch, column, code)

    def arms(self) -> list[str]:
        alike: dict[str, str] = {}
        for arm in self._arms:
            if (other := alike.setdefault(fold(arm).removesuffix(".0").lstrip("0").rstrip("."), arm)) != arm:
                self._table.note(f"{other!r} and {arm!r} look alike, and are read as two arms")
                break
        arms = pl.Series(list(self._arms), dtype=pl.String)
        for arm in arms.filter(cells.missing(arms)):
            self._table.note(f"{arm!r} is read as an arm's name, though it may stand for a missing one")
        return list(self._arms)

    def eligible_sets(self) -> EligibleSets:
        if never := [name for name in self._shared.values() if name not in self._arms]:
            self._table.note(f"eligible arms that were never shown, such as {never[0][:60]!r}, are left out")
        sets = [sorted({self._arms[name] for name in listed if name in self._arms}) for listed in self._listed]
        sets.insert(0, list(self._arms.values()))
        arms = np.fromiter((arm for arms in sets for arm in arms), np.int64)
        return EligibleSets(np.cumsum([0, *map(len, sets)]), arms)

    def _listed_name(self, written: str | int) -> str:
        if written not in self._shared:
            self._shared[written] = self._log.name(str(written))
        return self._shared[written]


def coded(batch: Batch, column: int, code: Callable[[str], int]) -> pl.Series:
    """Apply `code` once to each distinct value, without the apostrophe that guards a formula in a CSV file."""
    written = batch[column].fill_null("") if batch[column].dtype == pl.String else cells.text(batch[column])
    distinct = written.unique(maintain_order=True)
    codes = []
    for index, value in enumerate(distinct.str.replace(GUARDED, "$1") if batch.table.sheet.separator else distinct):
        try:
            codes.append(code(value))
        except ValueError as problem:
            raise batch.error((written == distinct[index]).arg_true()[0], column, str(problem)) from None
    return pl.Series(codes, dtype=pl.Int32).gather(written.cast(pl.Enum(distinct)).to_physical())
