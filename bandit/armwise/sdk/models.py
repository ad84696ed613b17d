"""Keeps a `Chooser` for each campaign in use, and replaces it when Redis has a newer model.

Whatever goes wrong with Redis, the last one stays in use.
"""

import logging
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future, wait
from functools import partial

from armwise.errors import ArmwiseError, Unavailable
from armwise.schema.model import Model, read_model
from armwise.sdk.chooser import Chooser
from armwise.sdk.errors import Closed, NoSnapshot, UnknownCampaign
from armwise.sdk.memory import Memory
from armwise.sdk.updates import PartitionUpdates, Update
from armwise.storage.log import home_of
from armwise.storage.pending import Takedown, takedown
from armwise.storage.store import Store

FIRST_WAIT = 1.0  # seconds that a campaign's first use waits for its model
MAX_CAMPAIGNS = 50_000  # past these two, the least recently used are forgotten
MAX_UNKNOWN = 2_000
_INTERVAL = 0.5  # seconds between looks for changes

_logger = logging.getLogger("armwise")


class ModelCache:
    """Safe across threads. Without `background`, only `load` and a campaign's first use read Redis."""

    def __init__(self, store: Store, background: bool, parent: "ModelCache | None" = None) -> None:
        """After a fork, the `parent`'s campaigns are read again at their first use, and serve if that fails."""
        self.choosers: dict[str, Chooser] = {}  # those that need no wait; whoever uses one sets its `used`
        self.homes: int | None = parent.homes if parent else None
        self.memory: Memory = parent.memory if parent else Memory()
        self.memory.lock = threading.Lock()
        self.stopped = False
        self._store, self._background = store, background
        self._known: dict[str, Chooser] = parent._known if parent else {}  # by last use
        self._unknown: dict[str, bool] = {}  # by last use; True where Redis has said that there is no such campaign
        self._ahead: set[str] = set()  # those whose model in Redis is older than ours, damaged or missing
        self._missing: set[str] = set()  # those that Redis lacks, where it cannot yet say whether they were deleted
        self._deleted: dict[str, tuple[int, int]] = {}  # where in the log a deleted campaign's last model was made
        self._partitions: dict[int, PartitionUpdates] = {}
        self._asked: dict[str, Future[None]] = {}
        self._lock = threading.Lock()  # for the dicts; never held during I/O
        self._reading = threading.Lock()
        self._wake = threading.Event()
        self._thread: threading.Thread | None = None
        self._problem: str | None = None  # why the last refresh failed
        self._failed_at: dict[int, float] = {}  # the home partitions whose last read failed
        self._stalled = False  # while Redis is known to be away, nobody waits for it

    def chooser(self, name: str) -> Chooser:
        """The campaign's chooser, after a brief wait at its first use, or NoSnapshot."""
        if chooser := self.choosers.get(name):
            chooser.used = True
            return chooser
        if not self._background and not self.stopped:
            self._attempt(self._noted([name]))
        elif (asked := self.ask(name)) and not wait([asked], FIRST_WAIT).done:
            self.timed_out()
        if self.stopped:
            raise Closed
        with self._lock:
            if known := self._known.get(name):
                return self.choosers.setdefault(name, known)
            if self._unknown.get(name):
                raise UnknownCampaign(
                    f"there is no campaign {name!r}; create it with `armwise campaign create` while "
                    "`armwise consume` runs, or pass fallback="
                )
        cause = self._problem or f"Redis has not answered within {FIRST_WAIT:g} s; check that it is up"
        raise NoSnapshot(f"campaign {name!r} is not loaded, and the call has no fallback: {cause}")

    def ask(self, name: str) -> Future[None] | None:
        """Have the campaign loaded. Returns what to wait for, if waiting is called for."""
        with self._lock:
            if name in self.choosers or self.stopped or not self._background:
                return None
            if name not in self._asked and name not in self._unknown and not self._stalled:
                self._asked[name] = Future()
                self._asked[name].set_running_or_notify_cancel()  # it is shared, so nobody may cancel it
                self._wake.set()
            self._note(name)
            return None if self._stalled else self._asked.get(name)

    def timed_out(self) -> None:
        self._stalled = True

    def load(self, names: list[str] | None) -> list[str]:
        """Bring these campaigns, or all in use, up to date now. Returns those that the client does not have."""
        if self.stopped:
            raise Closed
        if names is None:
            self._refresh(None)
            with self._lock:
                return list(self._unknown)
        for start in range(0, len(names), MAX_UNKNOWN):
            self._refresh(self._noted(names[start : start + MAX_UNKNOWN]))
        return [name for name in names if name not in self._known]

    def close(self) -> None:
        self.stopped = True
        self._wake.set()
        if self._thread:
            self._thread.join(1)  # it may be in a call to a Redis that does not answer
        with self._lock:
            self.choosers.clear()
            self._known.clear()

    def _noted(self, names: list[str]) -> list[str]:
        with self._lock:
            for name in names:
                self._note(name)
        return names

    def _note(self, name: str) -> None:
        """Watch for the campaign from now on."""
        if self._background and self._thread is None:
            self._thread = threading.Thread(target=self._run, name="armwise-models", daemon=True)
            self._thread.start()
        if name not in self._known:
            self._unknown[name] = self._unknown.pop(name, False)
        if len(self._unknown) > MAX_UNKNOWN:
            del self._unknown[next(iter(self._unknown))]

    def _run(self) -> None:
        next_look = time.monotonic() + _INTERVAL
        while not self.stopped:
            self._wake.wait(next_look - time.monotonic())
            self._wake.clear()
            if asked := self._asked.copy():
                self._attempt(list(asked))
                with self._lock:
                    for name in asked:
                        del self._asked[name]
                for future in asked.values():
                    future.set_result(None)
            if time.monotonic() >= next_look and not self.stopped:
                self._attempt(None)
                next_look = time.monotonic() + _INTERVAL

    def _attempt(self, names: list[str] | None) -> None:
        try:
            self._refresh(names)
        except Exception as error:  # decisions go on from what they have, whatever went wrong
            if str(error) != self._problem and not self.stopped:
                unexpected = not isinstance(error, ArmwiseError)
                _logger.warning("armwise: campaigns are not being refreshed: %s", error, exc_info=unexpected)
            self._problem = str(error)
        else:
            self._problem = None

    def _refresh(self, names: list[str] | None) -> None:
        """Look at the partitions of these campaigns, or at all that are in use.

        A failure can take seconds, so the first one ends the reading. Its partition goes last next time, and so a
        Cluster's dead shard holds up none of the others.
        """
        with self._reading:
            damage, answered = [], False
            try:
                wanted = self._wanted(names)
                for home in sorted(wanted, key=lambda home: self._failed_at.get(home, 0)):
                    self._failed_at[home] = time.monotonic()
                    updates = self._partitions.setdefault(home, PartitionUpdates(self._store, home))
                    damage += self._apply(updates.read(wanted[home], partial(self._in_use, home)))
                    del self._failed_at[home]
                    answered = True
            except Unavailable:
                self._stalled = not answered
                raise
            self._stalled = False
            if names is None or len(self._known) > MAX_CAMPAIGNS:
                self._forget_unused()
        if damage:
            raise ArmwiseError(damage[0])

    def _wanted(self, names: list[str] | None) -> dict[int, list[str]]:
        """The partitions to look at, each with the campaigns to read whether or not they have changed."""
        homes = self._store.homes() or self.homes
        with self._lock:
            if homes != self.homes or not self._partitions:  # an emptied Redis may be refilled over other partitions
                self.homes = homes
                in_use = set(map(self._home, [*self._known, *self._unknown]))
                self._partitions = {home: PartitionUpdates(self._store, home) for home in in_use}
            wanted: dict[int, list[str]] = {home: [] for home in self._partitions if names is None}
            if names is None:
                names = [name for name, answered in self._unknown.items() if not answered] + [*self._missing]
        for name in names:
            needed = wanted.setdefault(self._home(name), [])
            if name not in self.choosers or name in self._missing:
                needed.append(name)
        return wanted

    def _in_use(self, home: int, names: Iterable[str] | None) -> list[str]:
        with self._lock:
            if names is None:
                return [name for name in [*self._known, *self._unknown] if self._home(name) == home]
            return [name for name in names if name in self._known or name in self._unknown]

    def _home(self, name: str) -> int:
        return home_of(name, self.homes or 1)

    def _apply(self, update: Update) -> list[str]:
        """Returns what is wrong with any damaged models, which hold up none of the others."""
        damage, kept = [], set()
        for name, stored in update.models.items():
            self._missing.discard(name)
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

    def _take(self, name: str, model: Model | None, update: Update) -> bool:
        """Whether Redis is believed. During a rebuild its models are older or missing, and may lack a pause."""
        known = self._known.get(name)
        if model:
            if known and (model.log_time, model.offset) < (known.model.log_time, known.model.offset):
                return False
            if (model.log_time, model.offset) <= self._deleted.get(name, (-1, -1)):
                return False
            self._deleted.pop(name, None)
            self._serve(name, model, update, keep_takedown=False)
        elif known and known.model.log_time > update.complete_until:
            self._missing.add(name)
            return False
        else:
            with self._lock:
                self.choosers.pop(name, None)
                if self._known.pop(name, None) or name in self._unknown:
                    self._unknown[name] = True
            if known:
                self._deleted[name] = known.model.log_time, known.model.offset
                if len(self._deleted) > MAX_UNKNOWN:
                    del self._deleted[next(iter(self._deleted))]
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
            if not self.stopped:
                self._known[name] = self.choosers[name] = chooser
                self._unknown.pop(name, None)

    def _forget_unused(self) -> None:
        """Put the campaigns that have been used since the last look at the end, and drop any excess from the start."""
        with self._lock:
            for name in [name for name, chooser in self._known.items() if chooser.used]:
                self._known[name] = chooser = self._known.pop(name)
                chooser.used = False
            while len(self._known) > MAX_CAMPAIGNS:
                del self._known[name := next(iter(self._known))]
                self.choosers.pop(name, None)
