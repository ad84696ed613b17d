"""A copy of everything that the join holds for one partition. Redis and checkpoints both hold this."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from armwise.arrays import Ints
from armwise.storage import layout
from armwise.storage.layout import Head
from armwise.storage.store import Command
from armwise_consumer.join.campaign import SavedCampaign
from armwise_consumer.join.table_storage import SavedTable
from armwise_consumer.join.waiting import WaitingEvent

TABLE_WIDTHS = {layout.OPEN: 3, layout.CLICKED: 4, layout.ORDERS: 4}


def _empty_tables() -> dict[str, SavedTable]:
    return {name: SavedTable(width) for name, width in TABLE_WIDTHS.items()}


class SavedPartition(Struct):
    head: Head = msgspec.field(default_factory=Head)
    campaigns: dict[str, SavedCampaign] = {}
    deleted: dict[str, int] = {}
    waiting: list[WaitingEvent] = []
    tables: dict[str, SavedTable] = msgspec.field(default_factory=_empty_tables)

    def entries(self, table: str) -> Iterator[tuple[int, Ints]]:
        """Each deadline of a table, with its entries."""
        return self.tables[table].entries()

    def size(self) -> int:
        """Roughly, in bytes."""
        parts = [part for c in self.campaigns.values() for part in (c.about, c.contexts, c.counts, c.recent, *c.hours)]
        parts += [chunk for table in self.tables.values() for chunks in table.chunks.values() for chunk in chunks]
        return sum(map(len, parts)) + sum(len(event.line) for event in self.waiting)

    def keys(self) -> list[str]:
        """All that it takes in Redis, but for the head."""
        keys = [layout.SUMMARIES, layout.DELETED, layout.WAITING, layout.MODELS]
        keys += [key for name, table in self.tables.items() for key in table.keys(name)]
        return keys + [kind + name for name in self.campaigns for kind in layout.CAMPAIGN_KEYS]

    def writes(self) -> Iterator[Command]:
        """The writes that put it into Redis, in place of whatever its keys hold, but for the head."""
        yield from (("UNLINK", key, ()) for key in self.keys())
        for name, campaign in self.campaigns.items():
            yield from campaign.writes(name)
            yield "HSET", layout.SUMMARIES, [name, layout.write(campaign.summary)]
        for name, until in self.deleted.items():
            yield "HSET", layout.DELETED, [name, until]
        for event in self.waiting:
            yield "HSET", layout.WAITING, [event.serial, layout.write(event)]
        for name, table in self.tables.items():
            yield from table.writes(name)
