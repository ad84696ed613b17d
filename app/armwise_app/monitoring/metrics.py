"""Prometheus metrics. Labels are partitions and fixed phrases, never a campaign or an arm, so they stay few."""

from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from armwise.errors import ArmwiseError
from armwise.storage.log import Log
from armwise.storage.store import Store
from armwise_app.monitoring.pipeline import Pipeline, ask_kafka, observe
from armwise_app.monitoring.problems import PIPELINE_KINDS, problems
from armwise_consumer.ingest.rejects import Reason

_OUTCOMES = ("impressions", "clicks", "conversions", "retractions", "duplicate", "late", "unmatched", "invalid")


class PipelineCollector(Collector):
    """Reads the servers at each scrape, so every process reports the whole namespace and counting pays nothing."""

    def __init__(self, log: Log, store: Store) -> None:
        self._log = log
        self._store = store

    def collect(self) -> Iterator[Metric]:
        seen = observe(self._store, lambda _: ask_kafka(self._log))
        yield GaugeMetricFamily("armwise_redis_up", "Whether Redis answered this scrape.", seen.pipeline is not None)
        yield GaugeMetricFamily("armwise_kafka_up", "Whether Kafka answered this scrape.", seen.spans is not None)
        found = {problem.kind for problem in problems(seen)}
        yield _gauges(
            "armwise_problem", "What `armwise status` warns of.", "kind", {k: k in found for k in PIPELINE_KINDS}
        )
        if seen.pipeline:
            yield from _counts(seen.pipeline)
            lags = {str(partition): lag for partition, lag in (seen.lags or {}).items()}
            yield _gauges("armwise_lag_records", "Records not counted yet.", "partition", lags)


def _counts(pipeline: Pipeline) -> Iterator[Metric]:
    events = pipeline.events
    yield CounterMetricFamily("armwise_received", "Events read from the log.", events.received)
    yield counters("armwise_events", "Events by outcome.", "outcome", {key: getattr(events, key) for key in _OUTCOMES})
    rejected = {reason.phrase: pipeline.rejected.get(reason.phrase, 0) for reason in Reason}
    yield counters("armwise_rejected", "Events that taught nothing, by reason.", "reason", rejected)
    yield counters("armwise_bridged", "What bridges did with their sources' records.", "outcome", pipeline.bridged)
    yield CounterMetricFamily("armwise_conflicts", "Ids that came with two arms.", pipeline.conflicts)
    yield GaugeMetricFamily("armwise_waiting_clicks", "Events whose impression has not come yet.", events.waiting)
    yield GaugeMetricFamily("armwise_open_impressions", "Impressions held for a click.", pipeline.open_impressions)
    yield GaugeMetricFamily("armwise_idle_partitions", "Partitions with no consumer at work.", len(pipeline.idle))


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    return _filled(GaugeMetricFamily(name, meaning, labels=[label]), values)


def counters(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    """A family of counters that differ in one label."""
    return _filled(CounterMetricFamily(name, meaning, labels=[label]), values)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, values: Mapping[str, int]) -> Metric:
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def registry_of(log: Log, store: Store) -> CollectorRegistry:
    return registry_with(PipelineCollector(log, store))


def registry_with(collector: Collector) -> CollectorRegistry:
    """The collector's metrics, and this process's memory and CPU time."""
    registry = CollectorRegistry()
    registry.register(collector)
    ProcessCollector(registry=registry)
    return registry


def serve_metrics(collector: Collector, host: str, port: int) -> None:
    """Answer scrapes from a daemon thread."""
    try:
        start_http_server(port, host, registry_with(collector))
    except OSError as error:
        raise ArmwiseError(f"cannot serve metrics on {host}:{port}: {error.strerror}; choose another port") from error
