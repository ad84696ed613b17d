"""Each impression's orders. Conversions are few beside impressions, so they are applied one at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from xxhash import xxh3_64_intdigest

from armwise.arrays import Ints
from armwise.schema import limits
from armwise.schema.events import Conversion, Outcome, Retraction, millionths
from armwise.storage import counts
from armwise.storage.counts import Measure
from armwise_consumer.join.counts import CountWriter
from armwise_consumer.join.flags import DELAY_SHIFT, HAPPENED, IMPRESSION_RETRACTED, RETRACTED, count_changes
from armwise_consumer.join.observer import Observer
from armwise_consumer.join.registry import signed
from armwise_consumer.join.table import CELL, KEY, STATE, TS, ExpiringTable

OrderResult = Literal["conversions", "retractions", "duplicate", "too many"]

_NO_VALUE = -1


@dataclass(slots=True)
class _Order:
    """An entry of the table is its impression's `orders_key`, and then `name`, `value` and `state`."""

    impression: int  # its index among those that are being settled
    name: int  # a fingerprint
    value: int = _NO_VALUE
    state: int = 0
    stored_state: int = 0
    slot: int = 0


def orders_key(key: Ints, ts: Ints, cell: Ints) -> Ints:
    """The key that an impression's orders share. It differs for a later impression with the same id."""
    return key ^ (ts * 0x2545F4914F6CDD1D + cell) * 0x5851F42D4C957F2D


class OrderJoin:
    def __init__(self, table: ExpiringTable, totals: CountWriter, observer: Observer) -> None:
        self._table, self._counts, self._observer = table, totals, observer

    def apply(
        self, changes: Sequence[tuple[Outcome, int, int]], impressions: Ints, before: Ints, deadlines: Ints
    ) -> list[OrderResult]:
        """Apply conversions and their retractions, each with its impression's index and its delay.

        `impressions` are entries of the clicked table, and `before` their last states. One that has been retracted
        since takes its orders with it.
        """
        retracted = np.flatnonzero(impressions[:, STATE] & ~before & IMPRESSION_RETRACTED).tolist()
        keys = _keys_of(impressions)
        orders = self._load(keys, sorted({*retracted, *(impression for _, impression, _ in changes)}))
        results = [_change(orders[impression], event, impression, delay) for event, impression, delay in changes]

        flat = [
            (o.impression, o.name, o.value, o.state, o.stored_state, o.slot)
            for some in orders.values()
            for o in some.values()
        ]
        impression, name, value, state, stored_state, slot = np.array(flat, np.int64).reshape(-1, 6).T
        entries = np.column_stack([keys[impression], name, value, state])
        new, changed = slot == 0, (slot != 0) & (state != stored_state)
        self._table.update(slot[changed], entries[changed])
        self._table.add(entries[new], deadlines[impression[new]])

        cell, ts, delay = impressions[impression, CELL], impressions[impression, TS], state >> DELAY_SHIFT
        net = count_changes(
            self._counts,
            stored_state | before[impression] & IMPRESSION_RETRACTED,
            state | impressions[impression, STATE] & IMPRESSION_RETRACTED,
            lambda i: counts.conversions(cell[i], ts[i], delay[i], value[i]),
        )
        self._observer.counted(Measure.CONVERSIONS, impressions[impression], net, value)
        return results

    def expire(self, deadline: int, renewals: Sequence[tuple[Ints, Ints]]) -> None:
        """Orders last as long as their impression. `renewals` are the impressions that stay, and their deadlines."""
        later: dict[int, int] = {}
        for impressions, deadlines in renewals:
            later.update(zip(_keys_of(impressions).tolist(), deadlines.tolist(), strict=True))
        for entries in self._table.expire(deadline):
            if later:
                deadlines = np.array([later.get(key, 0) for key in entries[:, KEY].tolist()])
                self._table.add(entries[deadlines > 0], deadlines[deadlines > 0])

    def _load(self, keys: Ints, wanted: list[int]) -> dict[int, dict[int, _Order]]:
        """Each wanted impression's orders, by name."""
        orders: dict[int, dict[int, _Order]] = {impression: {} for impression in wanted}
        which, slots = self._table.find_all(keys[wanted])
        found = zip(which.tolist(), slots.tolist(), self._table.entries(slots).tolist(), strict=True)
        for index, slot, (_, name, value, state) in found:
            orders[wanted[index]][name] = _Order(wanted[index], name, value, state, state, slot)
        return orders


def _keys_of(impressions: Ints) -> Ints:
    return orders_key(impressions[:, KEY], impressions[:, TS], impressions[:, CELL])


def _change(orders: dict[int, _Order], event: Outcome, impression: int, delay: int) -> OrderResult:
    assert isinstance(event, Conversion | Retraction)
    name = signed(xxh3_64_intdigest(b"" if event.order is None else str(event.order).encode()))
    if name not in orders and len(orders) >= limits.MAX_ORDERS:
        return "too many"
    order = orders.setdefault(name, _Order(impression, name))
    if order.state & (HAPPENED if isinstance(event, Conversion) else RETRACTED):
        return "duplicate"
    if isinstance(event, Retraction):
        order.state |= RETRACTED
        return "retractions"
    order.state |= HAPPENED | delay << DELAY_SHIFT
    order.value = _NO_VALUE if event.value is None else millionths(event.value)
    return "conversions"
