"""Changes campaigns for an operator: checks a change first, sends it, and says whether it has taken effect."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from difflib import get_close_matches

import click

from armwise.adapters.kafka import KafkaLog
from armwise.adapters.redis import RedisStore
from armwise.config.settings import Settings
from armwise.errors import ArmwiseError
from armwise.schema.campaign import Campaign
from armwise.schema.events import Configure, Control
from armwise.storage import control
from armwise.storage.log import Log
from armwise.storage.store import Store
from armwise.storage.view import View
from armwise_app.steering.known import Known, known_campaigns
from armwise_app.terminal import printable

_WAIT_S = 5.0


@dataclass(frozen=True)
class Steering:
    log: Log
    store: Store

    def known(self, names: Iterable[str]) -> tuple[dict[str, Known], bool]:
        """The campaigns, and whether that is sure: a change deep in a long backlog is not seen."""
        return known_campaigns(self.log, self.store, list(names))

    def require(self, name: str, arms: Iterable[str] = ()) -> Known:
        """The campaign, which must exist and have these arms."""
        known, sure = self.known([name])
        if not (campaign := known.get(name)):
            if not sure:
                raise ArmwiseError(
                    f"no campaign {name!r} has been counted yet; try again once a consumer has caught up"
                )
            near = get_close_matches(name, View(self.store).summaries(), n=1)
            hint = f"did you mean {near[0]!r}?" if near else "`armwise campaign create` starts one"
            raise ArmwiseError(f"there is no campaign {name!r}; {hint}")
        choices = campaign.settings.arms or campaign.arms
        for arm in set(arms).difference(choices, campaign.settings.paused):
            near = get_close_matches(arm, choices, n=1)
            hint = f"did you mean {near[0]!r}?" if near else "`armwise status` lists its arms"
            raise ArmwiseError(f"campaign {name!r} has no arm {arm!r}; {hint}")
        return campaign

    def configure(self, change: Configure, done: str, arms: Iterable[str] = ()) -> Campaign:
        """Change a campaign that exists and has `arms`. Returns its new settings."""
        campaign = self.require(change.campaign, arms)
        settings = campaign.settings.changed(change, campaign.arms)
        self.send([change], done)
        return settings

    def send(self, changes: Sequence[Control], done: str) -> None:
        positions = control.publish(self.log, self.store, changes)
        applied = control.wait_until_applied(View(self.store), positions, _WAIT_S)
        if applied:
            self._check_taken([change for change in changes if isinstance(change, Configure)])
        click.echo(printable(done) + ("" if applied else " It takes effect when a consumer runs and gets to it."))

    def _check_taken(self, changes: list[Configure]) -> None:
        """The consumer rejects a change that is past a limit. One that it took would change nothing a second time."""
        snapshot = View(self.store).snapshot(change.campaign for change in changes)
        current = dict(zip(snapshot.names, snapshot.evidence.campaigns, strict=True))
        for change in changes:
            settings = current.get(change.campaign)
            if settings is None or settings.changed(change, settings.arms) != settings:
                raise ArmwiseError(
                    f"campaign {change.campaign!r} did not take the change; `armwise rejected list` gives the reason"
                )


@contextmanager
def steering(settings: Settings) -> Iterator[Steering]:
    with closing(KafkaLog(settings)) as log, closing(RedisStore(settings)) as store:
        yield Steering(log, store)
