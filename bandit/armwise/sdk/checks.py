"""Refuses, at the call, what the consumer would reject later."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from numbers import Integral, Real
from typing import get_args

import numpy as np

from armwise.arrays import Ints
from armwise.errors import ArmwiseError
from armwise.policies.rules import LEAST_BID
from armwise.schema.events import Retractable, Retraction, now_ms
from armwise.schema.limits import EARLIEST_TS, MAX_ID_LENGTH, MAX_NAME_LENGTH, MAX_SKEW_MS, MAX_VALUE

Time = int | float | datetime  # epoch milliseconds, or a datetime with a time zone
Money = float | Decimal
Bids = Mapping[str, float]  # once they are checked


def checked_name(value: object, what: str, longest: int = MAX_NAME_LENGTH) -> str:
    """`value` as a plain string, which NumPy's strings and enum members are not."""
    if type(value) is str and value.isascii() and 0 < len(value) <= longest:
        return value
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


def checked_count(count: object, what: str, most: int) -> int:
    if not isinstance(count, int | Integral) or not 0 <= int(count) <= most:
        raise ArmwiseError(f"{what} must be a whole number from 0 to {most:,}")
    return int(count)


def checked_order(order: object) -> str | None:
    if isinstance(order, int | Integral) and not isinstance(order, bool) and int(order).bit_length() < MAX_ID_LENGTH:
        return str(int(order))
    return None if order is None else checked_name(order, "order", MAX_ID_LENGTH)


def checked_retraction(campaign: object, id: object, of: Retractable, order: object) -> Retraction:
    if not isinstance(of, str) or of not in get_args(Retractable):
        raise ArmwiseError("of must be 'click', 'conversion' or 'impression'")
    if order is not None and of != "conversion":
        raise ArmwiseError(f"order names a conversion, so it does not go with of={of!r}")
    return Retraction(checked_name(campaign, "campaign"), checked_id(id), of, None, checked_order(order))


def checked_money(amount: object, what: str) -> float:
    if isinstance(amount, bool) or not isinstance(amount, int | float | Decimal | Real):
        raise ArmwiseError(f"{what} must be a number, not {type(amount).__name__}")
    if (isinstance(amount, Decimal) and amount.is_nan()) or amount < 0 or not amount <= MAX_VALUE:
        raise ArmwiseError(f"{what} must be a number from 0 to {MAX_VALUE:,}")
    return float(amount)


def checked_bids(bids: Mapping[str, Money]) -> Bids:
    """With each bid a float of at least LEAST_BID."""
    if type(bids) is not dict and not isinstance(bids, Mapping):
        raise ArmwiseError(f"bids must be a dict of arms and what each pays, not {type(bids).__name__}")
    amounts = bids.values()
    # Most bids need no change, and this finds that out quickly. A NaN makes the sum a NaN.
    if set(map(type, amounts)) == {float} and min(amounts) >= LEAST_BID and sum(amounts) <= MAX_VALUE:
        return bids  # type: ignore[return-value]
    return {arm: max(checked_money(bid, f"bids: the bid for {arm!r:.100}"), LEAST_BID) for arm, bid in bids.items()}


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


def checked_times(ts: Time | Sequence[Time] | Ints | None, count: int) -> list[int]:
    """A time for each of `count` decisions, from one for all or one for each."""
    if isinstance(ts, str) or not isinstance(ts, Sequence | np.ndarray):
        return [checked_time(ts)] * count
    times = ts.tolist() if isinstance(ts, np.ndarray) else list(ts)
    if not isinstance(times, list) or len(times) != count:
        raise ArmwiseError(f"ts must be one time, or {count:,} times, one for each decision")
    if set(map(type, times)) != {int}:
        return [checked_time(time) for time in times]
    checked_time(min(times))
    checked_time(max(times))
    return times
