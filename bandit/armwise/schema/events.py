"""The lines on the events topic: impressions and clicks, and the records that steer their counting.

A Kafka record holds one line of JSON, or several separated by newlines. These are msgspec structs and not pydantic
models because every event passes through them, and they decode nine times as fast.
"""

import re
import time
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import accumulate
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta, Struct

from armwise.schema.limits import MAX_ARMS, MAX_ID_LENGTH, MAX_LINE_BYTES, MAX_NAME_LENGTH, MAX_NESTING, MAX_TOTAL

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]
Count = Annotated[int, Meta(ge=0, le=MAX_TOTAL)]
Timestamp = Annotated[int, Meta(ge=-(2**63), lt=2**63 - 1)] | float | Annotated[datetime, Meta(tz=True)] | None


class Impression(Struct, tag="impression", gc=False, omit_defaults=True):
    campaign: Name
    id: Id
    arm: Name
    ts: Timestamp = None
    propensity: Annotated[float, Meta(ge=0, le=1)] | None = None
    holdout: bool | None = None
    eligible: msgspec.Raw = msgspec.Raw()  # a JSON list of arms, where they were restricted; counting never reads it


class Click(Struct, tag="click", gc=False, omit_defaults=True):
    campaign: Name
    id: Id
    ts: Timestamp = None

    arm: ClassVar[None] = None
    holdout: ClassVar[None] = None


class Configure(Struct, tag="armwise.configure", omit_defaults=True):
    """Changes a campaign's settings from this offset on. As a change, it needs no knowledge of the current ones."""

    campaign: Name
    set: Annotated[dict[str, Any], Meta(max_length=100)] = {}
    add: list[Name] = []
    pause: list[Name] = []
    resume: list[Name] = []


class Reset(Struct, tag="armwise.reset"):
    """Forgets what a campaign has learned, and keeps its settings."""

    campaign: Name


class Totals(Struct, tag="armwise.totals"):
    """Starts a campaign warm with each arm's impressions and clicks. Totals with an `id` already seen do nothing."""

    campaign: Name
    id: Name
    arms: Annotated[dict[Name, tuple[Count, Count]], Meta(max_length=MAX_ARMS)]

    def __post_init__(self) -> None:
        for arm, (impressions, clicks) in self.arms.items():
            if clicks > impressions:
                raise ValueError(f"arm {arm!r} has more clicks than impressions")


class Tick(Struct, tag="armwise.tick"):
    """Carries the broker's clock to a partition with no traffic, so that what is due there expires."""


class Forwarded(Struct, tag="armwise.forwarded"):
    """Heads a record whose other lines were found on `partition`, away from home.

    `origins` holds three little-endian 64-bit integers for each of those lines: the offset of the record that it was
    found in, its line number there, and that record's timestamp.
    """

    partition: Annotated[int, Meta(ge=0, lt=2**31)]
    origins: bytes
    topic_id: str  # a header that was copied from another topic means nothing here
    epoch: Annotated[int, Meta(ge=0, lt=2**31)] = 0  # rises when a truncation makes the partition use offsets again


Event = Impression | Click
Control = Configure | Reset | Totals
Line = Event | Control | Tick | Forwarded

UNREADABLE = (ValueError, RecursionError)  # what `decode` raises; msgspec's errors are ValueErrors
LONG_LINE = 2 * MAX_NESTING  # a line no longer than this needs no `check_size`

decode = msgspec.json.Decoder(Line).decode
encode = msgspec.json.Encoder().encode

_NOT_BRACKETS = re.compile(rb'"(?:[^"\\]|\\.)*+"?|[^"\[\]{}]+', re.DOTALL)


def check_size(line: bytes) -> None:
    """Raise ValueError for a line that is too long or too deeply nested to be decoded."""
    if len(line) > MAX_LINE_BYTES:
        raise ValueError(f"the line is longer than {MAX_LINE_BYTES:,} bytes")
    if line.count(b"[") + line.count(b"{") > MAX_NESTING:
        depths = accumulate(1 if bracket in b"[{" else -1 for bracket in _NOT_BRACKETS.sub(b"", line))
        if any(depth > MAX_NESTING for depth in depths):
            raise ValueError(f"the line is nested more than {MAX_NESTING} levels deep")


def source_of(partition: int, epoch: int) -> str:
    """Names a stream of forwarded lines, within which origins only rise."""
    return f"{partition}/{epoch}"


def pack(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Join lines, in order, into as few record values as Kafka's default size limit allows."""
    record: list[bytes] = []
    size = 0
    for line in lines:
        if record and size + len(line) > MAX_LINE_BYTES:
            yield b"\n".join(record)
            record, size = [], 0
        record.append(line)
        size += len(line) + 1
    if record:
        yield b"\n".join(record)


def now_ms() -> int:
    return time.time_ns() // 1_000_000
