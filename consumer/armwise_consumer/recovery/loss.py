"""Carries on past a gap in the log, keeping everything that was counted before it."""

import threading
from contextlib import closing

from armwise.errors import ArmwiseError
from armwise.storage.homes import fix_homes
from armwise.storage.layout import Head
from armwise.storage.log import Log
from armwise.storage.pending import drop_pending
from armwise.storage.store import Store
from armwise_consumer.recovery import gaps
from armwise_consumer.recovery.checkpoint import CheckpointTopic
from armwise_consumer.runtime.lease import Fenced, Lease
from armwise_consumer.runtime.retry import Retry
from armwise_consumer.runtime.writer import KafkaWriter


def accept_loss(log: Log, store: Store, *, new_cluster: bool = False) -> list[str]:
    """Move each partition with a gap to the first record that it has not counted. Returns what was accepted."""
    if new_cluster:
        store.cluster(log.cluster_id())
    homes, topic = fix_homes(log, store), log.topics.events
    store.upgrade()
    topic_id, spans = log.topic_id(topic), log.spans(topic)
    no_retry = Retry(threading.Event())
    no_retry.stop.set()

    causes = []
    with closing(KafkaWriter(log, homes, no_retry)) as writer:
        for number, span in spans.items():
            lease = Lease(number, store, writer, no_retry)
            try:
                lease.take(log, homes, topic_id, span)
                if cause := _skip_gap(log, topic_id, number, lease.head):
                    causes.append(cause)
                    drop_pending(store, number)  # their offsets may be used again
                    lease.state.models.republish_all()  # so that none claims an offset of the old log
                    lease.checkpoint(CheckpointTopic.of(log, homes))
                lease.commit(leaving=True)
            except Fenced:
                raise ArmwiseError(
                    "a consumer took a partition meanwhile; stop the consumers and run this again"
                ) from None
    return list(dict.fromkeys(causes))


def _skip_gap(log: Log, topic_id: str, number: int, head: Head) -> str | None:
    """Move the head past its gap, if it has one, and return the cause."""
    topic, span = log.topics.events, log.spans(log.topics.events)[number]
    cause = gaps.find_gap(topic, topic_id, number, span, head) or gaps.find_rewrite(log, number, span, head)
    if not cause:
        return None
    if head.topic_id != topic_id:
        head.past_topics[head.topic_id] = head.offset
        head.offset, head.origins = min(max(head.past_topics.pop(topic_id, 0), span.start), span.end), {}
    elif head.offset < span.start:
        head.offset = span.start
    else:
        head.offset = gaps.first_unread(log, number, span, head)
        head.epoch += 1  # or its homes would take what it forwards from the reused offsets for repeats
    head.topic_id, head.last_record = topic_id, None
    head.losses += 1
    return cause
