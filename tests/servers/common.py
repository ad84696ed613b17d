"""The Kafka and the Redis that tests share, each test in a namespace of its own."""

import os
from contextlib import closing, contextmanager
from typing import NamedTuple

import redis

from tests.servers.jars import VERSION
from tests.servers.kafka import Broker, ZooKeeperBroker
from tests.servers.redis import Redis


class Servers(NamedTuple):
    kafka: str
    redis_url: str
    source: str


@contextmanager
def common_servers():
    """Those that the environment names, or else containers, or else the programs themselves."""
    if os.getenv("ARMWISE_TEST_KAFKA"):
        yield Servers(os.environ["ARMWISE_TEST_KAFKA"], os.environ["ARMWISE_TEST_REDIS_URL"], "environment")
        return
    from tests.servers.containers import engine_answers, kafka_container, redis_container

    if engine_answers() and "ARMWISE_TEST_KAFKA_VERSION" not in os.environ:
        with redis_container() as url, kafka_container() as address:
            yield Servers(address, url, "testcontainers")
    else:
        with Redis() as store, ZooKeeperBroker(version=VERSION) if VERSION < "3" else Broker() as broker:
            yield Servers(broker.address, store.url, "programs")


@contextmanager
def namespaces(servers):
    """Yields a function that deletes a namespace's keys and topics."""
    from kafka import KafkaAdminClient

    with (
        closing(KafkaAdminClient(bootstrap_servers=servers.kafka)) as admin,
        redis.Redis.from_url(servers.redis_url) as store,
    ):

        def delete(namespace):
            if keys := list(store.scan_iter(f"{namespace}*", count=10_000)):
                store.unlink(*keys)
            if topics := [topic for topic in admin.list_topics() if topic.startswith(namespace)]:
                admin.delete_topics(topics, raise_errors=False)

        yield delete
