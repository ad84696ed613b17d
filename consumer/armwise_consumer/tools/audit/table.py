"""Entries by key, each with a deadline. They are in a dict, and past a million in a temporary SQLite file."""

import heapq
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Generic, NamedTuple, TypeVar

import msgspec
from msgspec import Struct
from xxhash import xxh3_64_intdigest

NEVER = 2**63
MOST_IN_MEMORY = 1_000_000  # each takes some 300 bytes, with the rest of what the audit holds for it
_ROWS_AT_ONCE = 10_000
_SIGNED = -(2**63)  # added to a key, for SQLite

_encode = msgspec.msgpack.Encoder(order="deterministic").encode


class TableEntry(Struct, gc=False):
    deadline: int


Entries = TypeVar("Entries", bound=TableEntry)


class Digest(NamedTuple):
    """Stands for some entries in any order, so that two tables can be compared without holding either."""

    size: int
    checksum: int

    @classmethod
    def of(cls, entries: Iterable[tuple[int, TableEntry | bytes]]) -> "Digest":
        size = checksum = 0
        for key, entry in entries:
            size += 1
            checksum += xxh3_64_intdigest(entry if isinstance(entry, bytes) else _encode(entry), key)
        return cls(size, checksum)


class SpillingTable(Generic[Entries]):
    """An entry that has been put or fetched may be changed in place until the next call. A new deadline takes `put`."""

    def __init__(self, kind: type[Entries]) -> None:
        self.next_deadline = NEVER
        self._decode = msgspec.msgpack.Decoder(kind).decode
        self._in_memory: dict[int, Entries] = {}
        self._keys_due: dict[int, list[int]] = {}  # those in memory; a key stays here after its deadline has changed
        self._deadlines: list[int] = []  # a heap
        self._file: sqlite3.Connection | None = None
        self._in_file = 0

    def __len__(self) -> int:
        return len(self._in_memory) + self._in_file

    def get(self, key: int) -> Entries | None:
        entry = self._in_memory.get(key)
        if entry is None and self._in_file and (entry := self.pop(key)):
            self.put(key, entry)
        return entry

    def pop(self, key: int) -> Entries | None:
        entry = self._in_memory.pop(key, None)
        if entry is None and self._file and self._in_file:
            for (stored,) in self._file.execute("SELECT entry FROM entries WHERE key = ?", [key + _SIGNED]).fetchall():
                self._file.execute("DELETE FROM entries WHERE key = ?", [key + _SIGNED])
                self._in_file -= 1
                entry = self._decode(stored)
        return entry

    def put(self, key: int, entry: Entries) -> None:
        """The key must be new, or have just been fetched."""
        if len(self._in_memory) >= MOST_IN_MEMORY and key not in self._in_memory:
            self._move_to_file()
        self._in_memory[key] = entry
        if entry.deadline not in self._keys_due:
            self._keys_due[entry.deadline] = []
            heapq.heappush(self._deadlines, entry.deadline)
            self.next_deadline = self._deadlines[0]
        self._keys_due[entry.deadline].append(key)

    def expire(self, deadline: int) -> Iterator[tuple[int, Entries]]:
        """Remove and yield the entries of a deadline, once all earlier ones have been. They may be put back later."""
        if deadline != self.next_deadline:
            return
        for key in self._keys_due.pop(heapq.heappop(self._deadlines)):
            if key in self._in_memory and self._in_memory[key].deadline == deadline:
                yield key, self._in_memory.pop(key)
        due = f"SELECT key, entry FROM entries WHERE deadline = ? LIMIT {_ROWS_AT_ONCE}"
        while self._file and (rows := self._file.execute(due, [deadline]).fetchall()):
            self._file.executemany("DELETE FROM entries WHERE key = ?", ([key] for key, _ in rows))
            self._in_file -= len(rows)
            yield from ((key - _SIGNED, self._decode(stored)) for key, stored in rows)
        self.next_deadline = self._deadlines[0] if self._deadlines else NEVER

    def digest(self) -> Digest:
        stored = self._file.execute("SELECT key, entry FROM entries") if self._file else ()
        return Digest.of(chain(self._in_memory.items(), ((key - _SIGNED, entry) for key, entry in stored)))

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _move_to_file(self) -> None:
        if not self._file:
            self._file = sqlite3.connect("")  # SQLite makes a file in TMPDIR, which goes when the process does
            self._file.executescript(
                "PRAGMA journal_mode = OFF; PRAGMA cache_size = -64000;"
                "CREATE TABLE entries (key INTEGER PRIMARY KEY, deadline INTEGER, entry BLOB);"
                "CREATE INDEX by_deadline ON entries (deadline);"
            )
        entries = self._in_memory
        rows = ((key + _SIGNED, entries[key].deadline, _encode(entries[key])) for key in sorted(entries))
        self._file.executemany("INSERT INTO entries VALUES (?, ?, ?)", rows)
        self._in_file += len(entries)
        entries.clear()
        for keys in self._keys_due.values():
            keys.clear()
