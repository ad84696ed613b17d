"""Redis's twin: a dict for each partition."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from armwise.adapters.common import wrong_type
from armwise.storage.layout import TOKEN
from armwise.storage.store import Command

_Keys = dict[str, Any]  # each a bytearray, a dict, a list or a sorted set


class _SortedSet(dict[bytes, int]):
    """Each member's score."""


# The type of key that each verb works on. UNLINK takes any, and SET replaces any.
_TYPES: dict[str, type] = {
    "GET": bytearray,
    "GETRANGE": bytearray,
    "APPEND": bytearray,
    "HGET": dict,
    "HMGET": dict,
    "HGETALL": dict,
    "HKEYS": dict,
    "HSCAN": dict,
    "HSET": dict,
    "HDEL": dict,
    "LRANGE": list,
    "RPUSH": list,
    "ZRANGE": _SortedSet,
    "ZADD": _SortedSet,
}


class MemoryStore:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._homes: int | None = None
        self._cluster: str | None = None
        self._partitions: dict[int, _Keys] = defaultdict(dict)

    def homes(self, proposed: int | None = None) -> int | None:
        with self._lock:
            self._homes = self._homes or proposed
            return self._homes

    def cluster(self, new: str | None = None) -> str | None:
        self._cluster = new or self._cluster
        return self._cluster

    def upgrade(self) -> None:
        """Nothing here was written by an older release."""

    def check_durable(self) -> None:
        """Nothing is ever evicted."""

    def read(self, partition: int, commands: Sequence[Command]) -> list[Any]:
        with self._lock:
            keys = self._partitions[partition]
            for verb, key, _ in commands:
                if key in keys and type(keys[key]) is not _TYPES[verb]:
                    raise wrong_type(key)
            return [_read(keys.get(key), verb, arguments) for verb, key, arguments in commands]

    def commit(self, partition: int, token: str | None, new_token: str, commands: Sequence[Command]) -> bool:
        with self._lock:
            keys = self._partitions[partition]
            if keys.get(TOKEN) == new_token.encode():
                return True
            if token is not None and keys.get(TOKEN) != token.encode():
                return False
            _write_all(keys, [*commands, ("SET", TOKEN, [new_token])])
            return True

    def write(self, partition: int, commands: Sequence[Command]) -> None:
        with self._lock:
            _write_all(self._partitions[partition], commands)

    def close(self) -> None:
        """There is nothing to release, and the keys stay for others who share this store."""


def _as_bytes(arguments: Sequence[bytes | str | int]) -> list[bytes]:
    return [str(each).encode() if isinstance(each, str | int) else bytes(each) for each in arguments]


def _write_all(keys: _Keys, commands: Sequence[Command]) -> None:
    _check_types(keys, commands)
    for verb, key, arguments in commands:
        _write(keys, verb, key, _as_bytes(arguments))


def _check_types(keys: _Keys, commands: Sequence[Command]) -> None:
    """Follow each key's type through the writes, before making any."""
    types: dict[str, type | None] = {}
    for verb, key, _ in commands:
        if verb in ("SET", "UNLINK"):
            types[key] = bytearray if verb == "SET" else None
            continue
        found = types.get(key, type(keys[key]) if key in keys else None)
        if found not in (None, _TYPES[verb]):
            raise wrong_type(key)
        types[key] = _TYPES[verb]


def _read(value: Any, verb: str, arguments: Sequence[bytes | str | int]) -> Any:
    match verb:
        case "GET":
            return None if value is None else bytes(value)
        case "GETRANGE":
            return bytes((value or b"")[int(arguments[0]) : int(arguments[1]) + 1])
        case "HGET" | "HMGET":
            found = list(map((value or {}).get, _as_bytes(arguments)))
            return found if verb == "HMGET" else found[0]
        case "HGETALL":
            return dict(value or {})
        case "HSCAN":
            return [b"0", [part for pair in (value or {}).items() for part in pair]]
        case "HKEYS":
            return list(value or ())
        case "LRANGE":
            first, last = map(int, arguments)
            return (value or [])[first : last + 1 or None]
        case "ZRANGE":
            after = int(str(arguments[0]).removeprefix("("))
            return [member for _, member in sorted((score, m) for m, score in (value or {}).items() if score > after)]
    raise ValueError(f"{verb} is not a read")


def _write(keys: _Keys, verb: str, key: str, arguments: list[bytes]) -> None:
    match verb:
        case "SET":
            keys[key] = bytearray(arguments[0])
        case "APPEND":
            keys.setdefault(key, bytearray()).extend(arguments[0])
        case "HSET":
            keys.setdefault(key, {}).update(zip(arguments[::2], arguments[1::2], strict=True))
        case "HDEL":
            for name in arguments:
                keys.get(key, {}).pop(name, None)
        case "RPUSH":
            keys.setdefault(key, []).extend(arguments)
        case "ZADD":
            keys.setdefault(key, _SortedSet()).update(zip(arguments[1::2], map(int, arguments[::2]), strict=True))
        case "UNLINK":
            keys.pop(key, None)
        case _:
            raise ValueError(f"{verb} is not a write")
    if keys.get(key) in ({}, []):
        del keys[key]
