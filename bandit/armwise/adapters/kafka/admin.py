"""Questions to the cluster, and the topics that armwise creates in it."""

import logging
import math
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
from armwise.errors import ArmwiseError, Unavailable
from armwise.storage.log import Span, Topics

Answer = TypeVar("Answer")

_STAMP, _BY_BROKER = "message.timestamp.type", "LogAppendTime"
_CLEANUP = "cleanup.policy"
_SPREAD = 0.25  # seconds that a broker may take to hear of a new topic
_RESTART_SECONDS = 15  # for which a broker in ZooKeeper mode that has just started may not know its topics
# Kafka never compacts the segment that it is writing, which by default lasts a week or a gigabyte.
_COMPACT_SOON = {"segment.ms": 3_600_000, "segment.bytes": 64 << 20, "min.cleanable.dirty.ratio": 0.3}
_LONGEST_SEGMENT_MS = 86_400_000  # Kafka deletes whole segments, so a record outlives retention by up to one
_OPTIONAL = {*_COMPACT_SOON, "min.insync.replicas"}  # hosted services refuse some of these

logger = logging.getLogger(__name__)


class Admin:
    """Safe across threads. Connects when first asked, and again after a failure or a `fork`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._clients: dict[int, KafkaAdminClient] = {}  # by process: an inherited one would hang
        self._lost_at = -math.inf  # when a client last gave up on the cluster
        self._warned: set[str] = set()

    def ensure_topics(self, topics: Topics, homes: int | None) -> int:
        events, rejected, checkpoints, _ = topics
        retention = millis(self._settings.retention)
        segment = min(retention, _LONGEST_SEGMENT_MS)
        retained = {_CLEANUP: "delete", "retention.ms": retention, "segment.ms": segment, _STAMP: _BY_BROKER}
        compacted = {_CLEANUP: "compact", _STAMP: _BY_BROKER, **_COMPACT_SOON}
        found = self._ask(events, lambda client: _describe(client, [events, rejected, checkpoints]))
        if events in found:
            self._check_configs(topics, found)
        else:
            found |= self._create({events: retained}, homes or self._settings.partitions)
            homes = homes or len(found[events]["partitions"])
        others = {rejected: retained, checkpoints: compacted} if homes else {rejected: retained}
        if missing := {topic: config for topic, config in others.items() if topic not in found}:
            found |= self._create(missing, homes or len(found[events]["partitions"]))
        return len(found.get(checkpoints, found[events])["partitions"])

    def describe(self, topic: str) -> dict[str, Any]:
        deadline = time.monotonic() + _SPREAD
        while not (found := self._ask(topic, lambda client: _describe(client, [topic]))):
            if time.monotonic() > deadline:
                raise self._missing(topic)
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

    def cluster_id(self) -> str:
        return str(self._ask("the cluster's id", lambda client: _metadata(client, []))["cluster_id"])

    def count_members(self, group: str) -> int:
        return len(self._ask(f"group {group}", lambda client: client.describe_groups([group]))[group]["members"])

    def marks(self, topic: str, group: str) -> dict[int, int]:
        marks = self._ask(f"group {group}", lambda client: client.list_group_offsets(group))[group]
        return {where.partition: mark.offset for where, mark in marks.items() if where.topic == topic}

    def close(self) -> None:
        with self._lock:
            client = self._clients.pop(os.getpid(), None)
        if client:
            client.close()

    def _missing(self, topic: str) -> ArmwiseError:
        client = self._clients.get(os.getpid())
        if time.monotonic() - max(self._lost_at, client._manager.lost_at if client else math.inf) < _RESTART_SECONDS:
            return Unavailable(f"Kafka at {self._settings.kafka} has just come back, and does not list {topic} yet")
        return missing_topic(topic)

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            logger.warning("%s", message)

    def _create(self, configs: dict[str, Any], partitions: int) -> dict[str, Any]:
        """Create the topics unless somebody else just has, and describe them once every partition answers."""
        names = " and ".join(configs)
        replicas = min(self._settings.replicas, len(self._ask(names, lambda client: _metadata(client, []))["brokers"]))
        in_sync = {"min.insync.replicas": replicas // 2 + 1 if replicas > 2 else 1}
        for topic, config in configs.items():
            refusal = self._try_to_create(topic, partitions, replicas, config | in_sync)
            if isinstance(refusal, errors.InvalidConfigurationError | errors.PolicyViolationError):
                essential = {key: value for key, value in config.items() if key not in _OPTIONAL}
                first, refusal = refusal, self._try_to_create(topic, partitions, replicas, essential)
                if not refusal:
                    logger.warning("created %s with only %s set (%s)", topic, ", ".join(essential), first.args[0])
            if refusal:
                raise ArmwiseError(
                    f"Kafka at {self._settings.kafka} would not create topic {topic} ({refusal.args[0]}); "
                    "create it as docs/connecting.md shows"
                )
        return self._ask(names, lambda client: _describe_ready(client, list(configs)))

    def _try_to_create(self, topic: str, partitions: int, replicas: int, config: dict[str, Any]) -> Exception | None:
        """Returns the broker's refusal, if there is one."""
        texts = {key: str(value) for key, value in config.items()}
        request = {topic: {"num_partitions": partitions, "replication_factor": replicas, "configs": texts}}
        (outcome,) = self._ask(topic, lambda client: _create_topics(client, request))
        kind = errors.for_code(outcome["error_code"])
        error: Exception = kind(outcome["error_message"] or kind.message)
        return None if kind in (errors.NoError, errors.TopicAlreadyExistsError) or is_passing(error) else error

    def _check_configs(self, topics: Topics, existing: Iterable[str]) -> None:
        """Somebody else may have made the topics. An account that may not see their configuration gets an empty one."""
        events, _, checkpoints, _ = topics
        asked = [ConfigResource("topic", topic, {_STAMP: None, _CLEANUP: None}) for topic in existing]
        found = self._ask(events, lambda client: client.describe_configs(asked, config_filter="all"))["topic"]
        values = {(topic, key): entry["value"] for topic, config in found.items() for key, entry in config.items()}
        if (events, _CLEANUP) not in values:
            self._warn_once(
                f"could not check that {events} has {_CLEANUP}=delete and {_STAMP}={_BY_BROKER}; "
                "grant DescribeConfigs on it, since a compacted topic drops events unnoticed"
            )
        if "compact" in values.get((events, _CLEANUP), ""):
            raise ArmwiseError(
                f"topic {events} is compacted, so Kafka would drop events unnoticed; set its {_CLEANUP} to delete"
            )
        if values.get((checkpoints, _CLEANUP), "compact") != "compact":
            self._warn_once(f"{checkpoints} will lose the copies that rebuild Redis; set its {_CLEANUP} to compact")
        # On the other topics, the broker's stamps keep it from refusing records from a machine whose clock is off.
        unstamped = [topic for topic in found if values.get((topic, _STAMP), _BY_BROKER) != _BY_BROKER]
        if events in [topic for topic in unstamped if not self._stamp_by_broker(topic)]:
            self._warn_once(f"may not set {_STAMP}={_BY_BROKER} on {events}; until it is set, producers' clocks count")

    def _stamp_by_broker(self, topic: str) -> bool:
        change = [ConfigResource("topic", topic, {_STAMP: _BY_BROKER})]
        outcome = self._ask(topic, lambda client: client.alter_configs(change, raise_on_unknown=False))
        return bool(outcome["topic"][topic] == "OK")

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
                self._lost_at = time.monotonic()
                self.close()  # the next call starts from the bootstrap servers, in case the brokers have moved
                raise explain(failure, self._settings, what)
            time.sleep(RETRY_MS / 1000)

    def _connect(self, what: str) -> KafkaAdminClient:
        if client := self._clients.get(os.getpid()):
            return client
        try:
            client = KafkaAdminClient(**client_config(self._settings))
        except errors.KafkaError as error:
            self._lost_at = time.monotonic()
            raise explain(error, self._settings, what) from None
        with self._lock:
            kept = self._clients.setdefault(os.getpid(), client)
        if kept is not client:
            client.close()
        return kept


def _metadata(client: KafkaAdminClient, topics: list[str]) -> dict[str, Any]:
    """The brokers and the topics. kafka-python's own `describe_cluster` fails on Kafka 2.8 to 3.6."""
    metadata: dict[str, Any] = client._manager.run(client._get_cluster_metadata, topics)
    if not metadata["brokers"]:  # it has just started, and knows nothing yet
        raise errors.LeaderNotAvailableError()
    return metadata


def _describe(client: KafkaAdminClient, topics: list[str]) -> dict[str, dict[str, Any]]:
    """Those of the topics that exist."""
    found = {}
    for topic in _metadata(client, topics)["topics"]:
        error = errors.for_code(topic["error_code"])
        if error is errors.NoError:
            found[topic["name"]] = topic
        elif error is not errors.UnknownTopicOrPartitionError:
            raise error()
    return found


def _create_topics(client: KafkaAdminClient, request: dict[str, Any]) -> list[dict[str, Any]]:
    """Raises an error that passes if a topic is said to exist and is not listed: it may still be being deleted."""
    outcomes: list[dict[str, Any]] = client.create_topics(request, raise_errors=False)["topics"]
    existing = [each["name"] for each in outcomes if each["error_code"] == errors.TopicAlreadyExistsError.errno]
    if existing and len(_describe(client, existing)) < len(existing):
        raise errors.UnknownTopicOrPartitionError()
    return outcomes


def _describe_ready(client: KafkaAdminClient, topics: list[str]) -> dict[str, dict[str, Any]]:
    """Raises an error that passes, until each of the topics exists and each of their leaders answers."""
    if len(found := _describe(client, topics)) < len(topics):
        raise errors.UnknownTopicOrPartitionError()
    partitions = [TopicPartition(name, number) for name in topics for number in range(len(found[name]["partitions"]))]
    client.list_partition_offsets(dict.fromkeys(partitions, OffsetSpec.LATEST))
    return found
