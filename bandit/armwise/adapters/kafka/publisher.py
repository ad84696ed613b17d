"""`Publisher` on kafka-python, whose own futures can wait for ever and whose `close` can block for minutes."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from kafka import KafkaProducer, errors

from armwise.adapters.common import MAX_RECORD_BYTES, missing_partition, too_large
from armwise.adapters.kafka.connection import PATIENCE, client_config, explain, unreachable
from armwise.adapters.kafka.network import Connections
from armwise.config.settings import Settings
from armwise.errors import ArmwiseError, Unavailable
from armwise.storage.log import Position

_PAUSE = 0.5  # seconds after a failure to connect in which sends fail at once, so that a burst waits only once
_REQUEST_TIMEOUT_MS = 60_000


class KafkaPublisher:
    """Connects at the first send, and afresh after any failure. Only those sends wait for the broker."""

    def __init__(self, settings: Settings, check_topic: Callable[[str], object]) -> None:
        self._settings = settings
        self._check_topic = check_topic
        self._lock = threading.Lock()
        self._producer: _Producer | None = None
        self._failures: dict[str, tuple[float, ArmwiseError]] = {}
        self._closed = False

    def send(
        self, topic: str, value: bytes | None, *, key: bytes | None = None, partition: int | None = None
    ) -> Future[Position]:
        delivery: Future[Position] = Future()
        delivery.set_running_or_notify_cancel()
        try:
            if value and len(value) > MAX_RECORD_BYTES:
                raise too_large(topic, len(value))
            self._producer_for(topic).send(delivery, topic, value, key, partition)
        except ArmwiseError as error:
            delivery.set_exception(error)
        return delivery

    def close(self) -> None:
        self._closed = True
        if self._producer:
            self._producer.abandon(_closed())

    def _producer_for(self, topic: str) -> "_Producer":
        with self._lock:
            if (producer := self._producer) and producer.serves(topic):
                return producer
            until, failure = self._failures.get(topic, (0.0, _closed()))
            if self._closed or time.monotonic() < until:
                raise failure.with_traceback(None)
            try:
                self._check_topic(topic)
                if producer is None or producer.abandoned.is_set():
                    producer = self._producer = _Producer(self._settings)
                producer.add(topic)
            except (errors.KafkaError, ArmwiseError) as error:
                failure = error if isinstance(error, ArmwiseError) else explain(error, self._settings, topic)
                self._failures[topic] = (time.monotonic() + _PAUSE, failure)
                raise failure from None
            if self._closed:
                producer.abandon(_closed())
            return producer


class _Producer:
    """A connected producer, until its first failure ends it and every send that it still holds."""

    def __init__(self, settings: Settings) -> None:
        self.abandoned = threading.Event()
        self._settings = settings
        self._topics: set[str] = set()
        self._lock = threading.Lock()
        self._pending: dict[Future[Position], None] = {}  # oldest first
        self._client = KafkaProducer(
            # A quota may hold a request back for long. `_watch` tells that from a broker that is away.
            **client_config(settings) | {"request_timeout_ms": _REQUEST_TIMEOUT_MS},
            enable_idempotence=True,
            compression_type="lz4",  # a batch that does not shrink goes as it is
            linger_ms=0,
            batch_size=256 << 10,
            max_block_ms=2000,
            delivery_timeout_ms=2**31 - 1,
            metadata_max_age_ms=10_000,
            metrics_enabled=False,
        )
        self._client._unregister_cleanup()  # at exit it would wait, and then print a traceback
        threading.Thread(target=self._watch, name="armwise-publisher", daemon=True).start()

    def serves(self, topic: str) -> bool:
        return topic in self._topics and not self.abandoned.is_set()

    def add(self, topic: str) -> None:
        try:
            self._client.partitions_for(topic)
        except errors.KafkaError:
            self.abandon(unreachable(self._settings))
            raise
        self._topics.add(topic)

    def send(
        self, delivery: Future[Position], topic: str, value: bytes | None, key: bytes | None, partition: int | None
    ) -> None:
        """Either raises, or sees to it that `delivery` ends."""
        with self._lock:
            if self.abandoned.is_set():
                raise unreachable(self._settings)
            self._pending[delivery] = None
        try:
            sent = self._client.send(topic, b"" if value is None and key is None else value, key, partition=partition)
        except ValueError:
            self._fail(delivery, missing_partition(topic, partition))
        except (errors.KafkaError, RuntimeError) as error:
            self._failed(delivery, topic, value, error)
        else:
            sent.add_callback(self._delivered, delivery).add_errback(self._failed, delivery, topic, value)

    def abandon(self, reason: ArmwiseError) -> None:
        with self._lock:
            if self.abandoned.is_set():
                return
            self.abandoned.set()
            pending, self._pending = self._pending, {}
        # The public close() flushes first, and leaves the sender running if that times out.
        self._client._closed = True
        self._client._sender.force_close()
        for delivery in pending:
            delivery.set_exception(reason)

    def _claim(self, delivery: Future[Position]) -> bool:
        with self._lock:
            return self._pending.pop(delivery, False) is None

    def _delivered(self, delivery: Future[Position], record: Any) -> None:
        if self._claim(delivery):
            delivery.set_result(Position(record.partition, record.offset))

    def _failed(self, delivery: Future[Position], topic: str, value: bytes | None, error: Exception) -> None:
        if isinstance(error, errors.MessageSizeTooLargeError):
            self._fail(delivery, too_large(topic, len(value or b"")))
        else:
            self._fail(delivery, explain(error, self._settings, topic))

    def _fail(self, delivery: Future[Position], reason: ArmwiseError) -> None:
        if self._claim(delivery):
            self.abandon(Unavailable(f"an earlier record failed: {reason}"))
            delivery.set_exception(reason)

    def _watch(self) -> None:
        """Give up once one send has been the oldest for too long. A long queue that moves is no failure."""
        oldest, since = None, 0.0
        connections: Connections = self._client._sender._client._manager
        while not self.abandoned.wait(PATIENCE / 10):
            with self._lock:
                first = next(iter(self._pending), None)
            if first is None or first is not oldest:
                oldest, since = first, time.monotonic()
            elif time.monotonic() - max(since, connections.throttled_until) > PATIENCE:
                error, topics = connections.write_error, " or ".join(sorted(self._topics))
                self.abandon(explain(error, self._settings, topics) if error else unreachable(self._settings))


def _closed() -> Unavailable:
    return Unavailable("the publisher was closed before Kafka confirmed the record")
