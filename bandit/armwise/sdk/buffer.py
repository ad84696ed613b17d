"""Holds events, up to a bound, until Kafka has them. It does no I/O.

Each campaign has a queue of records, of which only the first may be in flight. It leaves the queue once it is
acknowledged, so sending again after a failure cannot reorder events. It can repeat them, and the consumer drops those.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field

from armwise.adapters.common import MAX_RECORD_BYTES
from armwise.errors import ArmwiseError
from armwise.storage.log import Position


@dataclass(slots=True)
class Record:
    lines: bytearray = field(default_factory=bytearray)  # each ends in a newline
    count: int = 0
    since: float = field(default_factory=time.monotonic)
    hurried: bool = False
    sending: Future[Position] | None = None
    waiters: list[Future[None]] = field(default_factory=list)

    @property
    def size(self) -> int:
        return len(self.lines)

    def split(self) -> "Record":
        """Give up about the first half of several lines."""
        cut = max(self.lines.rfind(b"\n", 0, self.size // 2), self.lines.find(b"\n")) + 1
        first = Record(self.lines[:cut], self.lines.count(b"\n", 0, cut), self.since)
        self.lines, self.count = self.lines[cut:], self.count - first.count
        return first


Queue = deque[Record]


class Buffer:
    """Any thread may add to it, and one at a time may take from it."""

    def __init__(self, capacity: int, before_record: Callable[[], None]) -> None:
        """`before_record` is called under the lock whenever a record is begun, and may raise to refuse it."""
        self.dropped = 0
        self._room = capacity
        self._queues: dict[str, Queue] = {}
        self._filling: dict[str, Record] = {}  # a queue's last record, until it is sent
        self._positions: dict[int, int] = {}
        self._lock = threading.Lock()  # for all of the above
        self._before_record = before_record

    @property
    def is_empty(self) -> bool:
        """Takes no lock."""
        return not self._queues

    def count(self) -> int:
        with self._lock:
            return sum(record.count for queue in self._queues.values() for record in queue)

    def positions(self) -> list[Position]:
        """The last delivery on each partition."""
        with self._lock:
            return [Position(*position) for position in self._positions.items()]

    def queues(self) -> list[tuple[str, Queue]]:
        with self._lock:
            return list(self._queues.items())

    def add(self, campaign: str, lines: bytes, count: int = 1) -> None:
        """Take `count` lines, or drop them if there is no room."""
        size = len(lines) + 1
        with self._lock:
            if size > self._room:
                self.dropped += count
                return
            record = self._filling.get(campaign)
            if record is None or len(record.lines) + size > MAX_RECORD_BYTES:
                record = self._begin(campaign)
            held = record.lines
            held += lines
            held += b"\n"
            record.count += count
            self._room -= size

    def add_many(self, campaign: str, lines: bytes) -> None:
        """Take as many lines as there is room for, and drop the rest. Each ends in a newline."""
        start = 0
        while (end := lines.rfind(b"\n", start, start + min(self._room, MAX_RECORD_BYTES))) >= 0:
            self.add(campaign, lines[start:end], lines.count(b"\n", start, end) + 1)
            start = end + 1
        if start < len(lines):
            self.add(campaign, lines[start:-1], lines.count(b"\n", start))

    def hurry(self, campaign: str) -> None:
        """Mark what the campaign has logged as not to be kept waiting."""
        if record := self._filling.get(campaign):
            record.hurried = True

    def deliveries(self) -> list[Future[None]]:
        """Futures that end once Kafka has what has been added so far, or has refused it."""
        futures = []
        with self._lock:
            for queue in self._queues.values():
                futures.append(future := Future[None]())
                queue[-1].waiters.append(future)
        return futures

    def is_urgent(self, queue: Queue) -> bool:
        """Whether somebody waits for the queue, or records are piling up in it."""
        with self._lock:
            return len(queue) > 2 or any(record.waiters for record in queue)

    def seal(self, campaign: str, queue: Queue) -> Record:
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
                self.dropped += record.count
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
        with self._lock:
            records = [record for queue in self._queues.values() for record in queue]
            self._queues, self._filling = {}, {}
            self._room += sum(record.size for record in records)
            self.dropped += sum(record.count for record in records)
            _fail_waiters(records, error)

    def _begin(self, campaign: str) -> Record:
        self._before_record()
        record = self._filling[campaign] = Record()
        self._queues.setdefault(campaign, deque()).append(record)
        return record


def _fail_waiters(records: Iterable[Record], error: ArmwiseError) -> None:
    for record in records:
        while record.waiters:
            record.waiters.pop().set_exception(error)
