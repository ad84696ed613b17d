"""A campaign's counts over time, as rows that add up.

A commit appends rows and a reader sums them, so neither has to rewrite anything. Rows are merged into stretches that
widen with age, which keeps a ledger's size logarithmic in the campaign's life and independent of its traffic. The
stretches nest, and depend only on a row's time and the campaign's clock: merging early, late or never gives a reader
the same result.

A row also keeps the mean and the variance of its events' times. Without them a burst of impressions, or a delay that
hardly varies, could be anywhere in its stretch.

A row is two little-endian 64-bit integers, a key and a count. From the top, a key holds 20 bits of arm, 3 bits of
kind, and 41 bits of its earliest event's time: milliseconds since the year 2000, or of delay. If any of its events are
later, two doubles follow: the sum of their milliseconds after that time, and minus the sum of the squares. The sign
tells these from a row, and quiet campaigns, whose rows are mostly single events, are spared them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armwise.arrays import Bools, Floats, Ints
from armwise.schema.limits import EARLIEST_TS

ARM_SHIFT, KIND_SHIFT = 44, 41
TIME_MASK = (1 << KIND_SHIFT) - 1
KIND_MASK = 7 << KIND_SHIFT

# A kind is SHOWN plus any of these flags, or else DELAY.
SHOWN, CLICKED, HOLDOUT, IMPORTED, DELAY = (kind << KIND_SHIFT for kind in (0, 1, 2, 4, 6))

_RESOLUTION_BITS = 3  # eight stretches to each doubling of age
_PAIR_BYTES = 16
_MOST_SQUARES = 2.0 ** (63 + 2 * KIND_SHIFT)


class Rows(NamedTuple):
    keys: Ints
    counts: Ints
    sums: Floats
    squares: Floats

    @classmethod
    def of(cls, keys: Ints, counts: Ints) -> "Rows":
        """Events at exactly their keys' times."""
        return cls(keys, counts, *np.zeros((2, len(keys))))

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, which: Bools | Ints) -> "Rows":
        return Rows._make(column[which] for column in self)

    def with_arms(self, arms: Ints) -> "Rows":
        return self._replace(keys=with_arm(self.keys, arms))

    def from_earlier(self, millis: Ints) -> "Rows":
        """The same events, under keys that are so much earlier."""
        by = millis.astype(np.float64)
        sums = self.sums + by * self.counts
        return Rows(self.keys - millis, self.counts, sums, self.squares + by * (self.sums + sums))


def arm_of(keys: Ints) -> Ints:
    return (keys >> ARM_SHIFT) & 0xFFFFF


def ts_of(keys: Ints) -> Ints:
    return (keys & TIME_MASK) + EARLIEST_TS


def with_arm(keys: Ints, arms: Ints) -> Ints:
    return keys & (KIND_MASK | TIME_MASK) | arms << ARM_SHIFT


def spread(keys: Ints, clocks: Ints) -> Ints:
    """For each key, the low bits that its stretch blurs, given its campaign's impression clock.

    A stretch is the widest aligned power of two that lies eight of its own widths or more behind the clock. Delays
    are measured from zero instead.
    """
    time = keys & TIME_MASK
    is_delay = keys & KIND_MASK == DELAY
    far, near = np.where(is_delay, time, clocks - EARLIEST_TS), np.where(is_delay, 0, time)
    wider = np.frexp(np.maximum(far - near, 0) >> _RESOLUTION_BITS)[1].astype(np.int64)
    level: Ints = wider - ((far >> wider) - (near >> wider) < 1 << _RESOLUTION_BITS)
    return np.left_shift(1, np.maximum(level, 0)) - 1


def merged(rows: Rows, clocks: Ints) -> Rows:
    """One row for each stretch, ordered by key. `clocks` has each row's impression clock."""
    stretches = rows.keys & ~spread(rows.keys, clocks)
    order = np.argsort(rows.keys, kind="stable")  # the quickest sort for runs that are in order
    rows, stretches = rows.take(order), stretches[order]
    is_first = np.ones(len(order), np.bool_)
    is_first[1:] = stretches[1:] != stretches[:-1]
    keys, stretch = rows.keys[is_first], is_first.cumsum() - 1
    rows = rows.from_earlier(rows.keys - keys[stretch])
    result = Rows.of(keys, np.zeros_like(keys))
    for total, column in zip(result[1:], rows[1:], strict=True):
        np.add.at(total, stretch, column)
    return result


def unpack(ledgers: Sequence[bytes | bytearray]) -> tuple[Rows, Ints]:
    """All the rows of some ledgers, and the index of the ledger that each came from."""
    sizes, ragged = np.divmod(np.fromiter(map(len, ledgers), np.int64), _PAIR_BYTES)
    if ragged.any():
        raise ValueError("a ledger ends in the middle of a row")
    cells, owners = np.frombuffer(b"".join(ledgers), "<i8"), np.repeat(np.arange(len(ledgers)), sizes)
    is_row = cells[1::2] >= 0
    rows, extras = Rows.of(cells[::2][is_row], cells[1::2][is_row]), np.flatnonzero(~is_row)
    sums, squares = cells.view("<f8")[2 * extras], -cells.view("<f8")[2 * extras + 1]
    follow_a_row = (extras > 0) & is_row[extras - 1] & (owners[extras - 1] == owners[extras])
    if not (follow_a_row & (sums > 0) & (sums <= squares) & (squares < _MOST_SQUARES)).all():
        raise ValueError("a ledger has a negative count or impossible times")
    theirs = extras - np.arange(1, len(extras) + 1)
    rows.sums[theirs], rows.squares[theirs] = sums, squares
    return rows, owners[is_row]


def pack(rows: Rows, owners: Ints) -> dict[int, bytes]:
    """The bytes of each owner's rows."""
    order = np.argsort(owners, kind="stable")
    owners, rows = owners[order], rows.take(order)
    has_extra = rows.sums > 0
    places = np.arange(len(order)) + has_extra.cumsum() - has_extra
    cells = np.empty((len(order) + np.count_nonzero(has_extra), 2), "<i8")
    cells[places, 0], cells[places, 1] = rows.keys, rows.counts
    cells.view("<f8")[places[has_extra] + 1] = np.column_stack([rows.sums[has_extra], -rows.squares[has_extra]])
    packed, firsts = cells.tobytes(), np.flatnonzero(np.diff(owners, prepend=-1))
    cuts = [*(places[firsts] * _PAIR_BYTES).tolist(), len(packed)]
    return {owner: packed[cuts[i] : cuts[i + 1]] for i, owner in enumerate(owners[firsts].tolist())}
