"""The clicks, conversions and retractions that came before their impression.

A feed with the wrong ids can send millions, so they are kept in compressed blocks, each of one deadline. A block whose
deadline has passed holds unmatched events. It stays until they have been reported, a share at each commit.
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count

import msgspec
import zstandard
from msgspec import Struct

from armwise.arrays import Ints
from armwise.schema import limits
from armwise.schema.rejected import Origin
from armwise.storage import layout
from armwise.storage.store import Command, hash_writes

_BLOCK_EVENTS = 64


class WaitingEvent(Struct, array_like=True, gc=False):
    campaign: str
    kind: str  # its `type`
    key: int
    ts: int
    log_time: int
    deadline: int
    origin: Origin
    line: bytes
    serial: int = 0  # rises in the order in which they came


_decode = msgspec.msgpack.Decoder(list[WaitingEvent]).decode
_encode = msgspec.msgpack.Encoder().encode


def read_block(stored: bytes) -> list[WaitingEvent]:
    """Raises ValueError if it is damaged."""
    try:
        return _decode(zstandard.decompress(stored))
    except zstandard.ZstdError as error:
        raise ValueError(str(error)) from None


def write_block(events: Sequence[WaitingEvent]) -> bytes:
    return zstandard.compress(_encode(events), 1)


class WaitingEvents:
    def __init__(self, blocks: Mapping[int, bytes], log_time: int) -> None:
        self.size = 0
        self.by_campaign: Counter[str] = Counter()
        self.changed_campaigns: set[str] = set()
        self.blocks = dict(blocks)  # by number
        self._changed: dict[int, list[WaitingEvent]] = {}  # the blocks that have changed since; an empty one is gone
        self._unsaved: set[int] = set()
        self._by_key: dict[int, int | set[int]] = {}  # the block, or blocks, in which events wait for an impression
        self._by_deadline: dict[int, dict[int, None]] = {}  # blocks, in order of their numbers
        self._unmatched: deque[int] = deque()

        last_serial = 0
        for number in sorted(blocks):
            events = read_block(blocks[number])
            last_serial = max(last_serial, *(event.serial for event in events))
            if events[0].deadline <= log_time:
                self._unmatched.append(number)
            else:
                self._by_deadline.setdefault(events[0].deadline, {})[number] = None
                for event in events:
                    self._note(event, number)
        self._numbers, self._serials = count(max(blocks, default=0) + 1), count(last_serial + 1)

    def __contains__(self, key: int) -> bool:
        return key in self._by_key

    @property
    def has_unreported(self) -> bool:
        return bool(self._unmatched)

    def deadlines(self) -> list[int]:
        return list(self._by_deadline)

    def has_room(self, campaign: str) -> bool:
        return self.size < limits.MAX_PARTITION_WAITING and self.by_campaign[campaign] < limits.MAX_WAITING

    def has_room_for_all(self, more: int) -> bool:
        """Whether so many more would fit, whatever their campaigns."""
        return self.size + more <= min(limits.MAX_WAITING, limits.MAX_PARTITION_WAITING)

    def add(self, event: WaitingEvent) -> None:
        """One that is renewed keeps its place in the order."""
        event.serial = event.serial or next(self._serials)
        blocks = self._by_deadline.setdefault(event.deadline, {})
        number = next(reversed(blocks), 0)
        if not number or len(events := self._edit(number)) >= _BLOCK_EVENTS:
            self._compress(number)
            number = next(self._numbers)
            blocks[number], events = None, self._changed.setdefault(number, [])
        events.append(event)
        self._note(event, number)

    def claim(self, keys: Ints) -> list[WaitingEvent]:
        """Remove and return the events that wait for these impressions, in the order in which they came."""
        awaited = set(filter(self._by_key.__contains__, keys.tolist())) if self._by_key else set()
        claimed: list[WaitingEvent] = []
        for number in {number for key in awaited for number in _as_set(self._by_key.pop(key))}:
            events = self._edit(number)
            claimed += (event for event in events if event.key in awaited)
            blocks = self._by_deadline[deadline := events[0].deadline]
            events[:] = (event for event in events if event.key not in awaited)
            if not events:
                del blocks[number]
                if not blocks:
                    del self._by_deadline[deadline]
        self._uncount(claimed)
        return sorted(claimed, key=lambda event: event.serial)

    def expire(self, deadline: int) -> Iterator[tuple[int, list[WaitingEvent]]]:
        """Stop waiting, and yield each block. Call `renew` for any of its events that should wait on."""
        for number in self._by_deadline.pop(deadline, ()):
            events = self._read(number)
            for key in {event.key for event in events}:
                if isinstance(blocks := self._by_key.pop(key), set) and len(blocks) > 1:
                    blocks.remove(number)
                    self._by_key[key] = blocks
            self._uncount(events)
            self._unmatched.append(number)
            yield number, events

    def renew(self, number: int, events: Sequence[WaitingEvent], deadlines: Sequence[int]) -> None:
        """Give an expired block's events later deadlines. Those whose new one is 0 stay unmatched."""
        self._changed[number] = [event for event, later in zip(events, deadlines, strict=True) if not later]
        for event, later in zip(events, deadlines, strict=True):
            if later:
                event.deadline = later
                self.add(event)

    def take_unmatched(self, most: int) -> list[WaitingEvent]:
        """Remove and return about so many of the events that have expired."""
        events: list[WaitingEvent] = []
        while self._unmatched and len(events) < most:
            number = self._unmatched.popleft()
            events += self._read(number)
            self._changed[number] = []
        return events

    def writes(self) -> list[Command]:
        """The writes that bring Redis up to date since this was last called."""
        for number in list(self._changed):
            self._compress(number)
        numbers, self._unsaved = self._unsaved, set()
        return hash_writes(layout.WAITING, numbers, self.blocks)

    def _read(self, number: int) -> list[WaitingEvent]:
        if number in self._changed:
            return self._changed[number]
        return read_block(self.blocks[number]) if number in self.blocks else []

    def _edit(self, number: int) -> list[WaitingEvent]:
        events = self._changed[number] = self._read(number)
        return events

    def _compress(self, number: int) -> None:
        if number in self._changed:
            self._unsaved.add(number)
            if events := self._changed.pop(number):
                self.blocks[number] = write_block(events)
            else:
                self.blocks.pop(number, None)

    def _note(self, event: WaitingEvent, number: int) -> None:
        if (known := self._by_key.setdefault(event.key, number)) != number:
            self._by_key[event.key] = blocks = _as_set(known)
            blocks.add(number)
        self.size += 1
        self.by_campaign[event.campaign] += 1
        self.changed_campaigns.add(event.campaign)

    def _uncount(self, events: Iterable[WaitingEvent]) -> None:
        for campaign, fewer in Counter([event.campaign for event in events]).items():
            self.size -= fewer
            self.by_campaign[campaign] -= fewer
            if not self.by_campaign[campaign]:
                del self.by_campaign[campaign]
            self.changed_campaigns.add(campaign)


def _as_set(blocks: int | set[int]) -> set[int]:
    return blocks if isinstance(blocks, set) else {blocks}
