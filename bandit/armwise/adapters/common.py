"""The sizes and the errors that an adapter shares with its twin."""

from armwise.errors import ArmwiseError, Gap
from armwise.storage.store import FORMAT

MAX_RECORD_BYTES = 1_040_000  # with its key and framing, such a value fits Kafka's default limit
POLL_BYTES = 2 << 20  # about what one poll returns over a backlog


def missing_topic(topic: str) -> Gap:
    return Gap(f"Kafka has no topic {topic}; check the namespace, and whether the topic was deleted")


def outside_log(topic: str, partition: int, offset: int) -> Gap:
    return Gap(f"partition {partition} of {topic} does not hold offset {offset}")


def too_large(topic: str, size: int) -> ArmwiseError:
    return ArmwiseError(f"a record of {size:,} bytes is too large for {topic}; raise the topic's max.message.bytes")


def wrong_type(key: str) -> ArmwiseError:
    return ArmwiseError(
        f"Redis key {key} holds a type that armwise did not put there; delete it, or use a namespace of its own"
    )


def newer_format(found: int) -> ArmwiseError:
    return ArmwiseError(f"the state in Redis has format {found}, and this armwise reads {FORMAT}; upgrade armwise")


def missing_partition(topic: str, partition: int | None) -> ArmwiseError:
    return ArmwiseError(f"topic {topic} has no partition {partition}; check whether the topic was recreated")
