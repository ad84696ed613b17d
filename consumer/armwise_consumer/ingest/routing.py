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
    here = batch.lines.partition
    control_homes = {row: home_of(control.campaign, head.homes) for row, control in batch.controls.items()}
    homes = np.append(batch.labels.homes(batch.arms), np.fromiter(control_homes.values(), np.int64))
    if (homes == here).all():
        return batch, []

    rows = np.append(batch.rows, np.fromiter(control_homes, np.int64))
    bundles = [
        Bundle(home, value)
        for home in np.flatnonzero(np.bincount(homes[homes != here])).tolist()
        for value in _bundle(batch.lines, np.sort(rows[homes == home]), head)
    ]
    controls = {row: control for row, control in batch.controls.items() if control_homes[row] == here}
    return replace(batch.where(homes[: len(batch)] == here), controls=controls), bundles


def _bundle(lines: Lines, rows: Ints, head: Head) -> Iterator[bytes]:
    while len(rows):
        fitting = int(np.searchsorted(np.cumsum(lines.sizes[rows] + _ORIGIN_BYTES), MAX_LINE_BYTES))
        some, rows = np.split(rows, [max(fitting, 1)])
        origins = np.stack([*lines.places(some), lines.stamps[some]], axis=1).astype("<i8", copy=False)
        header = encode(Forwarded(lines.partition, origins.tobytes(), head.topic_id, head.epoch))
        yield b"".join([header, b"\n", *map(lines.text.__getitem__, some.tolist())])[:-1]
