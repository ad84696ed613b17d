"""Takes a buffer's records to Kafka, and deals with each answer."""

import logging
import math
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator

from armwise.errors import ArmwiseError, Unavailable
from armwise.schema.events import now_ms
from armwise.sdk.buffer import Buffer, BufferedRecord, Queue
from armwise.storage.log import Log, Publisher, home_of

Queues = dict[str, Queue]  # by campaign

_LINGER = 0.1  # seconds that an impression waits for others to join it; a send costs as much as hundreds of decisions
_RETRY = 0.5
_HELD = 1.0  # seconds in the buffer after which an event without a time counts as held up
_LOGGED = b',"logged":'
_LOGGED_TIME = re.compile(_LOGGED + rb"(?=\d)")  # a feature may have that name too, but its value is text
_SMALL_RECORD = 16_384  # no broker refuses this for its size

_logger = logging.getLogger("armwise")


def untimed(event: bytes) -> bytes:
    """The line for an event that came without a time.

    Normally it is sent without a `ts` and takes the broker's time, which lets the consumer tell a user that a late
    click had no time of its own. The line also notes when it was logged. If it is held up, that time becomes its `ts`,
    so that an outage does not make it late.
    """
    return b"%s%s%d}" % (event[:-1], _LOGGED, now_ms())


class Sender:
    """For one thread at a time. It sets `wake` when an answer should not wait for the next round."""

    def __init__(self, log: Log, homes: Callable[[], int | None], buffer: Buffer, wake: threading.Event) -> None:
        self.problem: ArmwiseError | None = None  # why the last send failed
        self._log, self._homes, self._buffer, self._wake = log, homes, buffer, wake
        self._publisher: Publisher | None = None
        self._topics_checked = False
        self._retry_at = 0.0

    def send_due(self) -> None:
        """Handle Kafka's answers, and send each record that is due, with any others for the same partition."""
        homes = self._homes()
        idle: dict[int | str, Queues] = defaultdict(dict)  # by home, or while that is unknown, by campaign
        for campaign, queue in self._buffer.queues():
            self._settle(campaign, queue)
            if queue and queue[0].sending is None:
                idle[home_of(campaign, homes) if homes else campaign][campaign] = queue
        for home, queues in idle.items():
            if any(map(_is_due, queues.values())) and (publisher := self._connected()):
                for batch in self._batches(queues):
                    self._send(publisher, batch, home if isinstance(home, int) else None)

    def disconnect(self) -> None:
        if self._publisher:
            self._publisher.close()
        self._publisher = None

    def _connected(self) -> Publisher | None:
        """The publisher, unless it is too soon to try again."""
        if time.monotonic() < self._retry_at:
            return None
        try:
            if not self._topics_checked:
                self._ensure_topics()
            self._publisher = self._publisher or self._log.publisher()
        except ArmwiseError as error:
            self._failed(error)
            return None
        return self._publisher

    def _ensure_topics(self) -> None:
        try:
            self._log.ensure_topics()
        except Unavailable:
            raise
        except ArmwiseError as error:  # an ad server may be allowed to write to the topic and nothing more
            _logger.info("%s", error)
        self._topics_checked = True

    def _batches(self, queues: Queues) -> Iterator[Queues]:
        """Seal each queue's first record. Small ones share a batch, as far as it stays small."""
        batch: Queues = {}
        size = 0
        for campaign, queue in queues.items():
            record = self._buffer.close_first(campaign, queue)
            if batch and size + record.size > _SMALL_RECORD:
                yield batch
                batch, size = {}, 0
            batch[campaign] = queue
            size += record.size
        yield batch

    def _send(self, publisher: Publisher, batch: Queues, home: int | None) -> None:
        """Send the queues' first records as one, keyed by their campaign if they have only one."""
        records = [queue[0] for queue in batch.values()]
        key = next(iter(batch)).encode() if len(batch) == 1 else None
        sending = publisher.send(self._log.topics.events, b"\n".join(map(_value, records)), key=key, partition=home)
        for record in records:
            record.sending = sending
        sending.add_done_callback(lambda _: self._answered(batch))
        for campaign, queue in batch.items():
            self._settle(campaign, queue)

    def _answered(self, batch: Queues) -> None:
        if any(map(self._buffer.is_awaited_or_long, batch.values())):
            self._wake.set()

    def _settle(self, campaign: str, queue: Queue) -> None:
        record = queue[0]
        sending = record.sending
        if sending is None or not sending.done():
            return
        record.sending = None
        try:
            position = sending.result()
        except Unavailable as error:
            record.since = -math.inf
            self._failed(error)
        except ArmwiseError as error:
            self._refused(campaign, queue, error)
        else:
            self.problem = None
            self._buffer.advance(campaign, queue, position)

    def _failed(self, error: ArmwiseError) -> None:
        self.problem, self._retry_at, self._topics_checked = error, time.monotonic() + _RETRY, False

    def _refused(self, campaign: str, queue: Queue, error: ArmwiseError) -> None:
        """Try smaller records. A small one that is refused most likely lacks a permission, and is kept for a retry."""
        large = queue[0].size > _SMALL_RECORD
        if large and queue[0].count > 1:
            self._buffer.halve(queue)
            return
        self._buffer.end_waits(queue, error)
        self._failed(error)
        if large:  # one event, which would hold up its campaign for ever
            self._buffer.advance(campaign, queue, None)


def _is_due(queue: Queue) -> bool:
    record = queue[0]
    return record.urgent or bool(record.waiters) or len(queue) > 1 or time.monotonic() - record.since > _LINGER


def _value(record: BufferedRecord) -> bytes | memoryview:
    """The record's lines without the last newline. Only an urgent line can be `untimed`."""
    value = memoryview(record.lines)[:-1]
    if record.urgent and time.monotonic() - record.since > _HELD:
        return _LOGGED_TIME.sub(b',"ts":', value)
    return value
