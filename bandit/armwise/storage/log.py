"""What armwise needs from Kafka. `adapters.kafka` provides it, and `adapters.memory` is its twin.

A call that needs a broker raises `Unavailable` within a few seconds when there is none, unless it says otherwise.
Only committed transactions are ever read.
"""

from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from functools import lru_cache
from typing import NamedTuple, Protocol

from armwise.arrays import Ints

# A small compressed record can unpack to gigabytes. In place of one that is past these limits, readers give
# `OVERSIZED`, which is no event, so that it is rejected and the next record counts.
MAX_VALUE_BYTES = 8 << 20
MAX_BATCH_BYTES = 1 << 30  # one `OVERSIZED` stands for all of a batch's records that end past this
OVERSIZED = b"(left unread: the record unpacks to more than 8 MiB, or its batch to more than 1 GiB)"
MAX_RECORD_LINES = 500_000  # a line costs memory even if it is blank
TOO_MANY_LINES = b"(left unread: the record has more than 500,000 lines)"


def within_line_limit(value: bytes) -> bytes:
    """A record's value, or `TOO_MANY_LINES` in its place."""
    return TOO_MANY_LINES if len(value) >= MAX_RECORD_LINES and value.count(b"\n") >= MAX_RECORD_LINES else value


class Topics(NamedTuple):
    events: str
    rejected: str
    checkpoints: str
    group: str

    @classmethod
    def of(cls, namespace: str) -> "Topics":
        return cls(f"{namespace}.events", f"{namespace}.rejected", f"{namespace}.checkpoints", namespace)


class Records(NamedTuple):
    """Consecutive records of one partition. There may be none, where only transaction markers were passed."""

    partition: int
    values: list[bytes]  # a null value is empty here
    offsets: Ints
    stamps: Ints  # epoch milliseconds: the broker's, or else the producer's capped at the present
    next_offset: int


class Span(NamedTuple):
    """The offsets that a partition holds. `end` is the high watermark, which an open transaction does not lower."""

    start: int
    end: int


class Position(NamedTuple):
    partition: int
    offset: int


class Publisher(Protocol):
    """Appends records, idempotently and in order. Safe across threads, but not across `fork`."""

    def send(
        self, topic: str, value: bytes | None, *, key: bytes | None = None, partition: int | None = None
    ) -> Future[Position]:
        """Start sending at once. Without `partition`, murmur2 of `key` picks one.

        The future always ends: in the position once every replica has the record, in `Unavailable` after some
        seconds without that, or in `ArmwiseError` if the broker refuses it for good. Nothing bounds the buffer, so
        the caller bounds what it has in flight.
        """

    def close(self) -> None:
        """Stop at once, without waiting for futures that have not ended."""


class Subscription(Protocol):
    """One member of a consumer group. Not safe across threads."""

    def poll(self, timeout: float) -> list[Records]:
        """Return what has arrived, at most one `Records` a partition, as soon as there is any.

        Empty after `timeout` seconds, and while the brokers are down. Raises `Gap` if a position is outside the log.
        """

    def assignment(self) -> set[int]:
        """The partitions that this member owned when `poll` last returned."""

    def unpositioned(self) -> set[int]:
        """Those of them that were assigned anew, and yield nothing until `seek` says where to start."""

    def seek(self, partition: int, offset: int) -> None:
        """Continue from `offset`. Does nothing if the partition has been taken away meanwhile."""

    def mark(self, offsets: Mapping[int, int]) -> None:
        """Commit offsets to the group, without waiting and without raising."""

    def close(self) -> None:
        """Finish marking and leave the group, within a few seconds even if the brokers are down."""


class Log(Protocol):
    """A cluster and a namespace in it. Building one does no I/O. Safe across threads."""

    topics: Topics

    def ensure_topics(self, homes: int | None = None) -> int:
        """Create the topics that are missing, with `homes` partitions if given, and have the broker stamp the events.

        Returns the checkpoint topic's partition count, which stands for the number of home partitions. Partitions
        may have been added to an events topic that exists, so beside one, the checkpoint topic is created only if
        `homes` is given. Until then, this returns the events topic's count.
        """

    def spans(self, topic: str) -> dict[int, Span]:
        """Every partition of the topic as it is now. Raises `Gap` if there is no such topic."""

    def topic_id(self, topic: str) -> str:
        """Differs once the topic has been recreated. Raises `Gap` if there is no such topic."""

    def cluster_id(self) -> str:
        """The same for all of a cluster's brokers, and for no other cluster's."""

    def count_members(self, group: str) -> int:
        """The consumers in a group, those that died in the last few seconds included."""

    def marks(self, topic: str, group: str) -> dict[int, int]:
        """The offsets that the group has marked."""

    def scan(self, topic: str, partition: int, start: int, end: int) -> Iterator[Records]:
        """Read from `start` up to `end`, or to an open transaction, outside any group. Raises `Gap` if trimmed."""

    def subscribe(self, topic: str, group: str) -> Subscription: ...

    def publisher(self) -> Publisher: ...

    def close(self) -> None: ...


@lru_cache(maxsize=1 << 17)
def home_of(campaign: str, homes: int) -> int:
    """The partition that counts a campaign: the one Java's and kafka-python's producers pick for that key."""
    return (murmur2(campaign.encode()) & 0x7FFFFFFF) % homes


def murmur2(data: bytes) -> int:
    """Kafka's key hash. It is here so that reading Redis does not take importing a Kafka client."""
    mix, mask = 0x5BD1E995, 0xFFFFFFFF
    state = 0x9747B28C ^ len(data)
    whole = len(data) & ~3
    for start in range(0, whole, 4):
        word = int.from_bytes(data[start : start + 4], "little") * mix & mask
        state = (state * mix ^ (word ^ word >> 24) * mix) & mask
    if tail := data[whole:]:
        state = (state ^ int.from_bytes(tail, "little")) * mix & mask
    state = (state ^ state >> 13) * mix & mask
    return state ^ state >> 15
