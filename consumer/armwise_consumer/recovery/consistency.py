"""Checks that a saved partition's parts fit together, so that damage is named on loading and cannot crash the join."""

from itertools import pairwise

import numpy as np

from armwise.schema import events
from armwise.storage import cells, layout
from armwise_consumer.join.campaign import SavedCampaign
from armwise_consumer.join.contexts import PLAIN_ONLY
from armwise_consumer.join.registry import CLOCKS
from armwise_consumer.join.saved import TABLE_WIDTHS, SavedPartition
from armwise_consumer.join.waiting import WaitingEvent

_LARGEST = 2**62  # leaves room to add to a number in 64 bits


def check_consistency(saved: SavedPartition) -> None:
    """Raise ValueError unless a consumer could have written this. Counts and tables are checked as they load."""
    head = saved.head
    numbers = [head.offset, head.log_time, head.checkpoint_time, *(head.last_record or ()), *saved.deleted.values()]
    numbers += (deadline for table in saved.tables.values() for deadline in table.chunks)
    numbers += (getattr(campaign.summary, clock) for campaign in saved.campaigns.values() for clock in CLOCKS)
    numbers += (segment.deadline for segment in saved.segments)
    if not 0 <= head.epoch < 2**31 or not 0 <= min(numbers) <= max(numbers) < _LARGEST:
        raise ValueError("a time or an offset is out of range")
    if sum(map(_check_waiting, saved.waiting_events())) != head.events.waiting:
        raise ValueError("waiting events are missing")
    if sum(segment.size for segment in saved.segments) != head.cold_impressions:
        raise ValueError("cold impressions are missing")
    if {name: table.width for name, table in saved.tables.items()} != TABLE_WIDTHS:
        raise ValueError("a table is missing")

    generations = {_check_campaign(name, campaign) for name, campaign in saved.campaigns.items()}
    if len(generations) != len(saved.campaigns) or not all(0 < number <= head.generations for number in generations):
        raise ValueError("the campaigns' generations are not those that were started")


def _check_waiting(event: WaitingEvent) -> bool:
    times = event.ts, event.log_time, event.deadline
    if not isinstance(events.decode_leniently(event.line), events.Outcome):
        raise ValueError("something other than a click, a conversion or a retraction is waiting")
    if not (-(2**63) <= event.key < 2**63 and 0 <= min(times) <= max(times) < _LARGEST):
        raise ValueError("a waiting event's key or time is out of range")
    return True


def _check_campaign(name: str, campaign: SavedCampaign) -> int:
    """Returns its generation."""
    about = layout.read_about(campaign.about)
    numbers = [cells.NO_ARM, *about.arms.values(), about.last_arm + 1]
    if about.last_arm > cells.LAST_ARM or any(a >= b for a, b in pairwise(numbers)):
        raise ValueError(f"campaign {name!r} does not have one number for each arm")
    if not about.arms.keys() >= set(layout.read_settings(bytes(about.settings)).arms):
        raise ValueError(f"campaign {name!r} declares an arm that has no number")
    if not campaign.contexts.startswith(PLAIN_ONLY):
        raise ValueError(f"campaign {name!r} has lost its contexts")
    layout.check_contexts(np.frombuffer(campaign.contexts, layout.CONTEXT), len(about.values))
    return about.generation
