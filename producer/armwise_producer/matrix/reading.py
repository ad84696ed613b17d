"""Finds a matrix in a table, checks every cell, and keeps the result as bits in a temporary file."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from armwise.arrays import Bools, Ints
from armwise.files.output import writing
from armwise.schema.limits import MAX_ARMS
from armwise_producer.logs.layout import USUAL_NAMES
from armwise_producer.matrix import Matrix
from armwise_producer.tables import cells
from armwise_producer.tables.sheet import BATCH_CELLS, Row
from armwise_producer.tables.table import TOTAL, Batch, Table, fold, open_table

_WHO = "user|visitor|customer|session|request|impression|row|round"
_ID_NAME = re.compile(rf"({_WHO})?(id|index|idx|number)|unnamed:\d+|(index)?level\d|\.\.\.\d|#")
_LIKELY_ID_NAME = re.compile(rf"{_WHO}|.*id|x|n|t|no\.?|nr\.?|date|time|timestamp|ts")
_REMARKS_NAME = re.compile("remarks?|notes?|comments?|description")


def read_matrix(path: Path) -> Matrix:
    table = open_table(path, _find_header, notes=[])
    _refuse_log(table)
    arms = _arms(table)
    columns = list(arms.values())
    sums = np.zeros(len(arms), np.int64)
    rows = 0
    with writing(Path(tempfile.gettempdir()), fix="set TMPDIR"), tempfile.TemporaryFile() as spool:
        for batch in table.batches(range(len(table.names))):
            if batch.last and _ends_in_sums(batch, columns, sums):
                batch = batch.without_total()
            _check_unnamed(batch, columns)
            clicks = cells.flags(batch, columns)
            sums += clicks.sum(axis=0)
            rows += len(clicks)
            spool.write(np.packbits(clicks, axis=1).tobytes())
        spool.flush()
        bits = np.memmap(spool, np.uint8, "r").reshape(rows, -1)

    def chunks() -> Iterator[Bools]:
        step = BATCH_CELLS // len(arms)
        for start in range(0, rows, step):
            yield np.unpackbits(np.asarray(bits[start : start + step]), axis=1, count=len(arms)).view(np.bool_)

    return Matrix(list(arms), rows, table.notes, chunks)


def _find_header(head: Sequence[Row]) -> int | None:
    """The row of names above the first row that holds as many clicks as most do."""
    flagged = _are_flags([cell for row in head for cell in row.cells])
    ends = np.cumsum([0, *(len(row.cells) for row in head)])
    clicks = [int(flagged[start:end].sum()) for start, end in pairwise(ends)]
    if not (usual := sorted(count for count in clicks if count)):
        return None
    arms = usual[len(usual) // 2]
    first = next(place for place, count in enumerate(clicks) if count >= arms)
    if head[first + 1 :] and _names_like_clicks(head[first].cells, head[first + 1].cells):
        return first
    filled = [sum(map(bool, row.cells)) for row in head[:first]]
    full = [place for place, count in enumerate(filled) if count >= min(arms, max(filled))]
    header = max((place for place in full if not clicks[place]), default=min(full, default=-1))
    while header - 1 in full and head[header - 1].number == head[header].number - 1:
        header -= 1  # of two full rows the lower may be data with a fault, which must not vanish
    return header


def _names_like_clicks(row: Sequence[str], below: Sequence[str]) -> bool:
    """Whether a row that could be clicks is a header: `yes,no` above digits, or pandas' `,0,1` above its index."""
    if all(map(str.isalpha, row)):
        return all(map(str.isdigit, below))
    return list(row[1:]) == ["0", "1"] and bool(_ID_NAME.fullmatch(fold(row[0])) if row[0] else below[0])


def _are_flags(written: Sequence[str]) -> Bools:
    return cells.as_flags(pl.Series(written, dtype=pl.String)).is_not_null().to_numpy()


def _refuse_log(table: Table) -> None:
    names = {fold(name): name for name in table.names}
    arm, reward = ([names[key] for key in map(fold, USUAL_NAMES[role]) if key in names] for role in ("arm", "reward"))
    if arm and reward:
        raise table.error(
            f"columns {arm[0]!r} and {reward[0]!r} make this a log or a table of totals, which `armwise evaluate` and "
            "`armwise campaign import` read; a dataset has a column for each arm"
        )


def _arms(table: Table) -> dict[str, int]:
    """Each arm's column."""
    headed = any(table.names)
    if not headed:
        table.note(f"there is no header, so row {table.sample[0].number} is data and the arms are Ad 1, Ad 2 and so on")
    elif 2 * sum(map(str.isdigit, table.names)) >= len(table.names):
        table.note(f"{', '.join(filter(None, table.names))[:30]!r} is read as the header, though it holds numbers")
    grid = [row.cells for row in table.sample]
    if len(grid) > 1 and any(re.match(TOTAL, cell) for cell in grid[-1]):
        grid.pop()
    flagged = _are_flags([cell for row in grid for cell in row]).reshape(len(grid), -1)

    arms: dict[str, int] = {}
    for column, values in enumerate(zip(*grid, strict=True)):
        name = table.names[column]
        if not name and not any(values):
            continue
        if _names_rows(name, values, flagged[:, column], leading=not arms, headed=headed):
            table.note(f"{table.label(column)} is read as naming the rows, and not as an arm")
        elif re.match(TOTAL, name) and _sums_rows(values, [[row[arm] for arm in arms.values()] for row in grid]):
            table.note(f"{table.label(column)} holds totals, and is left out")
        elif _REMARKS_NAME.fullmatch(fold(name)) and not flagged[:, column].any():
            table.note(f"{table.label(column)} holds no clicks, and is left out")
        elif headed and not name:
            raise table.error(f"{table.label(column)} has no name in the header; name it or remove it")
        elif name in arms:
            raise table.error(f"columns {arms[name] + 1} and {column + 1} are both named {name!r}; rename one")
        elif name and (problem := cells.check_name(name)):
            raise table.error(f"the name of {table.label(column)} {problem}")
        else:
            arms[name or f"Ad {len(arms) + 1}"] = column
    if not 0 < len(arms) <= MAX_ARMS:
        raise table.error(
            f"{len(arms):,} columns hold clicks; a dataset has one for each arm, and {MAX_ARMS:,} at most"
        )
    return arms


def _names_rows(name: str, values: Sequence[str], flagged: Bools, *, leading: bool, headed: bool) -> bool:
    """Whether a column is an index or an id. Only its name can tell where it holds nothing but 0 and 1."""
    if _ID_NAME.fullmatch(fold(name)) or (leading and headed and not name):
        return True
    if flagged.all():
        return False
    distinct = len(set(values)) == len(values)
    if _LIKELY_ID_NAME.fullmatch(fold(name)) and (distinct or flagged.mean() < 0.5):
        return True
    if not (leading and distinct and len(values) > 3):
        return False
    counting = any(list(values) == [str(start + n) for n in range(len(values))] for start in (0, 1))
    return counting or not (flagged.any() or any(re.fullmatch(r"0?[.,]\d+", value) for value in values))


def _sums_rows(values: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    clicks = [cells.as_flags(pl.Series(row, dtype=pl.String)).sum() for row in rows]
    return cells.as_numbers(pl.Series(values)).to_list() == clicks


def _ends_in_sums(batch: Batch, columns: Sequence[int], before: Ints) -> bool:
    """Whether the last row, though it has no label, holds each column's sum."""
    last = cells.as_numbers(pl.Series([str(batch[column][-1]) for column in columns]))
    if not (last > 1).any():
        return False
    above = cells.flags(Batch(batch.table, batch.frame[:-1], last=True), columns)
    return bool((last.to_numpy() == before + above.sum(axis=0)).all())


def _check_unnamed(batch: Batch, arms: Sequence[int]) -> None:
    """A column that was taken for padding must stay empty."""
    for column, name in enumerate(batch.table.names):
        if not name and column > arms[0] and column not in arms:
            batch.refuse(cells.text(batch[column]) != "", column, "is in a column with no name; name it or remove it")
