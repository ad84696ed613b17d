"""Joins clicks to impressions. No I/O and no clock: the result depends on the log alone.

The rules are stated for one event at a time:

- An impression whose key is open is a duplicate. Otherwise it is late if it is no newer than one that its campaign
  has forgotten, as it may be a repeat of that. Otherwise it counts, and opens.
- A click waits until its key is open. Then it is late if it is past the window, a duplicate if the impression has
  been clicked, and otherwise counts.
- What is open or waiting expires when log time reaches its deadline.

They are applied to whole arrays. That gives the same answer within a run, a stretch of the log in which no setting
changes and nothing expires, so a batch is cut into runs at control records and wherever log time crosses a deadline.
"""

from typing import NamedTuple

import numpy as np
from armwise.storage.ledger import CLICKED, TIME_MASK
from xxhash import xxh3_64_intdigest

from armwise.arrays import Ints
from armwise.errors import ArmwiseError
from armwise.schema import events, limits
from armwise.schema.campaign import Campaign
from armwise.schema.events import Click, Configure, Control, Reset, Totals
from armwise.schema.rejected import Origin
from armwise.storage import ledger
from armwise.storage.layout import Head
from armwise_consumer.ingest.batch import Batch
from armwise_consumer.ingest.lines import Lines
from armwise_consumer.ingest.rejects import Reason, Rejects
from armwise_consumer.join.counts import Tally
from armwise_consumer.join.registry import REFUSED, CampaignRegistry
from armwise_consumer.join.table import OpenImpressions
from armwise_consumer.join.waiting import WaitingClick, WaitingClicks

_NEVER = 2**63 - 1
_PADDED_BYTES = 1024  # a longer click waits without its unknown fields


class Columns(NamedTuple):
    """Events, one array for each of their parts."""

    row: Ints
    key: Ints  # the fingerprint of its campaign and id
    entry: Ints  # its ledger key; a click's has no arm, and the kind CLICKED
    campaign: Ints
    ts: Ints
    log_time: Ints
    deadline: Ints


class Join:
    def __init__(self, head: Head, rejects: Rejects) -> None:
        self._counters = head.events
        self._rejects = rejects
        self.roster = CampaignRegistry(head)
        self.tally = Tally(self.roster)
        self.open = OpenImpressions()
        self.waiting = WaitingClicks()

    def apply(self, batch: Batch) -> None:
        lines, start = batch.lines, 0
        for row, control in batch.controls.items():
            end = int(np.searchsorted(batch.rows, row))
            self._apply_events(batch.between(start, end))
            self._expire(int(lines.log_times[row]))
            try:
                self._steer(control, int(lines.log_times[row]))
            except ArmwiseError as error:
                self._rejects.add(lines[row], lines.origin(row), Reason.BAD_CHANGE, str(error))
            start = end
        self._apply_events(batch.between(start, len(batch.events)))
        self._expire(int(lines.log_times[-1]))

    def next_deadline(self) -> int | None:
        return min(self.open.deadlines() + self.waiting.deadlines(), default=None)

    def _apply_events(self, batch: Batch) -> None:
        if not batch.events:
            return
        rest = self._columns(batch)
        while len(rest.row):
            self._expire(int(rest.log_time[0]))
            end = np.searchsorted(rest.log_time, min(rest.deadline.min(), self.next_deadline() or _NEVER))
            self._run(Columns(*(column[:end] for column in rest)), batch.lines)
            rest = Columns(*(column[end:] for column in rest))

    def _columns(self, batch: Batch) -> Columns:
        lines, codes = batch.lines, self.roster.codes(batch.events)
        if (refused := codes == REFUSED).any():
            detail = "events can start no more campaigns or arms here; declare a real one with `armwise campaign`"
            for row in batch.rows[refused].tolist():
                self._rejects.add(lines[row], lines.origin(row), Reason.OVER_LIMIT, detail)
            batch, codes = batch.where(~refused), codes[~refused]

        campaigns, campaign, log_time = self.roster.campaigns, codes & TIME_MASK, lines.log_times[batch.rows]
        ids = np.fromiter(map(xxh3_64_intdigest, [event.id.encode() for event in batch.events]), np.uint64, len(codes))
        tick = campaigns.tick[campaign]
        return Columns(
            row=batch.rows,
            key=ids.view(np.int64) ^ campaigns.salt[campaign],
            entry=codes & ~TIME_MASK | batch.ts - limits.EARLIEST_TS,
            campaign=campaign,
            ts=batch.ts,
            log_time=log_time,
            deadline=(np.maximum(log_time, batch.ts) + campaigns.life[campaign] + tick - 1) & -tick,
        )

    def _run(self, run: Columns, lines: Lines) -> None:
        count = len(run.row)
        self._counters.received += count
        keys, group = np.unique(run.key, return_inverse=True)
        slots = self.open.find(keys)
        is_click = run.entry & CLICKED != 0

        # The index at which each key opens: -1 if it is open already, and `count` if it does not in this run.
        opens_at = np.where(slots, -1, count)
        recent = np.flatnonzero(~is_click & (run.ts > self.roster.campaigns.forgotten[run.campaign]))
        np.minimum.at(opens_at, group[recent], recent)
        since_opening = np.arange(count) - opens_at[group]

        new = np.flatnonzero(since_opening == 0)
        new_keys, new_entries = run.key[new], run.entry[new]
        slots[group[new]] = self.open.add(new_keys, new_entries, run.deadline[new])
        self.tally.add_impressions(new_entries, run.log_time[new])
        self._counters.impressions += len(new)
        self._counters.duplicate += int(np.count_nonzero(~is_click & (since_opening > 0)))
        for row in run.row[~is_click & (since_opening < 0)].tolist():
            detail = "impressions as old as this one have expired; `keep` sets how long they are remembered"
            self._rejects.add(lines[row], lines.origin(row), Reason.FORGOTTEN, detail)

        clicks = np.flatnonzero(is_click)
        found = slots[group[clicks]]
        self._settle_waiting(self.waiting.claim(new_keys))
        self._settle_new(run, clicks[found != 0], found[found != 0], lines)
        self._hold(run, clicks[found == 0], lines)

    def _settle_waiting(self, clicks: list[WaitingClick]) -> None:
        if clicks:
            self._counters.waiting -= len(clicks)
            keys, ts, log_times = np.array([(click.key, click.ts, click.log_time) for click in clicks]).T
            for index, delay in self._settle(self.open.find(keys), ts, log_times):
                self._reject_late(clicks[index].line, clicks[index].origin, delay)

    def _settle_new(self, run: Columns, clicks: Ints, slots: Ints, lines: Lines) -> None:
        if len(clicks):
            for index, delay in self._settle(slots, run.ts[clicks], run.log_time[clicks]):
                row = int(run.row[clicks[index]])
                self._reject_late(lines[row], lines.origin(row), delay)

    def _settle(self, slots: Ints, ts: Ints, log_times: Ints) -> list[tuple[int, int]]:
        """Count clicks, given in order, on open impressions. Returns the index and delay of each late one."""
        entries = self.open.entries(slots)
        delays = np.maximum(ts - ledger.ts_of(entries), 0)
        late = delays > self.roster.campaigns.window[self.roster.arms.campaign[ledger.arm_of(entries)]]
        candidates = np.flatnonzero(~late & (entries & CLICKED == 0))
        counted = candidates[np.unique(slots[candidates], return_index=True)[1]]
        self.open.mark_clicked(slots[counted])
        self.tally.add_clicks(entries[counted], delays[counted], log_times[counted])
        self._counters.clicks += len(counted)
        self._counters.duplicate += int(np.count_nonzero(~late)) - len(counted)
        return list(zip(np.flatnonzero(late).tolist(), delays[late].tolist(), strict=True))

    def _reject_late(self, line: bytes, origin: Origin, delay: int) -> None:
        click = events.decode(line)
        unstamped = isinstance(click, Click) and click.ts is None
        reason = Reason.PAST_WINDOW_WITHOUT_TS if unstamped else Reason.PAST_WINDOW
        self._rejects.add(line, origin, reason, f"it is {delay / 1000:,.1f} s after its impression")

    def _hold(self, run: Columns, clicks: Ints, lines: Lines) -> None:
        self._counters.waiting += len(clicks)
        serials = self._counters.received - len(run.row) + clicks
        columns = (column[clicks].tolist() for column in (run.row, run.key, run.ts, run.log_time, run.deadline))
        for serial, row, key, ts, log_time, deadline in zip(serials.tolist(), *columns, strict=True):
            line = lines[row] if lines.sizes[row] < _PADDED_BYTES else events.encode(events.decode(lines[row]))
            self.waiting.add(WaitingClick(serial, key, ts, log_time, deadline, lines.origin(row), line))

    def _expire(self, log_time: int) -> None:
        for entries in self.open.expire(log_time):
            self.tally.forget(entries)
        for click in self.waiting.expire(log_time):
            self._counters.waiting -= 1
            detail = "it waited for the campaign's `window` and `keep`"
            self._rejects.add(click.line, click.origin, Reason.NO_IMPRESSION, detail)

    def _steer(self, control: Control, log_time: int) -> None:
        """Apply a control record whole, or raise and change nothing."""
        roster, name = self.roster, control.campaign
        member = roster.get(name)
        match control:
            case Configure():
                settings = (member.settings if member else Campaign()).changed(
                    control, list(member.ids if member else ())
                )
                roster.configure(roster.enrol(name, settings.arms), settings)
            case Reset():
                member = roster.enrol(name)
                roster.reset(member)
                self.tally.clear(member)
            case Totals() if not (member and control.id in member.imports):
                if member and len(member.imports) >= limits.MAX_IMPORTS:
                    raise ArmwiseError(f"a campaign takes at most {limits.MAX_IMPORTS:,} imports")
                member = roster.enrol(name, control.arms)
                member.imports.append(control.id)
                roster.revised.add(member.index)
                self.tally.add_totals(member, control.arms, log_time)
