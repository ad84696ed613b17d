import gc
from contextlib import closing

import click

from armwise.adapters.redis import RedisStore
from armwise.config.settings import Settings
from armwise.sdk.checks import checked_name
from armwise.storage.view import View
from armwise_app.monitoring.pipeline import Pipeline
from armwise_app.options import json_option, with_settings
from armwise_app.status import namespace as reports
from armwise_app.terminal import print_json

_MOST_IN_FULL = 5


@click.command()
@click.argument("campaign", required=False)
@json_option
@with_settings
def status(settings: Settings, campaign: str | None, as_json: bool) -> None:
    """Show what has been learned, about CAMPAIGN or about all of them.

    \b
    Rate         the estimated click rate; delayed-thompson corrects it for clicks still to come
    Share        of the impressions so far
    Share now    the policy's probability of choosing the arm
    Chance best  the probability that no other live arm has a higher rate
    (off)        paused or not declared: counted, but never chosen
    """
    gc.disable()  # a wide report is a million objects, none of them garbage
    names = None if campaign is None else [checked_name(campaign, "CAMPAIGN")]
    with closing(RedisStore(settings)) as store:
        view = View(store)
        if as_json:
            print_json(reports.status(view, names))
            return
        if names is None:
            _print_all(view, settings.namespace)
        else:
            reports.print_status(reports.status(view, names))
        for warning in Pipeline.of(view.heads()).warnings():
            click.secho(f"\n{warning}", fg="yellow")


def _print_all(view: View, namespace: str) -> None:
    summaries = view.summaries()
    if not summaries:
        click.echo(
            f"Namespace {namespace!r} has no campaigns yet. Start one with `armwise campaign create NAME --arms A,B`,\n"
            "or send it some traffic with `armwise replay --campaign NAME`.\n"
        )
    elif len(summaries) > _MOST_IN_FULL:
        reports.print_summaries(summaries)
        summaries = {}
    reports.print_status(reports.status(view, summaries), reports.MOST_ROWS)
