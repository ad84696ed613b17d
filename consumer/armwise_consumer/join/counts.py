"""Adds up what the join has counted, once a commit, into each campaign's ledger and summary."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from armwise.storage.ledger import CLICKED, DELAY, IMPORTED, KIND_MASK, Rows

from armwise.arrays import Ints
from armwise.schema.limits import EARLIEST_TS
from armwise.storage import layout, ledger
from armwise.storage.layout import Summary
from armwise.storage.snapshot import Stored
from armwise.storage.store import Command
from armwise_consumer.join.registry import CampaignRegistry, Member
from armwise_consumer.recovery.saved import SavedCampaign

_SLACK_BYTES = 4096  # a ledger is merged and rewritten once it has doubled and grown by this much


class Tally:
    def __init__(self, roster: CampaignRegistry) -> None:
        self._roster = roster
        self._counted: list[Ints] = []  # a key for each event
        self._imported: list[Rows] = []
        self._ledgers: dict[int, bytearray] = defaultdict(bytearray)  # these and the next, by campaign
        self._merged_sizes: dict[int, int] = {}
        self._cleared: set[int] = set()
        self._forgetful: set[int] = set()

    def add_impressions(self, entries: Ints, log_times: Ints) -> None:
        """Their arms are live, as they were looked up since the last reset."""
        columns, ts = self._roster.campaigns, ledger.ts_of(entries)
        campaign = self._roster.arms.campaign[ledger.arm_of(entries)]
        np.maximum.at(columns.impression_clock, campaign, np.minimum(ts, log_times))
        unstarted = columns.first[campaign] == 0
        columns.first[campaign[unstarted]] = ts[unstarted]
        np.minimum.at(columns.first, campaign, ts)
        self._counted.append(entries)

    def add_clicks(self, entries: Ints, delays: Ints, log_times: Ints) -> None:
        """`entries` are the clicked impressions'."""
        arm = ledger.arm_of(entries)
        at = np.where(self._roster.arms.place[arm] < 0, 0, np.minimum(ledger.ts_of(entries) + delays, log_times))
        np.maximum.at(self._roster.campaigns.click_clock, self._roster.arms.campaign[arm], at)
        self._counted += entries | CLICKED, ledger.with_arm(DELAY | delays, arm)

    def add_totals(self, member: Member, totals: Mapping[str, tuple[int, int]], log_time: int) -> None:
        arms = np.array([member.ids[arm] for arm in totals], np.int64)
        kinds = np.array([IMPORTED, IMPORTED | CLICKED]) | max(log_time - EARLIEST_TS, 0)
        keys = ledger.with_arm(kinds, arms[:, None])
        self._imported.append(Rows.of(keys.ravel(), np.array(list(totals.values()), np.int64).ravel()))

    def forget(self, entries: Ints) -> None:
        arm = ledger.arm_of(entries)
        live = self._roster.arms.place[arm] >= 0
        campaign = self._roster.arms.campaign[arm[live]]
        np.maximum.at(self._roster.campaigns.forgotten, campaign, ledger.ts_of(entries[live]))
        self._forgetful.update(np.flatnonzero(np.bincount(campaign)).tolist())

    def clear(self, member: Member) -> None:
        self._ledgers.pop(member.index, None)
        self._merged_sizes.pop(member.index, None)
        self._cleared.add(member.index)

    def changes(self) -> tuple[list[Command], set[int]]:
        """The writes that bring Redis up to date since this was last called, and the campaigns that they touch."""
        roster, members = self._roster, self._roster.members
        writes: list[Command] = [
            ("UNLINK", key + members[index].name, ()) for index in self._cleared for key in (layout.LEDGER, layout.ARMS)
        ]
        for index in roster.revised:
            roster.campaigns.revision[index] += 1
            writes.append(("SET", layout.ABOUT + members[index].name, [members[index].about()]))
        touched = roster.revised | self._forgetful
        if self._counted or self._imported:
            rows = self._sum_up()
            arms, appended = ledger.arm_of(rows.keys), self._packed(rows)
            writes += self._extend_ledgers(appended)
            writes += self.readable_counts(arms[np.diff(arms, prepend=-1) != 0])
            touched.update(appended)
        if touched:
            summaries = zip(touched, map(layout.write, self._summaries(list(touched))), strict=True)
            writes.append(
                ("HSET", layout.CAMPAIGNS, [x for i, summary in summaries for x in (members[i].name, summary)])
            )
        for done in (self._counted, self._imported, self._cleared, self._forgetful, roster.revised):
            done.clear()
        return writes, touched

    def readable_counts(self, ids: Ints) -> list[Command]:
        """Writes these arms' totals where `redis-cli` can read them."""
        roster = self._roster
        fields: dict[int, list[str | int]] = defaultdict(list)
        columns = (ids, roster.arms.campaign[ids], roster.arms.impressions[ids], roster.arms.clicks[ids])
        for arm_id, index, impressions, clicks in zip(*(column.tolist() for column in columns), strict=True):
            name = roster.arm_names[arm_id]
            fields[index] += "impressions:" + name, impressions, "clicks:" + name, clicks
        return [("HSET", layout.ARMS + roster.members[index].name, fields[index]) for index in fields]

    def size(self, index: int) -> int:
        return len(self._ledgers[index])

    def stored(self, indices: Sequence[int]) -> list[Stored]:
        """The campaigns as of the last `changes`."""
        members = [self._roster.members[index] for index in indices]
        return [
            Stored(member.name, summary, member.settings, list(member.ids), self._ledgers[member.index])
            for member, summary in zip(members, self._summaries(indices), strict=True)
        ]

    def saved(self) -> dict[str, SavedCampaign]:
        members = self._roster.members
        return {
            member.name: SavedCampaign(summary, member.about(), bytes(self._ledgers[member.index]))
            for member, summary in zip(members, self._summaries(range(len(members))), strict=True)
        }

    def load(self, saved: Mapping[str, SavedCampaign]) -> None:
        roster = self._roster
        for name, campaign in saved.items():
            index = roster.restore(name, layout.read_about(campaign.about)).index
            summary, columns = campaign.summary, roster.campaigns
            columns.first[index], columns.forgotten[index] = summary.first, summary.forgotten
            columns.impression_clock[index], columns.click_clock[index] = summary.impression_clock, summary.click_clock
            columns.revision[index] = summary.revision
            self._ledgers[index] = bytearray(campaign.ledger)
            self._merged_sizes[index] = len(campaign.ledger) // 2
        self._add_to_totals(self._unpacked(range(len(saved))))
        if self._summaries(range(len(saved))) != [campaign.summary for campaign in saved.values()]:
            raise ValueError("a campaign's ledger or settings disagree with its summary")

    def _sum_up(self) -> Rows:
        """What has been counted for arms that are not retired, merged, and added to the totals."""
        arms = self._roster.arms
        keys = np.concatenate([np.zeros(0, np.int64), *self._counted])
        rows = self._merged(Rows.joined([Rows.of(*np.unique(keys, return_counts=True)), *self._imported]))
        rows = rows.take((arms.place[ledger.arm_of(rows.keys)] >= 0) & (rows.counts > 0))
        self._add_to_totals(rows)
        return rows

    def _add_to_totals(self, rows: Rows) -> None:
        arms, campaigns = self._roster.arms, self._roster.campaigns
        arm, kind = ledger.arm_of(rows.keys), rows.keys & KIND_MASK
        clicks = np.where(kind & CLICKED, rows.counts, 0)
        impressions = np.where(kind == DELAY, 0, rows.counts - clicks)
        for columns, index in ((arms, arm), (campaigns, arms.campaign[arm])):
            np.add.at(columns.impressions, index, impressions)
            np.add.at(columns.clicks, index, clicks)

    def _extend_ledgers(self, appended: Mapping[int, bytes]) -> Iterable[Command]:
        members, overgrown = self._roster.members, []
        for index, rows in appended.items():
            stored = self._ledgers[index]
            stored += rows
            if len(stored) < 2 * self._merged_sizes.setdefault(index, len(rows)) + _SLACK_BYTES:
                yield "APPEND", layout.LEDGER + members[index].name, [rows]
            else:
                overgrown.append(index)
        if overgrown:
            for index, packed in self._packed(self._merged(self._unpacked(overgrown))).items():
                self._ledgers[index], self._merged_sizes[index] = bytearray(packed), len(packed)
                yield "SET", layout.LEDGER + members[index].name, [packed]

    def _unpacked(self, indices: Sequence[int]) -> Rows:
        """Some campaigns' rows, with the arms' ids in place of their places."""
        rows, owner = ledger.unpack([self._ledgers[index] for index in indices])
        members = [self._roster.members[index] for index in indices]
        sizes = np.array([len(member.ids) for member in members], np.int64)
        ids = np.array([arm_id for member in members for arm_id in member.ids.values()], np.int64)
        return rows.with_arms(ids[(np.cumsum(sizes) - sizes)[owner] + ledger.arm_of(rows.keys)])

    def _merged(self, rows: Rows) -> Rows:
        owners = self._roster.arms.campaign[ledger.arm_of(rows.keys)]
        return ledger.merged(rows, self._roster.campaigns.impression_clock[owners])

    def _packed(self, rows: Rows) -> dict[int, bytes]:
        arms, ids = self._roster.arms, ledger.arm_of(rows.keys)
        return ledger.pack(rows.with_arms(arms.place[ids]), arms.campaign[ids])

    def _summaries(self, indices: Sequence[int]) -> list[Summary]:
        columns, wanted = self._roster.campaigns, np.array(indices, np.int64)
        numbers = zip(*(column[wanted].tolist() for column in (*columns.progress(), columns.revision)), strict=True)
        members = (self._roster.members[index] for index in indices)
        return [Summary(m.settings.policy, len(m.ids), *row) for m, row in zip(members, numbers, strict=True)]
