"""Migrates a partition from format 1, in Redis or in a checkpoint. No other module knows that format.

It kept a ledger of rows for each campaign, and 16 bytes for each open impression. Both use a key whose bits, from the
top, are 20 of arm, 3 of kind, and 41 of time: milliseconds since the year 2000, or of delay.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from armwise.arrays import Ints
from armwise.config.durations import millis
from armwise.schema import events
from armwise.schema.limits import EARLIEST_TS
from armwise.schema.rejected import Origin
from armwise.storage import buckets, cells, counts, layout, packing
from armwise.storage.cells import Source
from armwise.storage.counts import Measure, Rows
from armwise.storage.layout import Head, Summary, TableHead
from armwise_consumer.join import deadlines
from armwise_consumer.join.campaign import DEFAULTS, CampaignState
from armwise_consumer.join.flags import HAPPENED
from armwise_consumer.join.saved import SavedPartition
from armwise_consumer.join.table import KEY
from armwise_consumer.join.table_storage import CHUNK, SavedTable
from armwise_consumer.join.waiting import WaitingEvent, WaitingEvents
from armwise_consumer.recovery.reading import PartitionReader

_SUMMARIES, _WAITING, _ABOUT, _LEDGER, _OPEN = "campaigns", "waiting", "about:", "ledger:", "open:"
_ARM_SHIFT, _KIND_SHIFT = 44, 41
_CLICKED, _HOLDOUT, _IMPORTED, _DELAY = 1, 2, 4, 6  # a kind is any of the first three, or else the last
_COMMITS_PER_READ = 16  # an item of a list of open impressions is what one commit added


class _Summary(Struct):
    impressions: int
    clicks: int
    first: int
    impression_clock: int
    click_clock: int
    forgotten: int


class _About(Struct):
    settings: msgspec.Raw
    arms: list[str]  # a ledger numbers arms by their place here
    ids: list[int]  # and open impressions by these, which count through the partition
    retired: list[int] = []  # the ids that its arms had before a reset
    imports: list[str] = []


class _Campaign(Struct):
    summary: _Summary
    about: bytes
    ledger: bytes


class _Click(Struct):
    serial: int
    key: int
    ts: int
    log_time: int
    deadline: int
    origin: Origin
    line: bytes


class _Partition(Struct):
    head: dict[str, Any]
    campaigns: dict[str, _Campaign] = {}
    waiting: list[_Click] = []
    open: dict[int, list[bytes]] = {}  # by deadline; a click appended its impression again, with that kind


def from_redis(reader: PartitionReader, stored_head: bytes) -> tuple[SavedPartition, list[str]]:
    """The partition, and the keys that are of no use once it has been written in this format."""
    head = msgspec.json.decode(stored_head, type=dict[str, Any])
    summaries = reader.hash(_SUMMARIES)
    names = list(summaries)
    campaigns = {
        name: _Campaign(msgspec.json.decode(summaries[name], type=_Summary), about, ledger)
        for name, about, ledger in zip(
            names, reader.strings(_ABOUT, names), reader.strings(_LEDGER, names), strict=True
        )
    }
    waiting = [msgspec.json.decode(click, type=_Click) for click in reader.hash(_WAITING).values()]
    lists = {deadline: f"{_OPEN}{deadline}" for deadline in head["deadlines"]}
    impressions = {deadline: reader.items(key, _COMMITS_PER_READ) for deadline, key in lists.items()}
    keys = [_SUMMARIES, _WAITING, *lists.values(), *(kind + name for name in names for kind in (_ABOUT, _LEDGER))]
    return _migrated(_Partition(head, campaigns, waiting, impressions)), keys


def from_checkpoint(data: bytes) -> SavedPartition:
    return _migrated(msgspec.msgpack.decode(data, type=_Partition))


def _migrated(old: _Partition) -> SavedPartition:
    saved = SavedPartition(msgspec.convert(old.head, Head))
    head = saved.head
    head.migrated, head.generations, head.checkpoint_topic_id = head.offset, len(old.campaigns), ""

    # By an arm's id: its cell, its campaign's `window` + `keep`, and its conversion window.
    arms = np.zeros((old.head["arm_ids"], 3), np.int64)
    for generation, (name, campaign) in enumerate(old.campaigns.items(), 1):
        about = msgspec.json.decode(campaign.about, type=_About)
        state = _campaign(name, generation, campaign, about)
        saved.campaigns[name] = state.saved()
        settings = state.settings
        arms[about.ids + about.retired, 1:] = (
            millis(settings.window + settings.keep),
            millis(settings.conversion_window),
        )
        arms[about.ids, 0] = cells.cell(generation, np.arange(len(about.ids)) + 1, cells.PLAIN_CONTEXT, Source.POLICY)

    waiting = WaitingEvents({}, head.log_time)
    for click in sorted(old.waiting, key=lambda click: click.serial):
        name, times = (
            msgspec.json.decode(click.line, type=events.Click).campaign,
            (click.ts, click.log_time, click.deadline),
        )
        waiting.add(WaitingEvent(name, "click", click.key, *times, click.origin, click.line))
    waiting.writes()
    saved.waiting = waiting.blocks
    for name, campaign_state in saved.campaigns.items():
        campaign_state.summary.waiting = waiting.by_campaign[name]

    _fill_tables(saved, old.open, arms)
    if saved.tables[layout.OPEN].size != old.head["open_impressions"]:
        raise ValueError("open impressions are missing")
    head.tables = {name: TableHead(table.size, list(table.chunks)) for name, table in saved.tables.items()}
    return saved


def _campaign(name: str, generation: int, old: _Campaign, about: _About) -> CampaignState:
    settings, was = layout.read_settings(bytes(about.settings)), old.summary
    rows = _rows(old.ledger, was.impression_clock)
    bucket_clock = int(rows.time[cells.source_of(rows.cell) == Source.IMPORT].max(initial=was.impression_clock))
    rows = counts.merged(rows, np.full(len(rows.cell), bucket_clock))
    summary = Summary(
        policy=settings.policy,
        arms=len(about.arms),
        revision=int(settings != DEFAULTS or bool(about.imports)),
        impressions=was.impressions,
        clicks=was.clicks,
        first=was.first,
        impression_clock=was.impression_clock,
        click_clock=was.click_clock,
        bucket_clock=bucket_clock,
        expired_watermark=was.forgotten,
    )
    return CampaignState(
        name=name,
        generation=generation,
        settings=settings,
        summary=summary,
        arms={arm: number for number, arm in enumerate(about.arms, 1)},
        last_arm=len(about.arms),
        imports=about.imports,
        blurred_until=was.impression_clock,
        counts=packing.compress(packing.pack_rows(rows).get(0, b""), packing.ROW.itemsize),
    )


def _rows(ledger: bytes, clock: int) -> Rows:
    """A ledger's row is a key and a count. If its events' times vary, their sum and minus their squares follow."""
    pairs = np.frombuffer(ledger, "<i8").reshape(-1, 2)
    is_row = pairs[:, 1] >= 0
    place, kind, time = _parts(pairs[is_row, 0])
    is_delay = kind == _DELAY
    measure = np.where(is_delay, Measure.CLICK_DELAYS, np.where(kind & _CLICKED, Measure.CLICKS, Measure.IMPRESSIONS))
    source = np.select(
        [is_delay, kind & _IMPORTED != 0, kind & _HOLDOUT != 0], [Source.POLICY, Source.IMPORT, Source.HOLDOUT]
    )
    cell = cells.cell(0, place + 1, cells.PLAIN_CONTEXT, source)
    rows = Rows.of(cell, measure, np.where(is_delay, time, time + EARLIEST_TS), pairs[is_row, 1])
    with_moments = is_row.cumsum()[~is_row] - 1
    rows.time_sum[with_moments], rows.time_squares[with_moments] = (pairs.view("<f8")[~is_row] * [1, -1]).T

    delays = rows.take(is_delay)
    timed = _dated_alike(rows.take(~is_delay), clock)
    return Rows.joined([counts.for_cell_and_arm(timed), delays._replace(cell=cells.in_all_contexts(delays.cell))])


def _dated_alike(rows: Rows, clock: int) -> Rows:
    """Put all the rows of each old bucket at their events' mean time.

    An old bucket may span many hours. Dating each row by itself could part clicks from their impressions.
    """
    time = rows.time - EARLIEST_TS
    level = buckets.width_level(time, np.full(len(time), clock - EARLIEST_TS), 3)
    old_bucket = (time >> level << level) * 2 + (cells.source_of(rows.cell) == Source.IMPORT)
    _, firsts, bucket = np.unique(old_bucket, return_index=True, return_inverse=True)
    rows = rows.timed_from(rows.time[firsts][bucket])
    mean = np.bincount(bucket, rows.time_sum) / np.maximum(np.bincount(bucket, rows.counts), 1)
    return rows.timed_from(rows.time + np.rint(mean).astype(np.int64)[bucket])


def _fill_tables(saved: SavedPartition, impressions: dict[int, list[bytes]], arms: Ints) -> None:
    """Empties `impressions` on the way, to spare memory. The delay of a click that has counted is not known."""
    clicked: dict[int, list[Ints]] = {}
    while impressions:
        deadline, chunks = impressions.popitem()
        key, packed = np.frombuffer(b"".join(chunks), "<i8").reshape(-1, 2).T
        arm, kind, time = _parts(packed)
        cell, lifetime, conversion_window = arms[arm].T
        entries = np.column_stack([key, time + EARLIEST_TS, cell | np.where(kind & _HOLDOUT, Source.HOLDOUT, 0)])
        _add_bucket(
            saved.tables[layout.OPEN], deadline, entries[np.sort(np.unique(entries[:, KEY], return_index=True)[1])]
        )

        which = np.flatnonzero(kind & _CLICKED)
        until = deadlines.rounded_up(deadline + conversion_window[which], lifetime[which] + conversion_window[which])
        for later, some in deadlines.grouped(until):
            rows = entries[which[some]]
            clicked.setdefault(later, []).append(np.column_stack([rows, np.full(len(rows), HAPPENED)]))
    for deadline, parts in clicked.items():
        _add_bucket(saved.tables[layout.CLICKED], deadline, np.concatenate(parts))


def _add_bucket(table: SavedTable, deadline: int, entries: Ints) -> None:
    places = np.arange(len(entries))
    table.chunks[deadline] = [table.chunk(places[i : i + CHUNK], entries[i : i + CHUNK]) for i in places[::CHUNK]]
    table.size += len(entries)


def _parts(keys: Ints) -> Iterator[Ints]:
    """The arm, the kind and the time."""
    yield keys >> _ARM_SHIFT & 0xFFFFF
    yield keys >> _KIND_SHIFT & 7
    yield keys & (1 << _KIND_SHIFT) - 1
