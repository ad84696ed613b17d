"""Reads the fields that say where an impression was shown. Whatever they hold, the impression counts."""

from typing import Any

import msgspec
from xxhash import xxh32_intdigest

from armwise.schema.events import UNREADABLE, encode
from armwise.schema.limits import MAX_POSITION

MISSING = ""  # the value of a feature that was not given

_read_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_read_value = msgspec.json.Decoder(str | int).decode
_read_whole_number = msgspec.json.Decoder(int).decode
_read_names = msgspec.json.Decoder(frozenset[str]).decode


def feature_value(value: Any) -> str:
    """Text as it is, a whole number as its digits, and anything else as missing."""
    return str(value) if isinstance(value, str | int) and not isinstance(value, bool) else MISSING


def read_values(context: bytes, features: tuple[str, ...]) -> list[str]:
    """The value of each feature."""
    fields = read_or(_read_fields, context, {}) if context and features else {}
    return [feature_value(read_or(_read_value, fields[name], None)) if name in fields else MISSING for name in features]


def read_position(position: bytes) -> int:
    """The slot. It is the first unless a whole number says otherwise."""
    return clip_position(read_or(_read_whole_number, position, 1)) if position else 1


def clip_position(position: int) -> int:
    return min(max(position, 1), MAX_POSITION)


def read_eligible_set(eligible: bytes) -> int:
    """A number that stands for the set of eligible arms, in whatever order they are listed. It is 0 for no list."""
    arms = read_or(_read_names, eligible, None) if eligible else None
    return xxh32_intdigest(encode(sorted(arms))) >> 2 | 1 << 30 if arms else 0


def read_or(read: Any, text: bytes | msgspec.Raw, default: Any) -> Any:
    try:
        return read(text)
    except UNREADABLE:
        return default
