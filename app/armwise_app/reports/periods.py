"""The days or hours that a report covers, in the reader's time zone."""

import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo, available_timezones

from armwise.config.validation import did_you_mean
from armwise.errors import ArmwiseError

Step = Literal["day", "hour"]

_OFFSET = re.compile(r"(?i)(?:UTC|GMT)?([+-])([01]?\d)(?::?([0-5]\d))?")
_DEFAULT_DAYS = 7
_EARLIEST = date(2000, 1, 1)
_LATEST = date(9999, 12, 29)  # the last day whose end every time zone can express


@dataclass(frozen=True)
class Periods:
    first: date
    last: date  # included
    zone: tzinfo
    step: Step

    @classmethod
    def parse(cls, first: str | None, last: str | None, zone: str | None, step: str) -> "Periods":
        """Without days, the last seven. Without a zone, UTC."""
        if step not in ("day", "hour"):
            raise ArmwiseError("by: write day or hour")
        tz = _zone((zone or "UTC").strip())
        today = datetime.now(tz).date()
        to = _day(last, "to") if last else today
        since = _day(first, "from") if first else min(to, today) - timedelta(_DEFAULT_DAYS - 1)
        if since > to:
            raise ArmwiseError(f"from: {since} is after the last day, {to}")
        return cls(since, to, tz, "day" if step == "day" else "hour")

    @property
    def start(self) -> int:
        return self._midnight(min(self.first, _LATEST))

    @property
    def end(self) -> int:
        return self._midnight(min(self.last, _LATEST) + timedelta(1))

    def around(self, hour: int) -> tuple[str, int, int]:
        """The label, start and end of the period that holds the hour which starts at this time."""
        local = datetime.fromtimestamp(hour // 1000, self.zone)
        if local.minute:
            raise ArmwiseError(
                f"timezone: {self.zone} is not a whole number of hours from UTC, and counts are kept by the hour; "
                "choose the nearest zone that is"
            )
        if self.step == "hour":  # with its offset, as the hour before the clocks go back comes twice
            return local.isoformat(timespec="minutes"), hour, hour + 3_600_000
        day = local.date()
        return day.isoformat(), self._midnight(day), self._midnight(day + timedelta(1))

    def _midnight(self, day: date) -> int:
        return int(datetime.combine(day, time(), self.zone).timestamp()) * 1000


def _day(text: str, field: str) -> date:
    try:
        day = date.fromisoformat(text.strip())
    except ValueError:
        raise ArmwiseError(f"{field}: {text[:40]!r} is not a day; write it like 2027-03-28") from None
    if day < _EARLIEST:
        raise ArmwiseError(f"{field}: {day} is not a day from the year {_EARLIEST.year} on")
    return day


def _zone(name: str) -> tzinfo:
    if offset := _OFFSET.fullmatch(name):
        sign, hours, minutes = offset.groups("0")
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    try:
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        advice = did_you_mean(name, available_timezones()) or "write one like Europe/Berlin, UTC or +02:00"
        raise ArmwiseError(f"timezone: there is no zone {name[:60]!r}; {advice}") from None
