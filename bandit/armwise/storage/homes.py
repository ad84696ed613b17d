"""How many partitions campaigns are spread over. It is fixed at the first start, whatever is added to the topic.

Redis records the number. Kafka remembers it for a Redis that has been emptied: in every record of a checkpoint, and
before the first, as the checkpoint topic's partition count.

A process that only sends events needs no Redis, and goes by that count, which `Log.ensure_topics` returns. If it is
wrong, the events are forwarded home, and count the same.
"""

from contextlib import suppress
from typing import Annotated

import msgspec

from armwise.errors import ArmwiseError
from armwise.schema.events import UNREADABLE
from armwise.storage.log import Log
from armwise.storage.store import Store


class Homed(msgspec.Struct):
    """The part of a checkpoint's record, in MessagePack, that is read here."""

    homes: Annotated[int, msgspec.Meta(ge=1)]


def count_homes(log: Log, store: Store) -> int:
    """Create the topics that are missing, and return the number of home partitions. This only reads Redis."""
    recorded = store.homes()
    _check_cluster(log, store)
    checkpoint_partitions = log.ensure_topics(recorded)
    homes = recorded or _checkpointed(log, checkpoint_partitions) or checkpoint_partitions
    if (partitions := len(log.spans(log.topics.events))) < homes:
        raise ArmwiseError(
            f"{log.topics.events} has {partitions} partitions, but its campaigns are spread over {homes}; "
            f"raise its partition count to {homes}"
        )
    return homes


def fix_homes(log: Log, store: Store) -> int:
    """Count them, and record the number for good if this is the first start."""
    homes = count_homes(log, store)
    return store.homes(homes) or homes


def _check_cluster(log: Log, store: Store) -> None:
    if (recorded := store.cluster()) and recorded != (cluster := log.cluster_id()):
        raise ArmwiseError(
            f"this namespace in Redis counts Kafka cluster {recorded}, and these brokers are cluster {cluster}; check "
            "ARMWISE_KAFKA, or use another Redis or namespace. If the first cluster is gone for good, stop its "
            "consumers and run `armwise accept-loss --new-cluster`"
        )


def _checkpointed(log: Log, checkpoint_partitions: int) -> int | None:
    # With nothing in Redis either, a missing checkpoint topic means a first start.
    log.ensure_topics(checkpoint_partitions)
    topic = log.topics.checkpoints
    for partition, span in log.spans(topic).items():
        for value in (value for records in log.scan(topic, partition, *span) for value in records.values):
            with suppress(*UNREADABLE):
                return msgspec.msgpack.decode(value, type=Homed).homes
    return None
