"""Watches Kafka and Redis from threads, so that no probe waits for a server that is down, and no page for Kafka."""

import threading
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct

from armwise.errors import ArmwiseError, Gap
from armwise.storage.log import Log
from armwise.storage.store import Store
from armwise_app.monitoring.pipeline import Observation, Spans, ask_kafka, observe

_INTERVAL = 1.0


class Health(Struct, frozen=True):
    """`ready` stays true once both servers have answered: decisions outlive them, so an outage must not take every
    armwise out of its load balancer. `lag` is the records not counted yet, and null while either server is away."""

    ready: bool = False
    kafka: bool = False
    redis: bool = False
    lag: int | None = None


class Monitor:
    def __init__(self, log: Log, store: Store) -> None:
        self.health = Health()
        self._log, self._store = log, store
        self._kafka: Spans | ArmwiseError | None = None
        self._stopped = threading.Event()
        for look in (self._look_at_kafka, self._look_at_redis):
            threading.Thread(target=self._repeat, args=[look], name="armwise-monitor", daemon=True).start()

    def observe(self) -> Observation:
        """Redis as it is now, and Kafka as it was a moment ago."""
        return observe(self._store, lambda _: self._kafka)

    def close(self) -> None:
        self._stopped.set()

    def _repeat(self, look: Callable[[], None]) -> None:
        while not self._stopped.is_set():
            look()
            self._stopped.wait(_INTERVAL if self.health.ready else _INTERVAL / 5)

    def _look_at_kafka(self) -> None:
        if isinstance(answer := ask_kafka(self._log), Gap):  # a first start
            with suppress(ArmwiseError):
                self._log.ensure_topics()
                answer = ask_kafka(self._log)
        self._kafka = answer

    def _look_at_redis(self) -> None:
        seen = self.observe()
        kafka, redis = seen.spans is not None, seen.pipeline is not None
        self.health = Health(self.health.ready or (kafka and redis), kafka, redis, seen.lag)
