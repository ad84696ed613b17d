import sys
from contextlib import closing
from typing import BinaryIO

import click

from armwise.adapters.kafka import KafkaLog
from armwise.config.settings import Settings
from armwise.errors import ArmwiseError
from armwise.storage.log import Log
from armwise_app.options import json_option, with_settings
from armwise_app.terminal import print_json, print_table, printable
from armwise_consumer.tools import resend as rejects

_WIDTH = 200


@click.group()
def rejected() -> None:
    """List the events that taught nothing, and send corrected ones back."""


@rejected.command("list")
@click.option("--events", "reason", metavar="REASON", help="Print this reason's events, one a line, for correcting.")
@json_option
@with_settings
def list_rejected(settings: Settings, reason: str | None, as_json: bool) -> None:
    """Count the rejected events that Kafka still holds, by reason, with examples."""
    if reason is not None and as_json:
        raise click.UsageError("--events prints the events as they were sent; leave out --json")
    with closing(KafkaLog(settings)) as log:
        if reason is not None:
            _print_events(log, reason)
        elif as_json:
            print_json({"reasons": rejects.by_reason(log)})
        elif reasons := rejects.by_reason(log):
            _print_reasons(reasons)
        else:
            click.echo(f"{log.topics.rejected} holds no rejected events.")


@rejected.command()
@click.argument("file", type=click.File("rb"))
@with_settings
def resend(settings: Settings, file: BinaryIO) -> None:
    """Send the events in FILE, one a line, to be counted. If any line is still invalid, none is sent.

    FILE may be - for standard input. An event that has been counted already becomes a duplicate.
    """
    campaigns = rejects.read_corrected(file, file.name)
    with closing(KafkaLog(settings)) as log:
        rejects.resend(log, campaigns)
        click.echo(f"Events sent to {log.topics.events}: {sum(map(len, campaigns.values())):,}")


def _print_reasons(reasons: list[rejects.ReasonGroup]) -> None:
    print_table(["Reason", "Counter", "Events"], [(r.reason, r.counter, r.events) for r in reasons], text_columns=2)
    for reason in reasons:
        click.secho(f"\n{printable(reason.reason)}", bold=True)
        for example in reason.examples:
            origin = example.origin
            place = f"{origin.topic}, partition {origin.partition}, offset {origin.offset}, line {origin.line}"
            click.echo(f"  {printable(place)}: {printable(example.detail)}")
            click.echo(f"    {printable(example.event[:_WIDTH])}{'...' if len(example.event) > _WIDTH else ''}")
    click.echo(
        "\nTo correct some: `armwise rejected list --events REASON > FILE`, then `armwise rejected resend FILE`."
    )


def _print_events(log: Log, reason: str) -> None:
    reasons, truncated, to_terminal = set(), 0, sys.stdout.isatty()
    for found in rejects.rejected_events(log):
        reasons.add(found.reason)
        if found.reason == reason:
            line = found.event.replace("\n", " ")  # a foreign record may be indented JSON
            sys.stdout.buffer.write(f"{printable(line) if to_terminal else line}\n".encode())
            truncated += found.truncated
    if reason not in reasons:
        raise ArmwiseError(f"no event was rejected as {reason!r}; the reasons found are {sorted(reasons)}")
    if truncated:
        click.echo(f"Too long to be kept whole, and cut short: {truncated:,}", err=True)
