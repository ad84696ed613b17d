"""Refuses, at the call, what the consumer would reject later."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from numbers import Real

import numpy as np

from armwise.arrays import Ints
from armwise.errors import ArmwiseError
from armwise.schema.events import now_ms
from armwise.schema.limits import EARLIEST_TS, MAX_ID_LENGTH, MAX_NAME_LENGTH, MAX_SKEW_MS

Time = int | float | datetime  # epoch milliseconds, or a datetime with a time zone


def checked_name(value: object, what: str, longest: int = MAX_NAME_LENGTH) -> str:
    """`value` as a plain string, which NumPy's strings and enum members are not."""
    if not isinstance(value, str):
        raise ArmwiseError(f"{what} must be a string, not {type(value).__name__}")
    if not 0 < len(value) <= longest:
        raise ArmwiseError(f"{what} must have 1 to {longest:,} characters, not {len(value):,}")
    try:
        return value.encode().decode()
    except UnicodeEncodeError:
        raise ArmwiseError(f"{what} {value[:40]!a} is not valid Unicode") from None


def checked_id(value: object) -> str:
    return checked_name(value, "id", MAX_ID_LENGTH)


def checked_list(values: object, what: str) -> list[object]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise ArmwiseError(f"{what} must be a list of strings, not {type(values).__name__}")
    return list(values)


def checked_set(eligible: Iterable[str]) -> frozenset[str]:
    try:
        if not isinstance(eligible, str):
            return frozenset(eligible)
    except TypeError:
        pass
    raise ArmwiseError("eligible must be a list of arms, each a string")


def checked_ids(values: object, count: int) -> list[str]:
    ids = [checked_id(value) for value in checked_list(values, "ids")]
    if len(ids) != count or len(set(ids)) != count:
        raise ArmwiseError(f"ids must be {count:,} different ids, one for each decision")
    return ids


def checked_time(ts: object) -> int:
    """`ts` in whole epoch milliseconds, or the present if it is None."""
    now = now_ms()
    if ts is None:
        return now
    if isinstance(ts, datetime):
        if ts.utcoffset() is None:
            raise ArmwiseError("ts has no time zone; give it one, as datetime.now(UTC) does")
        millis: float = round(ts.replace(microsecond=0).timestamp()) * 1000 + ts.microsecond // 1000
    elif isinstance(ts, int | float):
        millis = ts
    elif isinstance(ts, Real):
        millis = float(ts)
    else:
        raise ArmwiseError(f"ts must be epoch milliseconds or a datetime, not {type(ts).__name__}")
    if millis > now + MAX_SKEW_MS:
        raise ArmwiseError(f"ts is over {MAX_SKEW_MS // 60_000} minutes in the future; give it in epoch milliseconds")
    if not millis >= EARLIEST_TS:
        raise ArmwiseError("ts is not a time after the year 2000; give it in epoch milliseconds, not seconds")
    return int(millis)


def checked_times(ts: Time | Sequence[Time] | Ints | None, count: int) -> int | list[int]:
    """One time for all of `count` decisions, or one for each."""
    if isinstance(ts, str) or not isinstance(ts, Sequence | np.ndarray):
        return checked_time(ts)
    times = ts.tolist() if isinstance(ts, np.ndarray) else list(ts)
    if not isinstance(times, list) or len(times) != count:
        raise ArmwiseError(f"ts must be one time, or {count:,} times, one for each decision")
    if set(map(type, times)) != {int}:
        return [checked_time(time) for time in times]
    checked_time(min(times))
    checked_time(max(times))
    return times
