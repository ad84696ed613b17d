"""Kafka's twin: topics in lists, and consumer groups that rebalance as members come and go."""

import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field

import numpy as np

from armwise.adapters.common import (
    MAX_RECORD_BYTES,
    POLL_BYTES,
    missing_partition,
    missing_topic,
    outside_log,
    too_large,
)
from armwise.errors import ArmwiseError
from armwise.schema.events import now_ms
from armwise.storage.log import Position, Records, Span, Topics, murmur2


@dataclass
class _Partition:
    topic: str
    number: int
    start: int = 0
    values: list[bytes] = field(default_factory=list)
    stamps: list[int] = field(default_factory=list)
    size: int = 0  # of the values

    @property
    def end(self) -> int:
        return self.start + len(self.values)

    def read(self, start: int, end: int) -> Records:
        """The records from `start`, up to `end` or a poll's worth."""
        if not self.start <= start <= self.end:
            raise outside_log(self.topic, self.number, start)
        first = last = start - self.start
        stop, size = min(end, self.end) - self.start, 0
        while last < stop and size < POLL_BYTES:
            size += len(self.values[last])
            last += 1
        offsets = np.arange(start, self.start + last, dtype=np.int64)
        stamps = np.array(self.stamps[first:last], np.int64)
        return Records(self.number, self.values[first:last], offsets, stamps, self.start + last)


@dataclass
class _Topic:
    partitions: list[_Partition] = field(default_factory=list)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


class MemoryLog:
    """A `Log` whose topics exist from the start, with records stamped by `clock` in epoch milliseconds."""

    def __init__(self, partitions: int = 1, clock: Callable[[], int] = now_ms) -> None:
        self.topics = Topics.of("armwise")
        self._default_partitions = partitions
        self._clock = clock
        self._cluster_id = uuid.uuid4().hex
        self._changed = threading.Condition()  # guards all that follows, and the members' positions
        self._topics: dict[str, _Topic] = {}
        self._members: dict[tuple[str, str], list[_Member]] = defaultdict(list)
        self._marks: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
        self.ensure_topics()

    def ensure_topics(self, homes: int | None = None) -> int:
        events, rejected, checkpoints, _ = self.topics
        with self._changed:
            if events not in self._topics:
                self.grow(events, homes := homes or self._default_partitions)
            for topic in ({rejected, checkpoints} if homes else {rejected}) - self._topics.keys():
                self.grow(topic, homes or len(self._topics[events].partitions))
            return len(self._topics.get(checkpoints, self._topics[events]).partitions)

    def spans(self, topic: str) -> dict[int, Span]:
        with self._changed:
            return {each.number: Span(each.start, each.end) for each in self._topic(topic).partitions}

    def topic_id(self, topic: str) -> str:
        with self._changed:
            return self._topic(topic).id

    def cluster_id(self) -> str:
        return self._cluster_id

    def count_members(self, group: str) -> int:
        with self._changed:
            return sum(len(members) for (_, name), members in self._members.items() if name == group)

    def marks(self, topic: str, group: str) -> dict[int, int]:
        with self._changed:
            return dict(self._marks[topic, group])

    def scan(self, topic: str, partition: int, start: int, end: int) -> Iterator[Records]:
        while start < end:
            with self._changed:
                records = self._topic(topic).partitions[partition].read(start, end)
            if not records.values:
                return
            yield records
            start = records.next_offset

    def subscribe(self, topic: str, group: str) -> "_Member":
        with self._changed:
            self._members[topic, group].append(member := _Member(self, topic, group))
            self._rebalance(topic)
        return member

    def publisher(self) -> "_Publisher":
        return _Publisher(self)

    def close(self) -> None:
        """There is nothing to release, and the records stay for others who share this log."""

    def grow(self, topic: str, partitions: int) -> None:
        """Create a topic, or add to its partitions, as Kafka's administrator can."""
        with self._changed:
            have = self._topics.setdefault(topic, _Topic()).partitions
            have += [_Partition(topic, number) for number in range(len(have), partitions)]
            self._rebalance(topic)

    def trim(self, topic: str, partition: int, start: int) -> None:
        """Drop the records before `start`, as retention does."""
        with self._changed:
            trimmed = self._topic(topic).partitions[partition]
            trimmed.size -= sum(map(len, trimmed.values[: start - trimmed.start]))
            del trimmed.values[: start - trimmed.start], trimmed.stamps[: start - trimmed.start]
            trimmed.start = start

    def trim_to_size(self, topic: str, partition: int, most_bytes: int, before: int) -> None:
        """Drop the oldest records, but none from offset `before` on, until the rest take `most_bytes` at most."""
        with self._changed:
            trimmed = self._topic(topic).partitions[partition]
            start, size = trimmed.start, trimmed.size
            while size > most_bytes and start < before:
                size -= len(trimmed.values[start - trimmed.start])
                start += 1
            self.trim(topic, partition, start)

    def delete(self, topic: str) -> None:
        """Delete a topic, as Kafka's administrator can."""
        with self._changed:
            del self._topics[topic]
            self._rebalance(topic)

    def _topic(self, topic: str) -> _Topic:
        if topic not in self._topics:
            raise missing_topic(topic)
        return self._topics[topic]

    def _append(self, topic: str, value: bytes, key: bytes | None, partition: int | None) -> Position:
        if len(value) > MAX_RECORD_BYTES:
            raise too_large(topic, len(value))
        with self._changed:
            partitions = self._topic(topic).partitions
            if partition is None and key is None:
                partition = min(partitions, key=lambda each: each.end).number
            elif partition is None:
                partition = (murmur2(key or b"") & 0x7FFFFFFF) % len(partitions)
            if partition >= len(partitions):
                raise missing_partition(topic, partition)
            target = partitions[partition]
            target.values.append(value)
            target.size += len(value)
            target.stamps.append(self._clock())
            self._changed.notify_all()
            return Position(partition, target.end - 1)

    def _rebalance(self, topic: str) -> None:
        """Share the partitions evenly in each of the topic's groups, moving as few as that takes."""
        partitions = range(len(self._topics[topic].partitions) if topic in self._topics else 0)
        for (subscribed, _), members in self._members.items():
            if subscribed != topic or not members:
                continue
            share, extra = divmod(len(partitions), len(members))
            ranked = sorted(members, key=lambda member: -len(member.positions))
            quotas = {member: share + (rank < extra) for rank, member in enumerate(ranked)}
            for member, quota in quotas.items():
                member.positions = dict([kept for kept in member.positions.items() if kept[0] in partitions][:quota])
            free = [each for each in partitions if not any(each in member.positions for member in members)]
            for member, quota in quotas.items():
                while len(member.positions) < quota:
                    member.positions[free.pop(0)] = None
        self._changed.notify_all()


class _Publisher:
    def __init__(self, log: MemoryLog) -> None:
        self._log = log

    def send(
        self, topic: str, value: bytes | None, *, key: bytes | None = None, partition: int | None = None
    ) -> Future[Position]:
        delivery: Future[Position] = Future()
        try:
            delivery.set_result(self._log._append(topic, value or b"", key, partition))
        except ArmwiseError as error:
            delivery.set_exception(error)
        return delivery

    def close(self) -> None:
        """Every send has ended already."""


class _Member:
    def __init__(self, log: MemoryLog, topic: str, group: str) -> None:
        self.positions: dict[int, int | None] = {}  # what the group has given it, which `poll` then reveals
        self._log, self._topic, self._group = log, topic, group
        self._assignment: set[int] = set()
        self._unpositioned: set[int] = set()

    def poll(self, timeout: float) -> list[Records]:
        with self._log._changed:
            self._log._changed.wait_for(lambda: self._rebalanced() or self._behind(), timeout)
            self._assignment, self._unpositioned = set(self.positions), self._lacking_position()
            found = [partition.read(position, partition.end) for partition, position in self._behind()]
            self.positions |= {records.partition: records.next_offset for records in found}
            return found

    def assignment(self) -> set[int]:
        return set(self._assignment)

    def unpositioned(self) -> set[int]:
        return set(self._unpositioned)

    def seek(self, partition: int, offset: int) -> None:
        with self._log._changed:
            self._unpositioned.discard(partition)
            if partition in self.positions:
                self.positions[partition] = offset

    def mark(self, offsets: Mapping[int, int]) -> None:
        with self._log._changed:
            self._log._marks[self._topic, self._group] |= offsets

    def close(self) -> None:
        with self._log._changed:
            if self in (members := self._log._members[self._topic, self._group]):
                members.remove(self)
            self.positions = {}
            self._log._rebalance(self._topic)

    def _lacking_position(self) -> set[int]:
        return {partition for partition, position in self.positions.items() if position is None}

    def _rebalanced(self) -> bool:
        return self._assignment != self.positions.keys() or self._unpositioned != self._lacking_position()

    def _behind(self) -> list[tuple[_Partition, int]]:
        return [
            (partition, position)
            for number, position in self.positions.items()
            if position is not None and position != (partition := self._log._topic(self._topic).partitions[number]).end
        ]
