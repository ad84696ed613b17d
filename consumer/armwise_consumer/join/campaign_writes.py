"""The writes that bring a partition's campaigns in Redis up to date."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from armwise.storage import layout
from armwise.storage.store import Command
from armwise_consumer.join.campaign import ArmTotals, CampaignState, erasure
from armwise_consumer.join.counts import CountWriter
from armwise_consumer.join.registry import CLOCKS, CampaignRegistry
from armwise_consumer.join.waiting import WaitingEvents


def campaign_writes(registry: CampaignRegistry, counts: CountWriter, waiting: WaitingEvents) -> list[Command]:
    """Everything that has changed since this was last called."""
    writes, changed_arms = counts.settle()
    for campaign, start in registry.new_contexts.items():
        writes.append(("APPEND", layout.CONTEXTS + campaign.name, [bytes(campaign.contexts.packed[start:])]))
    for campaign in registry.revised - registry.rewritten:
        writes.append(("SET", layout.ABOUT + campaign.name, [campaign.about()]))
        if campaign.history:
            writes.append(("SET", layout.HISTORY + campaign.name, [b"".join(campaign.history)]))
    writes += [readable_totals(campaign, arms.values()) for campaign, arms in changed_arms.items()]

    # These come last, and so replace whatever the writes above did to the same keys.
    for campaign in registry.rewritten:
        writes += [*campaign.saved().writes(campaign.name), *all_readable_totals(campaign)]
    for name in registry.removed:
        writes += [*erasure(name), ("HDEL", layout.SUMMARIES, [name])]

    awaiting = {registry.by_name[name] for name in waiting.changed_campaigns if name in registry.by_name}
    if new_summaries := registry.rewritten | registry.revised | registry.new_summaries | awaiting:
        writes.append(_summaries(registry, new_summaries, waiting.by_campaign))
    for told in (registry.removed, registry.rewritten, registry.revised, registry.new_summaries, registry.new_contexts):
        told.clear()
    waiting.changed_campaigns.clear()
    return writes + registry.deleted.writes()


def all_readable_totals(campaign: CampaignState) -> list[Command]:
    counted = [arm for arm in campaign.totals.values() if arm.impressions or arm.clicks or arm.conversions]
    return [readable_totals(campaign, counted)] if counted else []


def readable_totals(campaign: CampaignState, arms: Iterable[ArmTotals]) -> Command:
    """Writes arms' totals where `redis-cli` can read them. Conversions are there once the campaign has had any."""
    fields: list[str | int] = []
    sells = campaign.summary.conversions or campaign.summary.conversion_clock
    for arm in arms:
        fields += "impressions:" + arm.name, arm.impressions, "clicks:" + arm.name, arm.clicks
        if sells:
            revenue = f"{arm.revenue // 1_000_000}.{arm.revenue % 1_000_000:06}"
            fields += "conversions:" + arm.name, arm.conversions, "revenue:" + arm.name, revenue
    return "HSET", layout.ARMS + campaign.name, fields


def _summaries(registry: CampaignRegistry, campaigns: Collection[CampaignState], waiting: Mapping[str, int]) -> Command:
    rows = np.array([campaign.row for campaign in campaigns], np.int64)
    clocks = zip(*(getattr(registry.columns, clock)[rows].tolist() for clock in CLOCKS), strict=True)
    fields: list[str | bytes] = []
    for campaign, times in zip(campaigns, clocks, strict=True):
        s, settings = campaign.summary, campaign.settings
        s.policy, s.goal, s.stopped = settings.policy, settings.goal, settings.stopped
        s.arms, s.waiting = len(campaign.arms), waiting.get(campaign.name, 0)
        s.first, s.impression_clock, s.click_clock, s.conversion_clock, s.bucket_clock, s.expired_watermark = times
        fields += campaign.name, layout.write(s)
    return "HSET", layout.SUMMARIES, fields
