"""A copy of everything that the join holds for one partition. Redis and checkpoints both hold this."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from armwise.arrays import Ints
from armwise.storage import layout
from armwise.storage.layout import Head
from armwise.storage.store import Command
from armwise_consumer.cold.segment import PARTS, Segment
from armwise_consumer.join.campaign import SavedCampaign
from armwise_consumer.join.table_storage import SavedTable
from armwise_consumer.join.waiting import WaitingEvent, read_block

TABLE_WIDTHS = {layout.OPEN: 3, layout.CLICKED: 4, layout.ORDERS: 4}


def _empty_tables() -> dict[str, SavedTable]:
    return {name: SavedTable(width) for name, width in TABLE_WIDTHS.items()}


class SavedPartition(Struct):
    head: Head = msgspec.field(default_factory=Head)
    campaigns: dict[str, SavedCampaign] = {}
    deleted: dict[str, int] = {}
    waiting: dict[int, bytes] = {}  # blocks, by number
    tables: dict[str, SavedTable] = msgspec.field(default_factory=_empty_tables)
    segments: list[Segment] = []
    segment_parts: dict[int, list[bytes]] = {}  # by segment; only a checkpoint that has been read has these

    def entries(self, table: str) -> Iterator[tuple[int, Ints]]:
        """A table's entries, some at a time, with their deadline. Cold ones are among them if their parts are here."""
        yield from self.tables[table].entries()
        for segment in self.segments if table == layout.OPEN else ():
            for part, stored in enumerate(self.segment_parts.get(segment.number, [])[:PARTS]):
                yield segment.deadline, segment.entries(part, stored)

    def waiting_events(self) -> Iterator[WaitingEvent]:
        """In no order, and without those that have expired and have yet to be reported."""
        events = (event for block in self.waiting.values() for event in read_block(block))
        return (event for event in events if event.deadline > self.head.log_time)

    def size(self) -> int:
        """Roughly, in bytes, without the segments."""
        parts = [part for c in self.campaigns.values() for part in (c.about, c.contexts, c.counts, c.recent, *c.hours)]
        parts += [chunk for table in self.tables.values() for chunks in table.chunks.values() for chunk in chunks]
        return sum(map(len, parts)) + sum(map(len, self.waiting.values()))

    def keys(self) -> list[str]:
        """All that it takes in Redis, but for the head."""
        keys = [layout.SUMMARIES, layout.DELETED, layout.WAITING, layout.MODELS, layout.SEGMENTS]
        keys += [key for segment in self.segments for key in segment.redis_keys()]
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
        for number, block in self.waiting.items():
            yield "HSET", layout.WAITING, [number, block]
        for segment in self.segments:
            for key, part in zip(segment.redis_keys(), self.segment_parts[segment.number], strict=True):
                yield "SET", key, [part]
        yield "SET", layout.SEGMENTS, [layout.write(self.segments)]
        for name, table in self.tables.items():
            yield from table.writes(name)
