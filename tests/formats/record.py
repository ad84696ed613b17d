"""Stores what this release writes, for later ones to open. Run `python -m tests.formats.record` once a format."""

import base64
import json
from contextlib import closing
from pathlib import Path

import redis

from armwise.adapters.kafka import KafkaLog
from armwise.adapters.redis import RedisStore
from armwise.config.settings import Settings
from armwise.schema.events import Configure, Reset, Totals, now_ms
from armwise.storage.store import FORMAT
from tests.consumer.pipeline import Pipeline, click, conversion, impression, retraction
from tests.servers import Broker, Redis

FOREVER = {"window": "3650d", "keep": "3650d"}  # so that the sample's impressions stay open


def text(value):
    return base64.b64encode(value).decode()


def play(pipeline):
    shown = now_ms() - 60_000
    pipeline.steer(Configure("suv", FOREVER | {"arms": ["A", "B", "日本"], "holdout": 0.1}, pause=["日本"]))
    pipeline.send(impression("before-reset"))
    pipeline.steer(Reset("suv"), Totals("van", "march", {"X": (1000, 10)}), Configure("van", {"policy": "ucb"}))
    pipeline.send(impression("1", ts=shown), impression("2", "B", ts=shown, holdout=True), click("1"), click("early"))
    pipeline.send(impression("3"), impression("1"), b"junk", partition=1 - pipeline.home)
    shop = {"campaign": "shop", "ts": shown}
    pipeline.steer(Configure("shop", FOREVER | {"features": ["device"], "conversion_window": "3650d"}))
    pipeline.send(impression("1", context={"device": "tv"}, position=2, **shop), impression("2", **shop))
    pipeline.send(conversion("1", order="a", value=1.5, **shop), retraction("2", "click", **shop))
    pipeline.drain()


def dump_key(client, key):
    match client.type(key):
        case b"hash":
            return {name.decode(): text(value) for name, value in client.hgetall(key).items()}
        case b"list":
            return [text(value) for value in client.lrange(key, 0, -1)]
        case b"zset":
            return None  # which models changed lately; a consumer starts that anew
    return text(client.get(key))


def dump_topic(log, topic):
    scans = (log.scan(topic, partition, *span) for partition, span in sorted(log.spans(topic).items()))
    return [[text(value) for records in scan for value in records.values] for scan in scans]


if __name__ == "__main__":
    with Broker() as broker, Redis() as server, redis.Redis.from_url(server.url) as client:
        settings = Settings(kafka=broker.address, redis_url=server.url, partitions=2)
        with closing(KafkaLog(settings)) as log, closing(Pipeline(log, RedisStore(settings))) as pipeline:
            play(pipeline)
            sample = {
                "topic_id": log.topic_id(log.topics.events),
                "redis": {
                    key.decode().removeprefix("armwise:"): dump_key(client, key) for key in sorted(client.keys())
                },
                "events": dump_topic(log, log.topics.events),
                "checkpoints": dump_topic(log, log.topics.checkpoints),
            }
    with (Path(__file__).parent / f"format-{FORMAT}.json").open("x") as file:
        print(json.dumps(sample, indent=1), file=file)
