"""Which column of a log holds what, and which of its rows count."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache, cached_property
from itertools import chain
from pathlib import Path

import polars as pl

from armwise.files.spreadsheet import as_text
from armwise_producer.tables import cells
from armwise_producer.tables.sheet import Row
from armwise_producer.tables.table import Batch, Table, fold, is_data, open_table
from armwise_producer.tables.times import MONTH_FIRST_COLUMNS, TimeColumn

# A column that no option names is the first of these that the table has.
USUAL_NAMES = {
    "arm": [
        *("arm", "arm_id", "ad", "ad_id", "ad_name", "variant", "creative", "creative_id", "action", "item_id"),
        *("creative_name", "ad_title"),
    ],
    "reward": ["click", "clicked", "clicks", "is_click", "reward", "link_clicks", "clicks (all)"],
    "propensity": ["propensity", "propensity_score", "pscore"],
    "impressions": ["impressions", "impr."],
    "eligible": ["eligible"],
    "id": ["impression_id", "id"],
    "time": ["time", "timestamp", "ts"],
    "click-id": ["impression_id", "id"],
    "click-time": ["click_time", "clicked_at"],
    "delay": ["delay"],
    "campaign": ["campaign", "campaign_name", "campaign_id"],
    "position": ["position"],
    "bid": ["bid"],
    "conversions": ["conversions", "conv.", "purchases"],
    "revenue": ["revenue", "conv. value", "conversion_value", "total_conversion_value", "purchases_conversion_value"],
}
CONTEXT = "context."  # starts the name of a feature's column where its own name is taken, and in JSON Lines

_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_DAY_NAMES = ["day", "date", *MONTH_FIRST_COLUMNS, "week", "reporting_starts", "month"]
_EXPORTED = {"id", "time", "day", "arm", "propensity", "eligible", "holdout", "position", "bid", "click", "delay"}
_EXPORTED |= {"conversions", "revenue"}  # any other column that `armwise export` writes is a feature


@dataclass(frozen=True)
class Layout:
    columns: Mapping[str, str] = field(default_factory=dict)  # by role, which is also its option; "" for no column
    where: Sequence[tuple[str, str]] = ()  # only rows with these values in these columns
    clicks: Path | None = None
    window: timedelta | None = None
    day_first: bool | None = None
    features: Mapping[str, str] = field(default_factory=dict)  # each one's column


class LogTable:
    def __init__(self, path: Path, layout: Layout, notes: list[str], key: Sequence[str] = ()) -> None:
        """`key` has the names of the one column that the table cannot do without; by default, the arm's."""
        self.path, self.layout = path, layout
        self._key = key or [layout.columns.get("arm", "arm"), *USUAL_NAMES["arm"]]
        self.table: Table = open_table(path, self._find_header, notes)
        self.times = cache(lambda column: TimeColumn(self.table, column, layout.day_first))
        self.exported = {"id", "arm", "eligible", "holdout"} <= set(self.table.names)  # by `armwise export`

    def name(self, written: str) -> str:
        """A name as it is meant. Those in an export are exactly as they were served."""
        return written if self.exported else unicodedata.normalize("NFC", written.strip())

    def column(self, role: str, names: Sequence[str] = ()) -> int | None:
        """The column that the role's option names, which must be there, or else the first with one of `names`."""
        if (name := self.layout.columns.get(role)) is not None:
            return self._named(name) if name else None
        names = names or USUAL_NAMES[role]
        column = self.table.find(names)
        if column is not None and len({*map(fold, names)} & {*map(fold, self.table.names)}) > 1:
            self.table.note(f"of the columns that could be --{role}, {self.table.names[column]!r} is used")
        return column

    def required(self, role: str, names: Sequence[str] = ()) -> int:
        if (column := self.column(role, names)) is None:
            fix = f"pick one with --{role}, from {self.table.listed()}"
            constant = "; or give every row's, as in --propensity 0.5" if role == "propensity" else ""
            raise self.table.error(f"no column is named {USUAL_NAMES[role][0]!r}; {fix}{constant}")
        return column

    @cached_property
    def date_column(self) -> int | None:
        """The column that dates the rows: their times, or else a report's days."""
        if "time" in self.layout.columns:
            return self.column("time")
        for column in (self.table.find([name]) for name in [*USUAL_NAMES["time"], *_DAY_NAMES]):
            if column is not None:
                if self.times(column).holds_times():
                    return column
                self.table.note(f"{self.table.label(column)} holds no dates, and is not read")
        return None

    def feature_columns(self, wanted: Iterable[str]) -> dict[str, int]:
        """The features that --features names, and those of `wanted` that the table has."""
        found = {}
        for name in wanted:
            own = [] if self.exported and name in _EXPORTED else [name]
            if (column := self.table.find([CONTEXT + name, *own])) is not None:
                found[name] = column
            elif name not in self.layout.features:
                self.table.note(f"no column holds the feature {name!r}; name one with --features {name}=COLUMN")
        named = self.layout.features.items()
        return found | {name: self.table.column(column, CONTEXT + column, column) for name, column in named}

    def exported_features(self) -> list[str]:
        names = self.table.names if self.exported else []
        return [name.removeprefix(CONTEXT) for name in names if name and name not in _EXPORTED]

    @cached_property
    def conditions(self) -> list[tuple[int, str]]:
        """The columns that `where` tests, with the value that each must have. A `day` may be that of the times."""
        found = []
        for name, value in self.layout.where:
            dates = self.date_column if fold(name) in ("day", "date") and self.table.find([name]) is None else None
            found.append((self._named(name) if dates is None else dates, value))
        return found

    def batches(self, columns: Iterable[int | None], *, keep_total: bool = False) -> Iterator[Batch]:
        """The rows that `where` picks."""
        found = False
        for batch in self.table.batches(self._with_conditions(columns), keep_total=keep_total):
            if len(batch := batch.filter(self._picked(batch)) if self.conditions else batch):
                found = True
                yield batch
        if not found:
            first = self.table.sample[0].cells
            wanted = " and ".join(f"{name}={value}" for name, value in self.layout.where)
            example = " and ".join(repr(first[column][:60]) for column, _ in self.conditions)
            raise self.table.error(f"no row has {wanted}; write it as the file does, whose first row has {example}")

    def passed_over(self, column: int) -> Iterator[Batch]:
        """The rows that `where` does not pick."""
        if self.conditions:
            for batch in self.table.batches(self._with_conditions([column])):
                yield batch.filter(~self._picked(batch))

    def _with_conditions(self, columns: Iterable[int | None]) -> list[int]:
        return [column for column in columns if column is not None] + [column for column, _ in self.conditions]

    def _picked(self, batch: Batch) -> pl.Series:
        """A condition such as day=2026-03-01 picks that day, however the file spells its times."""
        picked = pl.repeat(True, len(batch), eager=True)
        for column, value in self.conditions:
            equal = _equal(batch[column], value)
            if _DAY.fullmatch(value) and column == self.date_column:
                days = pl.from_epoch(self.times(column).times(batch[column]), "ms").dt.to_string("%F")
                equal |= days.eq_missing(value)
            picked &= equal
        return picked

    def _find_header(self, head: Sequence[Row]) -> int | None:
        """Of the rows that name the key column, the first that names the most others."""
        key = set(map(fold, self._key))
        usual = set(map(fold, chain(*USUAL_NAMES.values())))
        known = key.union(usual, map(fold, self.layout.columns.values()))
        rows = [set(map(fold, row.cells)) - {""} for row in head]
        found = {place: len(names & known) for place, names in enumerate(rows) if names & key}
        header = max(found, key=found.__getitem__, default=None)
        if header is None or rows[header] & key & usual:
            return header
        # An option's value, such as `--arm 2` or `--arm Red`, can also match a cell of a table that has no header.
        among_data = is_data(head, header) or (header > 0 and is_data(head, header - 1))
        has_values = any(map(str.isdigit, rows[header])) or sum(bool(key & names) for names in rows) > 1
        return None if among_data and has_values else header

    def _named(self, name: str) -> int:
        return self.table.column(name, name, CONTEXT + name)


def distinct_columns(table: Table, **columns: int | None) -> None:
    """Refuse one column in two roles, which would give a result that looks fine and means nothing."""
    roles: dict[int, str] = {}
    for role, column in columns.items():
        if column is not None and roles.setdefault(column, role) != role:
            raise table.error(f"{table.label(column)} cannot be both --{roles[column]} and --{role}")


def _equal(column: pl.Series, value: str) -> pl.Series:
    """Equal as text, but for how accents are composed, a formula's guard, pandas' `.0`, and a workbook's midnight."""
    spellings = [*(unicodedata.normalize(form, value) for form in ("NFC", "NFD")), as_text(value), f"{value} 00:00:00"]
    return cells.text(column).is_in([value, f"{value}.0"] if value.isdigit() else [value, *spellings])
