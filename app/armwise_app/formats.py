"""Numbers as text. Rates and shares are rounded so that a column of them lines up."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime

_LISTED = 8


def rate(value: float) -> str:
    """A click rate to three significant digits, since real ones run from 0.01% to 30%."""
    percent = value * 100
    return f"{percent:.{1 if percent >= 10 else 2 if percent >= 1 or percent == 0 else 3 if percent >= 0.1 else 4}f}%"


def raw_rate(clicks: int, impressions: int) -> str:
    return rate(clicks / impressions) if impressions else "-"


def share(value: float) -> str:
    """A share or a probability. What is merely close to none or all is not rounded to it."""
    return "<0.1%" if 0 < value < 0.001 else ">99.9%" if 0.999 < value < 1 else f"{value:.1%}"


def chance(value: float) -> str:
    """A chance that was worked out from data, and so is never quite 0 or 1."""
    return share(min(max(value, 1e-9), 1 - 1e-9))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def money(value: float) -> str:
    """An amount in the campaign's own currency. A small one, such as an impression's worth, keeps three digits."""
    return f"{value:,.2f}" if value >= 1 or value <= 0 else f"{value:.{min(2 - math.floor(math.log10(value)), 8)}f}"


def listed(names: Sequence[str]) -> str:
    """The first few names, and how many more there are."""
    return ", ".join(names[:_LISTED]) + (f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else "")


def moment(ts: int) -> str:
    return datetime.fromtimestamp(ts / 1000, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
