"""What the servers say about counting, over all partitions."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from armwise.errors import ArmwiseError, Unavailable
from armwise.storage.layout import Bridged, Counters, Head
from armwise.storage.log import Log, Span
from armwise.storage.store import Store
from armwise.storage.view import View, has_owner, total_events

Spans = Mapping[int, Span]


@dataclass(frozen=True)
class Pipeline:
    """The counts in Redis."""

    heads: Mapping[int, Head]

    @cached_property
    def events(self) -> Counters:
        return total_events(self.heads)

    @cached_property
    def rejected(self) -> dict[str, int]:
        """By reason, the commonest first."""
        return dict(sum((Counter(head.reasons) for head in self.heads.values()), Counter[str]()).most_common())

    @property
    def bridged(self) -> dict[str, int]:
        return {key: sum(getattr(h.bridged, key) for h in self.heads.values()) for key in Bridged.__struct_fields__}

    @property
    def any_bridged(self) -> bool:
        return any(self.bridged.values())

    @property
    def conflicts(self) -> int:
        return sum(head.conflicts for head in self.heads.values())

    @property
    def open_impressions(self) -> int:
        return sum(head.open_impressions for head in self.heads.values())

    @cached_property
    def idle(self) -> list[Head]:
        """The heads of the partitions that no consumer is at work on."""
        return [head for head in self.heads.values() if not has_owner(head)]


@dataclass(frozen=True)
class Observation:
    """What each server answered, or the error that came instead."""

    pipeline: Pipeline | None = None
    redis_error: ArmwiseError | None = None  # beside a `pipeline`, it is why Redis refuses writes
    spans: Spans | None = None  # also None if Kafka was not asked
    kafka_error: ArmwiseError | None = None

    @property
    def lags(self) -> dict[int, int] | None:
        """The records that each partition holds and has not counted yet."""
        if self.pipeline is None or self.spans is None:
            return None
        heads = self.pipeline.heads
        return {n: max(span.end - max(span.start, heads.get(n, Head()).offset), 0) for n, span in self.spans.items()}

    @property
    def lag(self) -> int | None:
        return None if (lags := self.lags) is None else sum(lags.values())


def ask_kafka(log: Log) -> Spans | ArmwiseError:
    try:
        return log.spans(log.topics.events)
    except ArmwiseError as error:
        return error


def observe(store: Store, kafka: Callable[[Pipeline | None], Spans | ArmwiseError | None]) -> Observation:
    """Ask Redis, and then `kafka`, which may answer from memory or leave Kafka alone."""
    view, pipeline, redis_error = View(store), None, None
    try:
        view.require_format()
        pipeline = Pipeline(view.heads())
    except ArmwiseError as error:
        redis_error = error
    if pipeline and pipeline.idle:
        redis_error = _why_read_only(store)
    answer = kafka(pipeline)
    if isinstance(answer, ArmwiseError):
        return Observation(pipeline, redis_error, kafka_error=answer)
    return Observation(pipeline, redis_error, answer)


def _why_read_only(store: Store) -> ArmwiseError | None:
    """A Redis that is full, or has become a replica, still answers reads. It refuses even a write of nothing."""
    with suppress(ArmwiseError):  # this user may be allowed only to read, which says nothing about the consumers
        try:
            store.write(0, [])
        except Unavailable as error:
            return error
    return None
