"""Notices that the log is no longer the one that was counted, and finds where counting can go on."""

import numpy as np
from xxhash import xxh32_intdigest

from armwise.errors import Gap
from armwise.storage.layout import Head
from armwise.storage.log import Log, Records, Span


def identify(records: Records, index: int) -> tuple[int, int]:
    """A record's offset, and a digest that tells it from another written at that offset."""
    return int(records.offsets[index]), xxh32_intdigest(records.values[index])


def gap(cause: str) -> Gap:
    return Gap(f"{cause}; to keep the counts so far and carry on without the lost events, run `armwise accept-loss`")


def recreated(topic: str) -> str:
    return f"topic {topic} was deleted or recreated"


def rewritten(topic: str, partition: int, offset: int) -> str:
    return f"{topic} partition {partition} was truncated, and no longer has the record counted at offset {offset:,}"


def find_gap(topic: str, topic_id: str, partition: int, span: Span, head: Head) -> str | None:
    """Why the partition cannot be read on from its head, if its offsets tell."""
    if head.topic_id != topic_id:
        return recreated(topic)
    if head.offset < span.start:
        return f"Kafka deleted offsets {head.offset:,} to {span.start - 1:,} of {topic} partition {partition} unread"
    if head.offset > span.end:
        return rewritten(topic, partition, head.offset - 1)
    return None


def find_rewrite(log: Log, partition: int, span: Span, head: Head) -> str | None:
    """Look for a truncation that new records have since covered over."""
    if not head.last_record or (offset := head.last_record[0]) < span.start:
        return None
    found = [identify(some, 0) for some in log.scan(log.topics.events, partition, offset, offset + 1) if some.values]
    return None if found == [head.last_record] else rewritten(log.topics.events, partition, offset)


def first_unread(log: Log, partition: int, span: Span, head: Head) -> int:
    """In a truncated log, the first record appended after all that were counted."""
    for records in log.scan(log.topics.events, partition, span.start, min(span.end, head.offset)):
        if len(newer := np.flatnonzero(records.stamps > head.log_time)):
            return int(records.offsets[newer[0]])
    return min(span.end, head.offset)
