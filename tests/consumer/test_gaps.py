"""A log that has lost records, and a Redis that has lost everything."""

from contextlib import closing

import pytest
import redis
from kafka import TopicPartition

from armwise.errors import Gap
from armwise.schema.events import Configure, Totals
from armwise.storage import layout
from armwise.storage.control import publish
from armwise.storage.homes import count_homes
from armwise.storage.log import home_of
from armwise.storage.view import View
from armwise_consumer.recovery.checkpoint import read_checkpoints
from armwise_consumer.recovery.loss import accept_loss
from armwise_consumer.runtime.consumer import Consumer
from tests.consumer.pipeline import Pipeline, click, impression
from tests.servers import wait_until


@pytest.fixture
def trim(admin, log):
    def trim():
        spans = log.spans(log.topics.events)
        admin.delete_records({TopicPartition(log.topics.events, number): span.end for number, span in spans.items()})

    return trim


@pytest.fixture
def empty_redis(settings):
    def empty():
        with redis.Redis.from_url(settings.redis_url) as client:
            client.delete(*client.scan_iter(f"{settings.namespace}:*"))

    return empty


def test_a_trimmed_log_stops_the_consumer_until_the_loss_is_accepted(armwise, pipeline, trim):
    pipeline.send(impression("1"))
    pipeline.drain()
    pipeline.send(impression("lost"))
    trim()
    pipeline.send(click("1"))

    done = armwise("consume", "--drain")
    assert done.returncode == 1
    assert "deleted offsets 1 to 1" in done.stderr
    assert "armwise accept-loss" in done.stderr
    assert "Accepted" in armwise("accept-loss", check=True).stdout
    assert pipeline.drain() == {"received": 2, "impressions": 1, "clicks": 1}
    assert "no gap" in armwise("accept-loss", check=True).stdout
    armwise("audit", check=True)


def test_a_recreated_topic_is_noticed_even_if_it_is_longer(pipeline, admin, log, store):
    away = (pipeline.home + 1) % pipeline.homes
    pipeline.send(impression("old"), partition=away)
    pipeline.drain()
    admin.delete_topics([log.topics.events])
    wait_until(lambda: log.topics.events not in admin.list_topics(), "the topic to go")
    log.ensure_topics()
    with closing(Pipeline(log, store)) as fresh:
        for number in range(3):
            fresh.send(impression(f"new-{number}"), partition=away)

    with pytest.raises(Gap, match="recreated"):
        pipeline.drain()
    assert accept_loss(log, store) == [f"topic {log.topics.events} was deleted or recreated"]
    assert pipeline.drain() == {"received": 4, "impressions": 4}


def test_a_running_consumer_stops_when_its_topic_is_deleted(consumer, admin, log):
    admin.delete_topics([log.topics.events])
    assert consumer.wait(30) == 1


@pytest.mark.parametrize("counted", [1, 5], ids=["grown again", "shorter"])
def test_a_truncated_log_is_noticed(pipeline, log, store, counted):
    """Redis is made to remember records that the log does not have, as after an unclean leader election."""
    pipeline.send(impression("1"))
    pipeline.drain()
    head = View(store).head(pipeline.home)
    head.offset, head.last_record = 1 + counted, (counted, 12345)
    store.commit(pipeline.home, None, "edited", [("SET", layout.HEAD, [layout.write_head(head)])])
    pipeline.send(impression("2"))
    pipeline.send(impression("3"))

    with pytest.raises(Gap, match="truncated"):
        pipeline.drain()
    accept_loss(log, store)
    assert pipeline.drain() == {"received": 3, "impressions": 3}


def test_a_lost_redis_is_rebuilt_from_a_trimmed_log(armwise, pipeline, trim, empty_redis):
    pipeline.steer(
        Configure("suv", {"arms": ["A", "B"], "policy": "ucb", "window": "2h"}, pause=["B"]),
        Totals("van", "march", {"X": (1000, 10)}),
    )
    pipeline.send(impression("1"), impression("2", "B"), click("1"), click("early"), b"junk", partition=0)
    counters, campaigns = pipeline.drain(), pipeline.campaigns()
    trim()
    empty_redis()
    assert pipeline.drain() == counters
    assert pipeline.campaigns() == campaigns

    pipeline.send(click("1"), click("2"), impression("2"), impression("early"))
    empty_redis()
    assert pipeline.drain() == {"received": 9, "impressions": 3, "clicks": 3, "duplicate": 2, "invalid": 1}
    assert pipeline.arms() == {"A": (2, 2), "B": (1, 1)}
    armwise("audit", check=True)


@pytest.mark.parametrize(("by_hand", "shelves"), [(None, 4), (7, 7), (1, 1)], ids=["by armwise", "larger", "smaller"])
def test_the_homes_outlast_added_partitions_a_remade_checkpoint_topic_and_redis(
    armwise, pipeline, admin, log, store, trim, empty_redis, by_hand, shelves
):
    assert len({home_of("van", homes) for homes in (1, 4, 7)}) == 3
    pipeline.send(impression("1", campaign="van"))
    admin.create_partitions({log.topics.events: 7})
    admin.delete_topics([log.topics.checkpoints])
    wait_until(lambda: len(log.spans(log.topics.events)) == 7 and log.topics.checkpoints not in admin.list_topics())
    if by_hand:
        admin.create_topics({log.topics.checkpoints: {"num_partitions": by_hand}}, wait_for_metadata=True)
    log.ensure_topics()  # as an SDK client does
    counters = pipeline.drain()
    assert log.ensure_topics() == shelves
    trim()
    empty_redis()

    assert (count_homes(log, store), store.homes()) == (4, None)
    (position,) = publish(log, store, [Configure("van", pause=["A"])])
    assert (position.partition, store.homes()) == (home_of("van", 4), 4)
    assert pipeline.drain() == counters
    armwise("audit", check=True)


def test_a_running_consumer_makes_its_other_topics_again(pipeline, admin, log, store):
    others = {log.topics.rejected, log.topics.checkpoints}
    with closing(Consumer(log, store)) as consumer:
        assert consumer.drain()
        admin.delete_topics(list(others))
        wait_until(lambda: others.isdisjoint(admin.list_topics()), "the topics to go")
        pipeline.send(b"junk")
        assert consumer.drain()
        consumer.leave()
    assert [record["event"] for record in pipeline.rejected()] == ["junk"]
    assert read_checkpoints(log, pipeline.home, pipeline.homes).checkpoints[0].head.events.invalid == 1


def test_a_running_consumer_refills_an_emptied_redis(pipeline, consumer, empty_redis):
    pipeline.send(impression("1"), click("1"))
    wait_until(pipeline.counters, "the events")
    empty_redis()
    wait_until(lambda: pipeline.counters() == {"received": 2, "impressions": 1, "clicks": 1}, "the rebuild")
