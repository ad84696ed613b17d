"""Reads a document's values as the names, numbers and times that events hold. Each raises ValueError if it cannot."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from typing import Any
from uuid import UUID

import msgspec
import numpy as np

PART_NAMES = frozenset({"seconds", "nanos", "units"})  # the keys inside Protobuf's times and sums of money

_DIGITS = re.compile(r"\d{1,30}(\.\d+)?")
_EPOCH, _MILLISECOND = datetime.fromtimestamp(0, UTC), timedelta(milliseconds=1)
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}


def text(value: Any, what: str) -> str:
    """A name or an id. The number 7, however it is spelled, is the text "7"."""
    if type(value) in (str, int, UUID):
        return str(value)
    if type(value) in (float, Decimal) and abs(value) < 2**53 and value == int(value):
        return str(int(value))
    if type(value) is bytes:
        return value.hex()
    raise ValueError(f"{what} is missing" if value is None else f"{what} is neither text nor an exact whole number")


def joined(parts: list[str]) -> str:
    """One name from several. Colons inside the parts are escaped, so different lists never give one name."""
    name = ":".join(parts)
    if name.count(":") < len(parts) and "%" not in name:
        return name
    return ":".join(part.replace("%", "%25").replace(":", "%3A") for part in parts)


def feature(value: Any) -> str | None:
    """A context feature's value, or None for one that cannot serve as such."""
    if type(value) is str:
        return value if value.isascii() else value.encode(errors="replace").decode()
    if type(value) is bool:
        return "true" if value else "false"
    with suppress(ValueError):
        return text(value, "")
    return None


def number(value: Any, what: str) -> float:
    if type(value) is dict and value.keys() & {"units", "nanos"}:
        value = number(value.get("units", 0), what) + number(value.get("nanos", 0), what) / 1e9
    result: float = float(value) if type(value) is Decimal else converted(value, float, what)
    if not math.isfinite(result):
        raise ValueError(f"{what} is not a finite number")
    return result


def shortest_float(value: float) -> float:
    """The decimal that a 32-bit float stands for: 59.9, and not 59.900001526."""
    return float(str(np.float32(value)))


def epoch_millis(value: Any, what: str, units_per_second: int, zone: tzinfo | None) -> float:
    if type(value) is str and (digits := _DIGITS.fullmatch(value)):
        value = float(value) if digits[1] else int(value)
    if type(value) is int:
        return value * 1000 // units_per_second
    if type(value) is float:
        return round(value * 1000 / units_per_second, 3)
    if type(value) is dict and "seconds" in value:
        return number(value["seconds"], what) * 1000 + number(value.get("nanos", 0), what) // 10**6
    moment: datetime = value if type(value) is datetime else converted(value, datetime, what)
    if not moment.tzinfo:
        if not zone:
            raise ValueError(f"{what} has no time zone; set `timezone`, for example to UTC")
        moment = moment.replace(tzinfo=zone)
    return (moment - _EPOCH) // _MILLISECOND


def converted(value: Any, kind: Any, what: str) -> Any:
    try:
        return msgspec.convert(value, kind, strict=False)
    except ValueError as error:
        raise ValueError(f"{what} cannot be read: {error}") from None


def matcher(wanted: str | bool) -> Callable[[Any], bool]:
    """Whether a value is the one that a `when` asks for, however either of them spells a number, true or false."""
    spelling = str(wanted)
    meaning = _meaning(spelling)

    def matches(value: Any) -> bool:
        if type(value) is str:
            return value == spelling or (meaning is not None and matches(_meaning(value)))
        if type(value) in (float, Decimal):
            value = Decimal(str(value))
        if type(value) in (UUID, bytes):
            return text(value, "") == spelling
        return value is not None and value == meaning and (type(value) is bool) == (type(meaning) is bool)

    return matches


def _meaning(spelling: str) -> bool | Decimal | None:
    """The truth value or the number that a text spells in JSON. An id like 007 is neither."""
    if spelling in _BOOLEANS:
        return _BOOLEANS[spelling]
    with suppress(ValueError, ArithmeticError):
        msgspec.json.decode(spelling, type=float)
        return Decimal(spelling)
    return None
