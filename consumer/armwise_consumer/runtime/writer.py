"""The records that a consumer writes to Kafka, and the wait for them that comes before a commit."""

import logging
import time
from collections import Counter, deque
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property

from armwise.errors import Gap, Unavailable
from armwise.schema.events import Tick, encode, pack
from armwise.schema.rejected import Rejected
from armwise.storage.log import Log, Position, Publisher
from armwise_consumer.runtime.partition import Outgoing
from armwise_consumer.runtime.retry import Retry

logger = logging.getLogger("armwise")

_MOST_RECORDS, _MOST_BYTES = 10_000, 16 << 20  # in flight
_MOST_SINGLE_REJECTS = 200  # more than this at once share records, since a record costs far more than a line
_REPORT_EVERY_S = 10.0


@dataclass
class _Record:
    topic: str
    value: bytes | None
    key: bytes | None
    partition: int | None
    delivery: Future[Position] = field(init=False)

    def has_failed(self) -> bool:
        return self.delivery.done() and self.delivery.exception() is not None


class KafkaWriter:
    def __init__(self, log: Log, homes: int, retry: Retry) -> None:
        self._log, self._homes, self._retry = log, homes, retry
        self._in_flight: deque[_Record] = deque()
        self._bytes = 0
        self._last_bundles: dict[tuple[int, int], _Record] = {}  # by source and home
        self._unreported: Counter[str] = Counter()
        self._examples: dict[str, Rejected] = {}
        self._reported_at = -_REPORT_EVERY_S

    @cached_property
    def _publisher(self) -> Publisher:
        return self._log.publisher()

    def send(self, source: int, outgoing: Outgoing) -> None:
        topics = self._log.topics
        for home, value in outgoing.bundles:
            # One at a time: had a bundle failed and the next arrived, home would take the first for a repeat.
            if previous := self._last_bundles.get((source, home)):
                self._retry(self._await, previous)
            self._last_bundles[source, home] = self._send(_Record(topics.events, value, None, home))
        lines = map(encode, outgoing.rejected)
        for value in pack(lines) if len(outgoing.rejected) > _MOST_SINGLE_REJECTS else lines:
            self._send(_Record(topics.rejected, value, str(source).encode(), None))
        for rejected in outgoing.rejected:
            self._unreported[rejected.reason] += 1
            self._examples[rejected.reason] = rejected

    def tick(self, partition: int) -> None:
        self._send(_Record(self._log.topics.events, encode(Tick()), None, partition))

    def checkpoint(self, partition: int, key: bytes, value: bytes | None) -> None:
        """A value of None deletes the key."""
        self._send(_Record(self._log.topics.checkpoints, value, key, partition))

    def flush(self) -> None:
        """Return once Kafka has everything."""
        while self._in_flight:
            self._await_oldest()
        self._last_bundles.clear()

    def report(self, *, at_once: bool = False) -> None:
        """Log the events rejected since the last report, a line for each reason, if that is long enough ago."""
        if self._unreported and (at_once or time.monotonic() - self._reported_at > _REPORT_EVERY_S):
            for reason, count in self._unreported.most_common():
                last = self._examples[reason]
                where = f"partition {last.origin.partition}, offset {last.origin.offset}"
                logger.warning("%s %s: %s (the last at %s: %r)", f"{count:,}", last.counter, reason, where, last.detail)
            self._unreported.clear()
            self._reported_at = time.monotonic()

    def close(self) -> None:
        self.report(at_once=True)
        if "_publisher" in vars(self):
            self._publisher.close()

    def _send(self, record: _Record) -> _Record:
        while len(self._in_flight) >= _MOST_RECORDS or self._bytes > _MOST_BYTES:
            self._await_oldest()
        self._in_flight.append(record)
        self._bytes += len(record.value or b"")
        self._dispatch(record)
        return record

    def _dispatch(self, record: _Record) -> None:
        record.delivery = self._publisher.send(record.topic, record.value, key=record.key, partition=record.partition)

    def _await_oldest(self) -> None:
        self._retry(self._await, self._in_flight[0])
        self._bytes -= len(self._in_flight.popleft().value or b"")

    def _await(self, record: _Record) -> None:
        """An outage fails many records at once, so if this one has failed, send all those again before waiting."""
        if record.has_failed():
            self._log.ensure_topics(self._homes)  # the cause may be that one was deleted
            for failed in filter(_Record.has_failed, self._in_flight):
                self._dispatch(failed)
        try:
            record.delivery.result()
        except Gap:
            if record.topic == self._log.topics.events:
                raise
            raise Unavailable(f"topic {record.topic} was deleted, and is being made again") from None
