"""The two Lua scripts, and the form in which they take commands."""

import hashlib
import struct
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import msgspec

from armwise.storage.store import Command

_MAX_ARGUMENTS = 4000  # Lua's unpack() fails at 8,000; an even number keeps HSET's pairs together
_VARIADIC = {"HMGET", "HSET", "HDEL", "RPUSH", "ZADD"}
_string_header = struct.Struct(">BI").pack


class Script(NamedTuple):
    source: bytes
    sha: str
    verb: str  # the read-only form needs no more than read access to the keys

    @classmethod
    def load(cls, name: str, verb: str) -> "Script":
        source = files(__package__).joinpath(name).read_bytes()
        return cls(source, hashlib.sha1(source, usedforsecurity=False).hexdigest(), verb)


COMMIT = Script.load("commit.lua", "EVAL{}")
READ = Script.load("read.lua", "EVAL{}_RO")


def pack(first_key: str, commands: Sequence[Command]) -> tuple[list[str], bytes]:
    """The keys that the commands name, after `first_key`, and the commands as a script takes them."""
    keys = {first_key: 1}
    packed: list[Any] = []
    for verb, key, arguments in commands:
        index = keys.setdefault(key, len(keys) + 1)
        if verb == "HSET" and len(arguments) % 2:
            raise ValueError(f"HSET {key} has a field without a value")
        if verb in _VARIADIC:
            packed += [(verb, index, *_as_strings(part)) for part in _parts(arguments)]
        else:
            packed.append((verb, index, *_as_strings(arguments)) if arguments else (verb, index))
    return list(keys), msgspec.msgpack.encode(packed)


def unpack(commands: Sequence[Command], replies: list[Any]) -> list[Any]:
    """One result for each command, from the replies to the parts that `pack` made of them."""
    results: list[Any] = []
    following = iter(replies)
    for verb, _, arguments in commands:
        if verb == "HMGET":
            results.append([value for _ in _parts(arguments) for value in next(following)])
        elif verb == "HGETALL":
            flat = next(following)
            results.append(dict(zip(flat[::2], flat[1::2], strict=True)))
        else:
            results.append(next(following))
    return results


def _parts(arguments: Sequence[bytes | str | int]) -> Iterator[Sequence[bytes | str | int]]:
    return (arguments[start : start + _MAX_ARGUMENTS] for start in range(0, len(arguments), _MAX_ARGUMENTS))


def _as_strings(arguments: Sequence[bytes | str | int]) -> list[str | msgspec.Raw]:
    """Redis's MessagePack reader has no binary type, and would round a large integer to a double."""
    return [
        str(each) if isinstance(each, (str, int)) else msgspec.Raw(_string_header(0xDB, len(each)) + each)
        for each in arguments
    ]
