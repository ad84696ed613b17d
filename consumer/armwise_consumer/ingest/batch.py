"""Decoded events on their way to the join."""

from dataclasses import dataclass, replace
from itertools import compress

from armwise.arrays import Bools, Ints
from armwise.schema.events import Control, Event
from armwise.schema.rejected import Origin
from armwise_consumer.ingest.lines import Lines


@dataclass(frozen=True)
class Batch:
    """Events in log order, with each one's row in `lines` and its time, and the control records among them."""

    lines: Lines
    events: list[Event]
    rows: Ints
    ts: Ints
    controls: dict[int, Control]  # by row

    def source(self, index: int) -> tuple[bytes, Origin]:
        """An event's line, and where it was first found."""
        row = self.rows.item(index)
        return self.lines[row], self.lines.origin(row)

    def where(self, wanted: Bools) -> "Batch":
        if wanted.all():
            return self
        events = list(compress(self.events, wanted.tobytes()))
        return replace(self, events=events, rows=self.rows[wanted], ts=self.ts[wanted])

    def between(self, start: int, end: int) -> "Batch":
        if end - start == len(self.events):
            return self
        return replace(self, events=self.events[start:end], rows=self.rows[start:end], ts=self.ts[start:end])
