"""A namespace knows its Kafka cluster and its Redis."""

import threading
from contextlib import closing

import pytest
import redis

from armwise.adapters.memory import MemoryLog, MemoryStore
from armwise.errors import ArmwiseError
from armwise_consumer.recovery.loss import accept_loss
from armwise_consumer.runtime import group
from armwise_consumer.runtime.consumer import Consumer
from tests.consumer.pipeline import Pipeline, impression


def test_another_cluster_is_refused_by_name_before_anything_is_written(pipeline, settings, armwise):
    pipeline.drain()
    with redis.Redis.from_url(settings.redis_url) as client:
        assert (
            client.set(f"{settings.namespace}:cluster", "the-other-one", get=True).decode() == pipeline.log.cluster_id()
        )
        tokens = client.mget(keys := client.keys(f"{settings.namespace}:*:token"))
        for command in (["consume", "--drain"], ["accept-loss"]):
            done = armwise(*command)
            assert (done.returncode, "cluster the-other-one" in done.stderr) == (1, True)
        assert client.mget(keys) == tokens
    armwise("accept-loss", "--new-cluster", check=True)
    armwise("consume", "--drain", check=True)


def test_moving_to_another_cluster_and_back_counts_nothing_twice(twins):
    twins.send(impression("1"), impression("2"))
    counters = twins.drain()
    other = MemoryLog(partitions=3)
    with pytest.raises(ArmwiseError, match=other.cluster_id()):
        Consumer(other, twins.store)
    assert accept_loss(other, twins.store, new_cluster=True)
    assert accept_loss(twins.log, twins.store, new_cluster=True)
    assert twins.drain() == counters


def test_a_consumer_of_another_redis_is_kept_out_of_the_group(consumer, log, store, monkeypatch):
    group.check_group(log, store, threading.Event())
    monkeypatch.setattr(group, "_LONGEST_WAIT_S", 1.5)
    with pytest.raises(ArmwiseError, match="none has committed to this Redis"):
        group.check_group(log, MemoryStore(), threading.Event())


def test_an_empty_redis_is_welcome_once_the_consumers_have_stopped(log, store):
    with closing(Pipeline(log, store)) as pipeline:
        pipeline.drain()
    group.check_group(log, MemoryStore(), threading.Event())
    assert log.count_members(log.topics.group) == 0
