"""Reads rejected events back from their topic, and sends mended ones to be counted."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import BinaryIO

import msgspec

from armwise.errors import ArmwiseError, Unavailable
from armwise.schema.events import UNREADABLE, Event, check_size, decode_leniently, now_ms, pack
from armwise.schema.limits import EARLIEST_TS, MAX_LINE_BYTES, MAX_SKEW_MS
from armwise.schema.rejected import Origin, Rejected
from armwise.storage.log import Log, home_of
from armwise_consumer.ingest.decode import time_of

_EXAMPLES = 3
_read_rejected = msgspec.json.Decoder(Rejected).decode


@dataclass
class ReasonGroup:
    reason: str
    counter: str
    events: int = 0
    examples: list[Rejected] = field(default_factory=list)


def rejected_events(log: Log) -> Iterator[Rejected]:
    """All that the topic holds. It is written at least once, so copies of one event from one origin are left out."""
    log.ensure_topics()
    topic = log.topics.rejected
    seen = set()
    for partition, (start, end) in log.spans(topic).items():
        for records in log.scan(topic, partition, start, end):
            found = zip(records.values, records.offsets.tolist(), strict=True)
            for value, offset in ((line, offset) for record, offset in found for line in record.split(b"\n")):
                try:
                    rejected = _read_rejected(value)
                except UNREADABLE as error:
                    origin = Origin(topic, partition, offset, 0)
                    rejected = Rejected.of(value, "invalid", "not written by armwise", str(error), origin)
                if (mark := hash((rejected.origin, rejected.event))) not in seen:
                    seen.add(mark)
                    yield rejected


def by_reason(log: Log) -> list[ReasonGroup]:
    """The commonest first."""
    reasons: dict[tuple[str, str], ReasonGroup] = {}
    for rejected in rejected_events(log):
        key = rejected.reason, rejected.counter
        reason = reasons.get(key) or reasons.setdefault(key, ReasonGroup(*key))
        reason.events += 1
        if reason.events <= _EXAMPLES:
            reason.examples.append(rejected)
    return sorted(reasons.values(), key=lambda reason: -reason.events)


def read_corrected(file: BinaryIO, where: str) -> dict[str, list[bytes]]:
    """Each campaign's lines, provided that every one is a valid event."""
    lines = defaultdict(list)
    now = now_ms()
    for number, text in enumerate(iter(partial(file.readline, 2 * MAX_LINE_BYTES), b""), 1):
        try:
            check_size(text.rstrip(b"\r\n"))
            if line := text.strip().removeprefix(b"\xef\xbb\xbf"):
                event = decode_leniently(line)
                if not isinstance(event, Event):
                    raise ValueError("only impressions, clicks, conversions and retractions can be sent back")
                if not EARLIEST_TS <= time_of(event.ts, now) <= now + MAX_SKEW_MS:
                    raise ValueError("`ts` is before the year 2000 (it must be in milliseconds) or in the future")
                lines[event.campaign].append(line)
        except UNREADABLE as error:
            problem = ascii(str(error)[:300])[1:-1]
            raise ArmwiseError(f"{where}, line {number}: {problem}; mend or remove it. Nothing was sent") from None
    return lines


def resend(log: Log, campaigns: dict[str, list[bytes]]) -> None:
    """Returns once Kafka has every line."""
    homes = log.ensure_topics()
    by_home: dict[int, list[bytes]] = defaultdict(list)
    for campaign, lines in campaigns.items():
        by_home[home_of(campaign, homes)] += lines
    with closing(log.publisher()) as publisher:
        try:
            for home, lines in by_home.items():
                for value in pack(lines):
                    publisher.send(log.topics.events, value, partition=home).result()
        except Unavailable as error:
            raise Unavailable(f"{error}; some events may be missing, and sending the file again is safe") from None
