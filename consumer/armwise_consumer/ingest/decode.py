"""From lines to a batch of valid events, each with its time."""

import math
from datetime import UTC, datetime
from itertools import compress
from typing import cast, get_args

import msgspec
import numpy as np

from armwise.arrays import Ints
from armwise.config.durations import millis
from armwise.schema import events
from armwise.schema.events import BridgeReport, Control, Event, Forwarded, Line
from armwise.schema.limits import EARLIEST_TS, MAX_SKEW_MS
from armwise.storage.layout import Head
from armwise.storage.log import OVERSIZED, TOO_MANY_LINES
from armwise_consumer.ingest.batch import Batch
from armwise_consumer.ingest.forwarded import receive
from armwise_consumer.ingest.lines import Lines
from armwise_consumer.ingest.rejects import Reason, Rejects

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EVENT_TYPES = frozenset(get_args(Event))


def decode(lines: Lines, head: Head, rejects: Rejects) -> Batch:
    """Reject what is invalid, and drop what has been forwarded here before."""
    items = _parse(lines, rejects)
    rows = np.arange(len(items))
    controls: dict[int, Control] = {}
    if not _EVENT_TYPES.issuperset(map(type, items)):
        is_event = np.frombuffer(bytes(map(_EVENT_TYPES.__contains__, map(type, items))), np.bool_)
        fresh = np.ones(len(items), np.bool_)
        for row in np.flatnonzero(~is_event).tolist():
            item = items[row]
            if isinstance(item, Forwarded):
                try:
                    fresh[receive(lines, row, item, head)] = False
                except ValueError as error:
                    rejects.add(lines[row], lines.origin(row), Reason.NOT_AN_EVENT, str(error))
            elif isinstance(item, Control) and fresh[row]:
                controls[row] = item
            elif isinstance(item, BridgeReport) and fresh[row]:
                head.bridged.mapped += item.mapped
                head.bridged.skipped += item.skipped
                head.bridged.rejected += item.rejected
        wanted = is_event & fresh
        items, rows = list(compress(items, wanted.tobytes())), rows[wanted]
    found = cast(list[Event], items)
    return _timely(Batch(lines, found, rows, _times(found, lines.stamps[rows]), controls), rejects)


def _parse(lines: Lines, rejects: Rejects) -> list[Line | None]:
    """One item for each line: None if it is blank or rejected.

    Lines are decoded one by one. Decoding them joined is little faster, and lets two broken ones pass as an event.
    """
    for row in np.flatnonzero(lines.sizes > events.LONG_LINE).tolist():
        try:
            events.check_size(lines[row])
        except ValueError as error:
            if not lines.text[row].isspace():
                rejects.add(lines[row], lines.origin(row), Reason.TOO_LARGE, str(error))
            lines.text[row] = b"\n"

    items: list[Line | None] = []
    unread = iter(lines.text)
    while len(items) < len(lines.text):
        try:
            items.extend(map(events.decode, unread))
        except events.UNREADABLE:
            items.append(_parse_again(lines, len(items), rejects))
    return items


def _parse_again(lines: Lines, row: int, rejects: Rejects) -> Line | None:
    if lines.text[row].isspace():
        return None
    if lines[row] in (OVERSIZED, TOO_MANY_LINES):
        rejects.add(lines[row], lines.origin(row), Reason.TOO_LARGE, "send fewer events in each record")
        return None
    try:
        return events.decode_leniently(lines.text[row])
    except events.UNREADABLE as error:
        reason = Reason.NOT_AN_EVENT if isinstance(error, msgspec.ValidationError) else Reason.NOT_JSON
        rejects.add(lines[row], lines.origin(row), reason, str(error))
        return None


def _times(found: list[Event], stamps: Ints) -> Ints:
    given = [event.ts for event in found]
    try:
        return np.fromiter(given, np.int64, len(given))
    except (TypeError, OverflowError):
        return np.fromiter(map(time_of, given, stamps.tolist()), np.int64, len(given))


def time_of(ts: events.Timestamp, stamp: int) -> int:
    """An event's time in epoch milliseconds, given its record's."""
    if ts is None:
        return stamp
    return millis(ts - _EPOCH) if isinstance(ts, datetime) else math.floor(min(max(ts, -(2**62)), 2**62))


def _timely(batch: Batch, rejects: Rejects) -> Batch:
    lines = batch.lines
    early, ahead = batch.ts < EARLIEST_TS, batch.ts > lines.stamps[batch.rows] + MAX_SKEW_MS
    wild = early | ahead
    for index in np.flatnonzero(wild).tolist():
        row, ts = int(batch.rows[index]), batch.ts[index]
        if early[index]:
            reason, detail = Reason.TOO_EARLY, f"ts is {ts}; send epoch milliseconds, not seconds"
        else:
            reason, detail = (
                Reason.IN_THE_FUTURE,
                f"ts is {ts}, over five minutes after its record's {lines.stamps[row]}",
            )
        rejects.add(lines[row], lines.origin(row), reason, detail)
    return batch.where(~wild)
