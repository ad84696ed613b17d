import time
from collections.abc import Iterator
from contextlib import closing
from importlib.util import find_spec

from armwise.adapters.common import missing_partition, outside_log
from armwise.adapters.kafka.admin import Admin
from armwise.adapters.kafka.connection import PATIENCE, too_old
from armwise.adapters.kafka.publisher import KafkaPublisher
from armwise.adapters.kafka.python_reader import PythonReader
from armwise.adapters.kafka.reader import Reader
from armwise.config.settings import Settings
from armwise.errors import ArmwiseError, Unavailable
from armwise.storage.log import Publisher, Records, Span, Subscription, Topics

_SLOWEST_FETCH_SECONDS = 120


class KafkaLog:
    def __init__(self, settings: Settings) -> None:
        self.topics = Topics.of(settings.namespace)
        self._settings = settings
        self._admin = Admin(settings)

    def ensure_topics(self, homes: int | None = None) -> int:
        return self._admin.ensure_topics(self.topics, homes)

    def spans(self, topic: str) -> dict[int, Span]:
        return self._admin.spans(topic)

    def topic_id(self, topic: str) -> str:
        if not (topic_id := self._admin.describe(topic).get("topic_id")):
            raise too_old(self._settings)
        return str(topic_id)

    def cluster_id(self) -> str:
        return self._admin.cluster_id()

    def count_members(self, group: str) -> int:
        return self._admin.count_members(group)

    def marks(self, topic: str, group: str) -> dict[int, int]:
        return self._admin.marks(topic, group)

    def scan(self, topic: str, partition: int, start: int, end: int) -> Iterator[Records]:
        if start >= end:
            return
        if not (span := self.spans(topic).get(partition)):
            raise missing_partition(topic, partition)
        if not span.start <= start <= span.end:
            raise outside_log(topic, partition, start)
        end = min(end, self._admin.stable_end(topic, partition))
        with closing(self._reader_type()(self._settings, topic, self.topics.group, partition)) as reader:
            reader.seek(partition, start)
            while start < end:
                records = _before(end, self._next(reader, topic, partition))
                yield records
                start = records.next_offset

    def subscribe(self, topic: str, group: str) -> Subscription:
        reader_type = self._reader_type()
        self._admin.describe(topic)  # a reader alone would wait in silence for a broker, a topic or a right password
        return reader_type(self._settings, topic, group)

    def publisher(self) -> Publisher:
        return KafkaPublisher(self._settings, self._admin.describe)

    def close(self) -> None:
        self._admin.close()

    def _next(self, reader: Reader, topic: str, partition: int) -> Records:
        """Wait for as long as the partition's leader answers: a quota or tiered storage can hold a fetch back."""
        deadline = time.monotonic() + _SLOWEST_FETCH_SECONDS
        while not (found := reader.poll(PATIENCE / 2)):
            self._admin.stable_end(topic, partition)
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"Kafka at {self._settings.kafka} answers, but has sent nothing of {topic} for "
                    f"{_SLOWEST_FETCH_SECONDS} seconds; check its read quota and its tiered storage"
                )
        return found[0]

    def _reader_type(self) -> type[Reader]:
        wanted = self._settings.kafka_client
        if wanted != "kafka-python" and find_spec("confluent_kafka"):
            from armwise.adapters.kafka.confluent_reader import ConfluentReader

            return ConfluentReader
        if wanted == "confluent":
            raise ArmwiseError(
                "ARMWISE_KAFKA_CLIENT is confluent, but confluent-kafka is not installed; "
                "run pip install confluent-kafka, or set it to auto"
            )
        return PythonReader


def _before(end: int, records: Records) -> Records:
    if records.next_offset <= end:
        return records
    count = int(records.offsets.searchsorted(end))
    return Records(records.partition, records.values[:count], records.offsets[:count], records.stamps[:count], end)
