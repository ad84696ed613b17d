"""One partition's published models: which are out of date, and the writes that replace them."""

import secrets
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from armwise.storage import layout
from armwise.storage.layout import Head, Published
from armwise.storage.snapshot import Stored
from armwise.storage.store import Command
from armwise_consumer.join.campaign import CampaignState
from armwise_consumer.join.join import Join
from armwise_consumer.publish.fitting import Fitted, fit

_FEW_MISSING = 20  # up to so many new campaigns get their models from the commit that starts them


@dataclass(slots=True)
class Stale:
    """A campaign whose model is behind its counts."""

    name: str
    since: float  # on the monotonic clock
    changing_fast: bool = False
    missing: bool = False  # it has no model at all


class Models:
    """A model is a cache of the counts. Fit one only when nothing has been applied since the join's last `writes`."""

    def __init__(self, head: Head, join: Join, modelled: Collection[str]) -> None:
        self._head, self._join, self._campaigns = head, join, join.registry.by_name
        self.stale: dict[str, Stale] = {}
        self._missing = self._campaigns.keys() - modelled
        self._modelled = set(modelled)
        for name in self._campaigns if head.stale_models else self._missing:
            self._outdate(name)
        self._unsaved: list[Command] = []
        self._published = Published("", 0, 0)
        self._start_epoch()

    def stored(self, name: str) -> Stored:
        return self._campaigns[name].stored(self._head.log_time)

    def put(self, name: str, fitted: Fitted) -> None:
        """Have the next commit publish a model."""
        model, campaign = fitted.model, self._campaigns[name]
        model.log_time, model.offset, model.generation = self._head.log_time, self._head.offset, campaign.generation
        self._published.version += 1
        self._unsaved.append(("HSET", layout.MODELS, [name, layout.write(model)]))
        self._unsaved.append(("ZADD", layout.CHANGED, [self._published.version, name]))
        if fitted.posteriors:
            self._unsaved.append(("HSET", layout.ARMS + name, fitted.posteriors))
        self.stale.pop(name, None)
        self._missing.discard(name)
        self._modelled.add(name)

    def republish_all(self) -> None:
        """Have the next commit fit every campaign."""
        self._join.controls.changed_campaigns.update(self._campaigns)

    def writes(self) -> list[Command]:
        """The models that were put, and those of the campaigns that are new or were changed, which cannot wait."""
        self._note_changes()
        urgent, self._join.controls.changed_campaigns = self._join.controls.changed_campaigns, set()
        if deleted := urgent - self._campaigns.keys():
            self._withdraw(deleted)
        if deleted or len(self._missing) <= _FEW_MISSING:  # clients believe in a deletion only while none is missing
            urgent |= self._missing
        names = list(urgent - deleted)
        for name, fitted in zip(names, fit([self.stored(name) for name in names]), strict=True):
            self.put(name, fitted)

        if not self._missing:
            self._published.complete_until = self._head.log_time
        self._head.stale_models = len(self.stale)
        writes, self._unsaved = self._unsaved, []
        return [*writes, ("SET", layout.PUBLISHED, [layout.write(self._published)])]

    def _note_changes(self) -> None:
        counts = self._join.counts
        for campaign in self._present(counts.changed):
            self._outdate(campaign.name).changing_fast |= campaign in counts.changing_fast
        counts.changed.clear()
        counts.changing_fast.clear()

    def _present(self, campaigns: Collection[CampaignState]) -> Iterator[CampaignState]:
        return (campaign for campaign in campaigns if self._campaigns.get(campaign.name) is campaign)

    def _outdate(self, name: str) -> Stale:
        if name not in self.stale:
            self.stale[name] = Stale(name, time.monotonic(), missing=name not in self._modelled)
            if name not in self._modelled:
                self._missing.add(name)
        return self.stale[name]

    def _withdraw(self, names: set[str]) -> None:
        self._unsaved.append(("HDEL", layout.MODELS, list(names)))
        self._missing -= names
        self._modelled -= names
        for name in names:
            self.stale.pop(name, None)
        self._start_epoch()

    def _start_epoch(self) -> None:
        """Have every client read its models again."""
        self._published.epoch, self._published.version = secrets.token_hex(6), 0
        self._unsaved.append(("UNLINK", layout.CHANGED, ()))
