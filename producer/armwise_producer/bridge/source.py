"""Looks at a platform's topic outside any consumer group."""

import time
from collections.abc import Iterator

from armwise.config.validation import did_you_mean
from armwise.errors import ArmwiseError, Gap
from armwise.schema.events import now_ms
from armwise.storage.log import Log, Span
from armwise_producer.bridge.mapping import Mapper
from armwise_producer.bridge.paths import RARE

_SEARCHED_RECORDS, _SEARCH_SECONDS = 100_000, 5.0


def source_spans(log: Log, topic: str) -> dict[int, Span]:
    if topic in log.topics:
        raise ArmwiseError(f"{topic} is armwise's own; name one of the platform's topics")
    try:
        return log.spans(topic)
    except Gap:
        raise ArmwiseError(f"Kafka has no topic {topic}; check `topic` in the bridge file") from None


def check_paths(log: Log, topic: str, mapper: Mapper) -> None:
    """Raise if the mapper has gone without a path that none of the topic's newest records has either."""
    if not mapper.missed():
        return
    now, deadline = now_ms(), time.monotonic() + _SEARCH_SECONDS
    for value, stamp in _newest(log, topic):
        mapper.map(value, stamp, now)  # for the paths that it notes
        if not mapper.missed():
            return
        if time.monotonic() > deadline:
            break
    path, record = next(iter(mapper.missed().items()))
    suggestion = did_you_mean(path, mapper.paths_in(record))
    hint = f"{suggestion} Correct" if suggestion else "correct"
    raise ArmwiseError(
        f"no recent record of {topic} has {path!r}; {hint} the bridge file, "
        f"or write {path + RARE!r} there if the field is just rare"
    )


def _newest(log: Log, topic: str) -> Iterator[tuple[bytes, int]]:
    spans = log.spans(topic)
    for partition, (start, end) in spans.items():
        for records in log.scan(topic, partition, max(start, end - _SEARCHED_RECORDS // len(spans)), end):
            yield from zip(records.values, records.stamps.tolist(), strict=True)
