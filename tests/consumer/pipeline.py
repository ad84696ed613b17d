"""A log and a store, with short ways to send events, count them and look at the result."""

import json
from contextlib import closing

import numpy as np
from msgspec.structs import asdict

from armwise.schema.events import Configure, now_ms
from armwise.schema.model import read_model
from armwise.storage import layout
from armwise.storage.control import publish
from armwise.storage.homes import fix_homes
from armwise.storage.log import home_of
from armwise.storage.view import View, total_events
from armwise_consumer.runtime.consumer import Consumer


def impression(id, arm="A", campaign="suv", **fields):
    return {"type": "impression", "campaign": campaign, "id": id, "arm": arm, **fields}


def click(id, campaign="suv", **fields):
    return {"type": "click", "campaign": campaign, "id": id, **fields}


def conversion(id, campaign="suv", **fields):
    return {"type": "conversion", "campaign": campaign, "id": id, **fields}


def retraction(id, of, campaign="suv", **fields):
    return {"type": "retraction", "campaign": campaign, "id": id, "of": of, **fields}


class Clock:
    """A broker's clock that a test moves. It starts ahead of the consumer's, which so has no cause to send ticks."""

    def __init__(self):
        self.now = now_ms() + 86_400_000

    def __call__(self):
        return self.now


class Pipeline:
    def __init__(self, log, store):
        self.log, self.store = log, store
        self.homes = fix_homes(log, store)
        self.home = home_of("suv", self.homes)
        self._publisher = log.publisher()

    def send(self, *events, partition=None):
        """One record, to the home of `suv` unless told otherwise."""
        value = b"\n".join(event if isinstance(event, bytes) else json.dumps(event).encode() for event in events)
        partition = self.home if partition is None else partition
        return self._publisher.send(self.log.topics.events, value, partition=partition).result()

    def configure(self, **settings):
        self.steer(Configure("suv", settings))

    def steer(self, *changes):
        publish(self.log, self.store, changes)

    def drain(self):
        """Run a new consumer to the end, and return the counters that are not zero."""
        with closing(Consumer(self.log, self.store)) as consumer:
            assert consumer.drain()
            consumer.leave()
        return self.counters()

    def counters(self):
        return {name: count for name, count in asdict(total_events(View(self.store).heads())).items() if count}

    def campaigns(self):
        """Each campaign's summary, settings and counts by arm."""
        view = View(self.store)
        return {name: (s, self.evidence(name).campaigns, self.arms(name)) for name, s in view.summaries().items()}

    def summary(self, campaign="suv"):
        return View(self.store).summaries([campaign]).get(campaign)

    def evidence(self, campaign="suv"):
        return View(self.store).snapshot([campaign]).evidence

    def model(self, campaign="suv"):
        (stored,) = self.store.read(home_of(campaign, self.homes), [("HGET", layout.MODELS, [campaign])])
        return stored and read_model(stored)

    def arms(self, campaign="suv"):
        """Each arm's impressions and clicks."""
        evidence = self.evidence(campaign)
        totals = [np.bincount(rows.arm, rows.counts, len(evidence.arms)).tolist() for rows in evidence.by_arm[:2]]
        return dict(zip(evidence.arms, zip(*totals, strict=True), strict=True))

    def rejected(self):
        topic = self.log.topics.rejected
        scans = (self.log.scan(topic, partition, *span) for partition, span in self.log.spans(topic).items())
        return [json.loads(line) for scan in scans for some in scan for v in some.values for line in v.split(b"\n")]

    def close(self):
        self._publisher.close()
