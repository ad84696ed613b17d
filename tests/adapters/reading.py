"""Small steps that the tests of `Log` share."""

import time

from armwise.config.settings import Settings

READERS = ["kafka-python", "confluent"]


def changed(settings, **changes):
    return Settings(**settings.model_dump(exclude_unset=True) | changes)


def append(log, values, partition=0, topic=None):
    publisher = log.publisher()
    try:
        sent = [publisher.send(topic or log.topics.events, value, key=b"key", partition=partition) for value in values]
        return [delivery.result().offset for delivery in sent]
    finally:
        publisher.close()


def scanned(log, start=0, end=1 << 60, partition=0):
    return [value for records in log.scan(log.topics.events, partition, start, end) for value in records.values]


class Member:
    """A subscription that starts each new partition at `start`, and keeps what it reads."""

    def __init__(self, log, start=0, group=None):
        self.subscription = log.subscribe(log.topics.events, group or log.topics.group)
        self.close = self.subscription.close
        self.records = []
        self.gained = []
        self._start = start

    @property
    def values(self):
        return [value for records in self.records for value in records.values]

    @property
    def partitions(self):
        return self.subscription.assignment()

    def poll(self, timeout=0.01):
        self.records += self.subscription.poll(timeout)
        for partition in self.subscription.unpositioned():
            self.gained.append(partition)
            self.subscription.seek(partition, self._start)

    def until(self, condition, *others, timeout=30):
        """Poll, along with `others`, until the condition holds."""
        deadline = time.monotonic() + timeout
        while not condition():
            assert time.monotonic() < deadline, f"gave up with {[each.partitions for each in (self, *others)]}"
            for member in (self, *others):
                member.poll()

    def read(self, count):
        self.until(lambda: len(self.values) >= count)
        return self.values
