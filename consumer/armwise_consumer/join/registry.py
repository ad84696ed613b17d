"""A partition's campaigns: their names, their limits, and their settings and clocks as columns for the join."""

from collections.abc import Collection, Iterable

import numpy as np
from xxhash import xxh3_64_intdigest

from armwise.arrays import Ints, differs_from_last
from armwise.config.durations import millis
from armwise.errors import ArmwiseError
from armwise.schema import limits
from armwise.schema.campaign import Campaign
from armwise.storage import cells
from armwise.storage.layout import Head
from armwise_consumer.join.campaign import DEFAULTS, ArmTotals, CampaignState
from armwise_consumer.join.deleted import DeletedNames

NO_CAMPAIGN = 0  # the row that stands for a campaign that does not exist; it has the default settings

CLOCKS = "first", "impression_clock", "click_clock", "conversion_clock", "bucket_clock", "expired_watermark"


class CampaignColumns:
    """A row for each campaign. The clocks are those of `layout.Summary`."""

    def __init__(self) -> None:
        self.generation, self.salt, self.window, self.conversion_window, self.lifetime = np.zeros((5, 1), np.int64)
        self.first, self.impression_clock, self.click_clock, self.conversion_clock = np.zeros((4, 1), np.int64)
        self.bucket_clock, self.expired_watermark = np.zeros((2, 1), np.int64)
        self.set_timings(NO_CAMPAIGN, DEFAULTS)

    def fill(self, campaign: CampaignState) -> None:
        if (row := campaign.row) >= len(self.generation):
            for name, column in vars(self).items():
                setattr(self, name, np.pad(column, (0, row + 1)))
        self.generation[row], self.salt[row] = campaign.generation, salt_of(campaign.name)
        self.set_timings(row, campaign.settings)
        for clock in CLOCKS:
            getattr(self, clock)[row] = getattr(campaign.summary, clock)

    def set_timings(self, row: int, settings: Campaign) -> None:
        self.window[row], self.conversion_window[row] = millis(settings.window), millis(settings.conversion_window)
        self.lifetime[row] = millis(settings.window + settings.keep)


class CampaignRegistry:
    def __init__(self, head: Head, campaigns: Iterable[CampaignState], deleted: DeletedNames) -> None:
        self._head = head
        self.by_name: dict[str, CampaignState] = {}
        self.by_generation: dict[int, CampaignState] = {}
        self.columns = CampaignColumns()
        self.deleted = deleted
        self._free_rows: list[int] = []
        self._arms = 0
        for campaign in campaigns:
            self._add(campaign)

        # What Redis has yet to be told.
        self.removed: set[str] = set()
        self.rewritten: set[CampaignState] = set()  # all of these campaigns' keys
        self.revised: set[CampaignState] = set()  # their `About` and history
        self.new_contexts: dict[CampaignState, int] = {}  # from this byte on
        self.new_summaries: set[CampaignState] = set()  # their `Summary`

    def row_of(self, name: str) -> int:
        return campaign.row if (campaign := self.by_name.get(name)) else NO_CAMPAIGN

    def rows_of(self, cell: Ints) -> Ints:
        """The row of each cell's campaign. A generation that has ended has NO_CAMPAIGN."""
        generations = cells.generation_of(cell)
        distinct = _distinct(generations)
        campaigns = map(self.by_generation.get, distinct.tolist())
        rows = np.array([campaign.row if campaign else NO_CAMPAIGN for campaign in campaigns], np.int64)
        return rows[distinct.searchsorted(generations)]

    def admit(self, name: str, arms: Iterable[str] = (), *, declared: bool) -> CampaignState:
        """The campaign, started if it is new, with a number for each arm. Past a limit, raise and change nothing."""
        campaign = self.by_name.get(name)
        known, last_arm = (campaign.arms, campaign.last_arm) if campaign else ({}, 0)
        new = [arm for arm in dict.fromkeys(arms) if arm not in known]
        if not campaign and len(self.by_name) >= limits.room(limits.MAX_PARTITION_CAMPAIGNS, declared=declared):
            raise ArmwiseError(f"a partition holds at most {limits.MAX_PARTITION_CAMPAIGNS:,} campaigns")
        if new and len(known) + len(new) > limits.room(limits.MAX_ARMS, declared=declared):
            raise ArmwiseError(f"a campaign has at most {limits.MAX_ARMS:,} arms")
        if new and self._arms + len(new) > limits.room(limits.MAX_PARTITION_ARMS, declared=declared):
            raise ArmwiseError(f"a partition holds at most {limits.MAX_PARTITION_ARMS:,} arms")
        if last_arm + len(new) > cells.LAST_ARM:
            raise ArmwiseError(f"a campaign takes {cells.LAST_ARM:,} arms between resets, removed ones included")

        campaign = campaign or self._start(name)
        for arm in new:
            campaign.arms[arm] = campaign.last_arm = campaign.last_arm + 1
            campaign.totals[campaign.last_arm] = ArmTotals(arm)
            self.revised.add(campaign)
        self._arms += len(new)
        return campaign

    def context_number(
        self, campaign: CampaignState, position: int, eligible: int, values: Iterable[tuple[str, str]]
    ) -> int:
        contexts = campaign.contexts
        known_values, known_bytes = len(contexts.values), len(contexts.packed)
        number = contexts.number(position, eligible, values)
        if len(contexts.values) > known_values:
            self.revised.add(campaign)
        if len(contexts.packed) > known_bytes:
            self.new_contexts.setdefault(campaign, known_bytes)
        return number

    def configure(self, campaign: CampaignState, settings: Campaign) -> None:
        campaign.settings = settings
        self.columns.set_timings(campaign.row, settings)
        self.revised.add(campaign)

    def note_rejected(self, name: str, count: int = 1) -> None:
        if campaign := self.by_name.get(name):
            campaign.summary.rejected += count
            self.new_summaries.add(campaign)

    def at(self, rows: Ints) -> list[CampaignState]:
        """The distinct campaigns in these rows."""
        generations = self.columns.generation[_distinct(rows)].tolist()
        return [self.by_generation[generation] for generation in generations if generation != cells.NO_GENERATION]

    def remove_arms(self, campaign: CampaignState, arms: Collection[str]) -> None:
        for arm in arms:
            del campaign.totals[campaign.arms.pop(arm)]
        self._arms -= len(arms)
        self.rewritten.add(campaign)

    def remove(self, campaign: CampaignState) -> None:
        """End its generation. Impressions that are still open then teach nothing."""
        del self.by_name[campaign.name], self.by_generation[campaign.generation]
        self._free_rows.append(campaign.row)
        self._arms -= len(campaign.arms)
        self.removed.add(campaign.name)
        for unsaved in (self.rewritten, self.revised, self.new_summaries):
            unsaved.discard(campaign)
        self.new_contexts.pop(campaign, None)

    def _start(self, name: str) -> CampaignState:
        self._head.generations += 1
        self._add(campaign := CampaignState(name, self._head.generations))
        self.deleted.discard(name)
        self.removed.discard(name)
        self.rewritten.add(campaign)
        return campaign

    def _add(self, campaign: CampaignState) -> None:
        campaign.row = self._free_rows.pop() if self._free_rows else len(self.by_name) + 1
        self.by_name[campaign.name] = self.by_generation[campaign.generation] = campaign
        self.columns.fill(campaign)
        self._arms += len(campaign.arms)


def _distinct(numbers: Ints) -> Ints:
    """In order. This is several times as fast as `np.unique`."""
    ordered = np.sort(numbers)
    return ordered[differs_from_last(ordered)]


def salt_of(campaign: str) -> int:
    """What is mixed into the fingerprints of a campaign's ids."""
    return signed(xxh3_64_intdigest(campaign.encode(), seed=1))


def signed(bits: int) -> int:
    return bits - (bits >> 63 << 64)
