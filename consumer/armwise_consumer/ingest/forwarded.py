"""Reads the header of a record that another partition has forwarded here. `routing` writes such records."""

import numpy as np

from armwise.schema.events import Forwarded, source_of
from armwise.schema.limits import MAX_SKEW_MS
from armwise.storage.layout import Head
from armwise_consumer.ingest.lines import Lines


def receive(lines: Lines, row: int, header: Forwarded, head: Head) -> slice:
    """Give the lines under a header their origins, and return the rows of those that have been here before.

    Raises ValueError if the header does not describe its record.
    """
    if header.topic_id != head.topic_id:
        raise ValueError("a forwarding header was copied from another topic")
    record = int(lines.record[row])
    start, end = lines.starts[record : record + 2].tolist()
    if row != start or len(header.origins) != 24 * (end - start - 1):
        raise ValueError("a forwarding header must start its record and give an origin for each line under it")
    origins = np.frombuffer(header.origins, "<i8").reshape(-1, 3)
    offsets, numbers, stamps = origins.T
    ordered = (offsets[1:] > offsets[:-1]) | (offsets[1:] == offsets[:-1]) & (numbers[1:] > numbers[:-1])
    if (origins < 0).any() or not ordered.all():
        raise ValueError("a forwarding header's origins must be in log order")

    lines.forwarded[record] = header.partition, origins
    lines.stamps[start + 1 : end] = np.minimum(stamps, lines.stamps[row] + MAX_SKEW_MS)
    source = source_of(header.partition, header.epoch)
    offset, number = head.origins.get(source, (-1, -1))
    repeats = int(np.count_nonzero((offsets < offset) | (offsets == offset) & (numbers <= number)))
    if repeats < len(origins):
        head.origins[source] = int(offsets[-1]), int(numbers[-1])
    return slice(start + 1, start + 1 + repeats)
