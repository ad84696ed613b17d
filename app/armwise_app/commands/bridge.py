import json
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from threading import Event

import click

from armwise.adapters.kafka import KafkaLog
from armwise.adapters.redis import RedisStore
from armwise.config.settings import Settings, SourceSettings
from armwise.errors import ArmwiseError
from armwise.schema.events import UNREADABLE, now_ms
from armwise.storage.log import Log
from armwise.storage.view import View
from armwise_app.options import with_metrics_address, with_settings
from armwise_app.service import start_service
from armwise_app.steering.known import known_campaigns
from armwise_app.terminal import printable
from armwise_producer.bridge.config import Config, read_config
from armwise_producer.bridge.features import FeatureLookup
from armwise_producer.bridge.mapping import Mapped, Mapper, Result
from armwise_producer.bridge.relay import Relay
from armwise_producer.bridge.source import check_paths, source_spans

_PREVIEWED = 10  # records of each topic
_WIDTH = 1000


@click.command()
@click.argument("config", type=click.Path(path_type=Path))
@click.option("--preview", is_flag=True, help="Show how each topic's first records map, and send nothing.")
@click.option("--drain", is_flag=True, help="Exit once all that the topics hold now has been sent.")
@click.option("--from-start", is_flag=True, help="Read the topics again from their start, after correcting CONFIG.")
@click.option("--accept-loss", is_flag=True, help="Go on past records that Kafka dropped before they were read.")
@click.option("--source-kafka", help="Read the topics from this cluster. [env: ARMWISE_SOURCE_KAFKA]")
@with_metrics_address
@with_settings
def bridge(
    settings: Settings,
    config: Path,
    preview: bool,
    drain: bool,
    source_kafka: str | None,
    metrics_port: int | None,
    metrics_host: str,
    **options: bool,
) -> None:
    """Feed a platform's own topics into the events topic, as the file CONFIG maps them.

    \b
    impressions:
      topic: ads.served
      campaign: line_item.name
      id: request_id
      arm: creative.id
      ts: served_at
      ts_unit: s
    clicks:
      topic: ads.clicked
      campaign: line_item.name
      id: request_id
    """
    mapping = read_config(config)
    source_settings = SourceSettings.beside(settings, source_kafka)
    with closing(KafkaLog(settings)) as log, closing(KafkaLog(source_settings)) as source:
        if preview:
            _preview(source, mapping)
            return
        stop = start_service()
        features = _feature_lookup(settings)
        relays = [Relay(log, each, source=source, features=features, **options) for each in mapping.topics().values()]
        if metrics_port:
            from armwise_app.monitoring.bridge_metrics import RelayCollector
            from armwise_app.monitoring.metrics import serve_metrics

            serve_metrics(RelayCollector(relays), metrics_host, metrics_port)
        _run(relays, stop, drain)


def _feature_lookup(settings: Settings) -> FeatureLookup:
    """It connects on first use, so a bridge file without `context` needs no Redis."""
    view = cache(lambda: View(RedisStore(settings)))
    return lambda names: {name: known.settings.features for name, known in known_campaigns(view(), names).items()}


def _run(relays: list[Relay], stop: Event, drain: bool) -> None:
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(relay.run, stop, drain) for relay in relays]
        wait(runs, return_when=FIRST_EXCEPTION)
        stop.set()
    for run in runs:
        run.result()
    for relay in relays:
        click.echo(relay.summary())
    _check_mapped(sum((relay.counts for relay in relays), Counter[str]()))


def _check_mapped(counts: Counter[str]) -> None:
    if counts.total() and not counts["mapped"]:
        raise ArmwiseError(
            f"no record was mapped: {counts['rejected']:,} rejected and {counts['skipped']:,} skipped; "
            "correct the bridge file with the help of --preview, then run it once with --from-start"
        )


def _preview(log: Log, config: Config) -> None:
    counts = Counter[str]()
    for topic, sections in config.topics().items():
        mapper = Mapper(sections)
        spans = {partition: span for partition, span in source_spans(log, topic).items() if span.start < span.end}
        if not spans:
            click.echo(f"{topic} is empty\n")
        records = (
            (partition, *record)
            for partition, (start, end) in spans.items()
            for batch in log.scan(topic, partition, start, end)
            for record in zip(batch.values, batch.offsets.tolist(), batch.stamps.tolist(), strict=True)
        )
        for partition, value, offset, stamp in islice(records, _PREVIEWED):
            click.secho(f"{topic}, partition {partition}, offset {offset}", bold=True)
            _show("record", _as_text(mapper, value))
            counts.update(map(_show_result, mapper.map(value, stamp, now_ms())[:_PREVIEWED]))
            click.echo()
        check_paths(log, topic, mapper)
    if counts["rejected"] and not counts["mapped"]:  # a few records that are all of other kinds prove nothing
        raise ArmwiseError("none of these records was mapped; correct the bridge file")


def _as_text(mapper: Mapper, value: bytes) -> str:
    with suppress(*UNREADABLE):
        documents = mapper.documents(value)
        if all(type(document) is dict for document in documents):
            return " ".join(json.dumps(document, ensure_ascii=False, default=str) for document in documents)
    return value.decode(errors="backslashreplace")


def _show_result(result: Result) -> str:
    """Returns what became of it."""
    if isinstance(result, Mapped):
        _show("event", result.line.decode())
        return "mapped"
    outcome, reason = ("rejected", result.problem) if result else ("skipped", "no section selects it")
    _show(outcome, reason)
    return outcome


def _show(label: str, text: str) -> None:
    click.echo(f"  {label:<9} {printable(text[:_WIDTH])}{'...' if len(text) > _WIDTH else ''}")
