"""The SDK: chooses arms from a local snapshot, and logs impressions and clicks."""

import atexit
import os
import time
import weakref
from collections.abc import Iterable, Sequence
from numbers import Integral
from random import Random
from typing import Any, Self

import numpy as np

from armwise.arrays import Ints
from armwise.config.settings import Settings
from armwise.errors import ArmwiseError
from armwise.schema.events import Click, Impression, encode
from armwise.sdk.candidates import Menu
from armwise.sdk.checks import (
    Time,
    checked_id,
    checked_ids,
    checked_list,
    checked_name,
    checked_set,
    checked_time,
    checked_times,
)
from armwise.sdk.decisions import MAX_DECISIONS, Decision, Decisions, impression_of
from armwise.sdk.errors import NoLiveArm, NoSnapshot
from armwise.sdk.ids import BatchIds, fresh_ids
from armwise.sdk.models import FIRST_WAIT, ModelCache
from armwise.sdk.outbox import FLUSH_TIMEOUT, Outbox
from armwise.sdk.sender import untimed
from armwise.storage.log import Log, Position
from armwise.storage.store import Store


class Client:
    """One is enough for a process. It is safe across threads, asyncio tasks and `fork`.

    Settings come from `settings`, or from keywords such as `kafka=` and then the environment. `log` and `store` take
    the place of Kafka and Redis. With `background=False` it starts no thread: `load` refreshes and `flush` sends.
    Events that do not fit in `buffer_bytes` while Kafka is away are dropped, counted and reported.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        log: Log | None = None,
        store: Store | None = None,
        seed: int | None = None,
        background: bool = True,
        buffer_bytes: int = 256 * 2**20,
        **keywords: Any,
    ) -> None:
        if settings is not None and not isinstance(settings, Settings):
            raise ArmwiseError("settings must be a Settings; give addresses by keyword, as in kafka='HOST:PORT'")
        if not isinstance(buffer_bytes, int) or buffer_bytes < 1:
            raise ArmwiseError("buffer_bytes must be a whole number above 0")
        if seed is not None and not (isinstance(seed, int | Integral) and seed >= 0):
            raise ArmwiseError("seed must be a whole number, 0 or more")
        self._settings = settings if settings and not keywords else Settings.load(**dict(settings or {}) | keywords)
        self._given_log, self._given_store = log, store
        self._background, self._buffer_bytes = background, buffer_bytes
        self._inherited: list[object] = []
        self._start(seed, None)
        _open_clients.add(self)

    def choose(
        self,
        campaign: str,
        eligible: Iterable[str] | None = None,
        *,
        fallback: str | None = None,
        id: str | None = None,
        ts: Time | None = None,
        log: bool = True,
    ) -> Decision:
        """Choose among the campaign's live arms, or those of them that are `eligible`, and log the impression.

        With `log=False`, call `impression` if the ad is shown. Where there is no snapshot or no live eligible arm,
        the answer is `fallback`; without one, NoSnapshot or NoLiveArm is raised.
        """
        menu = self._menu(campaign, eligible, fallback)
        id = (next(self._ids, None) or self._restock_ids()) if id is None else checked_id(id)
        ts = time.time_ns() // 1_000_000 if ts is None else checked_time(ts)
        arm, propensity, holdout = menu.outcomes[menu.draw(self._uniform, ts)]
        campaign = menu.campaign
        if log:
            impression = Impression(campaign, id, arm, ts, propensity, holdout or None, menu.logged_eligible)
            self._buffer.add(campaign, encode(impression))
        return Decision(campaign, id, arm, propensity, holdout, menu.eligible)

    def choose_many(
        self,
        campaign: str,
        count: int,
        eligible: Iterable[str] | None = None,
        *,
        fallback: str | None = None,
        ids: Iterable[str] | None = None,
        ts: Time | Sequence[Time] | Ints | None = None,
        log: bool = True,
    ) -> Decisions:
        """Make `count` decisions, as that many calls of `choose` would. `ts` is one time, or one for each."""
        if not isinstance(count, int | Integral) or not 0 <= count <= MAX_DECISIONS:
            raise ArmwiseError(f"count must be a whole number from 0 to {MAX_DECISIONS:,}")
        menu = self._menu(campaign, eligible, fallback)
        chosen_ids = BatchIds(count) if ids is None else checked_ids(ids, count)
        times = checked_times(ts, count)
        draws = menu.draw_many(self._generator, count, times)
        decisions = Decisions(menu, draws, chosen_ids)
        if log:
            decisions._log(self._buffer, times)
        return decisions

    def impression(self, decision: Decision, *, ts: Time | None = None) -> None:
        """Log that the ad of a decision made with `log=False` was shown."""
        impression = impression_of(decision, checked_time(ts))
        self._buffer.add(impression.campaign, encode(impression))

    def click(self, campaign: str, id: str, *, ts: Time | None = None) -> None:
        """Log a click on the impression with this id. Pass the click's own time when reporting it after the fact."""
        campaign = checked_name(campaign, "campaign")
        line = encode(Click(campaign, checked_id(id), None if ts is None else checked_time(ts)))
        self._buffer.add(campaign, untimed(line) if ts is None else line)
        self._buffer.hurry(campaign)

    def load(self, campaigns: Iterable[str] | None = None) -> list[str]:
        """Read these campaigns, or all in use, from Redis now. Returns those that it does not have."""
        if campaigns is None:
            return self._models.load(None)
        return self._models.load([checked_name(name, "campaign") for name in checked_list(campaigns, "campaigns")])

    def is_ready(self, campaign: str) -> bool:
        """Whether choosing would answer without a wait. If not, the campaign starts loading."""
        return self._models.ask(checked_name(campaign, "campaign")) is None

    async def ready(self, campaign: str) -> None:
        """Do the brief wait of a campaign's first use without blocking the event loop."""
        if asked := self._models.ask(checked_name(campaign, "campaign")):
            import asyncio  # costs 20 ms, and is loaded already wherever this runs

            done, _ = await asyncio.wait([asyncio.wrap_future(asked)], timeout=FIRST_WAIT)
            if not done:
                self._models.timed_out()

    def flush(self, timeout: float = FLUSH_TIMEOUT) -> list[Position]:
        """Return once Kafka has every buffered event, with this client's last position on each partition.

        Raises Unavailable after `timeout` seconds, and keeps trying.
        """
        return self._outbox.flush(timeout)

    @property
    def buffered(self) -> int:
        """The events that Kafka has not acknowledged yet."""
        return self._buffer.count()

    @property
    def dropped(self) -> int:
        """The events that were given up on."""
        return self._buffer.dropped

    def close(self, timeout: float = FLUSH_TIMEOUT) -> None:
        """Flush and disconnect. What Kafka has not taken after `timeout` seconds is dropped and reported."""
        _open_clients.discard(self)
        self._outbox.close(timeout)
        self._models.close()
        if self._given_log is None:
            self._log.close()
        if self._given_store is None:
            self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _menu(self, campaign: str, eligible: Iterable[str] | None, fallback: str | None) -> Menu:
        if fallback is not None:  # checked every time, so that a bad one does not first show in an outage
            fallback = checked_name(fallback, "fallback")
        key = None if eligible is None else checked_set(eligible)
        try:
            chooser = self._choosers.get(campaign) if isinstance(campaign, str) else None
            chooser = chooser or self._models.chooser(checked_name(campaign, "campaign"))
            chooser.used = True
            return chooser.menus.get(key) or chooser.menu(key)
        except (NoSnapshot, NoLiveArm):
            if fallback is None:
                raise
            return Menu(checked_name(campaign, "campaign"), (fallback,))

    def _restock_ids(self) -> str:
        first, *rest = fresh_ids()
        self._ids = iter(rest)
        return first

    def _start(self, seed: int | None, parent: ModelCache | None) -> None:
        """Make all that two processes must not share."""
        self._ids = iter(fresh_ids())
        self._generator = np.random.default_rng(seed)
        self._uniform = Random(self._generator.bytes(32)).random
        self._log = self._given_log or _kafka(self._settings)
        self._store = self._given_store or _redis(self._settings)
        self._models = snapshots = ModelCache(self._store, self._background, parent)
        self._choosers = snapshots.choosers
        self._outbox = Outbox(self._log, lambda: snapshots.homes, self._buffer_bytes, self._background)
        self._buffer = self._outbox.buffer
        weakref.finalize(self, _wind_down, snapshots, self._outbox).atexit = False

    def _forked(self) -> None:
        self._inherited += self._outbox, self._models  # collecting them could close the parent's connections
        self._start(None, self._models)


def _kafka(settings: Settings) -> Log:
    from armwise.adapters.kafka import KafkaLog  # a client on the twins should not wait for this import

    return KafkaLog(settings)


def _redis(settings: Settings) -> Store:
    from armwise.adapters.redis import RedisStore

    return RedisStore(settings)


def _wind_down(snapshots: ModelCache, outbox: Outbox) -> None:
    """End the threads of a client that was let go unclosed. This runs in the garbage collector, so it takes no lock."""
    snapshots.stopped = True
    outbox.wind_down()


def _after_fork() -> None:
    for client in list(_open_clients):
        client._forked()


def _at_exit() -> None:
    for client in list(_open_clients):
        client.close()


_open_clients = weakref.WeakSet[Client]()
atexit.register(_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
