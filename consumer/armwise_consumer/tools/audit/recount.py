"""The counting rules again, one event at a time in plain dicts. It shares no code with the join that it checks."""

import math
from collections import Counter, defaultdict
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from armwise.config.durations import millis
from armwise.schema import limits
from armwise.schema.events import (
    BridgeReport,
    Click,
    Conversion,
    Event,
    Forwarded,
    Impression,
    Line,
    Outcome,
    Retraction,
    Tick,
    Timestamp,
    millionths,
)
from armwise.storage import cells
from armwise.storage.counts import Measure
from armwise.storage.layout import Bridged, Counters
from armwise.storage.log import Records, home_of
from armwise_consumer.tools.audit.campaigns import Campaigns, Cell, Generation, Invalid
from armwise_consumer.tools.audit.lines import LineReader, Place, Places
from armwise_consumer.tools.audit.table import SpillingTable, TableEntry

_EPOCH = datetime.fromtimestamp(0, UTC)


class OpenImpression(TableEntry):
    ts: int
    cell: Cell


class ClickOrOrder(Struct, gc=False):
    """A click or an order. Its retraction may come before it."""

    happened: bool = False
    retracted: bool = False
    delay: int = 0
    value: int | None = None  # in millionths

    @property
    def counts(self) -> bool:
        return self.happened and not self.retracted


class ClickedImpression(TableEntry):
    """An impression that has had a click, a conversion or a retraction."""

    ts: int
    cell: Cell
    click: ClickOrOrder
    retracted: bool = False


class ImpressionOrders(TableEntry):
    """Those of one impression."""

    by_name: dict[str, ClickOrOrder]  # by the hash of the order, in hexadecimal


class EarlyEvent(Struct, gc=False):
    event: Outcome
    ts: int
    log_time: int
    deadline: int


class Waiting(TableEntry):
    """The events that wait for one impression. The deadline is the earliest of theirs."""

    events: list[EarlyEvent]


class Recount:
    """One partition."""

    def __init__(self, partition: int, homes: int, topic_id: str) -> None:
        self.partition = partition
        self.homes = homes
        self.lines = LineReader(topic_id)
        self.log_time = 0
        self.events = Counters()
        self.conflicts = 0
        self.bridged = Bridged()
        self.campaigns = Campaigns()
        self.open, self.clicked, self.waiting = (
            SpillingTable(OpenImpression),
            SpillingTable(ClickedImpression),
            SpillingTable(Waiting),
        )
        self.orders = SpillingTable(ImpressionOrders)  # by `_orders_key`, where the others are by fingerprint
        self.tables: list[SpillingTable[Any]] = [self.open, self.clicked, self.orders, self.waiting]
        self.order_count = 0
        self.waiting_by_campaign: Counter[str] = Counter()
        self.strays: dict[int, Places] = defaultdict(Places)  # lines that belong elsewhere, by their home

    def read(self, records: Records) -> None:
        for value, offset, stamp in zip(records.values, records.offsets.tolist(), records.stamps.tolist(), strict=True):
            self.log_time = max(self.log_time, stamp)
            while (deadline := min([table.next_deadline for table in self.tables])) <= self.log_time:
                self._expire(deadline)
            for line, number, first_stamp in self.lines.of(value, stamp):
                try:
                    self._route(line, (offset, number), first_stamp)
                except Invalid:
                    self.events.received += 1
                    self.events.invalid += 1

    def wait(self, key: int, event: EarlyEvent) -> None:
        waiting = self.waiting.get(key) or Waiting(event.deadline, [])
        waiting.events.append(event)
        waiting.deadline = min(waiting.deadline, event.deadline)
        self.waiting.put(key, waiting)
        self.waiting_by_campaign[event.event.campaign] += 1

    def close(self) -> None:
        for table in self.tables:
            table.close()

    def _route(self, line: Line | None, place: Place, stamp: int) -> None:
        if line is None or isinstance(line, Forwarded):
            raise Invalid
        if isinstance(line, Tick):
            return
        if isinstance(line, BridgeReport):
            self.bridged.mapped += line.mapped
            self.bridged.skipped += line.skipped
            self.bridged.rejected += line.rejected
            return
        ts = _resolve(line.ts, stamp) if isinstance(line, Event) else stamp
        if (home := home_of(line.campaign, self.homes)) != self.partition:
            self.strays[home].append(place)
        elif isinstance(line, Impression):
            self._impression(line, ts)
        elif isinstance(line, Outcome):
            self._outcome(line, ts)
        else:
            self.campaigns.apply(line, self.log_time)

    def _impression(self, event: Impression, ts: int) -> None:
        cell, key = self.campaigns.cell_of(event, self.log_time), fingerprint(event)
        campaign = self.campaigns.by_number.get(cell.generation)
        self.events.received += 1
        if earlier := self.open.get(key):
            self.events.duplicate += 1
            if campaign and earlier.cell.generation == cell.generation and earlier.cell.arm != cell.arm:
                self.conflicts += 1
                campaign.conflicts += 1
            return
        if campaign and ts <= campaign.expired_watermark and bytes(event.backfill) != b"true":
            self.events.late += 1
            return

        self.events.impressions += 1
        self.open.put(key, OpenImpression(self._deadline(event, ts), ts, cell))
        if campaign:
            campaign.first = min(campaign.first or ts, ts)
            campaign.impression_clock = max(campaign.impression_clock, min(ts, self.log_time))
            campaign.counts.clock = max(campaign.counts.clock, campaign.impression_clock)
            campaign.counts.add_timed(*cell[1:], Measure.IMPRESSIONS, ts, 1)
        for waiting in self._stop_waiting(self.waiting.pop(key)):
            self.events.waiting -= 1
            self._settle(key, waiting.event, waiting.ts, waiting.log_time)

    def _outcome(self, event: Outcome, ts: int) -> None:
        self.events.received += 1
        key = fingerprint(event)
        if self.open.get(key) or self.clicked.get(key):
            self._settle(key, event, ts, self.log_time)
        elif (
            self.events.waiting >= limits.MAX_PARTITION_WAITING
            or self.waiting_by_campaign[event.campaign] >= limits.MAX_WAITING
        ):
            self.events.unmatched += 1
        else:
            self.events.waiting += 1
            self.wait(key, EarlyEvent(event, ts, self.log_time, self._deadline(event, ts)))

    def _stop_waiting(self, waiting: Waiting | None) -> list[EarlyEvent]:
        if not waiting:
            return []
        name = waiting.events[0].event.campaign
        self.waiting_by_campaign[name] -= len(waiting.events)
        if not self.waiting_by_campaign[name]:
            del self.waiting_by_campaign[name]
        return waiting.events

    def _settle(self, key: int, event: Outcome, ts: int, log_time: int) -> None:
        """Join an outcome to its impression. `log_time` is when the outcome came."""
        entry, timings = self.clicked.get(key), self.campaigns.timings(event.campaign)
        impression = self.open.get(key) or entry
        assert impression
        delay = max(ts - impression.ts, 0)
        if delay > (timings.window if isinstance(event, Click) else timings.conversion_window):
            self.events.late += 1
            return

        if not entry or (entry.ts, entry.cell) != (impression.ts, impression.cell):  # an id may be used again
            span = timings.life + timings.conversion_window
            deadline = entry.deadline if entry else _round_up(impression.deadline + timings.conversion_window, span)
            self.clicked.put(key, entry := ClickedImpression(deadline, impression.ts, impression.cell, ClickOrOrder()))

        if isinstance(event, Retraction) and event.of == "impression":
            self._retract_impression(key, entry)
        elif (action := self._action_of(event, key, entry)) is None:
            self.events.invalid += 1
        elif isinstance(event, Retraction):
            self._retract_action(entry, action)
        else:
            self._count_action(entry, action, event, delay, log_time)

    def _action_of(self, event: Outcome, key: int, entry: ClickedImpression) -> ClickOrOrder | None:
        """The click or the order that an event is about. None for one order too many."""
        if isinstance(event, Click) or (isinstance(event, Retraction) and event.of == "click"):
            return entry.click
        if not (orders := self.orders.get(_orders_key(key, entry))):
            self.orders.put(_orders_key(key, entry), orders := ImpressionOrders(entry.deadline, {}))
        name = xxh3_64_hexdigest(b"" if event.order is None else str(event.order).encode())
        if name not in orders.by_name and len(orders.by_name) >= limits.MAX_ORDERS:
            return None
        self.order_count += name not in orders.by_name
        return orders.by_name.setdefault(name, ClickOrOrder())

    def _count_action(
        self, entry: ClickedImpression, action: ClickOrOrder, event: Click | Conversion, delay: int, log_time: int
    ) -> None:
        if action.happened:
            self.events.duplicate += 1
            return
        action.happened, action.delay = True, delay
        campaign, clock = self.campaigns.by_number.get(entry.cell.generation), min(entry.ts + delay, log_time)
        if isinstance(event, Click):
            self.events.clicks += 1
            if campaign:
                campaign.click_clock = max(campaign.click_clock, clock)
        else:
            self.events.conversions += 1
            action.value = None if event.value is None else millionths(event.value)
            if campaign:
                campaign.conversion_clock = max(campaign.conversion_clock, clock)
        if action.counts and not entry.retracted:
            self._add_action(entry, action, 1)

    def _retract_action(self, entry: ClickedImpression, action: ClickOrOrder) -> None:
        if action.retracted:
            self.events.duplicate += 1
            return
        self.events.retractions += 1
        if action.counts and not entry.retracted:
            self._add_action(entry, action, -1)
        action.retracted = True

    def _retract_impression(self, key: int, entry: ClickedImpression) -> None:
        if entry.retracted:
            self.events.duplicate += 1
            return
        self.events.retractions += 1
        entry.retracted = True
        if campaign := self._taught_by(entry.cell):
            campaign.counts.add_timed(*entry.cell[1:], Measure.IMPRESSIONS, entry.ts, -1)
        orders = self.orders.get(_orders_key(key, entry))
        for action in (entry.click, *(orders.by_name.values() if orders else ())):
            if action.counts:
                self._add_action(entry, action, -1)

    def _add_action(self, entry: ClickedImpression, action: ClickOrOrder, sign: int) -> None:
        if not (campaign := self._taught_by(entry.cell)):
            return
        counts, (_, arm, context, source) = campaign.counts, entry.cell
        if action is entry.click:
            counts.add_timed(arm, context, source, Measure.CLICKS, entry.ts, sign)
            counts.add_sized(arm, source, Measure.CLICK_DELAYS, action.delay, sign)
            return
        value = sign * (action.value or 0)
        counts.add_timed(arm, context, source, Measure.CONVERSIONS, entry.ts, sign, value)
        counts.add_sized(arm, source, Measure.CONVERSION_DELAYS, action.delay, sign, value)
        if action.value is not None:
            counts.add_sized(arm, source, Measure.ORDER_VALUES, action.value, sign, value)

    def _taught_by(self, cell: Cell) -> Generation | None:
        """The cell's campaign, unless it has since been reset or deleted, or the arm removed."""
        campaign = self.campaigns.by_number.get(cell.generation)
        return campaign if campaign and (cell.arm == cells.NO_ARM or cell.arm in campaign.arm_names) else None

    def _deadline(self, event: Event, ts: int) -> int:
        life = self.campaigns.timings(event.campaign).life
        return _round_up(max(self.log_time, ts) + life, life)

    def _expire(self, deadline: int) -> None:
        for key, impression in self.open.expire(deadline):
            self._renew_or_close(key, impression)
        for key, entry in self.clicked.expire(deadline):
            self._renew_or_forget(key, entry)
        for _, orders in self.orders.expire(deadline):  # those of an impression that stays were renewed with it
            self.order_count -= len(orders.by_name)
        for key, waiting in self.waiting.expire(deadline):
            for event in self._stop_waiting(waiting):
                self._wait_or_give_up(key, event, deadline)

    def _renew_or_close(self, key: int, impression: OpenImpression) -> None:
        if not (campaign := self.campaigns.by_number.get(impression.cell.generation)):
            return
        if (end := impression.ts + campaign.timings.life) > impression.deadline:
            impression.deadline = _round_up(end, campaign.timings.life)
            self.open.put(key, impression)
        else:
            campaign.expired_watermark = max(campaign.expired_watermark, impression.ts)

    def _renew_or_forget(self, key: int, entry: ClickedImpression) -> None:
        renewed = still_open.deadline if (still_open := self.open.get(key)) else 0
        if campaign := self.campaigns.by_number.get(entry.cell.generation):
            span = campaign.timings.life + campaign.timings.conversion_window
            if entry.ts + span > entry.deadline:
                renewed = max(renewed, _round_up(entry.ts + span, span))
        if renewed:
            entry.deadline = renewed
            self.clicked.put(key, entry)
            if orders := self.orders.get(_orders_key(key, entry)):
                orders.deadline = renewed
                self.orders.put(_orders_key(key, entry), orders)

    def _wait_or_give_up(self, key: int, waiting: EarlyEvent, deadline: int) -> None:
        life = self.campaigns.timings(waiting.event.campaign).life
        if waiting.deadline == deadline and waiting.ts + life > deadline:
            waiting.deadline = _round_up(waiting.ts + life, life)
        if waiting.deadline > deadline:
            self.wait(key, waiting)
        else:
            self.events.waiting -= 1
            self.events.unmatched += 1


def fingerprint(event: Event) -> int:
    """Unsigned, where the stored state has it signed."""
    return xxh3_64_intdigest(event.id.encode()) ^ xxh3_64_intdigest(event.campaign.encode(), 1)


def _orders_key(key: int, entry: ClickedImpression) -> int:
    """As it is stored. It tells an impression's orders from those of an earlier one with the same id."""
    return (key ^ (entry.ts * 0x2545F4914F6CDD1D + cells.cell(*entry.cell)) * 0x5851F42D4C957F2D) % 2**64


def _round_up(time: int, span: int) -> int:
    step = 1 << max(span.bit_length() - 6, 0)
    return (time + step - 1) // step * step


def _resolve(ts: Timestamp, stamp: int) -> int:
    """An event's time in epoch milliseconds, given its record's."""
    if ts is None:
        ts = stamp
    elif isinstance(ts, float):
        ts = math.floor(ts)
    elif isinstance(ts, datetime):
        ts = millis(ts - _EPOCH)
    if not limits.EARLIEST_TS <= ts <= stamp + limits.MAX_SKEW_MS:
        raise Invalid
    return ts
