"""Gets every event to its campaign's home partition, once.

An event found elsewhere is forwarded with its origin. A partition forwards in log order, and again from its last
commit after a crash, so home need only remember the highest origin from each partition to drop every repeat.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from armwise.arrays import Ints
from armwise.schema.events import Forwarded, encode
from armwise.schema.limits import MAX_LINE_BYTES
from armwise.storage.layout import Head
from armwise.storage.log import home_of
from armwise_consumer.ingest.batch import Batch
from armwise_consumer.ingest.lines import Lines

_ORIGIN_BYTES = 32  # three 64-bit integers in base64


class Bundle(NamedTuple):
    home: int
    value: bytes


def route(batch: Batch, head: Head) -> tuple[Batch, list[Bundle]]:
    """Split a batch into what is at home here, and records for the other partitions."""
    names = [item.campaign for item in batch.events] + [control.campaign for control in batch.controls.values()]
    here = batch.lines.partition
    home_by_name = {name: home_of(name, head.homes) for name in set(names)}
    if set(home_by_name.values()) <= {here}:
        return batch, []

    home = np.fromiter(map(home_by_name.__getitem__, names), np.int64, len(names))
    rows = np.concatenate([batch.rows, np.fromiter(batch.controls, np.int64)])
    bundles = [
        Bundle(other, value)
        for other in set(home_by_name.values()) - {here}
        for value in _bundle(batch.lines, np.sort(rows[home == other]), head)
    ]
    controls = {row: control for row, control in batch.controls.items() if home_by_name[control.campaign] == here}
    return replace(batch.where(home[: len(batch.events)] == here), controls=controls), bundles


def _bundle(lines: Lines, rows: Ints, head: Head) -> Iterator[bytes]:
    while len(rows):
        fitting = int(np.searchsorted(np.cumsum(lines.sizes[rows] + _ORIGIN_BYTES), MAX_LINE_BYTES))
        some, rows = np.split(rows, [max(fitting, 1)])
        origins = np.stack([*lines.places(some), lines.stamps[some]], axis=1).astype("<i8", copy=False)
        header = encode(Forwarded(lines.partition, origins.tobytes(), head.topic_id, head.epoch))
        yield b"".join([header, b"\n", *map(lines.text.__getitem__, some.tolist())])[:-1]
