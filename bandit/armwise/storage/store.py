"""What armwise needs from Redis. `adapters.redis` provides it, and `adapters.memory` is its twin.

The store knows partitions, tokens and a few Redis commands; `layout` says what the keys hold. Every call raises
`Unavailable` within a few seconds if Redis is down, loading, failing over, moving the slot or out of memory.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol, TypeVar

FORMAT = 2

Field = TypeVar("Field", str, int)

# A verb, a key within the partition, and any number of arguments. Key `k` of partition 3 is `NAMESPACE:{3}:k`.
#   to read:   GET, GETRANGE, HGET, HMGET, HGETALL, HKEYS, HSCAN, LRANGE, ZRANGE (as `(SCORE +inf BYSCORE`)
#   to write:  SET, APPEND, HSET, HDEL, RPUSH, ZADD, UNLINK
Command = tuple[str, str, Sequence[bytes | str | int]]


def hash_writes(key: str, fields: Collection[Field], values: Mapping[Field, bytes | int]) -> list[Command]:
    """The writes that give these fields of a hash their `values`, and delete those that have none."""
    gone = [field for field in fields if field not in values]
    pairs = [part for field in fields if field in values for part in (field, values[field])]
    writes: list[Command] = [("HDEL", key, gone), ("HSET", key, pairs)]
    return [write for write in writes if write[2]]


class Store(Protocol):
    """A Redis and a namespace in it. Building one does no I/O. Safe across threads."""

    def homes(self, proposed: int | None = None) -> int | None:
        """The recorded number of home partitions. If there is none yet, record `proposed`, and `FORMAT` with it.

        Raises `ArmwiseError` if the state has a newer format.
        """

    def cluster(self, new: str | None = None) -> str | None:
        """The recorded id of the Kafka cluster whose events are counted here. With `new`, record that first."""

    def upgrade(self) -> None:
        """Record `FORMAT` in place of an older one. From then on, older releases refuse to start."""

    def check_durable(self) -> None:
        """Raise `ArmwiseError` if Redis is set to evict keys like ours, which have no expiry."""

    def read(self, partition: int, commands: Sequence[Command]) -> list[Any]:
        """Run reads as one atomic step. Strings come back as bytes, missing ones as None, HGETALL as a dict."""

    def commit(self, partition: int, token: str | None, new_token: str, commands: Sequence[Command]) -> bool:
        """If the partition holds `token`, run the writes and swap it for `new_token`, all or nothing.

        A `token` of None takes the partition from whoever has it. Safe to repeat: finding `new_token` means that an
        earlier try went through, and is True too. False means another owner, or a Redis that has lost writes.
        The token is the string at key `token`.
        """

    def write(self, partition: int, commands: Sequence[Command]) -> None:
        """Run writes, all or nothing, whoever owns the partition. Only for keys that consumers do not write."""

    def close(self) -> None: ...
