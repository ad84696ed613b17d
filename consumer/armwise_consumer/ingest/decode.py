"""From lines to a batch of valid events, each with its time."""

import math
from datetime import UTC, datetime
from typing import cast, get_args

import msgspec
import numpy as np
from xxhash import xxh3_64_digest

from armwise.arrays import Bools, Ints
from armwise.config.durations import millis
from armwise.schema import events
from armwise.schema.events import BridgeReport, Control, Event, Forwarded, Line
from armwise.schema.limits import EARLIEST_TS, MAX_SKEW_MS
from armwise.storage.layout import Head
from armwise.storage.log import OVERSIZED, TOO_MANY_LINES
from armwise_consumer.ingest.batch import Batch
from armwise_consumer.ingest.forwarded import receive
from armwise_consumer.ingest.labels import CONTEXT_SHIFT, Labels
from armwise_consumer.ingest.lines import Lines
from armwise_consumer.ingest.rejects import Reason, Rejects

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EVENT_TYPES = frozenset(get_args(Event))
_LINES_AT_ONCE = 512  # the objects of so many events stay in cache while their parts are taken out


class LineDecoder:
    """Decodes one partition's lines."""

    def __init__(self, head: Head, rejects: Rejects) -> None:
        self._head, self._rejects = head, rejects
        self._labels = Labels(head.homes)

    def decode(self, lines: Lines) -> Batch:
        """Reject what is invalid, and drop what has been forwarded here before."""
        if self._labels.is_full:
            self._labels = Labels(self._head.homes)
        _blank_out_oversized(lines, self._rejects)

        others: dict[int, Line | None] = {}  # by row
        times: list[events.Timestamp] = []
        ids: list[bytes] = []
        labels: list[int] = []
        for start in range(0, len(lines.text), _LINES_AT_ONCE):
            items = _parse(lines, start, self._rejects)
            if not _EVENT_TYPES.issuperset(map(type, items)):
                others |= {row: item for row, item in enumerate(items, start) if type(item) not in _EVENT_TYPES}
                items = [item for item in items if type(item) in _EVENT_TYPES]
            found = cast(list[Event], items)
            times += [event.ts for event in found]
            ids.append(b"".join([xxh3_64_digest(event.id.encode()) for event in found]))
            labels += self._labels.of(found)

        controls, is_fresh = self._read_others(lines, others)
        rows = np.delete(np.arange(len(lines.text)), list(others))
        hashes = np.frombuffer(b"".join(ids), ">i8").astype(np.int64)
        contexts, arms = np.divmod(np.fromiter(labels, np.int64, len(labels)), 1 << CONTEXT_SHIFT)
        batch = Batch(lines, self._labels, controls, rows, _times(times, lines.stamps[rows]), hashes, arms, contexts)
        return _timely(batch.where(is_fresh[rows]), self._rejects)

    def _read_others(self, lines: Lines, others: dict[int, Line | None]) -> tuple[dict[int, Control], Bools]:
        """Act on the lines that are not events. Returns the control records, and which rows have not been here yet."""
        head, controls, is_fresh = self._head, {}, np.ones(len(lines.text), np.bool_)
        for row, item in others.items():
            if isinstance(item, Forwarded):
                try:
                    is_fresh[receive(lines, row, item, head)] = False
                except ValueError as error:
                    self._rejects.add(lines[row], lines.origin(row), Reason.NOT_AN_EVENT, str(error))
            elif isinstance(item, Control) and is_fresh[row]:
                controls[row] = item
            elif isinstance(item, BridgeReport) and is_fresh[row]:
                head.bridged.mapped += item.mapped
                head.bridged.skipped += item.skipped
                head.bridged.rejected += item.rejected
        return controls, is_fresh


def _blank_out_oversized(lines: Lines, rejects: Rejects) -> None:
    for row in np.flatnonzero(lines.sizes > events.LONG_LINE).tolist():
        try:
            events.check_size(lines[row])
        except ValueError as error:
            if not lines.text[row].isspace():
                rejects.add(lines[row], lines.origin(row), Reason.TOO_LARGE, str(error))
            lines.text[row] = b"\n"


def _parse(lines: Lines, start: int, rejects: Rejects) -> list[Line | None]:
    """One item for each of the next lines: None if it is blank or rejected.

    Lines are decoded one by one. Decoding them joined is no faster, and lets two broken ones pass as an event.
    """
    text = lines.text[start : start + _LINES_AT_ONCE]
    items: list[Line | None] = []
    unread = iter(text)
    while len(items) < len(text):
        try:
            items.extend(map(events.decode, unread))
        except events.UNREADABLE:
            items.append(_parse_again(lines, start + len(items), rejects))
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


def _times(given: list[events.Timestamp], stamps: Ints) -> Ints:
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
