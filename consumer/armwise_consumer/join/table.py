"""The impressions that are still open: a hash table in flat arrays, at 24 to 30 bytes each.

An impression is a key, which is its fingerprint, and an entry, which is its ledger key: arm, kind and time. It lives
in a slot. Slots come in pages, and a page belongs to one deadline, so expiry frees whole pages and costs nothing in
between. Slots whose keys share their top bits are chained through `links`; slot 0 ends a chain.

In Redis each deadline has a list of packed (key, entry) pairs. A click appends its impression again, now CLICKED.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from armwise.storage.ledger import CLICKED

from armwise.arrays import Ints
from armwise.storage import layout
from armwise.storage.store import Command

_PAGE_BITS = 8
_PAGE = 1 << _PAGE_BITS
_STRIDE = 1 << 16  # slots handled at once, which bounds temporary arrays and keeps them in cache


@dataclass
class _Shelf:
    """The pages of one deadline. All but the last are full."""

    pages: list[int] = field(default_factory=list)
    size: int = 0

    def slots(self, start: int, end: int) -> Ints:
        pages = np.array(self.pages[start >> _PAGE_BITS : (end >> _PAGE_BITS) + 1], np.int64)
        skip = start % _PAGE
        return (pages[:, None] * _PAGE + np.arange(_PAGE)).ravel()[skip : skip + end - start]

    def strides(self) -> Iterator[Ints]:
        return (self.slots(start, min(start + _STRIDE, self.size)) for start in range(0, self.size, _STRIDE))


class OpenImpressions:
    def __init__(self) -> None:
        self._keys = np.zeros(_PAGE, np.int64)
        self._entries = np.zeros(_PAGE, np.int64)
        self._links = np.zeros(_PAGE, np.uint32)
        self._chains = np.zeros(_PAGE, np.uint32)  # each chain's first slot
        self._page_deadlines = np.zeros(1, np.int64)
        self._free_pages: list[int] = []
        self._shelves: dict[int, _Shelf] = {}
        self._size = 0
        self._unsaved: dict[int, list[bytes]] = defaultdict(list)
        self._expired: list[int] = []

    def __len__(self) -> int:
        return self._size

    def deadlines(self) -> list[int]:
        return list(self._shelves)

    def find(self, keys: Ints) -> Ints:
        """Each key's slot, or 0."""
        found = np.zeros(len(keys), np.int64)
        for asking, slots in self._walk(self._chain_of(keys)):
            hit = np.flatnonzero(self._keys[slots] == keys[asking])
            found[asking[hit]] = slots[hit]
        return found

    def entries(self, slots: Ints) -> Ints:
        return self._entries[slots]

    def add(self, keys: Ints, entries: Ints, deadlines: Ints) -> Ints:
        """Open impressions with distinct, unknown keys, and return their slots."""
        slots = np.empty(len(keys), np.int64)
        for deadline, some in _groups(deadlines):
            slots[some] = self._insert(keys[some], entries[some], deadline)
            self._unsaved[deadline].append(_pack(keys[some], entries[some]))
        return slots

    def mark_clicked(self, slots: Ints) -> None:
        self._entries[slots] |= CLICKED
        for deadline, some in _groups(self._page_deadlines[slots >> _PAGE_BITS]):
            self._unsaved[deadline].append(self._packed(slots[some]))

    def expire(self, log_time: int) -> Iterator[Ints]:
        """Forget the impressions that are due, and yield their entries."""
        for deadline in [deadline for deadline in self._shelves if deadline <= log_time]:
            shelf = self._shelves.pop(deadline)
            for slots in shelf.strides():
                self._unlink(slots, deadline)
                yield self._entries[slots]
            self._free_pages += shelf.pages
            self._size -= shelf.size
            self._unsaved.pop(deadline, None)
            self._expired.append(deadline)

    def changes(self) -> list[Command]:
        """The writes that bring Redis up to date since this was last called."""
        writes: list[Command] = [("UNLINK", f"{layout.OPEN}{deadline}", ()) for deadline in self._expired]
        writes += [("RPUSH", f"{layout.OPEN}{due}", [b"".join(chunks)]) for due, chunks in self._unsaved.items()]
        self._unsaved.clear()
        self._expired.clear()
        return writes

    def saved(self) -> dict[int, list[bytes]]:
        return {due: [self._packed(slots) for slots in shelf.strides()] for due, shelf in self._shelves.items()}

    def load(self, saved: Mapping[int, list[bytes]]) -> None:
        """Take in what `saved` or `changes` wrote, emptying its lists on the way to spare memory."""
        self._make_room(sum(len(chunk) for chunks in saved.values() for chunk in chunks) // 16)
        for deadline, chunks in saved.items():
            pairs = np.frombuffer(b"".join(chunks), "<i8").reshape(-1, 2)
            chunks.clear()
            for start in range(0, len(pairs), _STRIDE):
                keys, entries = pairs[start : start + _STRIDE].T
                clicked = entries & CLICKED != 0
                self._insert(keys[~clicked], entries[~clicked], deadline)
                keys, entries = keys[clicked], entries[clicked]
                slots = self.find(keys)
                self._entries[slots] |= CLICKED
                self._insert(keys[slots == 0], entries[slots == 0], deadline)

    def _insert(self, keys: Ints, entries: Ints, deadline: int) -> Ints:
        self._make_room(len(keys))
        shelf = self._shelves.setdefault(deadline, _Shelf())
        start, end = shelf.size, shelf.size + len(keys)
        if (short := -(-end // _PAGE) - len(shelf.pages)) > 0:
            shelf.pages += self._take_pages(short, deadline)
        shelf.size = end
        self._size += len(keys)
        slots = shelf.slots(start, end)
        self._keys[slots], self._entries[slots] = keys, entries
        self._link(slots)
        return slots

    def _take_pages(self, count: int, deadline: int) -> list[int]:
        if count > len(self._free_pages):
            had = len(self._page_deadlines)
            pages = had + max(count, had // 16)
            self._page_deadlines.resize(pages, refcheck=False)
            for column in (self._keys, self._entries, self._links):
                column.resize(pages * _PAGE, refcheck=False)  # in place, so there is never a second copy
            self._free_pages[:0] = range(pages - 1, had - 1, -1)
        taken = [self._free_pages.pop() for _ in range(count)]
        self._page_deadlines[taken] = deadline
        return taken

    def _make_room(self, more: int) -> None:
        """Keep at least as many chains as impressions."""
        if self._size + more > len(self._chains):
            self._chains = np.zeros(1 << (self._size + more).bit_length(), np.uint32)
            for shelf in self._shelves.values():
                for slots in shelf.strides():
                    self._link(slots)

    def _chain_of(self, keys: Ints) -> Ints:
        return (keys.view(np.uint64) >> (65 - len(self._chains).bit_length())).view(np.int64)

    def _walk(self, chains: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Step along all the chains at once. Yields which of them go on, and the slot that each is at."""
        slots = self._chains[chains]
        going = np.arange(len(chains))
        while len(more := np.flatnonzero(slots != 0)):
            going, here = going[more], slots[more].astype(np.int64)
            yield going, here
            slots = self._links[here]

    def _link(self, slots: Ints) -> None:
        """Put each slot first in its chain. Where several want one chain, one wins and the others go again."""
        chains = self._chain_of(self._keys[slots])
        while len(slots):
            self._links[slots] = self._chains[chains]
            self._chains[chains] = slots
            lost = np.flatnonzero(self._chains[chains] != slots)
            slots, chains = slots[lost], chains[lost]

    def _unlink(self, slots: Ints, deadline: int) -> None:
        """Rebuild the slots' chains without anything of that deadline."""
        chains = np.sort(self._chain_of(self._keys[slots]))
        chains = chains[np.diff(chains, prepend=-1) != 0]
        members = np.concatenate([slots[:0], *(here for _, here in self._walk(chains))])
        self._chains[chains] = 0
        self._link(members[self._page_deadlines[members >> _PAGE_BITS] != deadline])

    def _packed(self, slots: Ints) -> bytes:
        return _pack(self._keys[slots], self._entries[slots])


def _pack(keys: Ints, entries: Ints) -> bytes:
    pairs = np.empty((len(keys), 2), "<i8")
    pairs[:, 0], pairs[:, 1] = keys, entries
    return pairs.tobytes()


def _groups(deadlines: Ints) -> Iterator[tuple[int, Ints | slice]]:
    """Each distinct deadline, and where it occurs. Mostly there is one."""
    if len(deadlines) and deadlines.min() == deadlines.max():
        yield int(deadlines[0]), slice(None)
    elif len(deadlines):
        order = np.argsort(deadlines, kind="stable")
        for some in np.split(order, np.flatnonzero(np.diff(deadlines[order])) + 1):
            yield int(deadlines[some[0]]), some
