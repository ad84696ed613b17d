"""Audits a namespace, one partition in memory at a time, while its consumers go on."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field

from armwise.errors import ArmwiseError, Unavailable
from armwise.schema.events import source_of
from armwise.storage import layout
from armwise.storage.homes import count_homes
from armwise.storage.layout import Head
from armwise.storage.log import Log, Span
from armwise.storage.store import Store
from armwise.storage.view import View
from armwise_consumer.join.saved import SavedPartition
from armwise_consumer.recovery import gaps
from armwise_consumer.recovery.checkpoint import read_checkpoints
from armwise_consumer.tools.audit.compare import differences
from armwise_consumer.tools.audit.lines import LineReader, Place, Places
from armwise_consumer.tools.audit.readings import Tables, readings
from armwise_consumer.tools.audit.recount import Recount
from armwise_consumer.tools.audit.stored import resume
from armwise_consumer.tools.progress import Progress, no_progress, reporting


@dataclass
class AuditReport:
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    events: int = 0  # that were recounted
    campaigns: int = 0
    partitions: int = 0
    unapplied: int = 0  # records in the log that Redis did not include yet


@dataclass
class _Traffic:
    """What is kept of a partition's recount, to check afterwards that each forwarded event got home."""

    head: Head
    before: dict[str, Place]  # the last arrival from each source before the recount began
    strays: dict[int, Places]
    lines: LineReader


def audit(log: Log, store: Store, progress: Progress = no_progress) -> AuditReport:
    try:
        return _Audit(log, store, progress).run()
    except sqlite3.OperationalError as error:
        raise ArmwiseError(f"the audit's temporary files failed ({error}); make room for them, or set TMPDIR") from None


class _Audit:
    def __init__(self, log: Log, store: Store, progress: Progress) -> None:
        self._progress = progress
        self._log, self._store, self._topic = log, store, log.topics.events
        self._homes = count_homes(log, store)
        self._topic_id = log.topic_id(self._topic)
        self._report = AuditReport()
        self._traffic: dict[int, _Traffic] = {}
        self._resumed: list[int] = []
        self._uncounted: list[int] = []
        self._busy: list[int] = []

    def run(self) -> AuditReport:
        report = self._report
        for partition in sorted(self._log.spans(self._topic)):
            try:
                report.problems += (f"partition {partition}: {problem}" for problem in self._partition(partition))
            except Unavailable:
                raise
            except ArmwiseError as error:  # damaged state, which need not keep the other partitions from their turn
                report.problems.append(str(error))
        for home in self._traffic:
            self._check_arrivals(home)
        if self._uncounted:
            report.problems.append(
                f"Redis has counted none of the records on {_partitions(self._uncounted)}; "
                "check the Redis URL, or run `armwise consume --drain`"
            )
        if self._resumed:
            report.notes.append(
                f"On {_partitions(self._resumed)}, the start of the log is gone or was counted by an earlier release. "
                "The recount started from a checkpoint there, and took what came before it on trust."
            )
        if self._busy:
            report.notes.append(
                f"Events kept coming on {_partitions(self._busy)}, so open impressions, orders and waiting events "
                "were checked there by their number, and not one by one."
            )
        return report

    def _partition(self, partition: int) -> Iterator[str]:
        head, span = View(self._store).head(partition), self._span(partition)
        if head is None or head.offset == head.losses == 0:
            self._uncounted += [partition] * (span.end > 0)
        if head is None:
            self._report.unapplied += span.end - span.start
            return
        if cause := gaps.find_gap(self._topic, self._topic_id, partition, span, head):
            yield str(gaps.gap(cause))
            return
        with closing(Recount(partition, self._homes, self._topic_id)) as recount:
            yield from self._recount(recount, head, span)

    def _recount(self, recount: Recount, head: Head, span: Span) -> Iterator[str]:
        partition, offset = recount.partition, 0
        if span.start or head.losses or head.migrated:
            self._progress(f"Loading partition {partition}'s checkpoint")
            if not (checkpoint := self._checkpoint(partition, head, span)):
                yield "its recount must start from a checkpoint, and the log reaches none; nothing can be checked yet"
                return
            with layout.reading(f"partition {partition}'s checkpoint"):
                resume(recount, checkpoint)
            offset = checkpoint.head.offset
            self._resumed.append(partition)
            del checkpoint
        yield from self._compare(recount, offset, head)

    def _checkpoint(self, partition: int, head: Head, span: Span) -> SavedPartition | None:
        """The oldest that the log leads on from, which leaves the most to be recounted."""
        found = [
            saved
            for saved in read_checkpoints(self._log, partition, self._homes).checkpoints
            if saved.head.offset >= span.start
        ]
        head = View(self._store).head(partition) or head  # no checkpoint is ahead of a head that was read after it
        usable = [
            saved
            for saved in found
            if (saved.head.topic_id, saved.head.losses, saved.head.migrated)
            == (head.topic_id, head.losses, head.migrated)
            and saved.head.offset <= head.offset
        ]
        return usable[-1] if usable else None

    def _compare(self, recount: Recount, offset: int, head: Head) -> Iterator[str]:
        report, partition = self._report, recount.partition
        before, received = dict(recount.lines.highest), recount.events.received
        state = f"partition {partition}'s state in Redis"
        with layout.reading(state):
            taken = sorted(
                readings(self._store, partition, head, self._progress), key=lambda reading: reading.head.offset
            )
        head = taken[-1].head
        if not any(isinstance(reading, Tables) for reading in taken):
            self._busy.append(partition)
        report.unapplied += max(self._span(partition).end - head.offset, 0)
        whole, task = Span(offset, head.offset), f"Recounting partition {partition}"
        for reading in taken:
            if reading.head.offset > offset:
                scan = self._log.scan(self._topic, partition, offset, reading.head.offset)
                for records in reporting(scan, whole, task, self._progress):
                    recount.read(records)
                offset = reading.head.offset
            with layout.reading(state):
                yield from differences(reading, recount)
        report.partitions += 1
        report.campaigns += len(recount.campaigns.by_name)
        report.events += recount.events.received - received
        self._traffic[partition] = _Traffic(head, before, recount.strays, recount.lines)

    def _check_arrivals(self, home: int) -> None:
        """An event is forwarded before its offset is committed, so by now it is in its home's log, applied or not."""
        here = self._traffic[home]
        if any(self._missing(source, home) for source in self._traffic):
            for records in self._log.scan(self._topic, home, here.head.offset, self._span(home).end):
                for value in records.values:
                    list(here.lines.of(value, 0))  # for the arrivals that it notes
        for source in self._traffic:
            if missing := self._missing(source, home):
                count, (offset, line) = missing
                finding = (
                    f"partition {source}: events that never arrived on partition {home}, their home: {count:,}, "
                    f"the first at offset {offset}, line {line}"
                )
                if here.head.losses:
                    self._report.notes.append(f"{finding}. A loss was accepted on partition {home}.")
                else:
                    self._report.problems.append(finding)

    def _missing(self, source: int, home: int) -> tuple[int, Place] | None:
        """How many of a partition's strays are not among their home's arrivals, and the first. Both are in order."""
        stream = source_of(source, self._traffic[source].head.epoch)
        arrivals = iter(self._traffic[home].lines.arrivals[stream])
        reached = floor = self._traffic[home].before.get(stream, (-1, -1))
        count, first = 0, None
        for place in self._traffic[source].strays[home]:
            while reached < place:
                reached = next(arrivals, (2**63, 0))
            if place > floor and place != reached:
                count, first = count + 1, first or place
        return (count, first) if first else None

    def _span(self, partition: int) -> Span:
        return self._log.spans(self._topic)[partition]


def _partitions(numbers: list[int]) -> str:
    return f"partition{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
