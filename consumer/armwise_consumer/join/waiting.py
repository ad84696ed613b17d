"""The clicks, conversions and retractions that came before their impression."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import count

from msgspec import Struct

from armwise.arrays import Ints
from armwise.schema.rejected import Origin
from armwise.storage import layout
from armwise.storage.store import Command


class WaitingEvent(Struct, gc=False):
    campaign: str
    key: int
    ts: int
    log_time: int
    deadline: int
    origin: Origin
    line: bytes
    serial: int = 0  # rises in the order in which they came


class WaitingEvents:
    def __init__(self, saved: Iterable[WaitingEvent]) -> None:
        self.by_campaign: Counter[str] = Counter()
        self.changed_campaigns: set[str] = set()
        self._by_key: dict[int, dict[int, WaitingEvent]] = {}
        self._by_deadline: dict[int, dict[int, WaitingEvent]] = {}
        self._unsaved: dict[int, WaitingEvent] = {}
        self._gone: list[int] = []
        for event in saved:
            self.put_back(event)
        self._serials = count(max(self._unsaved, default=0) + 1)
        self._unsaved.clear()

    def __iter__(self) -> Iterator[WaitingEvent]:
        return (event for events in self._by_key.values() for event in events.values())

    def deadlines(self) -> list[int]:
        return list(self._by_deadline)

    def add(self, event: WaitingEvent) -> None:
        event.serial = next(self._serials)
        self.put_back(event)

    def put_back(self, event: WaitingEvent) -> None:
        """Have an event wait again, in its old place in the order."""
        self._by_key.setdefault(event.key, {})[event.serial] = event
        self._by_deadline.setdefault(event.deadline, {})[event.serial] = event
        self._unsaved[event.serial] = event
        self.by_campaign[event.campaign] += 1
        self.changed_campaigns.add(event.campaign)

    def claim(self, keys: Ints) -> list[WaitingEvent]:
        """Remove and return the events that wait for these impressions, in the order in which they came."""
        awaited = filter(self._by_key.__contains__, keys.tolist()) if self._by_key else ()
        return self._remove(event for key in awaited for event in self._by_key[key].values())

    def expire(self, deadline: int) -> list[WaitingEvent]:
        return self._remove(self._by_deadline.get(deadline, {}).values())

    def writes(self) -> list[Command]:
        """The writes that bring Redis up to date since this was last called."""
        added = [part for event in self._unsaved.values() for part in (event.serial, layout.write(event))]
        writes: list[Command] = [("HDEL", layout.WAITING, self._gone), ("HSET", layout.WAITING, added)]
        self._unsaved, self._gone = {}, []
        return [write for write in writes if write[2]]

    def _remove(self, events: Iterable[WaitingEvent]) -> list[WaitingEvent]:
        removed = sorted(events, key=lambda event: event.serial)
        for event in removed:
            for index, group in ((self._by_key, event.key), (self._by_deadline, event.deadline)):
                del index[group][event.serial]
                if not index[group]:
                    del index[group]
            if not self._unsaved.pop(event.serial, None):
                self._gone.append(event.serial)
            self.by_campaign[event.campaign] -= 1
            if not self.by_campaign[event.campaign]:
                del self.by_campaign[event.campaign]
            self.changed_campaigns.add(event.campaign)
        return removed
