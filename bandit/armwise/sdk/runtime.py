"""What a client holds in one process: its connections, threads and random numbers.

A forked child starts all of them afresh. They end when the client is closed or collected, or when the process exits.
"""

import atexit
import os
import weakref
from collections.abc import Iterator
from random import Random

import numpy as np

from armwise.config.settings import Settings
from armwise.sdk.ids import fresh_ids
from armwise.sdk.models import ModelCache
from armwise.sdk.outbox import FLUSH_TIMEOUT, Outbox
from armwise.storage.log import Log
from armwise.storage.store import Store

_IDS_AT_ONCE = 1024


class Runtime:
    def __init__(
        self,
        settings: Settings,
        log: Log | None,
        store: Store | None,
        seed: int | None,
        background: bool,
        buffer_bytes: int,
    ) -> None:
        self._settings, self._given_log, self._given_store = settings, log, store
        self._background, self._buffer_bytes = background, buffer_bytes
        self._inherited: list[object] = []
        self._start(seed, None)
        _running.add(self)

    def restock_ids(self) -> str:
        """Refill `spare_ids`, and return one id more."""
        ids = fresh_ids(_IDS_AT_ONCE)
        last = ids.pop()
        self.spare_ids: Iterator[str] = iter(ids)
        return last

    def close(self, timeout: float) -> None:
        """A log or a store that was given stays open."""
        _running.discard(self)
        self._finalizer.detach()  # it would keep the log alive, and anything that the log refers to
        self.outbox.close(timeout)
        self.models.close()
        if self._given_log is None:
            self._log.close()
        if self._given_store is None:
            self._store.close()

    def restart_in_child(self) -> None:
        self._inherited += self.outbox, self.models  # collecting them could close the parent's connections
        self._start(None, self.models)

    def _start(self, seed: int | None, parent: ModelCache | None) -> None:
        self.spare_ids = iter(())
        self.generator = np.random.default_rng(seed)  # for many points at a time
        self.random = Random(self.generator.bytes(32))  # for one, where it is ten times as fast
        self._log = self._given_log or _kafka(self._settings)
        self._store = self._given_store or _redis(self._settings)
        self.models = models = ModelCache(self._store, self._background, parent)
        self.outbox = Outbox(self._log, lambda: models.homes, self._buffer_bytes, self._background)
        self.buffer = self.outbox.buffer
        self._finalizer = weakref.finalize(self, _wind_down, models, self.outbox)
        self._finalizer.atexit = False


def _kafka(settings: Settings) -> Log:
    from armwise.adapters.kafka import KafkaLog  # slow to import, and not needed with an in-memory log

    return KafkaLog(settings)


def _redis(settings: Settings) -> Store:
    from armwise.adapters.redis import RedisStore

    return RedisStore(settings)


def _wind_down(models: ModelCache, outbox: Outbox) -> None:
    """End the threads of a client that was never closed. This runs in the garbage collector, so it takes no lock."""
    models.stopped = True
    outbox.wind_down()


def _after_fork() -> None:
    for runtime in list(_running):
        runtime.restart_in_child()


def _at_exit() -> None:
    for runtime in list(_running):
        runtime.close(FLUSH_TIMEOUT)


_running = weakref.WeakSet[Runtime]()
atexit.register(_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
