"""Reads a partition's state from Redis, in steps that are each too small to hold Redis up."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from armwise.storage import layout
from armwise.storage.layout import Head, TableHead
from armwise.storage.store import Command, Store
from armwise_consumer.cold.segment import Segment
from armwise_consumer.join.campaign import STRING_KEYS, SavedCampaign
from armwise_consumer.join.saved import TABLE_WIDTHS, SavedPartition
from armwise_consumer.join.table_storage import JOURNAL, SavedTable

_FIELDS_PER_READ = 1000
_KEYS_PER_READ = 100
_CHUNKS_PER_READ = 8

_read_segments = msgspec.json.Decoder(list[Segment]).decode


class PartitionReader:
    """What it reads is whole only if the partition's token is the same before and after."""

    def __init__(self, store: Store, partition: int) -> None:
        self._store, self._partition = store, partition

    def saved(self, head: Head) -> SavedPartition:
        summaries = self.hash(layout.SUMMARIES)
        names = list(summaries)
        strings = zip(*(self.strings(kind, names) for kind in STRING_KEYS), strict=True)
        hours = self._each([("LRANGE", layout.HOURS + name, [0, -1]) for name in names])
        return SavedPartition(
            head=head,
            campaigns={
                name: SavedCampaign(layout.read_summary(summaries[name]), about, contexts, counts, recent, history, old)
                for name, (about, contexts, counts, recent, history), old in zip(names, strings, hours, strict=True)
            },
            deleted={name: int(until) for name, until in self.hash(layout.DELETED).items()},
            waiting={int(number): block for number, block in self.hash(layout.WAITING).items()},
            tables={name: self._table(name, head.tables.get(name, TableHead())) for name in TABLE_WIDTHS},
            segments=_read_segments(self._read([("GET", layout.SEGMENTS, ())])[0] or b"[]"),
        )

    def parts(self, segment: Segment) -> list[bytes]:
        stored = (self._read([("GET", key, ())])[0] or b"" for key in segment.redis_keys())
        return [segment.checked(part, value) for part, value in enumerate(stored)]

    def hash(self, key: str) -> dict[str, bytes]:
        found: dict[str, bytes] = {}  # a scan may give a field twice
        cursor = b"0"
        while True:
            ((cursor, pairs),) = self._read([("HSCAN", key, [cursor, "COUNT", _FIELDS_PER_READ])])
            found.update(zip(map(bytes.decode, pairs[::2]), pairs[1::2], strict=True))
            if cursor == b"0":
                return found

    def strings(self, kind: str, names: Sequence[str]) -> Iterator[bytes]:
        return (value or b"" for value in self._each([("GET", kind + name, ()) for name in names]))

    def items(self, key: str, at_once: int = _CHUNKS_PER_READ) -> list[bytes]:
        """Those of a list."""
        items: list[bytes] = []
        while True:
            (more,) = self._read([("LRANGE", key, [len(items), len(items) + at_once - 1])])
            items += more
            if len(more) < at_once:
                return items

    def _table(self, name: str, head: TableHead) -> SavedTable:
        chunks = {deadline: self.items(f"{name}:{deadline}") for deadline in head.deadlines}
        return SavedTable(TABLE_WIDTHS[name], head.size, chunks, self.items(f"{name}:{JOURNAL}", _FIELDS_PER_READ))

    def _each(self, commands: Sequence[Command]) -> Iterator[Any]:
        for start in range(0, len(commands), _KEYS_PER_READ):
            yield from self._read(commands[start : start + _KEYS_PER_READ])

    def _read(self, commands: Sequence[Command]) -> list[Any]:
        return self._store.read(self._partition, commands)
