"""A column of the time from each impression to its click."""

import numpy as np
import polars as pl

from armwise.arrays import Bools, Floats
from armwise_producer.logs.layout import LogTable
from armwise_producer.tables import cells
from armwise_producer.tables.table import Batch, fold

_UNITS = {  # with the endings of a column's name that state it, and its milliseconds
    "milliseconds": (("ms", "msec", "millis", "milliseconds"), 1),
    "minutes": (("min", "mins", "minutes"), 60_000),
    "hours": (("hrs", "hours"), 3_600_000),
    "days": (("days",), 86_400_000),
    "seconds": (("sec", "secs", "seconds"), 1000),
}


class DelayColumn:
    def __init__(self, log: LogTable, column: int) -> None:
        self._table, self._column = log.table, column
        name = fold(log.table.names[column]).rstrip(")]")
        self._stated = next((unit for unit, (endings, _) in _UNITS.items() if name.endswith(endings)), None)
        if not (self._stated or log.exported):
            log.table.note(f"{log.table.label(column)} is read as seconds")

    def read(self, batch: Batch, clicked: Bools) -> Floats:
        """Milliseconds, and 0 where there was no click."""
        unit = self._stated or "seconds"
        delays = np.where(clicked, cells.quantities(batch, self._column).to_numpy(), 0) * _UNITS[unit][1]
        problem = f"is no delay for the row's click; write it in {unit}"
        batch.refuse(pl.Series(~(np.abs(delays) < 1e12)), self._column, problem)
        return delays

    def check_unit(self, delays: Floats) -> None:
        """A spreadsheet keeps a duration as a fraction of a day, and pandas writes one there as that bare number."""
        if not self._stated and delays.max() < 1000 and not np.allclose(delays, delays.round()):
            raise self._table.error(
                f"{self._table.label(self._column)} is always under 1, and could be seconds or a spreadsheet's days; "
                "end its name in _seconds or _days, and give that with --delay"
            )
