"""A campaign's settings and history, as `armwise campaign show` and `GET /v1/campaign` give them."""

from typing import Any

from msgspec import Struct

from armwise.schema.events import decode
from armwise.storage.view import View
from armwise_app.steering.known import Known, required_campaign
from armwise_app.steering.wording import describe_change, describe_pending


class HistoryEntry(Struct):
    """A change. `time` is in epoch milliseconds."""

    time: int
    by: str | None
    change: str
    applied: bool


class CampaignState(Struct):
    """`settings` and `revision` allow for the changes that no consumer has applied yet. `history` is oldest first."""

    campaign: str
    revision: int
    settings: dict[str, Any]
    history: list[HistoryEntry]


def campaign_state(view: View, name: str) -> CampaignState:
    known = required_campaign(view, name)
    return CampaignState(name, known.revision, known.settings.model_dump(mode="json"), history(view, name, known))


def history(view: View, name: str, known: Known) -> list[HistoryEntry]:
    applied = [HistoryEntry(change.time, change.by, describe_change(change), True) for change in view.history(name)]
    waiting = [
        HistoryEntry(n.time, getattr(decode(n.change), "by", None), describe_pending(n), False) for n in known.pending
    ]
    return applied + waiting
