"""Reads a partition from Redis in steps. Consumers go on committing, so each reading has a head of its own."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from armwise.schema.model import Model, read_model
from armwise.storage import layout
from armwise.storage.layout import Head
from armwise.storage.store import Command, Store
from armwise_consumer.join.campaign import STRING_KEYS, SavedCampaign
from armwise_consumer.join.saved import TABLE_WIDTHS, SavedPartition
from armwise_consumer.join.table_storage import JOURNAL, SavedTable
from armwise_consumer.recovery.reading import PartitionReader
from armwise_consumer.tools.audit import stored
from armwise_consumer.tools.audit.table import Digest, TableEntry
from armwise_consumer.tools.progress import Progress

_CAMPAIGNS_PER_READ = 100  # Redis serves nobody else meanwhile
_HEAD: Command = ("GET", layout.HEAD, ())


@dataclass
class Outline:
    """A partition as a whole, read in one atomic step."""

    head: Head
    campaigns: set[str]
    models: set[str]
    deleted: dict[str, int]
    waiting_blocks: int
    missing_lists: list[str]


@dataclass
class Portion:
    """Some campaigns, read in one atomic step."""

    head: Head
    campaigns: dict[str, SavedCampaign]
    readable: dict[str, dict[bytes, bytes]]  # their ARMS hashes
    models: dict[str, Model]
    models_complete_until: int  # see `layout.Published`


@dataclass
class Tables:
    """Every open and clicked impression and waiting event. That takes many steps, so the partition must stand still."""

    head: Head
    digests: list[Digest]  # in the order of `Recount.tables`
    damage: str = ""  # why there are none, if they could not be read


Reading = Outline | Portion | Tables


def readings(store: Store, partition: int, earlier: Head, progress: Progress) -> Iterator[Reading]:
    yield (outline := _outline(store, partition, earlier))
    if outline.head.offset == earlier.offset and (tables := _tables(store, partition, outline.head, progress)):
        yield tables
    names = sorted(outline.campaigns)
    for start in range(0, len(names), _CAMPAIGNS_PER_READ):
        yield _portion(store, partition, names[start : start + _CAMPAIGNS_PER_READ])


def _outline(store: Store, partition: int, earlier: Head) -> Outline:
    lists = [(name, deadline) for name, table in earlier.tables.items() for deadline in table.deadlines]
    commands: list[Command] = [_HEAD, ("HGETALL", layout.DELETED, ())]
    commands += [("HKEYS", key, ()) for key in (layout.SUMMARIES, layout.MODELS, layout.WAITING)]
    commands += [("LRANGE", f"{name}:{JOURNAL}", [0, -1]) for name in TABLE_WIDTHS]
    commands += [("LRANGE", f"{name}:{deadline}", [-1, -1]) for name, deadline in lists]
    stored_head, deleted, campaigns, models, waiting, *items = store.read(partition, commands)
    head = _read_head(stored_head)
    in_journal = {
        name: SavedTable(width, journal=items.pop(0)).journal_rows().keys() for name, width in TABLE_WIDTHS.items()
    }
    missing = [
        f"{name}:{deadline}"
        for (name, deadline), last_chunk in zip(lists, items, strict=True)
        if not last_chunk and deadline not in in_journal[name] and deadline in head.tables[name].deadlines
    ]
    deleted = {name.decode(): int(until) for name, until in deleted.items()}
    return Outline(head, {*map(bytes.decode, campaigns)}, {*map(bytes.decode, models)}, deleted, len(waiting), missing)


def _tables(store: Store, partition: int, head: Head, progress: Progress) -> Tables | None:
    def stood_still() -> bool:
        now = _read_head(*store.read(partition, [_HEAD]))
        return (now.offset, now.cold_impressions) == (head.offset, head.cold_impressions)

    def open_impressions() -> Iterator[tuple[int, TableEntry]]:
        yield from stored.open_impressions(saved)
        for number, segment in enumerate(takewhile(lambda _: stood_still(), saved.segments), 1):
            progress(f"Reading partition {partition} from Redis: segment {number:,} of {len(saved.segments):,}")
            parts = {segment.number: reader.parts(segment)}
            yield from stored.open_impressions(SavedPartition(segments=[segment], segment_parts=parts))

    try:
        saved = (reader := PartitionReader(store, partition)).saved(head)
        tables = (
            open_impressions(),
            stored.clicked_impressions(saved),
            stored.orders(saved),
            stored.waiting_events(saved),
        )
        digests = list(map(Digest.of, tables))
    except ValueError as error:
        return Tables(head, [], str(error)) if stood_still() else None
    return Tables(head, digests) if stood_still() else None


def _portion(store: Store, partition: int, names: list[str]) -> Portion:
    commands: list[Command] = [_HEAD, ("GET", layout.PUBLISHED, ())]
    commands += [("HMGET", layout.SUMMARIES, names), ("HMGET", layout.MODELS, names)]
    for name in names:
        commands += [("GET", kind + name, ()) for kind in STRING_KEYS]
        commands += [("LRANGE", layout.HOURS + name, [0, -1]), ("HGETALL", layout.ARMS + name, ())]
    head, published, summaries, models, *rest = store.read(partition, commands)
    portion = Portion(_read_head(head), {}, {}, {}, layout.read_published(published).complete_until)
    each = len(STRING_KEYS) + 2
    for index, (name, summary, model) in enumerate(zip(names, summaries, models, strict=True)):
        if summary:  # or it has just been deleted
            *strings, hours, portion.readable[name] = rest[each * index : each * (index + 1)]
            about, contexts, counts, recent, history = (string or b"" for string in strings)
            summary = layout.read_summary(summary)
            portion.campaigns[name] = SavedCampaign(summary, about, contexts, counts, recent, history, hours)
        if model:
            portion.models[name] = read_model(model)
    return portion


def _read_head(value: bytes | None) -> Head:
    if not (head := layout.read_head(value) if value else None):
        raise ValueError("its head went missing during the audit")
    return head
