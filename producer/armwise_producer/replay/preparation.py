"""Sets a campaign up for a replay."""

import math
from typing import Any

from armwise.config.durations import format_duration
from armwise.errors import ArmwiseError
from armwise.schema.campaign import Campaign
from armwise.schema.events import Configure, Control, Reset
from armwise.storage.control import publish
from armwise.storage.log import Log
from armwise.storage.store import Store
from armwise.storage.view import View
from armwise_producer.replay.plan import Plan
from armwise_producer.replay.waiting import Wait


def prepare(log: Log, store: Store, plan: Plan, wait: Wait, *, reset: bool = False, resume: bool = False) -> list[str]:
    """Declare the matrix's arms and a window that covers the delay. The consumer must have caught up with the log.

    A campaign that has data is refused, unless it is to be `reset`, or to `resume` and it declares those arms already.
    Returns notes on the settings that an existing campaign had and that were replaced.
    """
    snapshot = View(store).snapshot([plan.campaign])
    current = snapshot.evidence.campaigns[0] if snapshot.names else Campaign()
    impressions = sum(summary.impressions for summary in snapshot.summaries)
    resuming = resume and not reset and set(plan.matrix.arms) <= set(current.arms)
    if impressions and not (reset or resuming):
        raise ArmwiseError(
            f"campaign {plan.campaign!r} already has data (impressions: {impressions:,}); "
            "add --reset to forget what it has learned, or name another campaign"
        )

    change = Configure(plan.campaign, set=_timing(plan, current) | ({} if resuming else _arms(plan, current)))
    if plan.policy:
        change.set["policy"] = plan.policy
    if plan.context:
        change.set["features"] = list(plan.context)
    changed = current.changed(change, ())
    changes: list[Control] = [change]
    if snapshot.names and not resuming:
        changes.append(Reset(plan.campaign))  # also numbers the arms in the matrix's order, which breaks UCB's ties
    wait(publish(log, store, changes))
    return _notes(plan.campaign, current, changed) if snapshot.names else []


def _timing(plan: Plan, current: Campaign) -> dict[str, Any]:
    seconds = math.ceil(plan.lag / plan.rate) + 1
    return {"window": seconds} if seconds > current.window.total_seconds() else {}


def _arms(plan: Plan, current: Campaign) -> dict[str, Any]:
    arms = set(plan.matrix.arms)
    return {
        "arms": plan.matrix.arms,
        "paused": [arm for arm in current.paused if arm in arms],
        "pin": current.pin if current.pin in arms else None,
    }


def _notes(name: str, before: Campaign, after: Campaign) -> list[str]:
    notes = []
    if dropped := set(before.arms).difference(after.arms):
        notes.append(f"Campaign {name!r} now has the dataset's arms, in place of {min(dropped)!r} and any others.")
    if after.window != before.window:
        notes.append(f"Campaign {name!r} now has a window of {format_duration(after.window)}, to cover the delay.")
    return notes
