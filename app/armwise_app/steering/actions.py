"""What an operator can ask for. Each action checks itself against the campaign, and gives the record for the log.

They are also the bodies of `POST /v1/campaign`, and their docstrings describe them in the OpenAPI document.
"""

from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, NamedTuple

from msgspec import Meta, Struct

from armwise.config.validation import did_you_mean, validated
from armwise.errors import ArmwiseError
from armwise.schema import events
from armwise.schema.campaign import Campaign
from armwise.schema.events import Configure, Control, Name
from armwise.schema.limits import MAX_ARMS
from armwise_app.formats import listed
from armwise_app.steering.known import Known
from armwise_app.steering.wording import differences

Arms = Annotated[list[Name], Meta(min_length=1, max_length=MAX_ARMS)]
Values = Annotated[dict[str, Any], Meta(max_length=100, description="Settings by name, as in a campaign file.")]


class PlannedChange(NamedTuple):
    change: Control
    done: str  # what to tell the operator once it is in the log


class Action(Struct, tag_field="action", tag=str.lower, forbid_unknown_fields=True, kw_only=True):
    campaign: Name
    by: Annotated[Name | None, Meta(description="The author's name, for the campaign's history.")] = None
    if_revision: Annotated[int | None, Meta(description="Refuse unless the campaign is still at this revision.")] = None

    needs_campaign: ClassVar[bool] = True

    def plan(self, known: Known) -> PlannedChange:
        raise NotImplementedError

    def _configure(self, done: str, **change: Any) -> PlannedChange:
        return PlannedChange(Configure(self.campaign, by=self.by, **change), done)

    def _require(self, known: Known, arms: Iterable[str]) -> None:
        choices = known.settings.arms or known.arms
        for arm in set(arms).difference(choices, known.settings.paused):
            advice = did_you_mean(arm, choices) or "`armwise status` lists its arms"
            raise ArmwiseError(f"campaign {self.campaign!r} has no arm {arm!r}; {advice}")


class Create(Action):
    """Start a campaign. On one that exists, change the settings given and keep what was learned."""

    settings: Values = {}

    needs_campaign: ClassVar[bool] = False

    def plan(self, known: Known) -> PlannedChange:
        wanted = validated(Campaign, self.settings, f"campaign {self.campaign!r}")
        given = wanted.model_dump(mode="json", include=set(self.settings))
        if known == Known():
            return self._configure(f"Created campaign {self.campaign}.", set=given)
        new = known.configured(Configure(self.campaign, given)).settings
        changes = "; ".join(differences(known.settings, new)) or "no setting differs"
        return self._configure(f"Campaign {self.campaign} exists and keeps what it learned; {changes}.", set=given)


class Set(Action):
    """Change some settings, and keep what was learned."""

    settings: Values

    def plan(self, known: Known) -> PlannedChange:
        return self._configure(f"Changed campaign {self.campaign}.", set=self.settings)


class Add(Action):
    """Add arms."""

    arms: Arms

    def plan(self, known: Known) -> PlannedChange:
        return self._configure(f"Added {listed(self.arms)} to {self.campaign}.", add=self.arms)


class Pause(Action):
    """Stop choosing arms. Their late clicks still count."""

    arms: Arms

    def plan(self, known: Known) -> PlannedChange:
        self._require(known, self.arms)
        warning = "" if known.live.difference(self.arms) else " No arm is live now, so callers get their fallback."
        return self._configure(f"Paused {listed(self.arms)} in {self.campaign}.{warning}", pause=self.arms)


class Resume(Action):
    """Choose paused arms again."""

    arms: Arms

    def plan(self, known: Known) -> PlannedChange:
        self._require(known, self.arms)
        return self._configure(f"Resumed {listed(self.arms)} in {self.campaign}.", resume=self.arms)


class Pin(Action):
    """Send all traffic to one arm."""

    arm: Name

    def plan(self, known: Known) -> PlannedChange:
        self._require(known, [self.arm])
        return self._configure(f"Pinned {self.campaign} to {self.arm}.", set={"pin": self.arm})


class Unpin(Action):
    """Hand traffic back to the policy."""

    def plan(self, known: Known) -> PlannedChange:
        return self._configure(f"Unpinned {self.campaign}.", set={"pin": None})


class Stop(Action):
    """Stop all choosing. Callers get their fallback, and events still count."""

    def plan(self, known: Known) -> PlannedChange:
        return self._configure(f"Stopped campaign {self.campaign}.", set={"stopped": True})


class Start(Action):
    """Choose again after a stop."""

    def plan(self, known: Known) -> PlannedChange:
        return self._configure(f"Started campaign {self.campaign}.", set={"stopped": False})


class Reset(Action):
    """Forget what a campaign has learned and delivered, and keep its settings."""

    def plan(self, known: Known) -> PlannedChange:
        warning = "" if known.settings.arms else " It declares no arms, so it has none until events name some."
        return PlannedChange(events.Reset(self.campaign, self.by), f"Reset campaign {self.campaign}.{warning}")


class Delete(Action):
    """Remove a campaign, with its counts, reports and history."""

    def plan(self, known: Known) -> PlannedChange:
        return PlannedChange(events.Delete(self.campaign), f"Deleted campaign {self.campaign}.")


AnyAction = Create | Set | Add | Pause | Resume | Pin | Unpin | Stop | Start | Reset | Delete
