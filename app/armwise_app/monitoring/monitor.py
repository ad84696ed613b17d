"""Watches Kafka and Redis from a thread, so that no probe or page waits for a server that is down."""

import threading
from contextlib import suppress

from msgspec import Struct

from armwise.errors import ArmwiseError
from armwise.storage.log import Log
from armwise.storage.view import View
from armwise_app.monitoring.pipeline import lag

_INTERVAL = 1.0


class Health(Struct, frozen=True):
    """`ready` stays true once both servers have answered: decisions outlive them, so an outage must not take every
    armwise out of its load balancer. `lag` is the records not counted yet, and null while either server is away."""

    ready: bool = False
    kafka: bool = False
    redis: bool = False
    lag: int | None = None


class Monitor:
    def __init__(self, log: Log, view: View) -> None:
        self.health = Health()
        self._log, self._view = log, view
        self._stopped = threading.Event()
        threading.Thread(target=self._run, name="armwise-monitor", daemon=True).start()

    def close(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        while not self._stopped.is_set():
            self.health = self._look()
            self._stopped.wait(_INTERVAL)

    def _look(self) -> Health:
        heads = behind = None
        with suppress(ArmwiseError):
            heads = self._view.heads()
        with suppress(ArmwiseError):
            if not self.health.kafka:
                self._log.ensure_topics()
            behind = sum(lag(self._log, heads or {}).values())
        kafka, redis = behind is not None, heads is not None
        return Health(self.health.ready or (kafka and redis), kafka, redis, behind if redis else None)
