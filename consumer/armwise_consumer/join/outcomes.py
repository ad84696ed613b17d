"""Joins outcomes to their impressions. An outcome is a click, a conversion or a retraction.

The first outcome copies its impression into the clicked table, where it stays for `conversion_window`. An outcome only
sets a flag, there or on an order, and the counts follow from how the flags have changed. So the order in which outcomes
come does not matter, and a repeat changes nothing.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from armwise.arrays import Bools, Ints
from armwise.schema.events import Click, Conversion, Outcome
from armwise.schema.limits import MAX_ORDERS
from armwise.schema.rejected import Origin
from armwise.storage import cells, counts
from armwise.storage.counts import Measure
from armwise.storage.layout import Counters
from armwise_consumer.ingest.rejects import Reason, Rejects
from armwise_consumer.join import deadlines
from armwise_consumer.join.counts import CountWriter
from armwise_consumer.join.flags import DELAY_SHIFT, HAPPENED, IMPRESSION_RETRACTED, RETRACTED, count_changes
from armwise_consumer.join.observer import Observer
from armwise_consumer.join.open import Opened, OpenImpressions
from armwise_consumer.join.orders import OrderJoin, OrderResult
from armwise_consumer.join.registry import NO_CAMPAIGN, CampaignRegistry
from armwise_consumer.join.table import CELL, KEY, STATE, TS, ExpiringTable

_ABOUT_AN_ORDER = 0  # in place of a flag: the outcome sets one on an order, and none on the impression
_RETRACTION_FLAGS = {"click": RETRACTED, "impression": IMPRESSION_RETRACTED, "conversion": _ABOUT_AN_ORDER}


class Outcomes(NamedTuple):
    """In log order."""

    events: list[Outcome]
    key: Ints
    ts: Ints
    log_time: Ints
    campaign: Ints  # its row in the registry's columns
    source: Callable[[int], tuple[bytes, Origin]]  # each one's line, and where it was found

    def take(self, which: Ints) -> "Outcomes":
        places = which.tolist()
        columns = self.key[which], self.ts[which], self.log_time[which], self.campaign[which]
        return Outcomes([self.events[i] for i in places], *columns, lambda i: self.source(places[i]))


class OutcomeJoin:
    def __init__(
        self,
        counters: Counters,
        registry: CampaignRegistry,
        totals: CountWriter,
        rejects: Rejects,
        clicked: ExpiringTable,
        orders: ExpiringTable,
        observer: Observer,
    ) -> None:
        self._counters, self._registry, self._counts, self._rejects = counters, registry, totals, rejects
        self._clicked, self._orders, self._observer = clicked, OrderJoin(orders, totals, observer), observer

    def settle(self, outcomes: Outcomes, opened: Opened) -> Bools:
        """Count each outcome whose impression is known. Returns which have to wait for theirs."""
        slots, is_open = self._clicked.find(outcomes.key), opened.deadlines != 0
        impressions = np.where(is_open[:, None], opened.entries, self._clicked.entries(slots)[:, :STATE])
        found: Bools = is_open | (slots != 0)

        columns, flags = self._registry.columns, np.array([_flag(event) for event in outcomes.events], np.int64)
        delays = np.maximum(outcomes.ts - impressions[:, TS], 0)
        windows = np.where(
            flags == HAPPENED, *(w[outcomes.campaign] for w in (columns.window, columns.conversion_window))
        )
        for index in np.flatnonzero(found & (delays > windows)).tolist():
            self._reject_late(outcomes, index, int(delays[index]))

        if len(timely := np.flatnonzero(found & (delays <= windows))):
            parts = flags, delays, impressions, slots, opened.deadlines
            self._apply(outcomes.take(timely), *(part[timely] for part in parts))
        return ~found

    def expire(self, deadline: int, still_open: OpenImpressions) -> None:
        """Forget the clicked impressions that are due, unless they are still open or a raised setting covers them."""
        columns = self._registry.columns
        renewals = []
        for entries in self._clicked.expire(deadline):
            row = self._registry.rows_of(entries[:, CELL])
            lifetimes = (columns.lifetime[row] + columns.conversion_window[row]) * (row != NO_CAMPAIGN)
            open_until = still_open.find(entries[:, KEY].copy()).deadlines
            later = np.maximum(deadlines.renewed(entries[:, TS], lifetimes, deadline), open_until)
            renewals.append((entries[later > 0], later[later > 0]))
            self._clicked.add(*renewals[-1])
        self._orders.expire(deadline, renewals)

    def _apply(
        self, outcomes: Outcomes, flags: Ints, delays: Ints, impressions: Ints, slots: Ints, open_until: Ints
    ) -> None:
        """Every array has a row for each outcome."""
        _, firsts, impression_of = np.unique(outcomes.key, return_index=True, return_inverse=True)
        slots, row = slots[firsts], outcomes.campaign[firsts]
        stored = self._clicked.entries(slots)
        same = (stored[:, :STATE] == impressions[firsts]).all(axis=1)  # or its id was used again after it had closed
        before = np.where(same, stored[:, STATE], 0)

        # The first outcome to set each flag counts.
        counted = np.unique(impression_of << DELAY_SHIFT | flags, return_index=True)[1]
        counted = counted[flags[counted] & ~before[impression_of[counted]] != 0]
        clicks = counted[flags[counted] == HAPPENED]
        after = before.copy()
        np.add.at(after, impression_of[counted], flags[counted])
        after[impression_of[clicks]] |= delays[clicks] << DELAY_SHIFT
        entries = np.column_stack([impressions[firsts], after])

        columns, new = self._registry.columns, slots == 0
        spare = columns.conversion_window[row]
        until = deadlines.rounded_up(open_until[firsts] + spare, columns.lifetime[row] + spare)
        until = np.where(new, until, self._clicked.deadlines_of(slots))
        changed = ~new & (entries != stored).any(axis=1)
        self._clicked.update(slots[changed], entries[changed])
        self._clicked.add(entries[new], until[new])

        cell, ts, delay = entries[:, CELL], entries[:, TS], after >> DELAY_SHIFT
        net = count_changes(self._counts, before, after, lambda i: counts.clicks(cell[i], ts[i], delay[i]))
        self._observer.counted(Measure.CLICKS, entries, net, delay)
        if len(retracted := np.flatnonzero(after & ~before & IMPRESSION_RETRACTED)):
            self._counts.add(counts.impressions(cell[retracted], ts[retracted]).retracted())
            gone = np.full(len(retracted), -1)
            self._observer.counted(Measure.IMPRESSIONS, entries[retracted], gone, gone)
        self._counters.clicks += len(clicks)
        self._counters.retractions += len(counted) - len(clicks)
        self._counters.duplicate += int(np.count_nonzero(flags)) - len(counted)
        self._advance(Measure.CLICKS, outcomes, impressions, delays, clicks)

        about_orders = np.flatnonzero(flags == _ABOUT_AN_ORDER).tolist()
        if about_orders or len(retracted):
            changes = [(outcomes.events[i], impression_of.item(i), delays.item(i)) for i in about_orders]
            results = self._orders.apply(changes, entries, before, until)
            conversions = self._count_orders(outcomes, dict(zip(about_orders, results, strict=True)))
            self._advance(Measure.CONVERSIONS, outcomes, impressions, delays, conversions)

    def _count_orders(self, outcomes: Outcomes, results: dict[int, OrderResult]) -> Ints:
        """Returns the conversions that counted."""
        for index, result in results.items():
            if result == "too many":
                detail = f"an impression has at most {MAX_ORDERS:,} orders"
                self._counters.received -= 1  # rejecting it as invalid counts it again
                self._rejects.add(*outcomes.source(index), Reason.TOO_MANY_ORDERS, detail)
            else:
                setattr(self._counters, result, getattr(self._counters, result) + 1)
        return np.array([index for index, result in results.items() if result == "conversions"], np.int64)

    def _advance(self, measure: Measure, outcomes: Outcomes, impressions: Ints, delays: Ints, counted: Ints) -> None:
        """Move the click clock or the conversion clock on."""
        self._observer.arrived(measure, impressions[counted], delays[counted], outcomes.log_time[counted])
        columns, row = self._registry.columns, outcomes.campaign[counted]
        clock = columns.click_clock if measure == Measure.CLICKS else columns.conversion_clock
        present = cells.generation_of(impressions[counted, CELL]) == columns.generation[row]
        at = np.minimum(impressions[counted, TS] + delays[counted], outcomes.log_time[counted])
        np.maximum.at(clock, row, at * present)
        self._registry.new_summaries.update(self._registry.at(row))

    def _reject_late(self, outcomes: Outcomes, index: int, delay: int) -> None:
        match event := outcomes.events[index]:
            case Click():
                reason = Reason.PAST_WINDOW_WITHOUT_TS if event.ts is None else Reason.PAST_WINDOW
            case Conversion():
                reason = Reason.LATE_CONVERSION
            case _:
                reason = Reason.LATE_RETRACTION
        self._rejects.add(*outcomes.source(index), reason, f"it is {delay / 1000:,.1f} s after its impression")
        self._registry.note_rejected(event.campaign)


def _flag(event: Outcome) -> int:
    if isinstance(event, Click):
        return HAPPENED
    return _ABOUT_AN_ORDER if isinstance(event, Conversion) else _RETRACTION_FLAGS[event.of]
