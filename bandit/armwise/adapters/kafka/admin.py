"""Questions to the cluster, and the topics that armwise creates in it."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from kafka import IsolationLevel, KafkaAdminClient, OffsetSpec, TopicPartition, errors
from kafka.admin import ConfigResource

from armwise.adapters.common import missing_topic
from armwise.adapters.kafka.connection import PATIENCE, RETRY_MS, client_config, explain, is_passing
from armwise.config.durations import millis
from armwise.config.settings import Settings
from armwise.errors import ArmwiseError
from armwise.storage.log import Span, Topics

Answer = TypeVar("Answer")

_STAMP, _BY_BROKER = "message.timestamp.type", "LogAppendTime"
_CLEANUP = "cleanup.policy"
_SPREAD = 0.25  # seconds that a broker may take to hear of a new topic
# Kafka never compacts the segment that it is writing, which by default lasts a week or a gigabyte.
_COMPACTED = {
    _CLEANUP: "compact",
    "segment.ms": 3_600_000,
    "segment.bytes": 64 << 20,
    "min.cleanable.dirty.ratio": 0.3,
}

logger = logging.getLogger(__name__)


class Admin:
    """Safe across threads. Connects when first asked, and again after a failure or a `fork`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._clients: dict[int, KafkaAdminClient] = {}  # by process: an inherited one would hang

    def ensure_topics(self, topics: Topics, homes: int | None) -> int:
        events, rejected, checkpoints, _ = topics
        retained = {_CLEANUP: "delete", "retention.ms": millis(self._settings.retention)}
        found = self._ask(events, lambda client: _describe(client, [events, rejected, checkpoints]))
        if events in found:
            self._check_configs(topics, found)
        else:
            found |= self._create({events: retained | {_STAMP: _BY_BROKER}}, homes or self._settings.partitions)
            homes = homes or len(found[events]["partitions"])
        others = {rejected: retained, checkpoints: _COMPACTED} if homes else {rejected: retained}
        if missing := {topic: config for topic, config in others.items() if topic not in found}:
            found |= self._create(missing, homes or len(found[events]["partitions"]))
        return len(found.get(checkpoints, found[events])["partitions"])

    def describe(self, topic: str) -> dict[str, Any]:
        deadline = time.monotonic() + _SPREAD
        while not (found := self._ask(topic, lambda client: _describe(client, [topic]))):
            if time.monotonic() > deadline:
                raise missing_topic(topic)
            time.sleep(_SPREAD / 4)
        return found[topic]

    def spans(self, topic: str) -> dict[int, Span]:
        partitions = range(len(self.describe(topic)["partitions"]))
        starts = self._offsets(topic, partitions, OffsetSpec.EARLIEST)
        ends = self._offsets(topic, partitions, OffsetSpec.LATEST)
        return {partition: Span(starts[partition], ends[partition]) for partition in partitions}

    def stable_end(self, topic: str, partition: int) -> int:
        """Where the first open transaction starts, or else the partition's end."""
        return self._offsets(topic, [partition], OffsetSpec.LATEST, IsolationLevel.READ_COMMITTED)[partition]

    def marks(self, topic: str, group: str) -> dict[int, int]:
        marks = self._ask(f"group {group}", lambda client: client.list_group_offsets(group))[group]
        return {where.partition: mark.offset for where, mark in marks.items() if where.topic == topic}

    def close(self) -> None:
        with self._lock:
            client = self._clients.pop(os.getpid(), None)
        if client:
            client.close()

    def _create(self, configs: dict[str, Any], partitions: int) -> dict[str, Any]:
        """Create the topics unless somebody else just has, and describe them once every partition answers."""
        names = " and ".join(configs)
        replicas = min(self._settings.replicas, len(self._ask(names, KafkaAdminClient.describe_cluster)["brokers"]))
        in_sync = {"min.insync.replicas": replicas // 2 + 1 if replicas > 2 else 1}
        request = {
            topic: {
                "num_partitions": partitions,
                "replication_factor": replicas,
                "configs": {key: str(value) for key, value in (config | in_sync).items()},
            }
            for topic, config in configs.items()
        }
        for outcome in self._ask(names, lambda client: client.create_topics(request, raise_errors=False))["topics"]:
            error = errors.for_code(outcome["error_code"])
            if error not in (errors.NoError, errors.TopicAlreadyExistsError) and not is_passing(error()):
                raise ArmwiseError(
                    f"Kafka at {self._settings.kafka} would not create topic {outcome['name']} "
                    f"({outcome['error_message'] or error.message}); create it as docs/connecting.md shows"
                )
        return self._ask(names, lambda client: _describe_ready(client, list(configs)))

    def _check_configs(self, topics: Topics, existing: Iterable[str]) -> None:
        """Somebody else may have made the topics. An account that may not see their configuration gets an empty one."""
        events, _, checkpoints, _ = topics
        asked = [ConfigResource("topic", topic, {_STAMP: None, _CLEANUP: None}) for topic in existing]
        found = self._ask(events, lambda client: client.describe_configs(asked, config_filter="all"))["topic"]
        values = {(topic, key): entry["value"] for topic, config in found.items() for key, entry in config.items()}
        if "compact" in values.get((events, _CLEANUP), ""):
            raise ArmwiseError(
                f"topic {events} is compacted, so Kafka would drop events unnoticed; set its {_CLEANUP} to delete"
            )
        if values.get((checkpoints, _CLEANUP), "compact") != "compact":
            logger.warning("%s will lose the copies that rebuild Redis; set its %s to compact", checkpoints, _CLEANUP)
        if values.get((events, _STAMP), _BY_BROKER) != _BY_BROKER:
            self._stamp_by_broker(events)

    def _stamp_by_broker(self, topic: str) -> None:
        change = [ConfigResource("topic", topic, {_STAMP: _BY_BROKER})]
        outcome = self._ask(topic, lambda client: client.alter_configs(change, raise_on_unknown=False))
        if outcome["topic"][topic] != "OK":
            logger.warning(
                "may not set %s=%s on %s; until it is set, producers' clocks count", _STAMP, _BY_BROKER, topic
            )

    def _offsets(
        self,
        topic: str,
        partitions: Iterable[int],
        which: OffsetSpec,
        isolation: IsolationLevel = IsolationLevel.READ_UNCOMMITTED,
    ) -> dict[int, int]:
        asked = {TopicPartition(topic, partition): which for partition in partitions}
        found = self._ask(topic, lambda client: client.list_partition_offsets(asked, isolation))
        return {where.partition: answer.offset for where, answer in found.items()}

    def _ask(self, what: str, question: Callable[[KafkaAdminClient], Answer]) -> Answer:
        """Put the question until it has an answer, a refusal, or has taken too long."""
        deadline = time.monotonic() + PATIENCE
        while True:
            client = self._connect(what)
            try:
                return question(client)
            except (errors.KafkaError, RuntimeError) as error:
                failure = error
            if not is_passing(failure):
                raise explain(failure, self._settings, what)
            if time.monotonic() > deadline:
                self.close()  # the next call starts from the bootstrap servers, in case the brokers have moved
                raise explain(failure, self._settings, what)
            time.sleep(RETRY_MS / 1000)

    def _connect(self, what: str) -> KafkaAdminClient:
        if client := self._clients.get(os.getpid()):
            return client
        try:
            client = KafkaAdminClient(**client_config(self._settings))
        except errors.KafkaError as error:
            raise explain(error, self._settings, what) from None
        with self._lock:
            kept = self._clients.setdefault(os.getpid(), client)
        if kept is not client:
            client.close()
        return kept


def _describe(client: KafkaAdminClient, topics: list[str]) -> dict[str, dict[str, Any]]:
    """Those of the topics that exist."""
    found = {}
    for topic in client.describe_topics(topics):
        error = errors.for_code(topic["error_code"])
        if error is errors.NoError:
            found[topic["name"]] = topic
        elif error is not errors.UnknownTopicOrPartitionError:
            raise error()
    return found


def _describe_ready(client: KafkaAdminClient, topics: list[str]) -> dict[str, dict[str, Any]]:
    """Raises an error that passes, until each of the topics exists and each of their leaders answers."""
    if len(found := _describe(client, topics)) < len(topics):
        raise errors.UnknownTopicOrPartitionError()
    partitions = [TopicPartition(name, number) for name in topics for number in range(len(found[name]["partitions"]))]
    client.list_partition_offsets(dict.fromkeys(partitions, OffsetSpec.LATEST))
    return found
