"""What each release stored still opens. The samples are never made again."""

import json
from base64 import b64decode
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
import redis

from armwise.adapters.kafka import KafkaLog
from armwise.storage.cells import Source
from armwise.storage.store import FORMAT
from armwise.storage.view import View
from armwise_consumer.recovery.loss import accept_loss
from tests.consumer.pipeline import Pipeline, click, impression, retraction

STORED = {"received": 8, "impressions": 4, "clicks": 1, "duplicate": 1, "waiting": 1, "invalid": 1}
SHOP = {"received": 4, "impressions": 2, "conversions": 1, "retractions": 1}  # a campaign that format 1 could not hold


@pytest.fixture(params=range(1, FORMAT + 1))
def sample(request):
    return json.loads((Path(__file__).parent / f"format-{request.param}.json").read_text()) | {"format": request.param}


@pytest.fixture
def log(settings):
    with closing(KafkaLog(settings.model_copy(update={"partitions": 2}))) as log:
        log.ensure_topics()
        yield log


def fill_redis(settings, keys):
    with redis.Redis.from_url(settings.redis_url) as client:
        for name, value in keys.items():
            key = f"{settings.namespace}:{name}"
            match value:
                case dict():
                    client.hset(key, mapping={field: b64decode(text) for field, text in value.items()})
                case list():
                    client.rpush(key, *map(b64decode, value))
                case str():
                    client.set(key, b64decode(value))


def fill_topic(log, topic, partitions, renamed=(b"", b"")):
    with closing(log.publisher()) as publisher:
        for partition, values in enumerate(partitions):
            for number, value in enumerate(values):
                publisher.send(
                    topic, b64decode(value).replace(*renamed), key=str(number).encode(), partition=partition
                ).result()


@pytest.mark.parametrize("source", ["redis", "checkpoints", "events"])
def test_it_opens_whole_and_counting_goes_on(sample, source, settings, log, store):
    if source == "redis":
        fill_redis(settings, sample["redis"])
    elif source == "checkpoints":
        fill_topic(log, log.topics.checkpoints, sample[source])
    else:  # a new topic stands in for the old one, whose id its forwarding headers name
        renamed = sample["topic_id"].encode(), log.topic_id(log.topics.events).encode()
        fill_topic(log, log.topics.events, sample[source], renamed)
    if source != "events":
        accept_loss(log, store, new_cluster=True)  # the events topic is not the one that was counted

    with closing(Pipeline(log, store)) as pipeline:
        shop = Counter(SHOP if sample["format"] > 1 else {})
        assert pipeline.drain() == Counter(STORED) + shop
        assert pipeline.arms() == {"A": (2, 1), "B": (1, 0), "日本": (0, 0)}
        assert pipeline.arms("van") == {"X": (1000, 10)}
        evidence = View(store).snapshot(["suv"]).evidence
        shown = evidence.by_arm.impressions
        assert (evidence.campaigns[0].paused, evidence.campaigns[0].holdout) == (("日本",), 0.1)
        assert shown.counts[shown.source == Source.HOLDOUT].sum() == evidence.click_delays.counts.sum() == 1

        pipeline.send(click("1"), click("2"), click("before-reset"), impression("3"), impression("early", "B"))
        assert pipeline.drain() == Counter(received=13, impressions=5, clicks=4, duplicate=3, invalid=1) + shop
        assert pipeline.arms() == {"A": (2, 1), "B": (2, 2), "日本": (0, 0)}

        if shop:
            assert (pipeline.summary("shop").revenue, pipeline.evidence("shop").values.names) == (1_500_000, ["tv"])
            pipeline.send(retraction("1", "conversion", "shop", order="a"), click("2", "shop"))
            pipeline.drain()
            assert (pipeline.summary("shop").revenue, pipeline.arms("shop")) == (0, {"A": (2, 0)})


@pytest.mark.parametrize("command", [["status"], ["consume", "--drain"]])
def test_a_newer_format_is_refused(armwise, settings, command):
    with redis.Redis.from_url(settings.redis_url) as client:
        client.set(f"{settings.namespace}:meta", json.dumps({"format": FORMAT + 1, "homes": 4}))
    done = armwise(*command)
    assert done.returncode == 1
    assert "upgrade" in done.stderr.lower()
