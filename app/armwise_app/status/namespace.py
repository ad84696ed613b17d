"""The `armwise status` report, as an object and as text. It needs only Redis."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from operator import itemgetter
from typing import TypedDict

import click
import msgspec

from armwise.learning.beliefs import learn
from armwise.sdk.errors import UnknownCampaign
from armwise.storage.layout import Summary
from armwise.storage.view import View
from armwise_app import formats
from armwise_app.monitoring.pipeline import Pipeline
from armwise_app.status.campaigns import ESTIMATES, CampaignStatus, DelayStatus, describe, estimates, leaders, within
from armwise_app.terminal import print_table, printable

MOST_ROWS = 50
_MOST_TO_SEARCH = 1000  # for a near miss, which is slow


class Status(TypedDict):
    events: dict[str, int]  # `received`, and the seven counters that add up to it
    rejected: dict[str, int]
    open_impressions: int
    partitions: int
    idle_partitions: int
    campaigns: dict[str, CampaignStatus]


def status(view: View, names: Iterable[str] | None = None) -> Status:
    """The pipeline, and the named campaigns or all of them. Raises `UnknownCampaign` for a name that is not there."""
    wanted = list(view.summaries() if names is None else names)
    snapshot = view.snapshot(wanted)
    if names is not None and (missing := set(wanted).difference(snapshot.names)):
        raise _unknown(min(missing), list(view.summaries()))
    campaigns = zip(snapshot.names, describe(learn(snapshot.evidence)), strict=True) if snapshot.names else ()
    report: Status = msgspec.to_builtins(Pipeline.of(view.heads()))
    report["campaigns"] = dict(sorted(campaigns, key=itemgetter(0)))
    return report


def busiest_first(summaries: Mapping[str, Summary]) -> list[tuple[str, Summary]]:
    return sorted(summaries.items(), key=lambda item: (-item[1].impressions, item[0]))


def print_status(report: Status, most_arms: int | None = None) -> None:
    """Print the campaigns of a `status` report, and its counters."""
    for name, campaign in report["campaigns"].items():
        _print_campaign(name, campaign, most_arms)
        click.echo()
    events = dict(report["events"])
    received = events.pop("received")
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in events.items() if count)
    click.echo(f"Events: {received:,} received" + (f" = {outcomes}" if outcomes else ""))
    click.echo(f"Open impressions: {report['open_impressions']:,}")
    if report["rejected"]:
        click.echo()
        print_table(["Rejected because", "Events"], report["rejected"].items())


def print_summaries(summaries: Mapping[str, Summary]) -> None:
    """Print a line for each of the busiest campaigns."""
    busiest = busiest_first(summaries)[:MOST_ROWS]
    rows = [
        (name, s.policy, s.arms, s.impressions, s.clicks, formats.raw_rate(s.clicks, s.impressions))
        for name, s in busiest
    ]
    print_table(["Campaign", "Policy", "Arms", "Impressions", "Clicks", "Raw rate"], rows, text_columns=2)
    if hidden := len(summaries) - len(busiest):
        click.echo(f"... and {hidden:,} quieter ones, which `armwise campaign list` shows.")
    click.echo("\n`armwise status CAMPAIGN` shows a campaign's arms.\n")


def _print_campaign(name: str, campaign: CampaignStatus, most_arms: int | None) -> None:
    title = click.style(printable(name), bold=True)
    totals = formats.counted(campaign["impressions"], "impression"), formats.counted(campaign["clicks"], "click")
    click.echo(f"{title} ({campaign['policy']}): {', '.join(totals)}")
    if delay := campaign["delay"]:
        click.echo(_delay_sentence(delay, round(campaign["expected_clicks"])))
    if not campaign["arms"]:
        click.echo("It has no arms yet.")
        return
    rows = [
        (label if arm["live"] else f"{label} (off)", arm["impressions"], arm["clicks"], *estimates(arm))
        for label, arm in leaders(campaign)[:most_arms]
    ]
    print_table(["Arm", "Impressions", "Clicks", *ESTIMATES], rows)
    if hidden := len(campaign["arms"]) - len(rows):
        click.echo(f"... and {hidden:,} more arms; name the campaign to see them all.")


def _delay_sentence(delay: DelayStatus, expected: int) -> str:
    half, most = within(delay["median_ms"]), within(delay["p90_ms"])
    timing = f"90% of the clicks come {most}" if half == most else f"Half of the clicks come {half}, and 90% {most}"
    return f"{timing}; expect about {expected:,} more." if expected else f"{timing}."


def _unknown(name: str, known: list[str]) -> UnknownCampaign:
    near = get_close_matches(name, known, n=1, cutoff=0.75) if len(known) <= _MOST_TO_SEARCH else []
    advice = f"did you mean {near[0]!r}?" if near else "`armwise campaign list` shows those that there are"
    return UnknownCampaign(f"there is no campaign {name!r}; {advice}")
