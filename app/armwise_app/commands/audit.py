import sys
from contextlib import closing
from dataclasses import asdict

import click

from armwise.adapters.kafka import KafkaLog
from armwise.adapters.redis import RedisStore
from armwise.config.settings import Settings
from armwise_app.options import json_option, with_settings
from armwise_app.progress import progress_line
from armwise_app.terminal import print_json, printable
from armwise_consumer.tools.audit import run

_MOST_PROBLEMS = 50


@click.command()
@json_option
@with_settings
def audit(settings: Settings, as_json: bool) -> None:
    """Recount the log one event at a time, and check Redis against it. Exits 1 on a difference.

    It checks the counters, and every campaign's settings, counts, clocks and model. Consumers may keep running: each
    partition is recounted as far as Redis had got when it was read.
    """
    with closing(KafkaLog(settings)) as log, closing(RedisStore(settings)) as store, progress_line() as progress:
        report = run.audit(log, store, progress)
    if as_json:
        print_json({"clean": not report.problems, **asdict(report)})
    else:
        _print(report)
    sys.exit(1 if report.problems else 0)


def _print(report: run.AuditReport) -> None:
    for problem in report.problems[:_MOST_PROBLEMS]:
        click.secho(printable(problem), fg="red")
    if len(report.problems) > _MOST_PROBLEMS:
        click.echo(f"... and {len(report.problems) - _MOST_PROBLEMS:,} more, which --json lists")
    for note in report.notes:
        click.echo(note)
    click.echo(f"Recounted: events {report.events:,}, campaigns {report.campaigns:,}, partitions {report.partitions:,}")
    click.echo(f"Records not yet applied, and so not checked: {report.unapplied:,}")
    click.secho("The audit failed." if report.problems else "Clean: Redis matches the log.", bold=True)
