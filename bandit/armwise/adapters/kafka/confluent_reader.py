"""The reader on confluent-kafka, which decodes records in C: several times as fast with one event a record."""

import logging
import threading
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from itertools import compress
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import (
    TIMESTAMP_LOG_APPEND_TIME,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from armwise.adapters.common import POLL_BYTES, outside_log
from armwise.adapters.kafka import reader
from armwise.adapters.kafka.batches import UNPACKED_AT_ONCE
from armwise.adapters.kafka.connection import PATIENCE, RECONNECT_MAX_MS, RETRY_MS, denied
from armwise.adapters.kafka.python_reader import PythonReader
from armwise.adapters.kafka.tokens import tokens_for
from armwise.config.settings import Settings
from armwise.errors import ArmwiseError, Unavailable
from armwise.storage.log import Records

_MAX_RECORDS = 30_000
_WAIT_SECONDS = 0.025  # a wait does not end when the assignment changes, so it is made in slices
_HURRY_SECONDS = (0.05, 0.3)  # by when the other members have most likely let go of its share
_CLOSE_SECONDS = 3
_UNREADABLE = {KafkaError._BAD_MSG, KafkaError._NOT_IMPLEMENTED, KafkaError.INVALID_MSG}
_OUTSIDE = {KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION, KafkaError.OFFSET_OUT_OF_RANGE}
_REFUSED = {
    KafkaError._FATAL,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.GROUP_MAX_SIZE_REACHED,
}


class ConfluentReader(reader.Reader):
    def __init__(self, settings: Settings, topic: str, group: str, partition: int | None = None) -> None:
        super().__init__(settings, topic, group, partition)
        self._started: set[int] = set()  # the partitions that the client is fetching
        self._batch = 100  # records to take at once, adjusted to their size
        self._hurry_at: list[float] | None = None  # known once it has first joined
        self._closed = False
        self._is_member = partition is None
        try:
            self._consumer = Consumer(_config(settings, group))
        except KafkaException as error:
            raise ArmwiseError(
                f"confluent-kafka cannot start ({error.args[0].name()}); check the TLS settings, or set "
                "ARMWISE_KAFKA_CLIENT=kafka-python"
            ) from None
        if partition is None:
            self._subscribe(topic)

    def mark(self, offsets: Mapping[int, int]) -> None:
        with suppress(KafkaException):
            if offsets:
                self._consumer.commit(offsets=self._at(offsets), asynchronous=True)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            # With the brokers down, close() waits out the session.
            closing = threading.Thread(target=self._consumer.close, name="armwise-leave", daemon=True)
            closing.start()
            closing.join(_CLOSE_SECONDS)

    def _fetch(self, timeout: float) -> list[Records]:
        if self._moved:
            self._restart()
        if self._hurry_at and not self._owned and time.monotonic() > self._hurry_at[0]:
            self._hurry_at.pop(0)
            self._hurry()
        # consume() waits until it has the whole batch, so it only ever takes what is there.
        messages = self._consumer.consume(self._batch, 0)
        if (
            not messages
            and timeout
            and not self._moved
            and (first := self._consumer.poll(min(timeout, _WAIT_SECONDS))) is not None
        ):
            messages = [first, *self._consumer.consume(self._batch, 0)]
        if self._moved or not messages:
            return []  # a rebalance drops fetched records at a point of its own choosing, so all start again
        notices: list[Any] = []
        if any(map(Message.error, messages)):
            notices = [message for message in messages if message.error()]
            messages = [message for message in messages if not message.error()]
        found = {records.partition: records for records in self._by_partition(messages)}
        packed = {notice.partition() for notice in notices if notice.error().code() == KafkaError._BAD_COMPRESSION}
        for notice in notices:
            if notice.partition() not in packed:
                self._heed(notice, found)
        if self._moved:
            return []
        self._moved = bool(packed)
        others = [records for number, records in found.items() if number not in packed]
        return others + [records for number in packed & self._positions.keys() for records in self._read_past(number)]

    def _read_past(self, partition: int) -> list[Records]:
        """librdkafka stops at a batch that unpacks past its limit. The other reader gets by, or says it is damaged."""
        with suppress(Unavailable), closing(PythonReader(self._settings, self._topic, self._group, partition)) as other:
            other.seek(partition, self._positions[partition])
            return other.poll(PATIENCE)
        return []

    def _by_partition(self, messages: list[Any]) -> list[Records]:
        if not messages:
            return []
        partitions = list(map(Message.partition, messages))
        if partitions.count(partitions[0]) == len(partitions):
            found = [_columns(messages)]
        else:
            numbers = np.array(partitions)
            found = [_columns(list(compress(messages, (numbers == each).tolist()))) for each in set(partitions)]
        sample = found[0].values[::16]
        self._batch = min(POLL_BYTES * len(sample) // (sum(map(len, sample)) + 1) + 1, _MAX_RECORDS)
        return found

    def _heed(self, notice: Any, found: dict[int, Records]) -> None:
        """Act on a message that is no record. Errors that will pass are ignored, as the client retries by itself."""
        code, partition, offset = notice.error().code(), notice.partition(), notice.offset()
        reached = found[partition].next_offset if partition in found else self._positions.get(partition, offset)
        if code == KafkaError._PARTITION_EOF:
            if offset > reached:  # transaction markers lie in between
                found[partition] = found.get(partition, reader.no_records(partition, 0))._replace(next_offset=offset)
        elif code in _OUTSIDE:
            self._moved = True  # the partition has stopped, and the records beside the notice are dropped
            if offset == reached and partition in self._positions:  # or else it outlived a seek
                raise outside_log(self._topic, partition, offset)
        elif failure := self._explain(notice.error()):
            self._moved = True
            raise failure

    def _explain(self, error: KafkaError) -> ArmwiseError | None:
        code = error.code()
        if code in _UNREADABLE:
            return self._unreadable(error.name())
        if code == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            return denied(self._settings, self._topic)
        if code == KafkaError.GROUP_AUTHORIZATION_FAILED and self._is_member:  # librdkafka asks about it regardless
            return denied(self._settings, f"group {self._group}")
        if code in _REFUSED:
            return ArmwiseError(
                f"Kafka at {self._settings.kafka} refused a request about group {self._group} ({error.name()}); "
                "see the broker's log"
            )
        return None

    def _restart(self) -> None:
        """Start every partition at its position. seek() would fail on one that has stopped, or not yet started."""
        self._moved = False
        if self._started:
            self._consumer.incremental_unassign([TopicPartition(self._topic, number) for number in self._started])
        self._started = set(self._positions)
        if self._started:
            self._consumer.incremental_assign(self._at(self._positions))

    def _subscribe(self, *topics: str) -> None:
        self._consumer.subscribe(list(topics), on_assign=self._on_assign, on_revoke=self._on_revoke)

    def _hurry(self) -> None:
        """A newcomer's partitions come with its second join, which librdkafka puts off until a second after the first.

        A change of subscription lifts that delay, so add a pattern that matches nothing, and take it away again.
        """
        self._subscribe(self._topic, "^$")
        self._subscribe(self._topic)

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.incremental_assign([])  # they start once they have a position
        self._reassign(gained=[each.partition for each in partitions])
        if self._hurry_at is None:
            self._hurry_at = [] if partitions else [time.monotonic() + delay for delay in _HURRY_SECONDS]

    def _on_revoke(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.incremental_unassign([each for each in partitions if each.partition in self._started])
        self._reassign(lost=[each.partition for each in partitions])
        self._started &= self._owned

    def _at(self, offsets: Mapping[int, int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, number, offset) for number, offset in offsets.items()]


def _columns(messages: list[Any]) -> Records:
    """The messages of one partition. Every step here runs in C."""
    first, last, count = messages[0].offset(), messages[-1].offset(), len(messages)
    if last - first == count - 1:
        offsets = np.arange(first, last + 1, dtype=np.int64)
    else:
        offsets = np.fromiter(map(Message.offset, messages), np.int64, count)
    values: list[Any] = list(map(Message.value, messages))
    if not all(values):
        values = [value or b"" for value in values]
    stamps = np.fromiter(map(itemgetter(1), map(Message.timestamp, messages)), np.int64, count)
    stamps = reader.capped(stamps, lambda index: messages[index].timestamp()[0] == TIMESTAMP_LOG_APPEND_TIME)
    return Records(messages[0].partition(), values, offsets, stamps, last + 1)


def _config(settings: Settings, group: str) -> dict[str, Any]:
    security = {
        "ssl.ca.location": settings.kafka_ca_file,
        "ssl.certificate.location": settings.kafka_cert_file,
        "ssl.key.location": settings.kafka_key_file,
        "ssl.key.password": settings.kafka_key_password and settings.kafka_key_password.get_secret_value(),
        "sasl.mechanism": settings.sasl_mechanism,
        "sasl.username": settings.kafka_username,
        "sasl.password": settings.kafka_password and settings.kafka_password.get_secret_value(),
    }
    config: dict[str, Any] = {key: str(value) for key, value in security.items() if value}
    if settings.sasl_mechanism == "OAUTHBEARER":
        config["oauth_cb"] = lambda _: (*tokens_for(settings).current(), "armwise", settings.oauth_extensions)
    return config | {
        "bootstrap.servers": settings.kafka,
        "security.protocol": settings.kafka_security_protocol,
        "client.id": "armwise",
        "logger": logging.getLogger("kafka.librdkafka"),  # as quiet as kafka-python's
        "log_level": 2,
        "enable.metrics.push": False,
        "socket.nagle.disable": True,
        "socket.timeout.ms": int(2 * PATIENCE * 1000),
        "retry.backoff.ms": RETRY_MS,
        "reconnect.backoff.max.ms": RECONNECT_MAX_MS,
        "group.id": group,
        "group.protocol": "classic",
        "partition.assignment.strategy": "cooperative-sticky",
        "session.timeout.ms": reader.SESSION_MS,
        "heartbeat.interval.ms": reader.HEARTBEAT_MS,
        "topic.metadata.refresh.interval.ms": reader.METADATA_MS,
        "allow.auto.create.topics": False,
        "enable.auto.offset.store": False,
        # With no offset stored this commits nothing. Its timer wakes librdkafka's main thread, which would otherwise
        # sleep through its heartbeats for up to a second, and hold up every rebalance.
        "enable.auto.commit": True,
        "auto.commit.interval.ms": reader.HEARTBEAT_MS // 3,
        "auto.offset.reset": "error",
        "isolation.level": "read_committed",
        "enable.partition.eof": True,
        "check.crcs": True,
        # A fetch may leave out the one busy partition, so its wait must end before the queue has run dry.
        "fetch.wait.max.ms": 40,
        "fetch.max.bytes": reader.FETCH_BYTES,
        "max.partition.fetch.bytes": reader.FETCH_BYTES,
        "receive.message.max.bytes": UNPACKED_AT_ONCE,  # also its limit on a zstd batch; it has none for other codecs
        "fetch.error.backoff.ms": 100,
        "fetch.queue.backoff.ms": 5,  # a full queue would otherwise stop fetching for a second
        "queued.max.messages.kbytes": 16_000,
    }
