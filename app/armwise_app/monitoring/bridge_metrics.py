"""The metrics of one bridge process. The totals over all bridges are among the namespace's."""

from collections.abc import Iterator, Sequence

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from armwise_producer.bridge.relay import Relay


class RelayCollector(Collector):
    def __init__(self, relays: Sequence[Relay]) -> None:
        self._relays = relays

    def collect(self) -> Iterator[Metric]:
        counts = CounterMetricFamily(
            "armwise_bridge_records", "What this bridge has done.", labels=["topic", "outcome"]
        )
        waiting = GaugeMetricFamily(
            "armwise_bridge_waiting", "1 while it waits for Kafka, Redis or the schema registry.", labels=["topic"]
        )
        for relay in self._relays:
            waiting.add_metric([relay.topic], relay.waiting)
            for outcome, count in relay.counts.items():
                counts.add_metric([relay.topic, outcome], count)
        yield from (counts, waiting)
