"""Time buckets that widen with age, so that a campaign's counts stay small however much traffic it has.

Buckets nest, and depend only on a time and the campaign's clock. So counts give the same result whether they are merged
early, late or never. Each function returns the first millisecond of each time's bucket, and that of the next.
"""

import numpy as np

from armwise.arrays import Bools, Ints

HOUR = 3_600_000

# Time is cut into ticks of 1/4096 of an hour, or 0.88 s. A bucket is a power of two of ticks, so none under an hour
# crosses into the next hour.
_HOUR_LEVEL = 12
_TICKS, _MILLIS = 32, 28_125  # so many ticks take so many milliseconds

_FINE_BITS, _COARSE_BITS = 3, 1  # eight buckets, or two, to each doubling of age
_HOURLY_BLOCK = 128 * HOUR


def tick_of(times: Ints) -> Ints:
    return times * _TICKS // _MILLIS


def start_of(ticks: Ints) -> Ints:
    return -(-ticks * _MILLIS // _TICKS)


def time_buckets(times: Ints, clocks: Ints, fine: Bools) -> tuple[Ints, Ints]:
    """A fine bucket is at most an eighth of its age and an hour. A coarse one is an hour, or up to half of its age."""
    ticks = tick_of(times)
    level = width_level(ticks, tick_of(clocks), np.where(fine, _FINE_BITS, _COARSE_BITS))
    level = np.where(fine, np.minimum(level, _HOUR_LEVEL), np.maximum(level, _HOUR_LEVEL))
    first = ticks >> level
    return start_of(first << level), start_of(first + 1 << level)


def fine_start(times: Ints, clocks: Ints | int) -> Ints:
    """Quicker than `time_buckets`, for the start of a bucket that is the fine one or lies within it."""
    ticks = tick_of(times)
    level = np.frexp((clocks * _TICKS // _MILLIS - ticks).clip(1 << _FINE_BITS, 1 << _FINE_BITS + _HOUR_LEVEL))[1]
    return start_of(ticks & -1 << level - (_FINE_BITS + 1))


def size_buckets(sizes: Ints) -> tuple[Ints, Ints]:
    """For delays and order values: single units up to 16, and then eight buckets to each doubling."""
    level = width_level(np.zeros_like(sizes), sizes, _FINE_BITS)
    first = sizes >> level
    return first << level, first + 1 << level


def hourly_from(clocks: Ints) -> Ints:
    """Learning reads fine buckets from this time on, which is 11 to 16 days back. No coarse bucket crosses it."""
    return (clocks // _HOURLY_BLOCK - 2) * _HOURLY_BLOCK


def width_level(near: Ints, far: Ints, bits: Ints | int) -> Ints:
    """The log of the widest aligned power of two that puts 2^bits of its own widths, or more, between two points."""
    wider = np.frexp(np.maximum(far - near, 0) >> bits)[1].astype(np.int64)
    level: Ints = np.maximum(wider - ((far >> wider) - (near >> wider) < 1 << bits), 0)
    return level
