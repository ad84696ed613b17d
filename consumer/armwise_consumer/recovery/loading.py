"""Finds the state from which a partition carries on: in Redis, or in a checkpoint if Redis is too far back."""

from collections.abc import Mapping
from typing import NamedTuple

from armwise.errors import ArmwiseError
from armwise.schema.events import now_ms
from armwise.storage import layout
from armwise.storage.layout import Head
from armwise.storage.log import Log, Span
from armwise.storage.store import Store
from armwise_consumer.join.saved import SavedPartition
from armwise_consumer.recovery import format1
from armwise_consumer.recovery.checkpoint import progress, read_checkpoints
from armwise_consumer.recovery.gaps import find_gap
from armwise_consumer.recovery.reading import PartitionReader


class Loaded(NamedTuple):
    saved: SavedPartition
    is_in_redis: bool  # as it is, in this format
    modelled: set[str]  # the campaigns whose model Redis has, and will keep
    replaced_keys: list[str]  # to remove before it is written to Redis
    migrated_keys: list[str]  # to remove only with the write of its head, so that a migration can be cut short
    blob_pieces: Mapping[int, int] = {}  # what the checkpoint topic holds, if it was read


def load(log: Log, store: Store, partition: int, fresh: Head, span: Span) -> Loaded:
    """`fresh` is the head of a partition that has never been counted."""
    stored = _from_redis(store, partition)
    loaded = stored or Loaded(SavedPartition(fresh), False, set(), [], [])
    if stored is None or find_gap(log.topics.events, fresh.topic_id, partition, span, stored.saved.head):
        copies, blob_pieces = read_checkpoints(log, partition, fresh.homes)
        if copies and (stored is None or progress(copies[0]) > progress(stored.saved)):
            loaded = Loaded(copies[0], False, set(), [layout.HEAD, *loaded.saved.keys(), *loaded.migrated_keys], [])
        loaded = loaded._replace(blob_pieces=blob_pieces)
    if (homes := loaded.saved.head.homes) != fresh.homes:
        raise ArmwiseError(
            f"partition {partition} was counted with {homes} home partitions, but Redis records {fresh.homes}; "
            "stop everything, delete the namespace's keys, and start a consumer first"
        )
    return loaded


def fresh_head(topic_id: str, homes: int) -> Head:
    return Head(topic_id=topic_id, homes=homes, checkpoint_time=now_ms())


def _from_redis(store: Store, partition: int) -> Loaded | None:
    stored_head, modelled = store.read(partition, [("GET", layout.HEAD, ()), ("HKEYS", layout.MODELS, ())])
    if stored_head is None:
        return None
    reader = PartitionReader(store, partition)
    with layout.reading(f"partition {partition}'s state in Redis"):
        if head := layout.read_head(stored_head):
            return Loaded(reader.saved(head), True, set(map(bytes.decode, modelled)), [], [])
        saved, old_keys = format1.from_redis(reader, stored_head)
        return Loaded(saved, False, set(), [], old_keys)
