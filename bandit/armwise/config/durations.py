"""Durations as people write them: `90s`, `1h30m`, `7d`, or a number of seconds."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, PlainSerializer

_UNITS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_SPELLINGS = {"day": "d", "hour": "h", "hr": "h", "minute": "m", "min": "m", "second": "s", "sec": "s"}
_TERM = re.compile(r"(\d{1,12}(?:\.\d{1,12})?) *(?:(ms|[dhms])|(day|hour|hr|minute|min|second|sec)s?)(?![a-z]) *")
_SECONDS = re.compile(r"\d{1,12}(?:\.\d+)?")
_LONGEST = timedelta(days=3650)


def millis(duration: timedelta) -> int:
    """The duration in whole milliseconds, the unit of every time in armwise."""
    return duration // timedelta(milliseconds=1)


def parse_duration(value: object) -> timedelta:
    """Read a duration, or raise ValueError."""
    text = str(value.total_seconds() if isinstance(value, timedelta) else value).strip().lower()
    if re.search(r"\d *M\b", str(value)):
        raise ValueError(f"{str(value)[:40]!r} could be months or minutes; write it like 30d or 15m")
    if _SECONDS.fullmatch(text):
        total = float(text) * 1000
    elif text and not _TERM.sub("", text):
        total = sum(float(number) * _UNITS[unit or _SPELLINGS[word]] for number, unit, word in _TERM.findall(text))
    else:
        raise ValueError(f"{text[:40]!r} is not a duration; write it like 90s, 15m, 1h or 7d")
    if total > millis(_LONGEST):
        raise ValueError(f"{text[:40]!r} is longer than the limit of {_LONGEST.days}d")
    return timedelta(milliseconds=round(total))


def format_duration(duration: timedelta) -> str:
    """The shortest exact spelling that `parse_duration` reads back, such as `1h30m`."""
    left, text = millis(duration), ""
    for unit, size in _UNITS.items():
        count, left = divmod(left, size)
        text += f"{count}{unit}" if count else ""
    return text or "0s"


def _not_zero(duration: timedelta) -> timedelta:
    if not duration:
        raise ValueError("it must be longer than 0s")
    return duration


Duration = Annotated[timedelta, BeforeValidator(parse_duration), PlainSerializer(format_duration, when_used="json")]
Period = Annotated[Duration, AfterValidator(_not_zero)]
