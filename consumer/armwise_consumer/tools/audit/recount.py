"""The counting rules again, one event at a time in plain dicts. It shares no code with the join that it checks."""

import heapq
import math
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from armwise.config.durations import millis
from armwise.schema import limits
from armwise.schema.events import (
    BridgeReport,
    Click,
    Conversion,
    Delete,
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
from armwise_consumer.tools.audit.lines import Lines, Place, Places

_EPOCH = datetime.fromtimestamp(0, UTC)


class OpenImpression(Struct, gc=False):
    ts: int
    cell: Cell
    deadline: int


class Action(Struct, gc=False):
    """A click or an order. Its retraction may come before it."""

    happened: bool = False
    retracted: bool = False
    delay: int = 0
    value: int | None = None  # in millionths

    @property
    def counts(self) -> bool:
        return self.happened and not self.retracted


class ClickedImpression(Struct, gc=False):
    """An impression that has had a click, a conversion or a retraction."""

    ts: int
    cell: Cell
    deadline: int
    click: Action
    retracted: bool = False


class Orders(Struct, gc=False):
    """Those of one impression."""

    deadline: int
    by_name: dict[int, Action]  # by the hash of the order


class WaitingEvent(Struct, gc=False):
    event: Outcome
    ts: int
    log_time: int
    deadline: int


@dataclass
class Due:
    """What may expire at one time: keys of the four tables, and deleted names."""

    open: list[int] = field(default_factory=list)
    clicked: list[int] = field(default_factory=list)
    orders: list[int] = field(default_factory=list)
    waiting: list[int] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)


class Recount:
    """One partition."""

    def __init__(self, partition: int, homes: int, topic_id: str) -> None:
        self.partition = partition
        self.homes = homes
        self.lines = Lines(topic_id)
        self.log_time = 0
        self.events = Counters()
        self.conflicts = 0
        self.bridged = Bridged()
        self.campaigns = Campaigns()
        self.open: dict[int, OpenImpression] = {}  # these three, by fingerprint
        self.clicked: dict[int, ClickedImpression] = {}
        self.waiting: dict[int, list[WaitingEvent]] = {}
        self.orders: dict[int, Orders] = {}  # by `_orders_key`
        self.strays: dict[int, Places] = defaultdict(Places)  # lines that belong elsewhere, by their home
        self._due: dict[int, Due] = {}
        self._deadlines: list[int] = []  # a heap

    def read(self, records: Records) -> None:
        for value, offset, stamp in zip(records.values, records.offsets.tolist(), records.stamps.tolist(), strict=True):
            self.log_time = max(self.log_time, stamp)
            while self._deadlines and self._deadlines[0] <= self.log_time:
                self._expire(heapq.heappop(self._deadlines))
            for line, number, first_stamp in self.lines.of(value, stamp):
                try:
                    self._route(line, (offset, number), first_stamp)
                except Invalid:
                    self.events.received += 1
                    self.events.invalid += 1

    def due(self, deadline: int) -> Due:
        if deadline not in self._due:
            self._due[deadline] = Due()
            heapq.heappush(self._deadlines, deadline)
        return self._due[deadline]

    def wait(self, key: int, waiting: WaitingEvent) -> None:
        self.waiting.setdefault(key, []).append(waiting)
        self.due(waiting.deadline).waiting.append(key)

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
            if isinstance(line, Delete) and line.campaign in self.campaigns.deleted:
                self.due(self.campaigns.deleted[line.campaign]).deleted.append(line.campaign)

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
        self.open[key] = OpenImpression(ts, cell, self._deadline(event, ts))
        self.due(self.open[key].deadline).open.append(key)
        if campaign:
            campaign.first = min(campaign.first or ts, ts)
            campaign.impression_clock = max(campaign.impression_clock, min(ts, self.log_time))
            campaign.counts.clock = max(campaign.counts.clock, campaign.impression_clock)
            campaign.counts.add_timed(*cell[1:], Measure.IMPRESSIONS, ts, 1)
        for waiting in self.waiting.pop(key, ()):
            self.events.waiting -= 1
            self._settle(key, waiting.event, waiting.ts, waiting.log_time)

    def _outcome(self, event: Outcome, ts: int) -> None:
        self.events.received += 1
        key = fingerprint(event)
        if key in self.open or key in self.clicked:
            self._settle(key, event, ts, self.log_time)
        else:
            self.events.waiting += 1
            self.wait(key, WaitingEvent(event, ts, self.log_time, self._deadline(event, ts)))

    def _settle(self, key: int, event: Outcome, ts: int, log_time: int) -> None:
        """Join an outcome to its impression. `log_time` is when the outcome came."""
        impression, timings = self.open.get(key) or self.clicked[key], self.campaigns.timings(event.campaign)
        delay = max(ts - impression.ts, 0)
        if delay > (timings.window if isinstance(event, Click) else timings.conversion_window):
            self.events.late += 1
            return

        if key not in self.clicked:
            span = timings.life + timings.conversion_window
            deadline = _round_up(impression.deadline + timings.conversion_window, span)
            self.clicked[key] = ClickedImpression(impression.ts, impression.cell, deadline, Action())
            self.due(deadline).clicked.append(key)
        entry = self.clicked[key]
        if (entry.ts, entry.cell) != (impression.ts, impression.cell):  # the id is being used again
            entry = self.clicked[key] = ClickedImpression(impression.ts, impression.cell, entry.deadline, Action())

        if isinstance(event, Retraction) and event.of == "impression":
            self._retract_impression(key, entry)
        elif (action := self._action_of(event, key, entry)) is None:
            self.events.invalid += 1
        elif isinstance(event, Retraction):
            self._retract_action(entry, action)
        else:
            self._count_action(entry, action, event, delay, log_time)

    def _action_of(self, event: Outcome, key: int, entry: ClickedImpression) -> Action | None:
        """The click or the order that an event is about. None for one order too many."""
        if isinstance(event, Click) or (isinstance(event, Retraction) and event.of == "click"):
            return entry.click
        if (orders_key := _orders_key(key, entry)) not in self.orders:
            self.orders[orders_key] = Orders(entry.deadline, {})
            self.due(entry.deadline).orders.append(orders_key)
        orders = self.orders[orders_key].by_name
        name = xxh3_64_intdigest(b"" if event.order is None else str(event.order).encode())
        if name not in orders and len(orders) >= limits.MAX_ORDERS:
            return None
        return orders.setdefault(name, Action())

    def _count_action(
        self, entry: ClickedImpression, action: Action, event: Click | Conversion, delay: int, log_time: int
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

    def _retract_action(self, entry: ClickedImpression, action: Action) -> None:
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

    def _add_action(self, entry: ClickedImpression, action: Action, sign: int) -> None:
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
        due = self._due.pop(deadline)
        for key in due.open:
            self._expire_open(key, deadline)
        for key in due.clicked:
            self._expire_clicked(key, deadline)
        for key in due.orders:
            if self.orders[key].deadline == deadline:  # or they were renewed with their impression
                del self.orders[key]
        for key in dict.fromkeys(due.waiting):
            self._expire_waiting(key, deadline)
        for name in due.deleted:
            if self.campaigns.deleted.get(name) == deadline:
                del self.campaigns.deleted[name]

    def _expire_open(self, key: int, deadline: int) -> None:
        impression = self.open[key]
        campaign = self.campaigns.by_number.get(impression.cell.generation)
        if campaign and (end := impression.ts + campaign.timings.life) > deadline:
            impression.deadline = _round_up(end, campaign.timings.life)
            self.due(impression.deadline).open.append(key)
            return
        del self.open[key]
        if campaign:
            campaign.expired_watermark = max(campaign.expired_watermark, impression.ts)

    def _expire_clicked(self, key: int, deadline: int) -> None:
        entry, renewed = self.clicked[key], self.open[key].deadline if key in self.open else 0
        if campaign := self.campaigns.by_number.get(entry.cell.generation):
            span = campaign.timings.life + campaign.timings.conversion_window
            if entry.ts + span > deadline:
                renewed = max(renewed, _round_up(entry.ts + span, span))
        if not renewed:
            del self.clicked[key]
            return
        entry.deadline = renewed
        self.due(renewed).clicked.append(key)
        if (orders_key := _orders_key(key, entry)) in self.orders:
            self.orders[orders_key].deadline = renewed
            self.due(renewed).orders.append(orders_key)

    def _expire_waiting(self, key: int, deadline: int) -> None:
        for waiting in self.waiting.pop(key, ()):
            life = self.campaigns.timings(waiting.event.campaign).life
            if waiting.deadline > deadline:
                self.waiting.setdefault(key, []).append(waiting)
            elif waiting.ts + life > deadline:
                waiting.deadline = _round_up(waiting.ts + life, life)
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
