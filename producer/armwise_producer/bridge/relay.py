"""Moves one foreign topic's records to the events topic. Offsets are marked only once Kafka has the events.

After a crash some events are therefore sent twice, and the consumer counts the second copy as a duplicate.
"""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from threading import Event
from typing import NamedTuple

from msgspec.structs import asdict
from xxhash import xxh3_64_hexdigest

from armwise.errors import Gap, Unavailable
from armwise.schema.events import BridgeReport, encode, now_ms, pack
from armwise.schema.rejected import Origin, Rejected
from armwise.storage.log import Log, Publisher, Records, Subscription, home_of
from armwise_producer.bridge.config import ImpressionSection, Section
from armwise_producer.bridge.features import FeatureFilter, FeatureLookup
from armwise_producer.bridge.mapping import Mapped, Mapper, Unmapped
from armwise_producer.bridge.paths import RARE
from armwise_producer.bridge.source import check_paths, source_spans

logger = logging.getLogger(__name__)

REASON = "not mapped by the bridge"

_POLL_SECONDS = 0.1
_CHECK_SECONDS = 1.0
_LOG_SECONDS = 60.0
# A registry's replica may learn of a schema after the first records that use it. Counting the wait from the record's
# timestamp bounds how far any number of records with false ids can hold the bridge back.
_REGISTRY_LAG_MS = 30_000
_REJECTS_WRITTEN = 100  # of one source record; the others are only counted

Record = tuple[str, int | None, bytes]  # a topic, a partition, and a value


class MappedBatch(NamedTuple):
    """What a batch of source records has become."""

    records: list[Record]
    report: BridgeReport
    problem: str  # with the last record that was rejected, if any was


class Relay:
    def __init__(
        self,
        log: Log,
        sections: Sequence[Section],
        *,
        source: Log | None = None,
        features: FeatureLookup = lambda _: {},
        from_start: bool = False,
        accept_loss: bool = False,
    ) -> None:
        """The topic is read from `source` if that is given, and the events go to `log`.

        `features` says which features campaigns declare. Their other context is left out.
        """
        self.topic = sections[0].topic
        self.counts = Counter[str](mapped=0, skipped=0, rejected=0)
        self._log, self._source = log, source or log
        self._mapper = Mapper(sections)
        mapped = [name for section in sections if isinstance(section, ImpressionSection) for name in section.context]
        self._features = FeatureFilter(mapped, features)
        self._accept_loss = accept_loss
        self._spans_at_start = source_spans(self._source, self.topic)
        self._to_rewind = set(self._spans_at_start) if from_start else set()
        self._homes = log.ensure_topics()
        self._topic_id = self._source.topic_id(self.topic)
        # Bridges that select different records must not share offsets, and a recreated topic must not inherit any.
        selection = encode([self._topic_id, [_selection(section) for section in sections]])
        self.group = f"{log.topics.group}.bridge.{xxh3_64_hexdigest(selection)}"
        self._positions: dict[int, int] = {}  # all before these is safe in Kafka
        self._problem = ""  # with the latest record that was rejected
        self.waiting = False  # for Kafka, Redis or the registry

    def run(self, stop: Event, drain: bool = False) -> None:
        """Relay until `stop` is set or, with `drain`, until all that the topic held at the start has been."""
        subscription, publisher = self._source.subscribe(self.topic, self.group), self._log.publisher()
        checked = logged = time.monotonic()
        with closing(subscription), closing(publisher):
            while not stop.is_set():
                try:
                    busy = self._step(subscription, publisher, stop)
                    if time.monotonic() - checked > _CHECK_SECONDS or (drain and not busy):
                        checked = time.monotonic()
                        self._check_topic()
                        subscription.mark(self._positions)  # again, since a mark may be lost with no error
                        if drain and self._drained():
                            return
                        self.waiting = False
                except Unavailable as error:
                    self._wait(error, stop)
                if time.monotonic() - logged > _LOG_SECONDS:
                    logged = time.monotonic()
                    logger.info("%s", self.summary())

    def summary(self) -> str:
        counts = ", ".join(f"{count:,} {outcome}" for outcome, count in self.counts.items())
        return f"{self.topic}: {counts}" + (f" (the last because {self._problem!r})" if self._problem else "")

    def _step(self, subscription: Subscription, publisher: Publisher, stop: Event) -> bool:
        try:
            batches = subscription.poll(_POLL_SECONDS)
        except Gap:
            self._check_topic()
            self._seek(subscription, self._positions)
            return True
        fresh = subscription.unpositioned()
        self._positions = {p: self._positions[p] for p in subscription.assignment() - fresh if p in self._positions}
        if batches and self._deliver(publisher, batches, stop):
            self._positions |= {records.partition: records.next_offset for records in batches}
            subscription.mark(self._positions)
        if fresh:
            marks = self._source.marks(self.topic, self.group)
            self._seek(subscription, {p: None if p in self._to_rewind else marks.get(p) for p in fresh})
            self._to_rewind -= fresh
        return bool(batches)

    def _seek(self, subscription: Subscription, wanted: Mapping[int, int | None]) -> None:
        """Go on from these offsets; None is the start of the partition."""
        spans = self._source.spans(self.topic)
        for partition, offset in list(wanted.items()):
            start, end = spans[partition]
            if offset is not None and not start <= offset <= end:
                cause = f"{self.topic} partition {partition} holds offsets {start} to {end}, and the next is {offset}"
                if not self._accept_loss:
                    raise Gap(
                        f"records were dropped before the bridge read them: {cause}; "
                        "to go on without them, run `armwise bridge` once with --accept-loss"
                    )
                logger.warning("accepting a loss: %s", cause)
                offset = None
            self._positions[partition] = start if offset is None else offset
            subscription.seek(partition, self._positions[partition])
        subscription.mark(self._positions)

    def _deliver(self, publisher: Publisher, batches: list[Records], stop: Event) -> bool:
        """Map and send until Kafka has it all, unless a path seems misspelt. False if told to stop before that."""
        outgoing = None
        while not stop.is_set():
            try:
                outgoing = outgoing or self._map(batches)
                check_paths(self._source, self.topic, self._mapper)
                sends = [publisher.send(topic, value, partition=home) for topic, home, value in outgoing.records]
                for delivery in sends:
                    delivery.result()
            except Unavailable as error:
                self._wait(error, stop)
            else:
                self._count(outgoing)
                return True
        return False

    def _map(self, batches: list[Records]) -> MappedBatch:
        self._mapper.decoder.start_batch()
        lines: dict[str, list[bytes]] = defaultdict(list)
        rejects: list[Rejected] = []
        report, now, map_record = BridgeReport(), now_ms(), self._mapper.map
        for partition, values, offsets, stamps, *_ in batches:
            for value, offset, stamp in zip(values, offsets.tolist(), stamps.tolist(), strict=True):
                most_rejects = len(rejects) + _REJECTS_WRITTEN
                for result in map_record(value, stamp, now):
                    if type(result) is Mapped:
                        lines[result.campaign].append(result.line)
                    elif type(result) is Unmapped:
                        if result.unknown_schema and abs(now - stamp) < _REGISTRY_LAG_MS:
                            raise Unavailable(f"{result.problem} yet")
                        report.rejected += 1
                        if len(rejects) < most_rejects:
                            origin = Origin(self.topic, partition, offset, result.number)
                            rejects.append(Rejected.of(result.fields, "invalid", REASON, result.problem, origin))
                    else:
                        report.skipped += 1
        self._features.apply(lines)
        report.mapped = sum(map(len, lines.values()))
        return MappedBatch(self._records(lines, rejects, report), report, rejects[-1].detail if rejects else "")

    def _records(self, lines: dict[str, list[bytes]], rejects: list[Rejected], report: BridgeReport) -> list[Record]:
        by_home: dict[int, list[bytes]] = defaultdict(list)
        for campaign, campaign_lines in lines.items():
            by_home[home_of(campaign, self._homes)] += campaign_lines
        topics = self._log.topics
        records: list[Record] = [(topics.events, home, value) for home in by_home for value in pack(by_home[home])]
        records += [(topics.rejected, None, encode(reject)) for reject in rejects]
        if report != BridgeReport():
            records.append((topics.events, home_of(self.topic, self._homes), encode(report)))
        return records

    def _count(self, sent: MappedBatch) -> None:
        if sent.problem and not self._problem:
            logger.warning("%s: rejecting a record because %r; see `armwise rejected list`", self.topic, sent.problem)
        self._problem = sent.problem or self._problem
        self.counts.update(asdict(sent.report))

    def _check_topic(self) -> None:
        if self._source.topic_id(self.topic) != self._topic_id:
            raise Gap(
                f"{self.topic} was recreated, and what was unread is lost; restart the bridge to read the new one"
            )

    def _drained(self) -> bool:
        marks = self._source.marks(self.topic, self.group)
        reached = marks | self._positions
        return not self._to_rewind and all(reached.get(p, -1) >= span.end for p, span in self._spans_at_start.items())

    def _wait(self, error: Unavailable, stop: Event) -> None:
        if not self.waiting:
            logger.warning("%s: waiting (%s)", self.topic, error)
        self.waiting = True
        stop.wait(1)


def _selection(section: Section) -> list[object]:
    """Part of the consumer group's name, so any change here makes deployed bridges read their topics again."""
    when = {path.removesuffix(RARE): wanted for path, wanted in section.when.items()}
    return [
        section.kind.capitalize(),
        sorted(when.items()),
        *([section.each.removesuffix(RARE)] if section.each else []),
    ]
