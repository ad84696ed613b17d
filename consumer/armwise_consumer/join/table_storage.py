"""How an `ExpiringTable` is kept in Redis and in checkpoints.

Each deadline has a list of compressed chunks, which expiry unlinks. A row of a chunk is an entry's place in its bucket,
and then the entry. A changed entry is written again, and the last copy holds. Small commits would compress badly, so
their rows go to a journal, each after its deadline, until there are enough for chunks.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from armwise.arrays import Ints
from armwise.storage import packing
from armwise.storage.store import Command
from armwise_consumer.join.deadlines import grouped

CHUNK = 1 << 15  # rows
JOURNAL = "journal"
_JOURNAL_ROWS = 4096


class SavedTable(Struct):
    width: int  # the integers in an entry
    size: int = 0
    chunks: dict[int, list[bytes]] = {}  # by deadline; every deadline is here, even if its rows are all in the journal
    journal: list[bytes] = []

    def chunk(self, places: Ints, entries: Ints) -> bytes:
        return _compressed(np.column_stack([places, entries]))

    def journal_rows(self) -> dict[int, list[Ints]]:
        """By deadline."""
        rows = _rows(b"".join(self.journal), self.width + 2)
        return {deadline: [rows[some, 1:]] for deadline, some in grouped(rows[:, 0])}

    def entries(self) -> Iterator[tuple[int, Ints]]:
        """Each deadline and its entries. Raises ValueError if some are missing."""
        journal, size = self.journal_rows(), 0
        for deadline, chunks in self.chunks.items():
            parts = [_rows(packing.decompress(chunk, 8 * (self.width + 1)), self.width + 1) for chunk in chunks]
            rows = np.concatenate(parts + journal.get(deadline, []))
            places = rows[:, 0]
            if not 0 <= places.min() <= places.max() < len(rows) or not np.bincount(places).all():
                raise ValueError("a table's entries are missing")
            entries = np.empty((places.max() + 1, self.width), np.int64)
            entries[places] = rows[:, 1:]
            size += len(entries)
            yield deadline, entries
        if size != self.size:
            raise ValueError("a table's entries are missing")

    def keys(self, name: str) -> list[str]:
        return [f"{name}:{part}" for part in (*self.chunks, JOURNAL)]

    def writes(self, name: str) -> Iterator[Command]:
        for part, items in (*self.chunks.items(), (JOURNAL, self.journal)):
            yield from (("RPUSH", f"{name}:{part}", [item]) for item in items)


class TableChanges:
    """What Redis has yet to be told about a table."""

    def __init__(self, name: str, saved: SavedTable) -> None:
        self._name = name
        self._unchunked: dict[int, list[Ints]] = defaultdict(list, saved.journal_rows())  # by deadline
        self._unsaved: list[tuple[int, Ints]] = []
        self._chunked = {deadline for deadline, chunks in saved.chunks.items() if chunks}
        self._rows = sum(len(rows) for parts in self._unchunked.values() for rows in parts)
        self._expired: list[int] = []

    def put(self, deadline: int, places: Ints, entries: Ints) -> None:
        rows = np.column_stack([places, entries])
        self._unchunked[deadline].append(rows)
        self._unsaved.append((deadline, rows))
        self._rows += len(rows)

    def expire(self, deadline: int) -> None:
        self._unchunked.pop(deadline, None)
        self._chunked.discard(deadline)
        self._expired.append(deadline)

    def writes(self) -> list[Command]:
        """The writes that bring Redis up to date since this was last called."""
        unsaved, self._unsaved = self._unsaved, []
        if self._expired or self._rows >= _JOURNAL_ROWS:
            return self._chunk_writes()
        rows = [np.column_stack([np.full(len(rows), deadline), rows]).astype("<i8") for deadline, rows in unsaved]
        return [("RPUSH", f"{self._name}:{JOURNAL}", [b"".join(map(np.ndarray.tobytes, rows))])] if rows else []

    def _chunk_writes(self) -> list[Command]:
        # A new deadline's list is cleared too, in case a partition that lost its head left one behind.
        cleared = [JOURNAL, *self._expired, *(self._unchunked.keys() - self._chunked)]
        writes: list[Command] = [("UNLINK", f"{self._name}:{part}", ()) for part in cleared]
        for deadline, parts in self._unchunked.items():
            rows = np.concatenate(parts)
            chunks = [_compressed(rows[start : start + CHUNK]) for start in range(0, len(rows), CHUNK)]
            writes.append(("RPUSH", f"{self._name}:{deadline}", chunks))
        self._chunked.update(self._unchunked)
        self._unchunked.clear()
        self._expired, self._rows = [], 0
        return writes


def _compressed(rows: Ints) -> bytes:
    return packing.compress(rows.astype("<i8", copy=False).tobytes(), 8 * rows.shape[1])


def _rows(packed: bytes, width: int) -> Ints:
    return np.frombuffer(packed, "<i8").reshape(-1, width)
