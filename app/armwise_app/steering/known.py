"""Campaigns as they will be once the changes that operators have already sent are applied.

This lets an operator steer with no consumer running.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from armwise.config.validation import did_you_mean
from armwise.errors import ArmwiseError
from armwise.schema.campaign import Campaign
from armwise.schema.events import Configure, Delete, Line, decode
from armwise.sdk.errors import UnknownCampaign
from armwise.storage.layout import read_settings
from armwise.storage.pending import Pending
from armwise.storage.view import View


class Known(NamedTuple):
    settings: Campaign = Campaign()
    arms: tuple[str, ...] = ()  # declared or seen
    revision: int = 0
    pending: tuple[Pending, ...] = ()  # the changes above that no consumer has applied yet
    applied: Campaign = Campaign()  # the settings without those

    @property
    def live(self) -> set[str]:
        return {arm for arm, live in zip(self.arms, self.settings.live(self.arms), strict=True) if live}

    def configured(self, change: Configure) -> "Known":
        """The campaign after `change`, or ArmwiseError."""
        settings = self.settings.changed(change, self.arms)
        arms = tuple(dict.fromkeys([*self.arms, *settings.arms]))
        revision = self.revision + (settings != self.settings or not self.revision)
        return self._replace(settings=settings, arms=arms, revision=revision)


def known_campaigns(view: View, names: Iterable[str]) -> dict[str, Known]:
    """Those of the named campaigns that exist, or will."""
    view.require_format()
    found = {}
    for name, summary, about, pending in view.standing(names):
        known = None
        if summary and about:
            settings = read_settings(bytes(about.settings))
            known = Known(settings, tuple(about.arms), summary.revision, applied=settings)
        for note in pending:
            with suppress(ArmwiseError):  # the consumer will reject it too
                known = after(known, decode(note.change))
        if known:
            found[name] = known._replace(pending=tuple(pending))
    return found


def required_campaign(view: View, name: str) -> Known:
    if not (known := known_campaigns(view, [name]).get(name)):
        raise unknown_campaign(view, name)
    return known


def after(known: Known | None, change: Line) -> Known | None:
    """The campaign after a change, where None is no campaign."""
    current = known or Known()
    if isinstance(change, Delete):
        return None
    if isinstance(change, Configure):
        return current.configured(change) if change.if_revision in (None, current.revision) else known
    return current._replace(revision=current.revision + 1)


def unknown_campaign(view: View, name: str) -> UnknownCampaign:
    if known_campaigns(view, [name]):
        return UnknownCampaign(f"campaign {name!r} is created, but has no figures until a consumer has applied that")
    advice = did_you_mean(name, view.summaries()) or "`armwise campaign list` shows those that a consumer has seen"
    return UnknownCampaign(f"there is no campaign {name!r}; {advice}")
