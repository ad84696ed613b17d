"""The join: opens impressions, and hands each click, conversion and retraction its impression.

It has no clock, and reads only what it wrote, so its result depends on the log alone. The rules are
stated for one event at a time:

- An impression whose key is open is a duplicate. Otherwise it is late if it is no newer than one of its campaign's that
  has expired, as it may be a repeat of that. Otherwise it counts, and opens.
- An outcome waits until its impression is known. `outcomes` has the rules from there.
- What is open or waiting expires when log time reaches its deadline, unless a setting has been raised to cover it.

They are applied to whole arrays. That gives the same answer within a run: a part of the log in which no setting changes
and nothing expires. So a batch is cut into runs at control records, and wherever log time crosses a deadline.
"""

from collections import Counter
from typing import NamedTuple, cast

import numpy as np

from armwise.arrays import Bools, Ints
from armwise.errors import ArmwiseError
from armwise.schema import events
from armwise.schema.events import Impression, Outcome
from armwise.storage import cells, layout
from armwise.storage.layout import TableHead
from armwise.storage.store import Command
from armwise_consumer.cold.impressions import ColdImpressions, Read, read_nothing
from armwise_consumer.ingest.batch import Batch
from armwise_consumer.ingest.rejects import UNMATCHED, Reason, Rejects
from armwise_consumer.join import deadlines
from armwise_consumer.join.campaign import CampaignState
from armwise_consumer.join.campaign_writes import campaign_writes
from armwise_consumer.join.cell_numbers import REFUSED, CellNumbers
from armwise_consumer.join.controls import Controls
from armwise_consumer.join.counts import CountWriter
from armwise_consumer.join.deleted import DeletedNames
from armwise_consumer.join.observer import Observer
from armwise_consumer.join.open import Opened, OpenImpressions
from armwise_consumer.join.outcomes import OutcomeJoin, Outcomes
from armwise_consumer.join.registry import NO_CAMPAIGN, CampaignRegistry, salt_of
from armwise_consumer.join.saved import SavedPartition
from armwise_consumer.join.table import CELL, TS, ExpiringTable
from armwise_consumer.join.waiting import WaitingEvent, WaitingEvents

_PADDED_BYTES = 1024  # a longer event waits without its unknown fields
_UNMATCHED_PER_COMMIT = 30_000


class EventColumns(NamedTuple):
    """Events, one array for each of their parts."""

    event: Ints  # its index in the batch
    key: Ints  # the fingerprint of its campaign and id
    campaign: Ints  # its row in the registry's columns
    cell: Ints  # negative for an outcome
    ts: Ints
    log_time: Ints
    deadline: Ints

    def take(self, which: Ints | slice) -> "EventColumns":
        return EventColumns._make(column[which] for column in self)


class Join:
    def __init__(
        self, saved: SavedPartition, rejects: Rejects, read: Read = read_nothing, observer: Observer | None = None
    ) -> None:
        """`read` fetches cold impressions. Raises ValueError if what was saved is damaged."""
        self._head, self._counters, self._rejects = saved.head, saved.head.events, rejects
        self._observer = observer or Observer()
        campaigns = [CampaignState.load(name, campaign) for name, campaign in saved.campaigns.items()]
        self.registry = CampaignRegistry(saved.head, campaigns, DeletedNames(saved.deleted))
        self.counts = CountWriter(self.registry)
        self._cell_numbers = CellNumbers(self.registry)
        self.controls = Controls(self.registry, self._cell_numbers, self.counts)
        self._tables = {name: ExpiringTable(name, table) for name, table in saved.tables.items()}
        self.open = OpenImpressions(self._tables[layout.OPEN], ColdImpressions(saved.segments, read))
        clicked, orders = self._tables[layout.CLICKED], self._tables[layout.ORDERS]
        self._outcomes = OutcomeJoin(
            self._counters, self.registry, self.counts, rejects, clicked, orders, self._observer
        )
        self.waiting = WaitingEvents(saved.waiting, saved.head.log_time)

    def apply(self, batch: Batch) -> None:
        lines, start = batch.lines, 0
        for row, control in batch.controls.items():
            end = int(np.searchsorted(batch.rows, row))
            self._apply_events(batch.between(start, end))
            self._expire(int(lines.log_times[row]))
            try:
                self.controls.apply(control, int(lines.log_times[row]))
            except ArmwiseError as error:
                self._rejects.add(lines[row], lines.origin(row), Reason.BAD_CHANGE, str(error))
            else:
                self._observer.steered(int(lines.log_times[row]))
            start = end
        self._apply_events(batch.between(start, len(batch)))
        self._expire(int(lines.log_times[-1]))

    def report_unmatched(self) -> None:
        """Hand the rejected topic some of the events that expired while they waited."""
        for event in self.waiting.take_unmatched(_UNMATCHED_PER_COMMIT):
            detail = "it waited for the campaign's `window` and `keep`"
            self._rejects.report(event.line, event.origin, UNMATCHED[event.kind], detail)

    def writes(self) -> list[Command]:
        """The writes that bring Redis up to date since this was last called. The head is updated, and not written."""
        writes = campaign_writes(self.registry, self.counts, self.waiting) + self.waiting.writes()
        writes += self.open.cold.writes()
        self._head.cold_impressions = len(self.open.cold)
        for name, table in self._tables.items():
            writes += table.changes.writes()
            self._head.tables[name] = TableHead(len(table), table.deadlines())
        deadline = min(self._next_deadline(), self.registry.deleted.next_deadline())
        self._head.next_deadline = None if deadline == deadlines.NEVER else deadline
        return writes

    def saved(self) -> SavedPartition:
        """The state as of the last `writes`, provided that nothing has been applied since."""
        return SavedPartition(
            head=self._head,
            campaigns={name: campaign.saved() for name, campaign in self.registry.by_name.items()},
            deleted=self.registry.deleted.until,
            waiting=self.waiting.blocks,
            segments=list(self.open.cold.segments.values()),
            tables={name: table.saved() for name, table in self._tables.items()},
        )

    def _apply_events(self, batch: Batch) -> None:
        # An impression's cell depends on whether its campaign is among the deleted, so cut there before naming cells.
        while batch:
            log_times = batch.lines.log_times[batch.rows]
            self._expire(int(log_times[0]))
            end = int(np.searchsorted(log_times, self.registry.deleted.next_deadline()))
            self._apply_runs(batch.between(0, end))
            batch = batch.between(end, len(batch))

    def _apply_runs(self, batch: Batch) -> None:
        rest = self._columns(batch)
        while len(rest.event):
            self._expire(int(rest.log_time[0]))
            end = int(np.searchsorted(rest.log_time, min(rest.deadline.min(), self._next_deadline())))
            end = self._first_claim(rest.take(slice(end))) + 1
            self._run(rest.take(slice(end)), batch)
            rest = rest.take(slice(end, None))

    def _columns(self, batch: Batch) -> EventColumns:
        columns, numbers = self.registry.columns, self._cell_numbers.of(batch)
        for index in np.flatnonzero(numbers == REFUSED).tolist():
            detail = "events can start no more campaigns or arms here; declare a real one with `armwise campaign`"
            self._rejects.add(*batch.source(index), Reason.OVER_LIMIT, detail)

        is_outcome = numbers < 0
        campaign = np.where(is_outcome, ~numbers * (numbers != REFUSED), cells.generation_of(numbers))
        salt = columns.salt[campaign]
        for index in np.flatnonzero(campaign == NO_CAMPAIGN).tolist():
            salt[index] = salt_of(batch.campaign(index))
        log_time, lifetime = batch.lines.log_times[batch.rows], columns.lifetime[campaign]
        all_columns = EventColumns(
            event=np.arange(len(numbers)),
            key=batch.ids ^ salt,
            campaign=campaign,
            cell=np.where(is_outcome, -1, cells.with_generation(numbers, columns.generation[campaign])),
            ts=batch.ts,
            log_time=log_time,
            deadline=deadlines.rounded_up(np.maximum(log_time, batch.ts) + lifetime, lifetime),
        )
        return all_columns.take(np.flatnonzero(numbers != REFUSED)) if (numbers == REFUSED).any() else all_columns

    def _first_claim(self, run: EventColumns) -> int:
        """The place of the first impression that an event waits for, or else the run's last place.

        A run has events wait before it has impressions claim them. Near the limit on waiting events that could turn
        away one for which a claim has made room, so the run must end at the claim. Far from the limit it need not.
        """
        last, is_outcome = len(run.event) - 1, run.cell < 0
        if self.waiting.has_room_for_all(int(np.count_nonzero(is_outcome))):
            return last
        early = set()
        for place, (key, waits) in enumerate(zip(run.key.tolist(), is_outcome.tolist(), strict=True)):
            if waits:
                early.add(key)
            elif key in early or key in self.waiting:
                return place
        return last

    def _run(self, run: EventColumns, batch: Batch) -> None:
        count, is_outcome = len(run.event), run.cell < 0
        self._counters.received += count

        # The place in the run at which each key opens: -1 if it is open already, and `count` if it does not open.
        keys, group = np.unique(run.key, return_inverse=True)
        opened = self.open.find(keys)
        opens_at = np.where(opened.deadlines, -1, count)
        recent = np.flatnonzero(~is_outcome & ~self._may_be_repeats(run, batch))
        np.minimum.at(opens_at, group[recent], recent)
        since_opening = np.arange(count) - opens_at[group]

        # Before its key opens, an impression is too old, and an outcome is of a clicked impression or has to wait.
        if len(early := np.flatnonzero(is_outcome & (since_opening < 0))):
            self._settle(run.take(early), opened.take(group[early]), batch)
        self._reject_expired(run.event[~is_outcome & (since_opening < 0)], batch)

        if len(new := np.flatnonzero(since_opening == 0)):
            opened.entries[group[new]], opened.deadlines[group[new]] = self._open_impressions(run.take(new), batch)

        if len(repeats := np.flatnonzero(~is_outcome & (since_opening > 0))):
            self._count_duplicates(run.take(repeats), opened.entries[group[repeats], CELL])
        if len(joined := np.flatnonzero(is_outcome & (since_opening > 0))):
            self._settle(run.take(joined), opened.take(group[joined]), batch)

    def _may_be_repeats(self, run: EventColumns, batch: Batch) -> Bools:
        """The impressions that are as old as one that has expired, and are not marked as a backfill."""
        old: Bools = (run.cell >= 0) & (run.ts <= self.registry.columns.expired_watermark[run.campaign])
        old[old] = [bytes(cast(Impression, event).backfill) != b"true" for event in batch.events(run.event[old])]
        return old

    def _open_impressions(self, new: EventColumns, batch: Batch) -> Opened:
        opened = Opened(np.column_stack([new.key, new.ts, new.cell]), new.deadline)
        self.open.hot.add(*opened)
        self._observer.opened(batch, new.event, opened.entries, new.log_time, new.deadline)
        self.counts.add_impressions(new.campaign, new.cell, new.ts, new.log_time)
        self._counters.impressions += len(new.event)
        if claimed := self.waiting.claim(new.key):
            self._counters.waiting -= len(claimed)
            numbers = [(e.key, e.ts, e.log_time, self.registry.row_of(e.campaign)) for e in claimed]
            key, ts, log_time, row = np.array(numbers).T.copy()
            decoded = [cast(Outcome, events.decode_leniently(event.line)) for event in claimed]
            outcomes = Outcomes(decoded, key, ts, log_time, row, lambda i: (claimed[i].line, claimed[i].origin))
            self._outcomes.settle(outcomes, self.open.find(key))
        return opened

    def _count_duplicates(self, repeats: EventColumns, first: Ints) -> None:
        """One id with two arms means that a retry was given another answer, and its click may go to the wrong arm."""
        self._counters.duplicate += len(repeats.event)
        generation = cells.generation_of(first)
        conflicts = (generation == cells.generation_of(repeats.cell)) & (
            cells.arm_of(first) != cells.arm_of(repeats.cell)
        )
        for campaign in filter(None, map(self.registry.by_generation.get, generation[conflicts].tolist())):
            self._head.conflicts += 1
            campaign.summary.conflicts += 1
            self.registry.new_summaries.add(campaign)

    def _reject_expired(self, impressions: Ints, batch: Batch) -> None:
        for index in impressions.tolist():
            detail = (
                "impressions as old as this one have expired; if it has never been counted, mark it as a `backfill`"
            )
            self._rejects.add(*batch.source(index), Reason.FORGOTTEN, detail)
            self.registry.note_rejected(batch.campaign(index))

    def _settle(self, run: EventColumns, opened: Opened, batch: Batch) -> None:
        places = run.event.tolist()
        decoded = cast(list[Outcome], batch.events(run.event))
        outcomes = Outcomes(decoded, run.key, run.ts, run.log_time, run.campaign, lambda i: batch.source(places[i]))
        for i in np.flatnonzero(self._outcomes.settle(outcomes, opened)).tolist():
            event, (line, origin) = decoded[i], outcomes.source(i)
            if not self.waiting.has_room(event.campaign):
                self._rejects.add(line, origin, Reason.TOO_MANY_WAITING, "check that its `id` is its impression's")
                self.registry.note_rejected(event.campaign)
                continue
            line = line if len(line) < _PADDED_BYTES else events.encode(event)
            kind, times = str(event.__struct_config__.tag), (run.ts.item(i), run.log_time.item(i), run.deadline.item(i))
            self.waiting.add(WaitingEvent(event.campaign, kind, run.key.item(i), *times, origin, line))
            self._counters.waiting += 1

    def _next_deadline(self) -> int:
        of_tables = [deadline for table in self._tables.values() for deadline in table.deadlines()]
        return min(of_tables + self.open.cold.deadlines() + self.waiting.deadlines(), default=deadlines.NEVER)

    def _expire(self, log_time: int) -> None:
        while (deadline := self._next_deadline()) <= log_time:
            self._close_impressions(deadline)
            self._outcomes.expire(deadline, self.open)
            self._give_up_waiting(deadline)
        self.registry.deleted.expire(log_time)

    def _close_impressions(self, deadline: int) -> None:
        def renewals(entries: Ints) -> tuple[Ints, Ints]:
            row = self.registry.rows_of(entries[:, CELL])
            lifetimes = self.registry.columns.lifetime[row] * (row != NO_CAMPAIGN)
            return row, deadlines.renewed(entries[:, TS], lifetimes, deadline)

        for entries in self.open.expire(deadline, lambda latest: bool(renewals(latest)[1].any())):
            row, later = renewals(entries)
            self.open.hot.add(entries[later > 0], later[later > 0])
            closed = (later == 0) & (row != NO_CAMPAIGN)
            self.counts.close_impressions(row[closed], entries[closed, TS])

    def _give_up_waiting(self, deadline: int) -> None:
        unmatched: Counter[tuple[str, str]] = Counter()
        for block, due in self.waiting.expire(deadline):
            lifetimes = self.registry.columns.lifetime[[self.registry.row_of(event.campaign) for event in due]]
            later = deadlines.renewed(np.array([event.ts for event in due]), lifetimes, deadline).tolist()
            unmatched.update(
                [(event.campaign, event.kind) for event, until in zip(due, later, strict=True) if not until]
            )
            if any(later):
                self.waiting.renew(block, due, later)
        for (campaign, kind), count in unmatched.items():
            self._counters.waiting -= count
            self._rejects.count(UNMATCHED[kind], count)
            self.registry.note_rejected(campaign, count)
