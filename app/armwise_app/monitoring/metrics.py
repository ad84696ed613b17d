"""Prometheus metrics. Labels are partitions and fixed phrases, never a campaign or an arm, so they stay few."""

from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from armwise.errors import ArmwiseError
from armwise.storage.layout import Head
from armwise.storage.log import Log
from armwise.storage.view import View
from armwise_app.monitoring.pipeline import Pipeline, lag
from armwise_consumer.ingest.rejects import Reason

_OUTCOMES = ("impressions", "clicks", "duplicate", "late", "unmatched", "invalid")


class PipelineCollector(Collector):
    """Reads the servers at each scrape, so every process reports the whole namespace and counting pays nothing."""

    def __init__(self, log: Log, view: View) -> None:
        self._log = log
        self._view = view

    def collect(self) -> Iterator[Metric]:
        try:
            heads = self._view.heads()
        except ArmwiseError:
            heads = None
        yield GaugeMetricFamily("armwise_redis_up", "Whether Redis answered this scrape.", heads is not None)
        if heads is not None:
            yield from _counts(Pipeline.of(heads))
            yield from self._lag(heads)

    def _lag(self, heads: Mapping[int, Head]) -> Iterator[Metric]:
        try:
            behind = lag(self._log, heads)
        except ArmwiseError:
            behind = {}
        yield GaugeMetricFamily("armwise_kafka_up", "Whether Kafka answered this scrape.", bool(behind))
        records = GaugeMetricFamily("armwise_lag_records", "Records not counted yet.", labels=["partition"])
        for partition, count in behind.items():
            records.add_metric([str(partition)], count)
        yield records


def _counts(pipeline: Pipeline) -> Iterator[Metric]:
    events = pipeline.events
    yield CounterMetricFamily("armwise_received", "Events read from the log.", events.received)
    yield counters("armwise_events", "Events by outcome.", "outcome", {key: getattr(events, key) for key in _OUTCOMES})
    rejected = {reason.phrase: pipeline.rejected.get(reason.phrase, 0) for reason in Reason}
    yield counters("armwise_rejected", "Events that taught nothing, by reason.", "reason", rejected)
    yield GaugeMetricFamily("armwise_waiting_clicks", "Clicks whose impression has not come yet.", events.waiting)
    yield GaugeMetricFamily("armwise_open_impressions", "Impressions held for a click.", pipeline.open_impressions)
    yield GaugeMetricFamily("armwise_idle_partitions", "Partitions with no consumer at work.", pipeline.idle_partitions)


def counters(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    """A family of counters that differ in one label."""
    family = CounterMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def registry_of(log: Log, view: View) -> CollectorRegistry:
    """The pipeline's metrics, and this process's memory and CPU time."""
    registry = CollectorRegistry()
    registry.register(PipelineCollector(log, view))
    ProcessCollector(registry=registry)
    return registry


def serve_metrics(log: Log, view: View, host: str, port: int) -> None:
    """Answer scrapes from a daemon thread."""
    try:
        start_http_server(port, host, registry_of(log, view))
    except OSError as error:
        raise ArmwiseError(f"cannot serve metrics on {host}:{port}: {error.strerror}; choose another port") from error
