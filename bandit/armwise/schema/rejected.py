"""The records on the rejected topic: one JSON object for each event that taught nothing."""

from typing import Literal

from msgspec import Struct

Counter = Literal["invalid", "late", "unmatched"]

MAX_EVENT_BYTES = 100_000  # escaped as JSON, this much still fits a record


class Origin(Struct, frozen=True, gc=False):
    """Where an event was first found. `line` counts from 0 within its record."""

    topic: str
    partition: int
    offset: int
    line: int


class Rejected(Struct, omit_defaults=True, gc=False):
    counter: Counter
    reason: str  # one of a few fixed phrases, fit for grouping and for a metric's label
    detail: str  # what exactly was wrong with this one
    origin: Origin
    event: str  # the line itself
    truncated: bool = False

    @classmethod
    def of(cls, line: bytes, counter: Counter, reason: str, detail: str, origin: Origin) -> "Rejected":
        text = line[:MAX_EVENT_BYTES].decode(errors="backslashreplace")
        return cls(counter, reason, detail[:500], origin, text, truncated=len(line) > MAX_EVENT_BYTES)
