"""The server's own metrics. Labels are routes as they are declared and status codes, never what a caller sent."""

import time
from collections.abc import Iterator
from functools import cache

from prometheus_client import CollectorRegistry, Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from armwise import Client
from armwise_app.monitoring.metrics import counters

_SECONDS = (0.0005, 0.002, 0.01, 0.05, 0.25, 1, 5)


class Meter(Collector):
    """Counts decisions, and reports on the client's buffer."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._decisions = {"policy": 0, "fallback": 0}

    def decided(self, fallback: bool, count: int = 1) -> None:
        self._decisions["fallback" if fallback else "policy"] += count

    def collect(self) -> Iterator[Metric]:
        yield counters("armwise_decisions", "Decisions made here, by what chose the arm.", "source", self._decisions)
        yield GaugeMetricFamily("armwise_buffered_events", "Impressions not yet in Kafka.", self._client.buffered)
        yield CounterMetricFamily("armwise_dropped_events", "Impressions that were given up on.", self._client.dropped)


class Stopwatch:
    """Times every request."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        seconds = Histogram(
            "armwise_http_request_seconds", "Time to answer.", ["route", "status"], buckets=_SECONDS, registry=registry
        )
        self._series = cache(seconds.labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")
                self._series(route, message["status"]).observe(time.perf_counter() - started)
            await send(message)

        await self._app(scope, receive, timed)
