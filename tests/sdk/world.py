"""The in-memory twins with a consumer between them, and the means to break either."""

import json
from collections import Counter
from concurrent.futures import Future
from contextlib import ExitStack
from uuid import uuid4

from armwise import Client, Unavailable
from armwise.adapters.memory import MemoryLog, MemoryStore
from armwise.schema.events import Configure, Totals
from armwise.storage import layout
from armwise.storage.control import publish
from armwise.storage.log import home_of
from armwise.storage.view import View
from armwise_consumer.runtime.consumer import Consumer


def logged(log):
    """The events in the log, as dicts."""
    topic = log.topics.events
    values = [
        value
        for partition, span in log.spans(topic).items()
        for records in log.scan(topic, partition, *span)
        for value in records.values
    ]
    events = [json.loads(line) for value in values for line in value.split(b"\n")]
    return [event for event in events if not event["type"].startswith("armwise.")]


def propensities(decisions):
    return {decision.arm: decision.propensity for decision in decisions}


def assert_drawn_as_often_as_said(arms, expected):
    """Within five standard deviations, for each arm."""
    drawn = Counter(arms)
    assert set(drawn) <= set(expected)
    for arm, chance in expected.items():
        assert abs(drawn[arm] - chance * len(arms)) <= 5 * (chance * len(arms)) ** 0.5 + 3


def publish_by_hand(store, name, model, homes=4):
    """Put a model, or anything in its place, where a consumer would."""
    stored = model if isinstance(model, bytes) else json.dumps(model)
    published = layout.write(layout.Published(uuid4().hex, 0, 0))
    store.homes(homes)
    store.write(home_of(name, homes), [("HSET", layout.MODELS, [name, stored]), ("SET", layout.PUBLISHED, [published])])


class FaultyLog(MemoryLog):
    """`fault(value)` is the error that a send ends in, or None."""

    fault = staticmethod(lambda value: None)

    def publisher(self):
        publisher = super().publisher()
        send = publisher.send

        def faulty(topic, value, **where):
            if not (error := self.fault(value)):
                return send(topic, value, **where)
            future = Future()
            future.set_exception(error)
            return future

        publisher.send = faulty
        return publisher


class Switch:
    """A client's way to a store, which can be cut, or led to another store."""

    def __init__(self, store):
        self.store, self.calls = store, 0

    def __getattr__(self, name):
        self.calls += 1
        if self.store is None:
            raise Unavailable("Redis is down")
        return getattr(self.store, name)


class World(ExitStack):
    def __init__(self):
        super().__init__()
        self.log, self.store = FaultyLog(partitions=4), MemoryStore()
        self.redis, self.view = Switch(self.store), View(self.store)
        self.consumer = Consumer(self.log, self.store)
        self.callback(self.consumer.close)

    def client(self, **options):
        client = Client(**{"log": self.log, "store": self.redis, "seed": 1, "background": False} | options)
        self.callback(client.close, 0.1)
        return client

    def apply(self, *records):
        publish(self.log, self.store, records)
        self.consumer.drain()

    def create(self, arms, name="suv", **settings):
        """`arms` is their names, or each one's (impressions, clicks) by name."""
        totals = [Totals(name, uuid4().hex, arms)] if isinstance(arms, dict) else []
        self.apply(Configure(name, {"arms": list(arms), "policy": "thompson"} | settings), *totals)

    def settle(self, client):
        client.flush()
        self.consumer.drain()
        client.load()
