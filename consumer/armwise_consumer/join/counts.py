"""Adds what the join has counted to each campaign's rows, totals and clocks, once a commit."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from armwise.arrays import Ints, differs_from_last
from armwise.storage import buckets, cells, counts, layout, packing
from armwise.storage.counts import Measure, Rows
from armwise.storage.store import Command
from armwise_consumer.join.campaign import ArmTotals, CampaignState
from armwise_consumer.join.registry import NO_CAMPAIGN, CampaignRegistry

_LEAST_RECENT_BYTES = 16_384  # recent rows are merged once they take this much, and twice as much as the merged ones
_MERGE_BYTES = 4 << 20  # of recent rows in one commit, beyond twice what the commit itself adds
_CAMPAIGNS_AT_ONCE = 200
_RUNS_AT_ONCE = 8  # of impressions; so many stay in cache

ChangedArms = dict[CampaignState, dict[int, ArmTotals]]


class CountWriter:
    def __init__(self, registry: CampaignRegistry) -> None:
        self._registry = registry
        self._impressions: list[tuple[Ints, Ints, Ints]] = []  # campaigns' rows, cells and times
        self._rows: list[Rows] = []
        self.changed: set[CampaignState] = set()  # whose evidence differs; whoever fits them clears this and the next
        self.changing_fast: set[CampaignState] = set()  # those of them in which an arm's total has moved by an eighth
        campaigns = list(registry.by_name.values())
        for start in range(0, len(campaigns), _CAMPAIGNS_AT_ONCE):
            self._check_totals(campaigns[start : start + _CAMPAIGNS_AT_ONCE])
        self.changing_fast.clear()

    def add_impressions(self, row: Ints, cell: Ints, ts: Ints, log_time: Ints) -> None:
        """`row` is each one's campaign in the registry's columns."""
        columns = self._registry.columns
        np.maximum.at(columns.impression_clock, row, np.minimum(ts, log_time))
        unstarted = columns.first[row] == 0
        columns.first[row[unstarted]] = ts[unstarted]
        np.minimum.at(columns.first, row, ts)
        self._impressions.append((row, cell, ts))

    def add(self, rows: Rows) -> None:
        self._rows.append(rows)

    def close_impressions(self, row: Ints, ts: Ints) -> None:
        np.maximum.at(self._registry.columns.expired_watermark, row, ts)
        campaigns = self._registry.at(row)
        self.changed.update(campaigns)
        self._registry.new_summaries.update(campaigns)

    def remove_arms(self, campaign: CampaignState, arms: Sequence[str]) -> None:
        for totals in (campaign.totals[campaign.arms[arm]] for arm in arms):
            for measure in ArmTotals.__struct_fields__[1:]:
                setattr(campaign.summary, measure, getattr(campaign.summary, measure) - getattr(totals, measure))
        self._registry.remove_arms(campaign, arms)
        self._merge([campaign])

    def settle(self) -> tuple[list[Command], ChangedArms]:
        """Add up what has been counted. Returns the writes for the rows, and the arms whose totals have changed."""
        for start in range(0, len(self._impressions), _RUNS_AT_ONCE):
            row, cell, ts = map(np.concatenate, zip(*self._impressions[start : start + _RUNS_AT_ONCE], strict=True))
            self._rows.append(counts.impressions(cell, ts, self._registry.columns.impression_clock[row]))
        if not self._rows:
            return [], {}
        rows = self._merged(Rows.joined(self._rows))
        self._impressions, self._rows = [], []

        registry, appended = self._registry, packing.pack_rows(rows)
        allowance = _MERGE_BYTES + 2 * sum(map(len, appended.values()))
        writes: list[Command] = []
        to_merge = []
        for generation, packed in appended.items():
            campaign = registry.by_generation[generation]
            campaign.recent += packed
            self.changed.add(campaign)
            registry.new_summaries.add(campaign)
            if allowance > 0 and len(campaign.recent) > max(_LEAST_RECENT_BYTES, 2 * len(campaign.counts)):
                allowance -= len(campaign.recent)
                to_merge.append(campaign)
            else:
                writes.append(("APPEND", layout.RECENT + campaign.name, [packed]))
        for start in range(0, len(to_merge), _CAMPAIGNS_AT_ONCE):
            writes += self._merge(to_merge[start : start + _CAMPAIGNS_AT_ONCE])
        return writes, self._add_to_totals(rows.take(np.flatnonzero(rows.is_for_arm)))

    def _merged(self, rows: Rows) -> Rows:
        """Without the rows of generations that have ended and of arms that have been removed."""
        registry, columns = self._registry, self._registry.columns
        np.maximum(columns.bucket_clock, columns.impression_clock, out=columns.bucket_clock)
        row = registry.rows_of(rows.cell)
        present = row != NO_CAMPAIGN
        if not present.all():
            rows, row = rows.take(present), row[present]
        rows = counts.merged(rows, columns.bucket_clock[row])

        arms = cells.generation_and_arm(rows.cell)
        which = np.flatnonzero(differs_from_last(arms))
        generations, numbers = cells.generation_of(rows.cell[which]).tolist(), cells.arm_of(rows.cell[which]).tolist()
        known = [
            number == cells.NO_ARM or number in registry.by_generation[generation].totals
            for generation, number in zip(generations, numbers, strict=True)
        ]
        return rows if all(known) else rows.take(np.isin(arms, arms[which][known]))

    def _merge(self, campaigns: Sequence[CampaignState]) -> list[Command]:
        """Merge recent rows into the rest, and set aside the hourly ones that learning no longer reads."""
        rows = self._merged(_rows_of(campaigns))
        clocks = self._registry.columns.bucket_clock[self._registry.rows_of(rows.cell)]
        old = rows.is_timed & rows.is_for_arm & (rows.time < buckets.hourly_from(clocks))
        kept, hours = packing.pack_rows(rows.take(~old)), packing.pack_rows(rows.take(old))
        writes: list[Command] = []
        for campaign in campaigns:
            campaign.counts = packing.compress(kept.get(campaign.generation, b""), packing.ROW.itemsize)
            campaign.recent = bytearray()
            writes.append(("SET", layout.COUNTS + campaign.name, [campaign.counts]))
            writes.append(("UNLINK", layout.RECENT + campaign.name, ()))
            if packed := hours.get(campaign.generation):
                campaign.hours.append(packing.compress(packed, packing.ROW.itemsize))
                writes.append(("RPUSH", layout.HOURS + campaign.name, campaign.hours[-1:]))
        return writes

    def _add_to_totals(self, rows: Rows) -> ChangedArms:
        changed: ChangedArms = defaultdict(dict)
        for generation, number, measure, count, value in counts.totals(rows):
            campaign = self._registry.by_generation[generation]
            summary = campaign.summary
            if number == cells.NO_ARM:
                summary.fallbacks += count * (measure == Measure.IMPRESSIONS)
                continue
            arm = changed[campaign][number] = campaign.totals[number]
            if measure == Measure.IMPRESSIONS:
                before, arm.impressions = arm.impressions, arm.impressions + count
                summary.impressions += count
            elif measure == Measure.CLICKS:
                before, arm.clicks = arm.clicks, arm.clicks + count
                summary.clicks += count
            else:
                before, arm.conversions = arm.conversions, arm.conversions + count
                summary.conversions += count
                arm.revenue += value
                summary.revenue += value
            if _has_moved(before, before + count):
                self.changing_fast.add(campaign)
        return changed

    def _check_totals(self, campaigns: Sequence[CampaignState]) -> None:
        """Work out the totals of campaigns that were loaded, and raise ValueError unless their summaries agree."""
        stored = [_totals_of(campaign) for campaign in campaigns]
        for summary in (campaign.summary for campaign in campaigns):
            summary.impressions = summary.clicks = summary.conversions = summary.revenue = summary.fallbacks = 0
        rows = _rows_of(campaigns)
        self._add_to_totals(rows.take(~rows.is_for_arm))  # the old rows for arms have been set aside
        if stored != [_totals_of(campaign) for campaign in campaigns]:
            raise ValueError("a campaign's counts disagree with its summary")


def _has_moved(before: int, after: int) -> bool:
    """Whether a total has passed one of eight marks to each doubling, which its first four bits tell."""
    shift = max(before.bit_length() - 4, 0)
    return before >> shift != after >> shift


def _rows_of(campaigns: Sequence[CampaignState]) -> Rows:
    rows = packing.unpack_rows([packing.decompress(c.counts, packing.ROW.itemsize) + c.recent for c in campaigns])
    generations = np.array([campaign.generation for campaign in campaigns], np.int64)
    return rows._replace(cell=cells.with_generation(rows.cell, generations[cells.generation_of(rows.cell)]))


def _totals_of(campaign: CampaignState) -> Iterable[int]:
    summary = campaign.summary
    return summary.impressions, summary.clicks, summary.conversions, summary.revenue, summary.fallbacks
