"""The campaigns that a client has a model of, and those that it has been asked for and lacks. It does no I/O.

While Redis is being rebuilt, its models are older than the client's or missing, and may lack a pause. So a model is
only replaced by a newer one, and only dropped once Redis shows that its campaign was deleted.
"""

import threading
from collections.abc import Iterable
from itertools import islice
from typing import Any

from armwise.schema.model import Model, read_model
from armwise.sdk.chooser import Chooser
from armwise.sdk.memory import Memory
from armwise.sdk.updates import Update
from armwise.storage.pending import Takedown, takedown

MAX_CAMPAIGNS = 50_000  # past these two, the least recently used are forgotten
MAX_UNKNOWN = 2_000


class KnownCampaigns:
    """Safe across threads, except that one at a time may `apply` updates."""

    def __init__(self, parent: "KnownCampaigns | None") -> None:
        """After a fork, the `parent`'s campaigns are read again at their first use, and serve if that fails."""
        self.choosers: dict[str, Chooser] = {}  # those that need no wait; whoever uses one sets its `used`
        self.missing: set[str] = set()  # those that Redis lacks, where it cannot yet say whether they were deleted
        self.memory: Memory = parent.memory if parent else Memory()
        self.memory.lock = threading.Lock()  # at a fork, another thread may have held the parent's
        self._known: dict[str, Chooser] = parent._known if parent else {}  # by last use
        self._unknown: dict[str, bool] = {}  # by last use; True where Redis has said that there is no such campaign
        self._ahead: set[str] = set()  # those whose model in Redis is older than ours, damaged or missing
        self._deleted: dict[str, tuple[int, int]] = {}  # where in the log a deleted campaign's last model was made
        self._closed = False
        self._lock = threading.Lock()

    def __contains__(self, name: str) -> bool:
        return name in self._known

    @property
    def is_over_limit(self) -> bool:
        return len(self._known) > MAX_CAMPAIGNS

    def use(self, name: str) -> Chooser | None:
        """The campaign's chooser, if there is one. From now on it needs no wait."""
        with self._lock:
            known = self._known.get(name)
            return known and self.choosers.setdefault(name, known)

    def watch(self, name: str) -> bool:
        """Take the campaign's model whenever one appears. Returns whether the client was waiting for it already."""
        with self._lock:
            was_unknown = name in self._unknown
            if name not in self._known:
                self._unknown[name] = self._unknown.pop(name, False)
                _drop_oldest(self._unknown, MAX_UNKNOWN)
            return was_unknown

    def watched(self, among: Iterable[str] | None = None) -> list[str]:
        """The campaigns in use, with or without a model."""
        with self._lock:
            if among is None:
                return [*self._known, *self._unknown]
            return [name for name in among if name in self._known or name in self._unknown]

    def unknown(self) -> dict[str, bool]:
        """The campaigns in use that have no model, each with whether Redis has said that it does not exist."""
        with self._lock:
            return dict(self._unknown)

    def does_not_exist(self, name: str) -> bool:
        with self._lock:
            return self._unknown.get(name, False)

    def apply(self, update: Update) -> list[str]:
        """Returns what is wrong with any damaged models, which hold up none of the others."""
        damage, kept = [], set()
        for name, stored in update.models.items():
            self.missing.discard(name)
            try:
                if not self._take(name, read_model(stored) if stored else None, update):
                    kept.add(name)
            except (ValueError, RecursionError) as error:
                kept.add(name)
                damage.append(f"the model of campaign {name!r} in Redis is damaged, or needs a newer client ({error})")
        self._ahead = self._ahead.difference(update.models) | (kept & self._known.keys())
        for name in update.noted | kept:
            if known := self._known.get(name):
                self._serve(name, known.model, update, keep_takedown=name in self._ahead)
        return damage

    def forget_unused(self) -> None:
        """Put the campaigns that have been used since the last call at the end, and drop any excess from the start."""
        with self._lock:
            for name in [name for name, chooser in self._known.items() if chooser.used]:
                self._known[name] = chooser = self._known.pop(name)
                chooser.used = False
            for name in _drop_oldest(self._known, MAX_CAMPAIGNS):
                self.choosers.pop(name, None)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self.choosers.clear()
            self._known.clear()

    def _take(self, name: str, model: Model | None, update: Update) -> bool:
        """Take what Redis has for the campaign. Returns False, and keeps the client's model, if that is out of date."""
        known = self._known.get(name)
        if model:
            if (known and _made_at(model) < _made_at(known.model)) or _made_at(model) <= self._deleted.get(name, (-1,)):
                return False
            self._deleted.pop(name, None)
            self._serve(name, model, update, keep_takedown=False)
        elif known and known.model.log_time > update.complete_until:
            self.missing.add(name)
            return False
        else:
            with self._lock:
                self.choosers.pop(name, None)
                if self._known.pop(name, None) or name in self._unknown:
                    self._unknown[name] = True
            if known:
                self._deleted[name] = _made_at(known.model)
                _drop_oldest(self._deleted, MAX_UNKNOWN)
        return True

    def _serve(self, name: str, model: Model, update: Update, keep_takedown: bool) -> None:
        """Choose from this model from now on, less what an operator has taken down since it was made."""
        known, down = self._known.get(name), takedown(update.notes.get(name, ()), model.offset)
        if known and keep_takedown:  # Redis may have lost its notes too
            down = Takedown(down.paused | known.takedown.paused, down.stopped or known.takedown.stopped)
        chooser = known
        if chooser is None or chooser.model is not model or chooser.takedown != down:
            chooser = Chooser(name, model, down, known, self.memory)
            chooser.used = known is None or known.used
        with self._lock:
            if not self._closed:
                self._known[name] = self.choosers[name] = chooser
                self._unknown.pop(name, None)


def _made_at(model: Model) -> tuple[int, int]:
    return model.log_time, model.offset


def _drop_oldest(entries: dict[str, Any], most: int) -> list[str]:
    """Returns the names that were dropped."""
    oldest = list(islice(entries, max(len(entries) - most, 0)))
    for name in oldest:
        del entries[name]
    return oldest
