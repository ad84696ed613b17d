"""Reads the models of the campaigns in use from Redis: at a campaign's first use, and whenever one changes.

Whatever goes wrong with Redis, the last model stays in use.
"""

import logging
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future, wait
from functools import partial

from armwise.errors import ArmwiseError, Unavailable
from armwise.sdk import known
from armwise.sdk.chooser import Chooser
from armwise.sdk.errors import Closed, NoSnapshot, UnknownCampaign
from armwise.sdk.known import KnownCampaigns
from armwise.sdk.updates import PartitionUpdates
from armwise.storage.log import home_of
from armwise.storage.store import Store

FIRST_WAIT = 1.0  # seconds that a campaign's first use waits for its model
_INTERVAL = 0.5  # seconds between looks for changes

_logger = logging.getLogger("armwise")


class ModelCache:
    """Safe across threads. Without `background`, only `load` and a campaign's first use read Redis."""

    def __init__(self, store: Store, background: bool, parent: "ModelCache | None" = None) -> None:
        """`parent` is the cache of the process that this one was forked from."""
        self._campaigns: KnownCampaigns = KnownCampaigns(parent._campaigns if parent else None)
        self.choosers, self.memory = self._campaigns.choosers, self._campaigns.memory
        self.homes: int | None = parent.homes if parent else None
        self.stopped = False
        self._store, self._background = store, background
        self._partitions: dict[int, PartitionUpdates] = {}
        self._asked: dict[str, Future[None]] = {}
        self._lock = threading.Lock()  # for `_asked` and `_thread`; never held during I/O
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
            self._attempt(self._watch([name]))
        elif (asked := self.ask(name)) and not wait([asked], FIRST_WAIT).done:
            self.timed_out()
        if self.stopped:
            raise Closed
        if chooser := self._campaigns.use(name):
            return chooser
        if self._campaigns.does_not_exist(name):
            raise UnknownCampaign(
                f"there is no campaign {name!r}; create it with `armwise campaign create`, wait until "
                "`armwise consume` has applied that, or pass fallback="
            )
        cause = self._problem or f"Redis has not answered within {FIRST_WAIT:g} s; check that it is up"
        raise NoSnapshot(f"campaign {name!r} is not loaded, and the call has no fallback: {cause}")

    def ask(self, name: str) -> Future[None] | None:
        """Start loading the campaign. Returns a future to wait for, unless waiting would not help."""
        if name in self.choosers or self.stopped or not self._background:
            return None
        with self._lock:
            self._start_thread()
            was_watched = self._campaigns.watch(name)
            if self._stalled:
                return None
            if not was_watched and name not in self._asked:
                self._asked[name] = Future()
                self._asked[name].set_running_or_notify_cancel()  # it is shared, so nobody may cancel it
                self._wake.set()
            return self._asked.get(name)

    def timed_out(self) -> None:
        """Let no other call wait until Redis answers again."""
        self._stalled = True

    def load(self, names: list[str] | None) -> list[str]:
        """Bring these campaigns, or all in use, up to date now. Returns those that the client does not have."""
        if self.stopped:
            raise Closed
        if names is None:
            self._refresh(None)
            return list(self._campaigns.unknown())
        # In parts, since only so many campaigns without a model are remembered.
        for start in range(0, len(names), known.MAX_UNKNOWN):
            self._refresh(self._watch(names[start : start + known.MAX_UNKNOWN]))
        return [name for name in names if name not in self._campaigns]

    def close(self) -> None:
        self.stopped = True
        self._wake.set()
        if self._thread:
            self._thread.join(1)  # it may be in a call to a Redis that does not answer
        self._campaigns.close()

    def _watch(self, names: list[str]) -> list[str]:
        with self._lock:
            self._start_thread()
            for name in names:
                self._campaigns.watch(name)
        return names

    def _start_thread(self) -> None:
        if self._background and self._thread is None:
            self._thread = threading.Thread(target=self._run, name="armwise-models", daemon=True)
            self._thread.start()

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
                    damage += self._campaigns.apply(updates.read(wanted[home], partial(self._in_use, home)))
                    del self._failed_at[home]
                    answered = True
            except Unavailable:
                self._stalled = not answered
                raise
            self._stalled = False
            if names is None or self._campaigns.is_over_limit:
                self._campaigns.forget_unused()
        if damage:
            raise ArmwiseError(damage[0])

    def _wanted(self, names: list[str] | None) -> dict[int, list[str]]:
        """The partitions to look at, each with the campaigns to read whether or not they have changed."""
        homes = self._store.homes() or self.homes
        if homes != self.homes or not self._partitions:  # an emptied Redis may be refilled over other partitions
            self.homes = homes
            in_use = set(map(self._home, self._campaigns.watched()))
            self._partitions = {home: PartitionUpdates(self._store, home) for home in in_use}
        wanted: dict[int, list[str]] = {home: [] for home in self._partitions if names is None}
        missing = self._campaigns.missing
        if names is None:
            names = [name for name, answered in self._campaigns.unknown().items() if not answered] + [*missing]
        for name in names:
            needed = wanted.setdefault(self._home(name), [])
            if name not in self.choosers or name in missing:
                needed.append(name)
        return wanted

    def _in_use(self, home: int, names: Iterable[str] | None) -> list[str]:
        if names is None:
            return [name for name in self._campaigns.watched() if self._home(name) == home]
        return self._campaigns.watched(names)

    def _home(self, name: str) -> int:
        return home_of(name, self.homes or 1)
