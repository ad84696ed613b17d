"""Keeps a `Chooser` for each campaign in use, and replaces it when Redis has something newer.

Whatever goes wrong with Redis, the last one stays in use.
"""

import logging
import threading
import time
from collections import defaultdict
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import cache

from armwise.errors import ArmwiseError, Unavailable
from armwise.learning.beliefs import Beliefs, learn
from armwise.schema.limits import MAX_ARMS
from armwise.sdk.chooser import Chooser, MenuBudget
from armwise.sdk.errors import Closed, NoSnapshot, UnknownCampaign
from armwise.sdk.tally import Tally
from armwise.storage.layout import Summary
from armwise.storage.log import home_of
from armwise.storage.store import Store
from armwise.storage.view import View

FIRST_WAIT = 1.0  # seconds that a campaign's first use waits for its snapshot
MAX_CAMPAIGNS = 50_000  # past these two, the least recently used are forgotten
MAX_UNKNOWN = 2_000
_INTERVAL = 0.5  # seconds between looks for changes
_IDLE = 60.0  # a campaign unused for this long takes new counts only this often; new settings it takes at once
_PER_LOOK = 500  # campaigns that take new counts at each look
_MANY_ARMS = 100  # from here on, working out the probabilities is not left to a decision

_logger = logging.getLogger("armwise")


@dataclass(slots=True)
class _Known:
    chooser: Chooser
    summary: Summary
    tally: Tally | None
    revised_at: int  # its partition's log time when these settings were first read
    loaded_at: float
    used_at: float


class ModelCache:
    """Safe across threads. Without `background`, only `load` and a campaign's first use read Redis."""

    def __init__(self, store: Store, background: bool, parent: "ModelCache | None" = None) -> None:
        """After a fork, the `parent`'s campaigns are read again at their first use, and serve if that fails."""
        self.choosers: dict[str, Chooser] = {}  # those that need no wait; whoever uses one sets its `used`
        self.homes: int | None = parent.homes if parent else None
        self.stopped = False
        self._store, self._view, self._background = store, View(store), background
        self._known: dict[str, _Known] = parent._known if parent else {}
        for known in self._known.values():
            if known.tally is not None:
                known.tally.lock = threading.Lock()
        self._unknown: dict[str, bool] = {}  # by last use; True where Redis has said that there is no such campaign
        self._budget = MenuBudget()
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
        if not self._background and not self.stopped:
            self._attempt(self._noted([name]))
        elif (asked := self.ask(name)) and not wait([asked], FIRST_WAIT).done:
            self.timed_out()
        if self.stopped:
            raise Closed
        with self._lock:
            if known := self._known.get(name):
                return self.choosers.setdefault(name, known.chooser)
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
        """Read these campaigns, or all in use, now. Returns those that Redis does not have."""
        if self.stopped:
            raise Closed
        names = self._in_use() if names is None else names
        parts = (names[start : start + _PER_LOOK] for start in range(0, len(names), _PER_LOOK))
        return [name for part in parts for name in self._refresh(self._noted(part), thorough=True)]

    def close(self) -> None:
        self.stopped = True
        self._wake.set()
        if self._thread:
            self._thread.join(1)  # it may be in a call to a Redis that does not answer
        self.choosers.clear()

    def _in_use(self) -> list[str]:
        with self._lock:
            return [*self._known, *self._unknown]

    def _noted(self, names: list[str]) -> list[str]:
        with self._lock:
            for name in names:
                self._note(name)
        return names

    def _note(self, name: str) -> None:
        """Watch for the campaign from now on."""
        if self._background and self._thread is None:
            self._thread = threading.Thread(target=self._run, name="armwise-snapshots", daemon=True)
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
                self._attempt(self._in_use(), thorough=False)
                next_look = time.monotonic() + _INTERVAL

    def _attempt(self, names: list[str], thorough: bool = True) -> None:
        try:
            self._refresh(names, thorough)
        except Exception as error:  # decisions go on from what they have, whatever went wrong
            if str(error) != self._problem and not self.stopped:
                unexpected = not isinstance(error, ArmwiseError)
                _logger.warning("armwise: campaigns are not being refreshed: %s", error, exc_info=unexpected)
            self._problem = str(error)
        else:
            self._problem = None

    def _refresh(self, names: list[str], thorough: bool) -> list[str]:
        with self._reading:
            names, summaries, failure = self._summaries(names)
            missing = [name for name in names if name not in summaries]
            if any(name in self._known for name in missing):
                self._view = View(self._store)  # Redis was emptied, and may be refilled over other partitions
            self._take(self._due(summaries, thorough))
            with self._lock:
                self._unknown |= {name: True for name in missing if name in self._unknown}
                self.choosers |= {name: known.chooser for name in names if (known := self._known.get(name))}
                if (excess := len(self._known) - MAX_CAMPAIGNS) > 0:
                    for name in sorted(self._known, key=lambda name: self._known[name].used_at)[:excess]:
                        del self._known[name]
                        self.choosers.pop(name, None)
            self._stalled = isinstance(failure, Unavailable) and not names
        if failure:
            raise failure
        return missing

    def _summaries(self, names: list[str]) -> tuple[list[str], dict[str, Summary], ArmwiseError | None]:
        """The names that Redis answered for, what it has of them, and why it did not answer for the rest.

        A failure can take seconds, so the first one ends the reading. Its partition goes last next time, and so a
        Cluster's dead shard holds up none of the others.
        """
        answered: list[str] = []
        summaries: dict[str, Summary] = {}
        try:
            self.homes = self._view.homes or self.homes
            by_home = defaultdict(list)
            for name in names:
                by_home[self._home(name)].append(name)
            for home in sorted(by_home, key=lambda home: self._failed_at.get(home, 0)):
                self._failed_at[home] = time.monotonic()
                summaries |= self._view.summaries(by_home[home])
                del self._failed_at[home]
                answered += by_home[home]
        except ArmwiseError as failure:
            return answered, summaries, failure
        return answered, summaries, None

    def _due(self, summaries: dict[str, Summary], thorough: bool) -> list[str]:
        """The campaigns to take a snapshot of: all with new settings, and the stalest of those with new counts."""
        now = time.monotonic()
        urgent, stale = [], []
        for name, summary in summaries.items():
            known = self._known.get(name)
            if known and known.chooser.used:
                known.chooser.used, known.used_at = False, now
            if known is None:
                urgent.append(name)
            elif summary == known.summary or self._rewound(name, summary, known):
                continue
            elif thorough or summary.revision != known.summary.revision:
                urgent.append(name)
            elif now - known.used_at < _IDLE or now - known.loaded_at > _IDLE:
                stale.append((known.loaded_at, name))
        return urgent + [name for _, name in sorted(stale)[:_PER_LOOK]]

    def _rewound(self, name: str, summary: Summary, known: _Known) -> bool:
        """Whether Redis has lost settings, such as a pause, that a consumer has yet to apply again."""
        return summary.revision < known.summary.revision and self._log_time(self._home(name)) <= known.revised_at

    def _home(self, name: str) -> int:
        return home_of(name, self.homes or 1)

    def _log_time(self, partition: int) -> int:
        head = self._view.head(partition)
        return head.log_time if head else 0

    def _take(self, names: list[str]) -> None:
        if not names:
            return
        try:
            snapshot = self._view.snapshot(names)
        except Unavailable:
            raise
        except ArmwiseError:  # one damaged campaign must not keep the others from being refreshed
            if len(names) == 1:
                raise
            try:
                self._take(names[::2])
            finally:
                self._take(names[1::2])
            return
        beliefs, log_time = learn(snapshot.evidence), cache(self._log_time)
        for c, (name, summary) in enumerate(zip(snapshot.names, snapshot.summaries, strict=True)):
            old = self._known.get(name)
            tally = _tally(beliefs, c, summary, old) if summary.policy == "ucb" else None
            chooser = Chooser(name, beliefs, c, tally, self._budget)
            if len(chooser.live) >= _MANY_ARMS:
                chooser.menu(None)
            same_settings = old and old.summary.revision == summary.revision
            revised_at = old.revised_at if old and same_settings else log_time(self._home(name))
            now = time.monotonic()
            with self._lock:
                self._known[name] = _Known(chooser, summary, tally, revised_at, now, old.used_at if old else now)
                self.choosers[name] = chooser
                self._unknown.pop(name, None)


def _tally(beliefs: Beliefs, c: int, summary: Summary, old: _Known | None) -> Tally:
    """The campaign's tally, brought up to date. A reset starts a new one."""
    tally = Tally()
    if old and old.tally is not None and len(old.tally) <= MAX_ARMS and not _was_reset(old.summary, summary):
        tally = old.tally
    arms = slice(*beliefs.evidence.bounds[c : c + 2].tolist())
    counts = beliefs.impressions[arms], beliefs.exposure[arms], beliefs.weighed_clicks[arms]
    tally.update(beliefs.evidence.arms[arms], *counts, summary.impression_clock)
    return tally


def _was_reset(old: Summary, new: Summary) -> bool:
    return new.impressions < old.impressions or 0 < old.first < new.first
