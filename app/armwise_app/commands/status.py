import gc
from contextlib import closing

import click

from armwise.adapters.redis import RedisStore
from armwise.config.settings import Settings
from armwise.errors import ArmwiseError
from armwise.sdk.checks import checked_name
from armwise.storage.view import View
from armwise_app.monitoring.pipeline import Pipeline, Spans, ask_kafka, observe
from armwise_app.monitoring.problems import campaign_problems, problems
from armwise_app.options import json_option, with_settings
from armwise_app.status import namespace, text
from armwise_app.terminal import print_json, printable

_MOST_IN_FULL = 5


@click.command()
@click.argument("campaign", required=False)
@click.option("--by", metavar="FEATURE", help="Show CAMPAIGN's arms for each value of a feature, or each `position`.")
@json_option
@with_settings
def status(settings: Settings, campaign: str | None, by: str | None, as_json: bool) -> None:
    """Show what has been learned, about CAMPAIGN or about all of them.

    \b
    Click rate   the estimate, or that of the campaign's goal; delayed-thompson gives it for the present mix of
                 traffic, and allows for what is still to come
    Share        of the impressions so far
    Share now    the policy's probability of choosing the arm, in a request with no context or bids
    Chance best  the probability that no other live arm has a higher rate
    (off)        paused or not declared: counted, but never chosen
    """
    gc.disable()  # a wide report is a million objects, none of them garbage
    if by is not None and campaign is None:
        raise click.UsageError("--by needs a CAMPAIGN")
    names = None if campaign is None else [checked_name(campaign, "CAMPAIGN")]
    with closing(RedisStore(settings)) as store:
        view = View(store)
        if names is None and not as_json:
            names = _print_all(view, settings.namespace)
        else:
            report = namespace.status_by(view, names[0], by) if names and by else namespace.status(view, names)
            if as_json:
                print_json(report)
                return
            text.print_status(report)
        warnings = [problem.message for problem in problems(observe(store, lambda seen: _kafka(settings, seen)))]
        for name, summary in view.summaries(names).items():
            warnings += (f"{printable(name)}: {problem.message}" for problem in campaign_problems(summary))
        for warning in warnings:
            click.secho(f"\n{warning}", fg="yellow")


def _print_all(view: View, name: str) -> list[str]:
    """Returns the campaigns that were shown in full."""
    view.require_format()
    summaries = view.summaries()
    if not summaries:
        click.echo(
            f"Namespace {name!r} has no campaigns yet. Start one with `armwise campaign create NAME --arms A,B`,\n"
            "or send it some traffic with `armwise replay --campaign NAME`.\n"
        )
    elif len(summaries) > _MOST_IN_FULL:
        text.print_summaries(view, summaries)
        summaries = {}
    text.print_status(namespace.status(view, summaries), text.MOST_ROWS)
    return list(summaries)


def _kafka(settings: Settings, pipeline: Pipeline | None) -> Spans | ArmwiseError | None:
    """Kafka is asked only when counting has stopped, to find out why."""
    if not (pipeline and pipeline.idle):
        return None
    from armwise.adapters.kafka import KafkaLog  # slow to import

    with closing(KafkaLog(settings)) as log:
        return ask_kafka(log)
