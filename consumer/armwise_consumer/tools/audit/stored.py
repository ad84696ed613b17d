"""Stored state in the recount's terms: from Redis, to compare with, and from a checkpoint, to start from."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from armwise.schema.events import Outcome, decode_leniently
from armwise.storage import buckets, cells, layout, packing
from armwise.storage.counts import Rows
from armwise_consumer.join.campaign import SavedCampaign
from armwise_consumer.join.flags import DELAY_SHIFT, HAPPENED, IMPRESSION_RETRACTED, RETRACTED
from armwise_consumer.join.saved import SavedPartition
from armwise_consumer.recovery.consistency import check_consistency
from armwise_consumer.tools.audit.campaigns import CLOCKS, Cell, Context, Generation
from armwise_consumer.tools.audit.counts import Bucket, Total
from armwise_consumer.tools.audit.recount import (
    ClickedImpression,
    ClickOrOrder,
    EarlyEvent,
    ImpressionOrders,
    OpenImpression,
    Recount,
    Waiting,
)

_UNSIGNED = 2**64 - 1


def generation_of(saved: SavedCampaign) -> Generation:
    about, summary = layout.read_about(saved.about), saved.summary
    campaign = Generation(about.generation, **{name: getattr(summary, name) for name in CLOCKS})
    campaign.configure(layout.read_settings(bytes(about.settings)))
    campaign.revision, campaign.conflicts, campaign.imports = summary.revision, summary.conflicts, set(about.imports)
    campaign.arms, campaign.last_arm = about.arms, about.last_arm
    campaign.arm_names = {number: name for name, number in about.arms.items()}
    campaign.values = {value: number for number, value in enumerate(about.values)}
    campaign.values_per_feature = Counter(feature for feature, _ in about.values)
    contexts = enumerate(np.frombuffer(saved.contexts, layout.CONTEXT).tolist())
    campaign.contexts = {Context(slot, arms, tuple(values.tolist())): n for n, (slot, arms, values) in contexts}

    campaign.counts.clock = summary.bucket_clock
    for rows in _rows(saved, list(campaign.arm_names)):
        parts = cells.arm_of(rows.cell), cells.context_of(rows.cell), cells.source_of(rows.cell), *rows[1:]
        for *bucket, count, distances, squares, value in zip(*(part.tolist() for part in parts), strict=True):
            campaign.counts.add_stored(Bucket(*bucket), Total(count, value, distances, squares, abs(count)))
    return campaign


def _rows(saved: SavedCampaign, arms: list[int]) -> Iterator[Rows]:
    """Those that learning reads, and then the hours that are kept for reports, which still have removed arms."""
    yield packing.unpack_rows([packing.decompress(saved.counts, packing.ROW.itemsize) + saved.recent]).net()
    for packed in saved.hours:
        rows = packing.unpack_rows([packing.decompress(packed, packing.ROW.itemsize)]).net()
        is_old = rows.time < buckets.hourly_from(np.array([saved.summary.bucket_clock]))
        if not (rows.is_timed & rows.is_for_arm & is_old).all():
            raise ValueError("a row that learning reads is among the hours that are kept only for reports")
        yield rows.take(np.isin(cells.arm_of(rows.cell), [cells.NO_ARM, *arms]))


def open_impressions(saved: SavedPartition) -> Iterator[tuple[int, OpenImpression]]:
    for deadline, key, ts, cell in _entries(saved, layout.OPEN):
        yield key & _UNSIGNED, OpenImpression(deadline, ts, _cell(cell))


def clicked_impressions(saved: SavedPartition) -> Iterator[tuple[int, ClickedImpression]]:
    for deadline, key, ts, cell, state in _entries(saved, layout.CLICKED):
        retracted = bool(state & IMPRESSION_RETRACTED)
        yield key & _UNSIGNED, ClickedImpression(deadline, ts, _cell(cell), _action(state), retracted)


def orders(saved: SavedPartition) -> Iterator[tuple[int, ImpressionOrders]]:
    found: dict[int, ImpressionOrders] = {}
    for deadline, key, order, value, state in _entries(saved, layout.ORDERS):
        action = _action(state, None if value < 0 else value)
        found.setdefault(key & _UNSIGNED, ImpressionOrders(deadline, {})).by_name[f"{order & _UNSIGNED:016x}"] = action
    return iter(found.items())


def waiting_events(saved: SavedPartition) -> Iterator[tuple[int, Waiting]]:
    found: dict[int, list[EarlyEvent]] = {}
    for waiting in sorted(saved.waiting_events(), key=lambda waiting: waiting.serial):
        if not isinstance(event := decode_leniently(waiting.line), Outcome):
            raise ValueError("something other than a click, a conversion or a retraction is waiting")
        found.setdefault(waiting.key & _UNSIGNED, []).append(
            EarlyEvent(event, waiting.ts, waiting.log_time, waiting.deadline)
        )
    return ((key, Waiting(min(event.deadline for event in events), events)) for key, events in found.items())


def resume(recount: Recount, checkpoint: SavedPartition) -> None:
    """Put a new recount where it would be at the checkpoint's offset."""
    check_consistency(checkpoint)
    head, campaigns = checkpoint.head, recount.campaigns
    recount.log_time, recount.events = head.log_time, head.events
    recount.conflicts, recount.bridged = head.conflicts, head.bridged
    recount.lines.highest = dict(head.origins)
    campaigns.generations, campaigns.deleted = head.generations, checkpoint.deleted
    for name, saved in checkpoint.campaigns.items():
        campaign = generation_of(saved)
        campaign.started = head.log_time
        campaigns.by_name[name] = campaigns.by_number[campaign.number] = campaign
        campaigns.arms += len(campaign.arms)

    for key, impression in open_impressions(checkpoint):
        recount.open.put(key, impression)
    for key, entry in clicked_impressions(checkpoint):
        recount.clicked.put(key, entry)
    for key, some in orders(checkpoint):
        recount.orders.put(key, some)
        recount.order_count += len(some.by_name)
    for key, waiting in waiting_events(checkpoint):
        for event in waiting.events:
            recount.wait(key, event)


def _entries(saved: SavedPartition, table: str) -> Iterator[list[int]]:
    """Each with its deadline in front."""
    return ([deadline, *entry.tolist()] for deadline, entries in saved.entries(table) for entry in entries)


@lru_cache(maxsize=1 << 16)
def _cell(cell: int) -> Cell:
    return Cell(cells.generation_of(cell), cells.arm_of(cell), cells.context_of(cell), cells.source_of(cell))


def _action(state: int, value: int | None = None) -> ClickOrOrder:
    return ClickOrOrder(bool(state & HAPPENED), bool(state & RETRACTED), state >> DELAY_SHIFT, value)
