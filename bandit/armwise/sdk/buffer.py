"""Holds events, up to a bound, until Kafka has them. It does no I/O.

Each campaign has a queue of records, of which only the first may be in flight. It leaves the queue once it is
acknowledged, so sending again after a failure cannot reorder events. It can repeat them, and the consumer drops those.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import groupby, islice
from operator import attrgetter

from msgspec.json import Encoder

from armwise.adapters.common import MAX_RECORD_BYTES
from armwise.errors import ArmwiseError
from armwise.schema.events import Impression
from armwise.sdk.errors import Closed
from armwise.storage.log import Position

_MOST_UNENCODED = 256
_PIECE_BYTES = MAX_RECORD_BYTES // 10
_USUAL_LINE_BYTES = 150  # without a list of eligible arms

_campaign_of = attrgetter("campaign")
_encode_lines = Encoder().encode_lines


@dataclass(slots=True)
class BufferedRecord:
    lines: bytearray = field(default_factory=bytearray)  # each ends in a newline
    count: int = 0
    since: float = field(default_factory=time.monotonic)
    urgent: bool = False  # whether it has a line from `add_urgent`
    sending: Future[Position] | None = None
    waiters: list[Future[None]] = field(default_factory=list)

    @property
    def size(self) -> int:
        return len(self.lines)

    def split(self) -> "BufferedRecord":
        """Give up about the first half of several lines."""
        cut = max(self.lines.rfind(b"\n", 0, self.size // 2), self.lines.find(b"\n")) + 1
        first = BufferedRecord(self.lines[:cut], self.lines.count(b"\n", 0, cut), self.since, self.urgent)
        self.lines, self.count = self.lines[cut:], self.count - first.count
        return first


Queue = deque[BufferedRecord]


class Buffer:
    """Any thread may add to it, and one at a time may take from it."""

    def __init__(self, capacity: int, on_event: Callable[[], None]) -> None:
        """`on_event` is called under the lock before events are taken, and may raise to refuse them."""
        self.closed = False  # set this before the last flush
        self._dropped = 0
        self._room = capacity
        self._queues: dict[str, Queue] = {}
        self._filling: dict[str, BufferedRecord] = {}  # a queue's last record, until it is sent
        self._positions: dict[int, int] = {}
        self._lock = threading.Lock()  # for all of the above
        self._unencoded: list[Impression] = []  # added to without the lock
        self._on_event = on_event

    @property
    def is_empty(self) -> bool:
        """Takes no lock."""
        return not self._unencoded and not self._queues

    @property
    def dropped(self) -> int:
        with self._encode_and_lock():
            return self._dropped

    def count(self) -> int:
        with self._encode_and_lock():
            return sum(record.count for queue in self._queues.values() for record in queue)

    def positions(self) -> list[Position]:
        """The last delivery on each partition."""
        with self._lock:
            return [Position(*position) for position in self._positions.items()]

    def queues(self) -> list[tuple[str, Queue]]:
        with self._encode_and_lock():
            return list(self._queues.items())

    def add_impression(self, impression: Impression) -> None:
        """Most calls leave it unencoded, since locking and encoding cost a third as much for many at a time."""
        unencoded = self._unencoded
        if not unencoded or self.closed:
            with self._lock:
                self._on_event()
        unencoded.append(impression)
        if self.closed:  # meanwhile, by another thread, whose last flush may have missed this one
            raise Closed
        if len(unencoded) >= _MOST_UNENCODED:
            with self._lock:
                self._encode_waiting()

    def add_impressions(self, campaign: str, impressions: Iterator[Impression], eligible_bytes: int) -> None:
        """Encode them in pieces that are much smaller than a record, so that each record is nearly full."""
        at_once = _PIECE_BYTES // (eligible_bytes + _USUAL_LINE_BYTES) + 1
        while some := list(islice(impressions, at_once)):
            lines = _encode_lines(some)
            with self._encode_and_lock():
                self._on_event()
                self._add(campaign, lines, len(some))

    def add_urgent(self, campaign: str, line: bytes) -> None:
        """Add a line that should be sent without waiting for others to join it."""
        with self._encode_and_lock():
            self._on_event()
            self._add(campaign, line + b"\n", 1)
            if record := self._filling.get(campaign):
                record.urgent = True

    def deliveries(self) -> list[Future[None]]:
        """Futures that end once Kafka has what has been added so far, or has refused it."""
        futures = []
        with self._encode_and_lock():
            for queue in self._queues.values():
                futures.append(future := Future[None]())
                queue[-1].waiters.append(future)
        return futures

    def is_awaited_or_long(self, queue: Queue) -> bool:
        """Whether somebody waits for the queue, or records are piling up in it."""
        with self._lock:
            return len(queue) > 2 or any(record.waiters for record in queue)

    def close_first(self, campaign: str, queue: Queue) -> BufferedRecord:
        """The queue's first record, which from now on takes no more lines."""
        with self._lock:
            if len(queue) == 1:
                self._filling.pop(campaign, None)
            while queue[0].size > MAX_RECORD_BYTES and queue[0].count > 1:
                queue.appendleft(queue[0].split())
            return queue[0]

    def halve(self, queue: Queue) -> None:
        """Make two records of the queue's first."""
        with self._lock:
            queue.appendleft(queue[0].split())

    def advance(self, campaign: str, queue: Queue, position: Position | None) -> None:
        """Let go of the queue's first record: delivered at `position`, or dropped."""
        with self._lock:
            if self._queues.get(campaign) is not queue:
                return
            record = queue.popleft()
            self._room += record.size
            if position is None:
                self._dropped += record.count
            else:
                self._positions[position.partition] = max(position.offset, self._positions.get(position.partition, 0))
            if not queue:
                del self._queues[campaign]
            for waiter in record.waiters:
                waiter.set_result(None)

    def end_waits(self, queue: Queue, error: ArmwiseError) -> None:
        """End the wait for the queue, which keeps its records."""
        with self._lock:
            _fail_waiters(queue, error)

    def abandon(self, error: ArmwiseError) -> None:
        """Drop everything."""
        with self._encode_and_lock():
            records = [record for queue in self._queues.values() for record in queue]
            self._queues, self._filling = {}, {}
            self._room += sum(record.size for record in records)
            self._dropped += sum(record.count for record in records)
            _fail_waiters(records, error)

    def _encode_and_lock(self) -> threading.Lock:
        """Put the unencoded impressions in their queues, and return the lock."""
        if self._unencoded:
            with self._lock:
                self._encode_waiting()
        return self._lock

    def _encode_waiting(self) -> None:
        waiting = sorted(self._unencoded, key=_campaign_of)  # a copy, since other threads append without the lock
        for campaign, group in groupby(waiting, _campaign_of):
            impressions = list(group)
            self._add(campaign, _encode_lines(impressions), len(impressions))
        del self._unencoded[: len(waiting)]

    def _add(self, campaign: str, lines: bytes, count: int) -> None:
        """Take as many of the `count` lines as there is room for, and drop the rest. Each ends in a newline."""
        if len(lines) > self._room:
            lines = lines[: lines.rfind(b"\n", 0, self._room) + 1]
            kept = lines.count(b"\n")
            self._dropped += count - kept
            if not (count := kept):
                return
        record = self._filling.get(campaign)
        if record is None or len(record.lines) + len(lines) > MAX_RECORD_BYTES:
            record = self._filling[campaign] = BufferedRecord()
            self._queues.setdefault(campaign, deque()).append(record)
        record.lines += lines
        record.count += count
        self._room -= len(lines)


def _fail_waiters(records: Iterable[BufferedRecord], error: ArmwiseError) -> None:
    for record in records:
        while record.waiters:
            record.waiters.pop().set_exception(error)
