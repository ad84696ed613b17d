"""The oldest Kafka that armwise supports, in ZooKeeper mode. `make kafkas` runs the contract suite on it too."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from kafka import KafkaAdminClient

from armwise.adapters.kafka import KafkaLog
from armwise.errors import Unavailable
from tests.adapters.failing import refusal, retry
from tests.adapters.reading import append, changed
from tests.servers import ZooKeeperBroker


@pytest.fixture(scope="module")
def broker():
    with ZooKeeperBroker() as broker:
        yield broker


@pytest.fixture
def settings(settings, broker):
    return changed(settings, kafka=broker.address, partitions=2)


def test_events_are_counted_from_a_first_start(armwise, log, reader):
    log.ensure_topics()
    events = [{"type": "impression", "campaign": "suv", "id": str(n), "arm": "A"} for n in range(100)]
    events += [{"type": "click", "campaign": "suv", "id": str(n)} for n in range(7)]
    append(log, [json.dumps(event).encode() for event in events])
    armwise("consume", "--drain", "--kafka-client", reader, check=True)
    arm = json.loads(armwise("status", "--json", check=True).stdout)["campaigns"]["suv"]["arms"]["A"]
    assert (arm["impressions"], arm["clicks"]) == (100, 7)


def test_too_few_replicas_in_sync_is_named_as_the_cause(broker, log):
    """Newer releases would lower this topic's minimum to its one replica."""
    with KafkaAdminClient(bootstrap_servers=broker.address) as admin:
        admin.create_topics({"strict": {"configs": {"min.insync.replicas": "2"}}}, wait_for_metadata=True)
    assert "too few in-sync replicas of strict" in refusal(append, log, [b"x"], 0, "strict", kind=Unavailable)


def test_a_restart_is_never_taken_for_a_deleted_topic(broker, log):
    log.ensure_topics()
    topic, restarted = log.topics.events, threading.Event()
    ids = {log.topic_id(topic)}

    def keep_asking():
        while not restarted.wait(0.01):
            with suppress(Unavailable):
                ids.add(log.topic_id(topic))

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(keep_asking)
        try:
            broker.restart()
            ids.add(retry(log.topic_id, topic))
        finally:
            restarted.set()
        asking.result()
    assert len(ids) == 1


def test_a_cluster_without_topic_ids_gets_one_line(settings, opened):
    with ZooKeeperBroker({"inter.broker.protocol.version": "2.7"}) as broker:
        log = opened(KafkaLog(changed(settings, kafka=broker.address)))
        log.ensure_topics()
        assert "needs Kafka 2.8 or later" in refusal(log.topic_id, log.topics.events)
