import logging
import threading
from contextlib import closing
from functools import partial

import click

from armwise.adapters.kafka import KafkaLog
from armwise.adapters.redis import RedisStore
from armwise.config.settings import Settings
from armwise.errors import ArmwiseError
from armwise_app.options import with_metrics_address, with_settings
from armwise_app.service import start_service
from armwise_consumer.runtime.allocator import tune_allocator
from armwise_consumer.runtime.consumer import Consumer
from armwise_consumer.runtime.group import check_group
from armwise_consumer.runtime.workers import run_workers


@click.command()
@click.option("--workers", type=click.IntRange(1, 256), default=1, show_default=True, help="Processes to count in.")
@click.option("--drain", is_flag=True, help="Exit once everything in the log is applied.")
@with_metrics_address
@with_settings
def consume(settings: Settings, workers: int, drain: bool, metrics_port: int | None, metrics_host: str) -> None:
    """Count the events in Kafka into Redis, exactly once.

    Run as many as you like, on any machines: they share the partitions. SIGTERM commits and leaves cleanly.
    """
    stop = start_service()
    with closing(KafkaLog(settings)) as log, closing(RedisStore(settings)) as store:
        check_group(log, store, stop)

    def start_metrics() -> None:
        if metrics_port:
            from armwise_app.monitoring.metrics import PipelineCollector, serve_metrics

            serve_metrics(PipelineCollector(KafkaLog(settings), RedisStore(settings)), metrics_host, metrics_port)

    run_workers(workers, partial(_work, settings, drain, stop), stop, start_metrics)


def _work(settings: Settings, drain: bool, stop: threading.Event) -> None:
    tune_allocator()
    with (
        closing(KafkaLog(settings)) as log,
        closing(RedisStore(settings)) as store,
        closing(Consumer(log, store, stop)) as consumer,
    ):
        logging.getLogger("armwise").info("counting %s", log.topics.events)
        if not drain:
            consumer.run()
        elif consumer.drain():
            consumer.checkpoint()
        else:
            consumer.leave()
            raise ArmwiseError("stopped before the log was drained; what was read is committed")
        consumer.leave()
