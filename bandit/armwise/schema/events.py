"""The lines on the events topic: the four kinds of event, and the records that steer their counting.

A Kafka record holds one line of JSON, or several separated by newlines. These are msgspec structs and not pydantic
models because every event passes through them, and they decode nine times as fast.
"""

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import accumulate
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from armwise.schema.limits import (
    MAX_ARMS,
    MAX_ID_LENGTH,
    MAX_LINE_BYTES,
    MAX_NAME_LENGTH,
    MAX_NESTING,
    MAX_TOTAL,
    MAX_VALUE,
)

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]
Count = Annotated[int, Meta(ge=0, le=MAX_TOTAL)]
Timestamp = Annotated[int, Meta(ge=-(2**63), lt=2**63 - 1)] | float | Annotated[datetime, Meta(tz=True)] | None
Retractable = Literal["impression", "click", "conversion"]

ABSENT = msgspec.Raw()  # for a raw field that is not there; only this very object is left out when encoding


class Impression(Struct, tag="impression", gc=False, omit_defaults=True):
    """The raw fields are JSON that is read only when needed. Whatever they hold, the impression counts."""

    campaign: Name
    id: Id
    arm: Name
    ts: Timestamp = None
    propensity: Annotated[float, Meta(ge=0, le=1)] | None = None
    holdout: bool | None = None
    eligible: msgspec.Raw = ABSENT  # a list of arms, where they were restricted
    context: msgspec.Raw = ABSENT  # an object with a value for each feature
    position: msgspec.Raw = ABSENT  # the slot, from 1
    bid: msgspec.Raw = ABSENT  # what one unit of the goal pays for this arm; only the export reads it
    fallback: msgspec.Raw = ABSENT  # true if the caller named the arm, and no policy chose it
    above: msgspec.Raw = ABSENT  # the arms in the higher slots of its slate; only the export reads it
    backfill: msgspec.Raw = ABSENT  # true if the sender knows that it has never been counted, however old it is


class Click(Struct, tag="click", gc=False, omit_defaults=True):
    campaign: Name
    id: Id
    ts: Timestamp = None


class Conversion(Struct, tag="conversion", gc=False, omit_defaults=True):
    campaign: Name
    id: Id
    ts: Timestamp = None
    order: Id | int | None = None  # a number is the same order as its digits
    value: Annotated[float, Meta(ge=0, le=MAX_VALUE)] | None = None


class Retraction(Struct, tag="retraction", gc=False, omit_defaults=True):
    campaign: Name
    id: Id
    of: Retractable
    ts: Timestamp = None
    order: Id | int | None = None  # of the conversion


class Configure(Struct, tag="armwise.configure", omit_defaults=True):
    """Changes a campaign's settings from this offset on. As a change, it needs no knowledge of the current ones."""

    campaign: Name
    set: Annotated[dict[str, Any], Meta(max_length=100)] = {}
    add: list[Name] = []
    pause: list[Name] = []
    resume: list[Name] = []
    by: Name | None = None  # the name that the campaign's history gives as the author, here and below
    if_revision: int | None = None  # if given, the change is rejected unless the campaign is still at this revision


class Reset(Struct, tag="armwise.reset", omit_defaults=True):
    """Forgets what a campaign has learned, and keeps its settings."""

    campaign: Name
    by: Name | None = None


class RemoveArms(Struct, tag="armwise.remove", omit_defaults=True):
    """Forgets some arms and their counts. A declared one is left as it is."""

    campaign: Name
    arms: list[Name]
    by: Name | None = None


class Delete(Struct, tag="armwise.delete"):
    """Removes a campaign. For 25 hours, or its `window` + `keep` if longer, impressions do not start it again."""

    campaign: Name


class ImportedRow(Struct, array_like=True, gc=False):
    """An arm's totals at one time and in one context."""

    arm: Name
    impressions: Count
    clicks: Count
    ts: int | None = None  # without it, the time of the import
    context: dict[str, str] = {}
    position: int = 1
    conversions: Count = 0
    revenue: Annotated[float, Meta(ge=0, le=1000 * MAX_VALUE)] = 0


class Totals(Struct, tag="armwise.totals", omit_defaults=True):
    """Starts a campaign warm. Totals with an `id` already seen do nothing."""

    campaign: Name
    id: Name
    arms: Annotated[dict[Name, tuple[Count, Count]], Meta(max_length=MAX_ARMS)] = {}  # impressions and clicks
    rows: list[ImportedRow] = []
    by: Name | None = None
    part: Count = 1  # a large import is cut into several records, which share its `id`
    parts: Count = 1

    def __post_init__(self) -> None:
        # A dated row is not checked, since some platforms book a click on the day that it came.
        for arm, (impressions, clicks) in self.arms.items():
            if clicks > impressions:
                raise ValueError(f"arm {arm!r} has more clicks than impressions")
        sums: Counter[str] = Counter()
        for row in self.all_rows():
            sums[row.arm] += max(row.impressions, row.clicks, row.conversions)
        if max(sums.values(), default=0) > MAX_TOTAL:
            raise ValueError(f"an arm's rows add up to more than {MAX_TOTAL:,}")

    @property
    def receipt(self) -> str:
        """What a campaign remembers of this record. The last part stands for the whole import."""
        return self.id if self.part >= self.parts else f"{self.id}/{self.part}"

    def all_rows(self) -> list[ImportedRow]:
        return [ImportedRow(arm, *counts) for arm, counts in self.arms.items()] + self.rows


class Refit(Struct, tag="armwise.refit"):
    """Has the campaign's model published by the commit that applies this line. It changes no count."""

    campaign: Name


class BridgeReport(Struct, tag="armwise.bridge", omit_defaults=True):
    """What a bridge has done with its source records since its last report."""

    mapped: Count = 0
    skipped: Count = 0
    rejected: Count = 0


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


Outcome = Click | Conversion | Retraction  # what follows an impression, and is joined to it
Event = Impression | Outcome
Control = Configure | Reset | RemoveArms | Delete | Totals | Refit
Line = Event | Control | Tick | BridgeReport | Forwarded

UNREADABLE = (ValueError, RecursionError)  # what `decode` raises; msgspec's errors are ValueErrors
LONG_LINE = 2 * MAX_NESTING  # a line no longer than this needs no `check_size`

decode = msgspec.json.Decoder(Line).decode
encode = msgspec.json.Encoder().encode

_NOT_BRACKETS = re.compile(rb'"(?:[^"\\]|\\.)*+"?|[^"\[\]{}]+', re.DOTALL)
_ESCAPE = re.compile(rb"(?is)\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f][0-9a-f]{2})|\\.")  # the group is half of a pair


def without_half_characters(text: bytes) -> bytes:
    """JSON with U+FFFD in place of each escaped half of a surrogate pair, as is left of an emoji that was cut short."""
    return _ESCAPE.sub(lambda escape: rb"\ufffd" if escape[1] else escape[0], text)


def decode_leniently(line: bytes) -> Line:
    """`decode`, which also takes an event with half a character in a field that does not identify it."""
    try:
        decoded: Line = decode(line)
    except msgspec.DecodeError:
        if b"\\u" not in line:
            raise
        decoded = decode(without_half_characters(line))
        names = (str(getattr(decoded, field, "")) for field in ("campaign", "id", "arm", "order"))
        if not isinstance(decoded, Event) or any("\ufffd" in name for name in names):
            raise
    return decoded


def millionths(value: float) -> int:
    """Money is counted in whole millionths, so that it adds up exactly."""
    return round(value * 1_000_000)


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
