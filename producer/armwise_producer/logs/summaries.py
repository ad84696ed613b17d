"""Tells an arm's own rows in a table of totals from the rows that sum them up, or that hold no figures."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import polars as pl

from armwise_producer.tables import cells
from armwise_producer.tables.sheet import ROW
from armwise_producer.tables.table import TOTAL, Batch, Table

_SCOPED_TOTAL = r"\S\s*:\s*\S|\s[-\u2013]\s"  # as in `Total: Account`, which can cover more than the table's rows
_LIKE_TOTAL = r"(?i)^(total (of .*|result)|all|overall|null|none|na|\(?not set\)?)$"  # only their counts can tell
_LABEL = rf"{TOTAL}|^All$"  # the second is a subtotal in a pivot table of Meta's
_MOST_NOTED = 10


class SummaryRows:
    """A row in doubt is one that names no arm, or has a label such as `Total`. It is judged after all the others."""

    def __init__(self, table: Table, arm: int, impressions: int, clicks: int, groups: Iterable[int | None]) -> None:
        """`groups` are the columns besides the arm's whose values may have subtotals."""
        self._table, self._arm, self._counts = table, arm, {"impressions": impressions, "clicks": clicks}
        self._groups = [column for column in groups if column is not None]
        first = table.sample[0].cells
        wordy = [column for column, cell in enumerate(first) if not re.fullmatch(r"\W?[\d.,\s]+%?", cell)]
        self._labels = sorted({0, arm, *self._groups, *wordy} - {impressions, clicks})
        self.columns = [*self._labels, impressions, clicks]

    def left_out_of(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """The arms' own rows, with their counts in the columns `impressions` and `clicks`."""
        doubtful, sums, own_rows = [], [], list[int]()
        keys = list(dict.fromkeys(map(str, [self._arm, *self._groups])))
        for batch in batches:
            batch = self._counted(batch)
            in_doubt = self._labelled(batch, self._labels) | _matches(batch[self._arm], f"{cells.BLANK}|{_LIKE_TOTAL}")
            doubtful.append(batch.frame.filter(in_doubt))
            if len(own := batch.filter(~in_doubt)):
                sums.append(own.frame.group_by(keys).agg(pl.col(*self._counts).sum()))
                own_rows += own.row(0), own.row(-1)
                yield own
        rest = Batch(self._table, pl.concat(doubtful), last=True)
        yield self._without_summaries(rest, pl.concat(sums) if sums else rest.frame.clear(), own_rows or [0])

    def _counted(self, batch: Batch) -> Batch:
        counts = {name: cells.counts(batch, column) for name, column in self._counts.items()}
        figures = counts["impressions"].is_not_null() | counts["clicks"].is_not_null()
        if not figures.all():
            self._table.note("rows with no figures are left out")
        for name, column in self._counts.items():
            if (counts[name].is_null() & figures).any():
                self._table.note(f"{self._table.label(column)} has empty cells, which are read as 0")
        frame = batch.frame.with_columns(**{name: values.fill_null(0) for name, values in counts.items()})
        return replace(batch, frame=frame).filter(figures)

    def _labelled(self, batch: Batch, columns: Iterable[int]) -> pl.Series:
        return pl.select(pl.any_horizontal(_matches(batch[column], _LABEL) for column in columns)).to_series()

    def _without_summaries(self, rest: Batch, sums: pl.DataFrame, own_rows: Sequence[int]) -> Batch:
        arm, labelled = cells.text(rest[self._arm]), self._labelled(rest, self._labels)
        unnamed, total = cells.blank(arm), arm.str.contains(TOTAL)
        summary = self._is_sum(rest, sums, None) | (labelled & (unnamed | self._is_sum(rest, sums, self._arm)))

        # A named row that is no sum is its arm's own, whatever its other cells say, and counts in the totals.
        named = ~(unnamed | total | arm.str.contains(_LIKE_TOTAL))
        sums = pl.concat([sums, rest.frame.filter(named & ~summary).select(sums.columns)])
        for column in (None, *self._groups):
            summary |= ~named & self._is_sum(rest, sums, column)

        # A platform's totals can be more than the sum, as they cover deleted ads or the whole account.
        covers_all = (rest.frame["impressions"] >= sums["impressions"].sum()) & bool(sums.height)
        scoped = total & arm.str.contains(_SCOPED_TOTAL) & ~rest.frame[ROW].is_between(own_rows[0], own_rows[-1])
        summary |= ((arm == "") & covers_all) | (scoped & (labelled & covers_all).any())
        for row in rest.frame[ROW].filter(summary)[:_MOST_NOTED]:
            self._table.note(f"row {row} holds totals, and is left out")

        rest = rest.filter(~summary)
        problem = "names no arm; pick a column that names every ad, such as its id, with --arm"
        rest.refuse(cells.blank(rest[self._arm]), self._arm, problem)
        for column in {self._arm, 0}.difference(self._groups):
            wrong = _matches(rest[column], TOTAL) & ~_matches(rest[column], " - ")  # `Total - Care` may be a name
            rest.refuse(wrong, column, "is not the sum of the other rows; remove the row, or rename the arm")
        return rest

    def _is_sum(self, rest: Batch, sums: pl.DataFrame, column: int | None) -> pl.Series:
        """Which rows are the sum of the arms' own: of all those, or of the ones with the same value in `column`."""
        keys = [] if column is None else [str(column)]
        sums = sums.group_by(keys).agg(pl.col(*self._counts).sum()) if keys else sums.select(*self._counts).sum()
        equal = rest.frame.join(sums.filter(pl.col("impressions") > 0), on=[*keys, *self._counts], how="semi")
        return rest.frame[ROW].is_in(equal[ROW].implode())


def check_arms(table: Table, by_arm: pl.DataFrame) -> None:
    """Refuses a subtotal that was read as an arm, and notes an arm that may be the grand total."""
    totals = {arm: (shown, clicked) for arm, shown, clicked in by_arm.select("arm", "impressions", "clicks").rows()}
    everything = by_arm["impressions"].sum(), by_arm["clicks"].sum()
    for arm, (shown, clicked) in totals.items():
        stem, _, label = arm.rpartition(" ")
        if re.match(TOTAL, label) and totals.get(stem) == (shown, clicked):
            raise table.error(f"{arm!r} is the subtotal of {stem!r}, and not an arm; remove the subtotals")
        if len(totals) > 2 and clicked and (2 * shown, 2 * clicked) == everything:
            table.note(f"{arm!r} is read as an arm, though its counts are the sum of the others'")


def _matches(column: pl.Series, pattern: str) -> pl.Series:
    """Tries each distinct value once, as the columns of a report repeat a few."""
    column = column.cast(pl.String).fill_null("")
    distinct = column.unique()
    return column.is_in(distinct.filter(distinct.str.strip_chars().str.contains(pattern)).implode())
