from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing
from itertools import islice
from pathlib import Path

import click

from armwise.adapters.kafka import KafkaLog
from armwise.config.settings import Settings
from armwise.schema.events import now_ms
from armwise.storage.log import Log
from armwise_app.options import with_settings
from armwise_app.service import start_service
from armwise_app.terminal import printable
from armwise_producer.bridge.config import Config, read_config
from armwise_producer.bridge.mapping import Mapped, Mapper
from armwise_producer.bridge.relay import Relay
from armwise_producer.bridge.source import check_paths, source_spans

_PREVIEWED = 10  # records of each topic
_WIDTH = 400


@click.command()
@click.argument("config", type=click.Path(path_type=Path))
@click.option("--preview", is_flag=True, help="Show how each topic's first records map, and send nothing.")
@click.option("--drain", is_flag=True, help="Exit once all that the topics hold now has been sent.")
@click.option("--from-start", is_flag=True, help="Read the topics again from their start, after mending CONFIG.")
@click.option("--accept-loss", is_flag=True, help="Go on past records that Kafka dropped before they were read.")
@with_settings
def bridge(settings: Settings, config: Path, preview: bool, drain: bool, from_start: bool, accept_loss: bool) -> None:
    """Feed a platform's own JSON topics into the events topic, as the file CONFIG maps them.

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
    with closing(KafkaLog(settings)) as log:
        if preview:
            _preview(log, mapping)
            return
        stop = start_service()
        relays = [
            Relay(log, each, from_start=from_start, accept_loss=accept_loss) for each in mapping.topics().values()
        ]
        with ThreadPoolExecutor() as pool:
            runs = [pool.submit(relay.run, stop, drain) for relay in relays]
            wait(runs, return_when=FIRST_EXCEPTION)
            stop.set()
        for run in runs:
            run.result()
        for relay in relays:
            click.echo(relay.summary())


def _preview(log: Log, config: Config) -> None:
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
            _show("record", value.decode(errors="backslashreplace"))
            for result in islice(mapper.map(value, stamp, now_ms()), _PREVIEWED):
                if result is None:
                    _show("skipped", "no `when` selects it")
                elif isinstance(result, Mapped):
                    _show("event", result.line.decode())
                else:
                    _show("rejected", result.problem)
            click.echo()
        check_paths(log, topic, mapper)


def _show(label: str, text: str) -> None:
    click.echo(f"  {label:<9} {printable(text[:_WIDTH])}{'...' if len(text) > _WIDTH else ''}")
