"""A log in memory with a clock that the test moves, and short ways to write its lines."""

import json
from functools import cached_property

from armwise.adapters.memory import MemoryLog, MemoryStore
from armwise.storage.log import home_of
from armwise.storage.view import View
from armwise_consumer.runtime.consumer import Consumer
from armwise_consumer.tools.audit.recount import Recount

START = 1_700_000_000_000


def line(type, campaign="suv", **fields):
    return json.dumps({"type": type, "campaign": campaign, **fields}).encode()


def impression(id, arm="A", **fields):
    return line("impression", id=id, arm=arm, **fields)


def click(id, **fields):
    return line("click", id=id, **fields)


def conversion(id, **fields):
    return line("conversion", id=id, **fields)


def retraction(id, of, **fields):
    return line("retraction", id=id, of=of, **fields)


def configure(campaign="suv", **settings):
    return line("armwise.configure", campaign, set=settings)


RESET = line("armwise.reset")
DELETE = line("armwise.delete")
TICK = b'{"type":"armwise.tick"}'


class World:
    def __init__(self, homes=1):
        self.now = START
        self.homes = homes
        self.log = MemoryLog(homes, clock=lambda: self.now)
        self.topic_id = self.log.topic_id(self.log.topics.events)
        self.store = MemoryStore()
        self.home = home_of("suv", homes)

    def send(self, *lines, after=0, partition=None):
        """Append one record, `after` so many milliseconds, by default at the home of the campaign `suv`."""
        self.now += after
        partition = self.home if partition is None else partition
        self.log.publisher().send(self.log.topics.events, b"\n".join(lines), partition=partition).result()

    def recount(self, partition=0, into=None):
        recount = into or Recount(partition, self.homes, self.topic_id)
        for records in self.log.scan(self.log.topics.events, partition, 0, 10**9):
            recount.read(records)
        return recount

    @cached_property
    def consumer(self):
        return Consumer(self.log, self.store)

    def restart(self):
        """Drop the consumer as a kill would. The next one loads what was committed."""
        self.consumer.close()
        del self.consumer

    def catch_up(self):
        """Unlike `drain`, this sends no ticks, which go by the real clock."""
        view = View(self.store)
        while True:
            self.consumer.step()
            spans = self.log.spans(self.log.topics.events)
            if all((head := view.head(partition)) and head.offset == end for partition, (_, end) in spans.items()):
                return

    def trim(self):
        """Take a checkpoint, and drop all of the log before it."""
        self.consumer.checkpoint()
        for partition, head in View(self.store).heads().items():
            self.log.trim(self.log.topics.events, partition, max(head.checkpoint, 0))
