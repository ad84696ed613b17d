"""A hash table in flat arrays, whose entries expire. An entry is a row of integers, and the first is its key.

An entry lives in a slot. Slots come in pages, and a page belongs to one deadline, so expiry frees whole pages and costs
nothing in between. Slots whose keys share their top bits are chained through `links`. Slot 0 ends a chain, and holds
zeros.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from armwise.arrays import Ints
from armwise_consumer.join.deadlines import grouped
from armwise_consumer.join.table_storage import CHUNK, SavedTable, TableChanges

KEY, TS, CELL, STATE = range(4)  # the columns of an impression; an open one has no state

_PAGE_BITS = 8
_PAGE = 1 << _PAGE_BITS


@dataclass
class _ExpiryBucket:
    """The pages of one deadline. All but the last are full. An entry keeps its place in the bucket for life."""

    pages: list[int] = field(default_factory=list)
    size: int = 0

    def slots(self, start: int, end: int) -> Ints:
        pages = np.array(self.pages[start >> _PAGE_BITS : (end >> _PAGE_BITS) + 1], np.int64)
        skip = start % _PAGE
        return (pages[:, None] * _PAGE + np.arange(_PAGE)).ravel()[skip : skip + end - start]

    def chunks(self) -> Iterator[Ints]:
        """All its slots, few enough at a time to keep temporary arrays in cache."""
        return (self.slots(start, min(start + CHUNK, self.size)) for start in range(0, self.size, CHUNK))


class ExpiringTable:
    def __init__(self, name: str, saved: SavedTable) -> None:
        self.changes = TableChanges(name, saved)
        self._entries = np.zeros((_PAGE, saved.width), np.int64)
        self._links = np.zeros(_PAGE, np.uint32)
        self._chains = np.zeros(_PAGE, np.uint32)  # each chain's first slot
        self._page_deadlines = np.zeros(1, np.int64)
        self._page_places = np.zeros(1, np.int64)  # in its bucket, of the page's first slot
        self._free_pages: list[int] = []
        self._buckets: dict[int, _ExpiryBucket] = {}
        self._size = 0
        self._make_room(saved.size)
        for deadline, entries in saved.entries():
            for start in range(0, len(entries), CHUNK):
                self._insert(entries[start : start + CHUNK], deadline)

    def __len__(self) -> int:
        return self._size

    def deadlines(self) -> list[int]:
        return list(self._buckets)

    def sizes(self) -> dict[int, int]:
        """The number of entries of each deadline."""
        return {deadline: bucket.size for deadline, bucket in self._buckets.items()}

    def find(self, keys: Ints) -> Ints:
        """Each key's slot, or 0."""
        found = np.zeros(len(keys), np.int64)
        for which, slots in self._matches(keys):
            found[which] = slots
        return found

    def find_all(self, keys: Ints) -> tuple[Ints, Ints]:
        """Where entries share keys: for every match, the index of its key and its slot."""
        which, slots = map(np.concatenate, zip((keys[:0], keys[:0]), *self._matches(keys), strict=True))
        return which, slots

    def entries(self, slots: Ints) -> Ints:
        return self._entries.take(slots, axis=0)

    def deadlines_of(self, slots: Ints) -> Ints:
        return self._page_deadlines.take(slots >> _PAGE_BITS)

    def add(self, entries: Ints, deadlines: Ints) -> None:
        for deadline, some in grouped(deadlines):
            slots = self._insert(entries[some], deadline)
            self.changes.put(deadline, self._places(slots), entries[some])

    def update(self, slots: Ints, entries: Ints) -> None:
        """Replace entries with others of the same keys."""
        self._entries[slots] = entries
        for deadline, some in grouped(self.deadlines_of(slots)):
            self.changes.put(deadline, self._places(slots[some]), entries[some])

    def expire(self, deadline: int) -> Iterator[Ints]:
        """Remove the entries of this deadline, and yield them. They may be added again meanwhile."""
        if not (bucket := self._buckets.pop(deadline, None)):
            return
        self._size -= bucket.size
        self.changes.expire(deadline)
        if bucket.size > self._size:  # linking the rest anew is then quicker
            self._relink(len(self._chains))
        else:
            for slots in bucket.chunks():
                self._unlink(slots, deadline)
        for slots in bucket.chunks():
            yield self.entries(slots)
        self._free_pages += bucket.pages

    def saved(self) -> SavedTable:
        saved = SavedTable(self._entries.shape[1], self._size)
        for deadline, bucket in self._buckets.items():
            saved.chunks[deadline] = [
                saved.chunk(self._places(slots), self.entries(slots)) for slots in bucket.chunks()
            ]
        return saved

    def _places(self, slots: Ints) -> Ints:
        places: Ints = self._page_places[slots >> _PAGE_BITS] + (slots & _PAGE - 1)
        return places

    def _insert(self, entries: Ints, deadline: int) -> Ints:
        self._make_room(len(entries))
        bucket = self._buckets.setdefault(deadline, _ExpiryBucket())
        start, end = bucket.size, bucket.size + len(entries)
        if (short := -(-end // _PAGE) - len(bucket.pages)) > 0:
            pages = self._take_pages(short)
            self._page_deadlines[pages] = deadline
            self._page_places[pages] = (len(bucket.pages) + np.arange(short)) * _PAGE
            bucket.pages += pages
        bucket.size = end
        self._size += len(entries)
        slots = bucket.slots(start, end)
        self._entries[slots] = entries
        self._link(slots)
        return slots

    def _take_pages(self, count: int) -> list[int]:
        if count > len(self._free_pages):
            had = len(self._page_deadlines)
            pages = had + max(count, had // 32)
            # In place, so that there is never a second copy.
            self._page_deadlines.resize(pages, refcheck=False)
            self._page_places.resize(pages, refcheck=False)
            self._links.resize(pages * _PAGE, refcheck=False)
            self._entries.resize((pages * _PAGE, self._entries.shape[1]), refcheck=False)
            self._free_pages[:0] = range(pages - 1, had - 1, -1)
        return [self._free_pages.pop() for _ in range(count)]

    def _make_room(self, more: int) -> None:
        """Keep at least as many chains as entries."""
        if self._size + more > len(self._chains):
            self._relink(1 << (self._size + more).bit_length())

    def _relink(self, chains: int) -> None:
        self._chains = np.zeros(chains, np.uint32)
        for bucket in self._buckets.values():
            for slots in bucket.chunks():
                self._link(slots)

    def _keys(self, slots: Ints) -> Ints:
        return self._entries.take(slots * self._entries.shape[1])

    def _chain_of(self, keys: Ints) -> Ints:
        return (keys.view(np.uint64) >> (65 - len(self._chains).bit_length())).view(np.int64)

    def _matches(self, keys: Ints) -> Iterator[tuple[Ints, Ints]]:
        for which, slots in self._walk(self._chain_of(keys)):
            hit = np.flatnonzero(self._keys(slots) == keys[which])
            yield which[hit], slots[hit]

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
        chains = self._chain_of(self._keys(slots))
        while len(slots):
            self._links[slots] = self._chains[chains]
            self._chains[chains] = slots
            lost = np.flatnonzero(self._chains[chains] != slots)
            slots, chains = slots[lost], chains[lost]

    def _unlink(self, slots: Ints, deadline: int) -> None:
        """Rebuild the slots' chains without anything of that deadline."""
        chains = np.sort(self._chain_of(self._keys(slots)))
        chains = chains[np.diff(chains, prepend=-1) != 0]
        members = np.concatenate([slots[:0], *(here for _, here in self._walk(chains))])
        self._chains[chains] = 0
        self._link(members[self.deadlines_of(members) != deadline])
