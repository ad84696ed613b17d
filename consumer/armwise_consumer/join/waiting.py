"""The clicks that came before their impression. There are few, so they are plain objects."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from armwise.arrays import Ints
from armwise.schema.rejected import Origin
from armwise.storage import layout
from armwise.storage.store import Command


class WaitingClick(Struct, gc=False):
    serial: int  # its place among the events that the partition has received
    key: int
    ts: int
    log_time: int
    deadline: int
    origin: Origin
    line: bytes


class WaitingClicks:
    def __init__(self, saved: Iterable[WaitingClick] = ()) -> None:
        self._by_key: dict[int, dict[int, WaitingClick]] = {}
        self._by_deadline: dict[int, dict[int, WaitingClick]] = {}
        self._unsaved: dict[int, WaitingClick] = {}
        self._gone: list[int] = []
        for click in sorted(saved, key=lambda click: click.serial):
            self.add(click)
        self._unsaved.clear()

    def __iter__(self) -> Iterator[WaitingClick]:
        return (click for clicks in self._by_key.values() for click in clicks.values())

    def deadlines(self) -> list[int]:
        return list(self._by_deadline)

    def add(self, click: WaitingClick) -> None:
        self._by_key.setdefault(click.key, {})[click.serial] = click
        self._by_deadline.setdefault(click.deadline, {})[click.serial] = click
        self._unsaved[click.serial] = click

    def claim(self, keys: Ints) -> list[WaitingClick]:
        """Remove and return the clicks on these impressions, each impression's in the order that they came."""
        awaited = filter(self._by_key.__contains__, keys.tolist()) if self._by_key else ()
        return self._remove([click for key in awaited for click in self._by_key[key].values()])

    def expire(self, log_time: int) -> list[WaitingClick]:
        due = (clicks for deadline, clicks in self._by_deadline.items() if deadline <= log_time)
        return self._remove([click for clicks in due for click in clicks.values()])

    def changes(self) -> list[Command]:
        """The writes that bring Redis up to date since this was last called."""
        added = [part for click in self._unsaved.values() for part in (click.serial, layout.write(click))]
        writes: list[Command] = [("HDEL", layout.WAITING, self._gone), ("HSET", layout.WAITING, added)]
        self._unsaved, self._gone = {}, []
        return [write for write in writes if write[2]]

    def _remove(self, clicks: list[WaitingClick]) -> list[WaitingClick]:
        for click in clicks:
            for index, group in ((self._by_key, click.key), (self._by_deadline, click.deadline)):
                del index[group][click.serial]
                if not index[group]:
                    del index[group]
            if not self._unsaved.pop(click.serial, None):
                self._gone.append(click.serial)
        return clicks
