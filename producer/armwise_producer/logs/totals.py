"""Each arm's impressions and clicks, from a table of totals or from a log."""

import re

import numpy as np
import polars as pl

from armwise.arrays import Bools
from armwise.errors import ArmwiseError
from armwise.schema.limits import MAX_TOTAL
from armwise_producer.logs.decisions import count_decisions
from armwise_producer.logs.layout import LogTable, distinct_columns
from armwise_producer.logs.names import Names
from armwise_producer.tables import cells
from armwise_producer.tables.sheet import ROW
from armwise_producer.tables.table import TOTAL, Batch, Table

_LIKE_TOTAL = r"(?i)^(total (of .*|result)|all|overall)$"  # these could be arms, so only their counts can tell
_MOST_NOTED = 10


def read_totals(log: LogTable, *, add_up: bool) -> dict[str, tuple[int, int]]:
    """A table with a column of impressions holds totals; any other is a log."""
    impressions = log.column("impressions")
    if impressions is None:
        return _totals_of_log(log)
    table, arm, clicks = log.table, log.required("arm"), log.required("reward")
    distinct_columns(table, arm=arm, impressions=impressions, reward=clicks)
    if log.layout.clicks or log.layout.window is not None:
        raise table.error(
            f"{table.label(impressions)} makes this a table of totals, which takes no --clicks or --window"
        )

    names = Names(log)
    sums = np.zeros((2, 1))
    parts = []
    for batch in log.batches([arm, impressions, clicks], keep_total=True):
        batch = _without_footers(batch, arm)
        counts = np.stack([cells.counts(batch, impressions), cells.counts(batch, clicks)])
        batch.refuse(pl.Series(counts[1] > counts[0]), clicks, "is more clicks than the row has impressions")
        sums += counts.sum(axis=1, keepdims=True)
        total = _are_totals(batch, arm, is_sum=(2 * counts == sums).all(axis=0) & batch.last)
        batch, (shown, clicked) = _leave_out(batch, total), counts[:, ~total.to_numpy()]
        rows = {"arm": names.arm_codes(batch, arm), "shown": shown, "clicked": clicked, ROW: batch.frame[ROW]}
        parts.append(
            _by_arm(pl.DataFrame(rows).with_columns(last=ROW).cast({"shown": pl.Int128, "clicked": pl.Int128}))
        )

    arms, totals = names.arms(), {}
    for code, shown_in_all, clicked_in_all, first, last in _by_arm(pl.concat(parts)).rows():
        if first != last and not add_up:
            raise ArmwiseError(
                f"{table.sheet.name}, rows {first} and {last}, {table.label(arm)}: {arms[code]!r} is there more than "
                "once; pick rows with --where COLUMN=VALUE, or sum them with --add-up"
            )
        if shown_in_all > MAX_TOTAL:
            raise table.error(f"arm {arms[code]!r} has more than the limit of {MAX_TOTAL:,} impressions")
        totals[arms[code]] = shown_in_all, clicked_in_all
    if not totals:
        raise table.error("there are no rows but totals")
    _check_arms(table, totals)
    return totals


def _totals_of_log(log: LogTable) -> dict[str, tuple[int, int]]:
    """Watches for a table of totals whose impressions go by another name."""
    table, hint = log.table, "if this is a table of totals, name its column of impressions with --impressions"
    if log.layout.clicks is None and (reward := log.column("reward")) is not None:
        for number, row in table.sample[:-1]:  # the last may hold a log's totals
            if (cells.as_numbers(pl.Series([row[reward]])) > 1).any():
                raise ArmwiseError(
                    f"{table.sheet.name}, row {number}, {table.label(reward)}: {row[reward][:60]!r} is more than the "
                    f"one click that a row of a log may have; {hint}"
                )
    totals = count_decisions(log)
    if log.layout.clicks is None and all(shown == 1 for shown, _ in totals.values()):
        table.note(f"each row is read as one impression; {hint}")
    return totals


def _by_arm(rows: pl.DataFrame) -> pl.DataFrame:
    sums = pl.col("shown", "clicked").sum()
    return rows.group_by("arm", maintain_order=True).agg(sums, pl.col(ROW).min(), pl.col("last").max())


def _without_footers(batch: Batch, arm: int) -> Batch:
    """Leave out rows that are labelled as totals and name no arm. An ad platform adds several, of wider things too."""
    return _leave_out(batch, cells.text(batch[0]).str.contains(TOTAL) & cells.text(batch[arm]).str.contains("^-*$"))


def _leave_out(batch: Batch, totals: pl.Series) -> Batch:
    for index in totals.arg_true()[:_MOST_NOTED]:
        batch.table.note(f"row {batch.row(index)} holds totals, and is left out")
    return batch.filter(~totals)


def _are_totals(batch: Batch, arm: int, is_sum: Bools) -> pl.Series:
    """The rows that are the sum of the others, and have no arm or are labelled as a total."""
    labels = {column: cells.text(batch[column]).str.contains(TOTAL) for column in (arm, 0)}
    unnamed = cells.missing(batch[arm]) | cells.text(batch[arm]).str.contains(_LIKE_TOTAL)
    total = (labels[arm] | labels[0] | unnamed) & pl.Series(is_sum)
    for column, labelled in labels.items():
        batch.refuse(labelled & ~total, column, "is not the sum of the other rows; remove the row, or rename the arm")
    return total


def _check_arms(table: Table, totals: dict[str, tuple[int, int]]) -> None:
    """Watches for totals that pass for arms."""
    everything = tuple(map(sum, zip(*totals.values(), strict=True)))
    for arm, (shown, clicked) in totals.items():
        stem, _, label = arm.rpartition(" ")
        if re.match(TOTAL, label) and totals.get(stem) == (shown, clicked):
            raise table.error(f"{arm!r} is the subtotal of {stem!r}, and not an arm; remove the subtotals")
        if len(totals) > 2 and clicked and (2 * shown, 2 * clicked) == everything:
            table.note(f"{arm!r} is read as an arm, though its counts are the sum of the others'")
