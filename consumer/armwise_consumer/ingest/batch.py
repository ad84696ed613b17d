"""Decoded events on their way to the join."""

from dataclasses import dataclass, replace
from typing import cast

from armwise.arrays import Bools, Ints
from armwise.schema.events import Control, Event, decode_leniently
from armwise.schema.rejected import Origin
from armwise_consumer.ingest.labels import Labels
from armwise_consumer.ingest.lines import Lines


@dataclass(frozen=True)
class Batch:
    """Events in log order, as an array for each part that the join needs, and the control records among them."""

    lines: Lines
    labels: Labels
    controls: dict[int, Control]  # by row
    rows: Ints  # in `lines`
    ts: Ints
    ids: Ints  # hashed
    arms: Ints  # numbers in `labels`
    contexts: Ints  # the same

    def __len__(self) -> int:
        return len(self.rows)

    def events(self, indices: Ints) -> list[Event]:
        """Some events in full. Few are wanted, so decoding those again costs less than keeping them all."""
        return cast(list[Event], [decode_leniently(self.lines.text[row]) for row in self.rows[indices].tolist()])

    def campaign(self, index: int) -> str:
        return self.labels.arms[self.arms.item(index)].campaign

    def source(self, index: int) -> tuple[bytes, Origin]:
        """An event's line, and where it was first found."""
        row = self.rows.item(index)
        return self.lines[row], self.lines.origin(row)

    def where(self, wanted: Bools) -> "Batch":
        return self if wanted.all() else self._take(wanted)

    def between(self, start: int, end: int) -> "Batch":
        return self if end - start == len(self) else self._take(slice(start, end))

    def _take(self, which: Bools | slice) -> "Batch":
        rows, ts, ids, arms, contexts = (x[which] for x in (self.rows, self.ts, self.ids, self.arms, self.contexts))
        return replace(self, rows=rows, ts=ts, ids=ids, arms=arms, contexts=contexts)
