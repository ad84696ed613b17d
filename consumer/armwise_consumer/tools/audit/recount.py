"""The counting rules again, one event at a time in plain dicts. It shares no code with the join that it checks."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from armwise.config.durations import millis
from armwise.errors import ArmwiseError
from armwise.schema import limits
from armwise.schema.campaign import Campaign
from armwise.schema.events import Click, Configure, Control, Forwarded, Impression, Line, Reset, Tick, Timestamp, Totals
from armwise.storage.layout import Counters
from armwise.storage.log import Records, home_of
from armwise_consumer.tools.audit.lines import Lines, Place, Places

_EPOCH = datetime.fromtimestamp(0, UTC)


class Arm(Struct, gc=False):
    """Holdout traffic is a part of `impressions` and `clicks`; imports are not."""

    impressions: int = 0
    clicks: int = 0
    holdout_impressions: int = 0
    holdout_clicks: int = 0
    imported_impressions: int = 0
    imported_clicks: int = 0

    def totals(self) -> tuple[int, int]:
        return self.impressions + self.imported_impressions, self.clicks + self.imported_clicks


@dataclass(slots=True)
class Tally:
    """A campaign since its last reset."""

    settings: Campaign
    arms: dict[str, Arm] = field(default_factory=dict)
    imports: set[str] = field(default_factory=set)
    forgotten: int = 0
    window: int = field(init=False)
    lifetime: int = field(init=False)

    def __post_init__(self) -> None:
        self.configure(self.settings)

    def configure(self, settings: Campaign) -> None:
        self.settings = settings
        self.window = millis(settings.window)
        self.lifetime = millis(settings.window + settings.keep)


class Shown(Struct, gc=False):
    """An open impression. After a reset its tally and arm are no longer the campaign's, so they teach nothing."""

    tally: Tally
    arm: Arm
    ts: int
    holdout: bool
    clicked: bool = False
    number: int = 0  # for subclasses to set


class Early(Struct, gc=False):
    """A click that waits for its impression."""

    ts: int
    deadline: int


class Invalid(ValueError):
    """The line breaks a rule."""


class Recount:
    """One partition."""

    def __init__(self, partition: int, homes: int, topic_id: str) -> None:
        self.partition = partition
        self.homes = homes
        self.lines = Lines(topic_id)
        self.log_time = 0
        self.events = Counters()
        self.campaigns: dict[str, Tally] = {}
        self.arm_ids = 0
        self.open: dict[int, Shown] = {}
        self.waiting: dict[int, list[Early]] = {}
        self.strays: dict[int, Places] = defaultdict(Places)  # lines that belong elsewhere, by their home
        self._due: dict[int, tuple[list[int], list[int]]] = {}  # the keys of impressions and of clicks, by deadline
        self._deadlines: list[int] = []  # a heap

    def read(self, records: Records) -> None:
        events = self.events
        for value, offset, stamp in zip(records.values, records.offsets.tolist(), records.stamps.tolist(), strict=True):
            if stamp > self.log_time:
                self.log_time = stamp
            while self._deadlines and self._deadlines[0] <= self.log_time:
                self._expire(heapq.heappop(self._deadlines))
            for line, number, first_stamp in self.lines.of(value, stamp):
                try:
                    self._route(line, (offset, number), first_stamp)
                except Invalid:
                    events.received += 1
                    events.invalid += 1

    def due(self, deadline: int) -> tuple[list[int], list[int]]:
        """The keys of the impressions, and of the waiting clicks, that expire then."""
        if deadline not in self._due:
            self._due[deadline] = [], []
            heapq.heappush(self._deadlines, deadline)
        return self._due[deadline]

    def wait(self, key: int, click: Early) -> None:
        self.waiting.setdefault(key, []).append(click)
        self.due(click.deadline)[1].append(key)

    def _route(self, line: Line | None, place: Place, stamp: int) -> None:
        if line is None or isinstance(line, Forwarded):
            raise Invalid
        if isinstance(line, Tick):
            return
        ts = resolve(line.ts, stamp) if isinstance(line, (Impression, Click)) else stamp
        if (home := home_of(line.campaign, self.homes)) != self.partition:
            self.strays[home].append(place)
        else:
            self.count(line, ts)

    def count(self, line: Impression | Click | Control, ts: int) -> None:
        """Apply a line that is at home."""
        tally = self.campaigns.get(line.campaign) or self._new_campaign(
            declared=not isinstance(line, (Impression, Click))
        )
        if isinstance(line, Impression):
            self.campaigns[line.campaign] = tally  # even if its arm is one too many
            self._impression(line, ts, tally)
            return
        if isinstance(line, Click):
            self._click(line, ts, tally)
        elif isinstance(line, Configure):
            self._configure(line, tally)
        elif isinstance(line, Totals):
            self._totals(line, tally)
        elif isinstance(line, Reset):
            tally = Tally(tally.settings)
            self._add_arms(tally, tally.settings.arms)
        self.campaigns[line.campaign] = tally

    def _impression(self, event: Impression, ts: int, tally: Tally) -> None:
        if event.arm not in tally.arms:
            self._add_arms(tally, [event.arm], declared=False)
        self.events.received += 1
        key = fingerprint(event)
        if key in self.open:
            self.events.duplicate += 1
        elif ts <= tally.forgotten:
            self.events.late += 1
        else:
            shown = self.open[key] = Shown(tally, tally.arms[event.arm], ts, bool(event.holdout))
            self.due(self.deadline(ts, tally))[0].append(key)
            self.events.impressions += 1
            shown.arm.impressions += 1
            shown.arm.holdout_impressions += shown.holdout
            self.opened(shown, event)
            for click in self.waiting.pop(key, ()):
                self.events.waiting -= 1
                self._settle(shown, click.ts, tally)

    def _click(self, event: Click, ts: int, tally: Tally) -> None:
        self.events.received += 1
        key = fingerprint(event)
        if key in self.open:
            self._settle(self.open[key], ts, tally)
        else:
            self.wait(key, Early(ts, self.deadline(ts, tally)))
            self.events.waiting += 1

    def _settle(self, shown: Shown, ts: int, tally: Tally) -> None:
        if ts - shown.ts > tally.window:
            self.events.late += 1
        elif shown.clicked:
            self.events.duplicate += 1
        else:
            shown.clicked = True
            self.events.clicks += 1
            shown.arm.clicks += 1
            shown.arm.holdout_clicks += shown.holdout
            self.clicked(shown, max(ts - shown.ts, 0))

    def deadline(self, ts: int, tally: Tally) -> int:
        tick = 1 << max(tally.lifetime.bit_length() - 6, 0)
        return (max(self.log_time, ts) + tally.lifetime + tick - 1) // tick * tick

    def _expire(self, deadline: int) -> None:
        impressions, clicks = self._due.pop(deadline)
        for key in impressions:
            shown = self.open.pop(key)
            shown.tally.forgotten = max(shown.tally.forgotten, shown.ts)
        for key in clicks:
            before = self.waiting.pop(key, [])
            if after := [click for click in before if click.deadline > deadline]:
                self.waiting[key] = after
            self.events.waiting -= len(before) - len(after)
            self.events.unmatched += len(before) - len(after)

    def _new_campaign(self, *, declared: bool) -> Tally:
        if len(self.campaigns) >= limits.room(limits.MAX_PARTITION_CAMPAIGNS, declared=declared):
            raise Invalid
        return Tally(Campaign())

    def _add_arms(self, tally: Tally, names: Iterable[str], *, declared: bool = True) -> None:
        new = [name for name in names if name not in tally.arms]
        for used, limit in (len(tally.arms), limits.MAX_ARMS), (self.arm_ids, limits.MAX_PARTITION_ARMS):
            if used + len(new) > limits.room(limit, declared=declared):
                raise Invalid
        self.arm_ids += len(new)
        tally.arms.update((name, Arm()) for name in new)

    def _configure(self, change: Configure, tally: Tally) -> None:
        try:
            settings = tally.settings.changed(change, list(tally.arms))
        except ArmwiseError:
            raise Invalid from None
        self._add_arms(tally, settings.arms)
        tally.configure(settings)

    def _totals(self, totals: Totals, tally: Tally) -> None:
        if totals.id in tally.imports:
            return
        if len(tally.imports) >= limits.MAX_IMPORTS:
            raise Invalid
        self._add_arms(tally, totals.arms)
        tally.imports.add(totals.id)
        for name, (impressions, clicks) in totals.arms.items():
            tally.arms[name].imported_impressions += impressions
            tally.arms[name].imported_clicks += clicks

    def opened(self, shown: Shown, event: Impression) -> None:
        """For subclasses: an impression has been counted."""

    def clicked(self, shown: Shown, delay: int) -> None:
        """For subclasses: its click has been."""


def fingerprint(event: Impression | Click) -> int:
    """Unsigned, where the stored state has it signed."""
    return xxh3_64_intdigest(event.id.encode()) ^ xxh3_64_intdigest(event.campaign.encode(), 1)


def resolve(ts: Timestamp, stamp: int) -> int:
    """An event's time in epoch milliseconds, given its record's."""
    if ts is None:
        ts = stamp
    elif isinstance(ts, float):
        ts = math.floor(ts)
    elif isinstance(ts, datetime):
        ts = millis(ts - _EPOCH)
    if not limits.EARLIEST_TS <= ts <= stamp + limits.MAX_SKEW_MS:
        raise Invalid("`ts` is before the year 2000 (it must be in milliseconds) or in the future")
    return ts
