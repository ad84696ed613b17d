"""`armwise status` in the terminal."""

from collections.abc import Iterator, Mapping

import click

from armwise.storage.layout import Summary
from armwise.storage.view import View
from armwise_app import formats
from armwise_app.status import wording
from armwise_app.status.campaigns import ArmFigures, CampaignStatus, delivered, leaders
from armwise_app.status.namespace import Status, busiest_first, without_imports
from armwise_app.steering.pending import pending_notes, print_pending, with_stops
from armwise_app.terminal import print_table, printable

MOST_ROWS = 50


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
    if report["conflicts"]:
        click.echo(f"Ids that came with two arms: {report['conflicts']:,}")
    if any(report["bridged"].values()):
        click.echo("Bridge: " + ", ".join(f"{count:,} {outcome}" for outcome, count in report["bridged"].items()))
    if report["rejected"]:
        click.echo()
        print_table(["Rejected because", "Events"], report["rejected"].items())


def print_summaries(view: View, summaries: Mapping[str, Summary]) -> None:
    """Print a line for each of the busiest campaigns."""
    busiest = without_imports(view, dict(busiest_first(summaries)[:MOST_ROWS]))
    pending = pending_notes(view, summaries)
    rows = [
        (
            f"{name} (stopped)" if s.stopped else name,
            *(s.policy, s.arms, s.impressions, s.clicks, formats.raw_rate(s.clicks, s.impressions)),
        )
        for name, s in with_stops(busiest, pending).items()
    ]
    print_table(["Campaign", "Policy", "Arms", "Impressions", "Clicks", "Raw rate"], rows, text_columns=2)
    if hidden := len(summaries) - len(busiest):
        click.echo(f"... and {hidden:,} quieter ones, which `armwise campaign list` shows.")
    print_pending(pending)
    click.echo("\n`armwise status CAMPAIGN` shows a campaign's arms.\n")


def _print_campaign(name: str, campaign: CampaignStatus, most_arms: int | None) -> None:
    title, sells = click.style(printable(name), bold=True), wording.sells(campaign)
    about = [campaign["policy"], *[f"for {campaign['goal']}"] * sells, *["stopped"] * campaign["stopped"]]
    click.echo(f"{title} ({', '.join(about)}): {wording.counts_in_words(delivered(campaign), sells)}")
    for line in _sentences(campaign):
        click.echo(printable(line))
    if "segments" in campaign:
        _print_segments(campaign)
    elif campaign["arms"]:
        _print_arms(campaign, most_arms)


def _sentences(campaign: CampaignStatus) -> Iterator[str]:
    yield from (change["message"] for change in campaign.get("pending", ()))
    if delay := campaign["delay"]:
        yield wording.delay_sentence("clicks", delay, campaign["expected_clicks"])
    if delay := campaign["conversion_delay"]:
        yield wording.delay_sentence("conversions", delay, campaign["expected_conversions"])
    if campaign["imported"]["impressions"]:
        yield f"Imported history, apart from those: {wording.counts_in_words(campaign['imported'], False)}."
    if campaign["fallbacks"]:
        yield f"Fallbacks, apart from those: {formats.counted(campaign['fallbacks'], 'impression')}."
    if campaign["conflicts"]:
        yield f"One id came with two arms {formats.counted(campaign['conflicts'], 'time')}; the first arm counted."
    if lift := campaign["lift"]:
        figure = f"{lift['estimate']:+.1%} {campaign['goal']}, before bids ({wording.lift_interval(lift)})"
        yield f"Lift over the holdout, up to {formats.moment(lift['until'])}: {figure}."
    yield wording.verdict(campaign)


def _print_arms(campaign: CampaignStatus, most_arms: int | None) -> None:
    rows = []
    for name, arm in leaders(campaign["arms"])[:most_arms]:
        cells = {"Arm": _label(name, arm), **wording.count_cells(delivered(arm), wording.sells(campaign))}
        if campaign["imported"]["impressions"]:
            cells["Imported"] = arm["impressions"] - delivered(arm)["impressions"]
        rows.append(cells | wording.estimate_cells(arm, campaign["goal"]))
    print_table(list(rows[0]), [list(row.values()) for row in rows])
    if hidden := len(campaign["arms"]) - len(rows):
        click.echo(f"... and {hidden:,} more arms; name the campaign to see them all.")
    click.echo(" ".join(filter(None, [wording.WITHOUT_BIDS, campaign["note"]])))


def _print_segments(campaign: CampaignStatus) -> None:
    rows = [
        {"Value": wording.segment_name(segment["value"]), "Arm": _label(name, arm)}
        | wording.count_cells(arm, wording.sells(campaign))
        | wording.estimate_cells(arm, campaign["goal"])
        for segment in campaign["segments"]
        for name, arm in leaders(segment["arms"])
    ]
    if rows:
        print_table(list(rows[0]), [list(row.values()) for row in rows], text_columns=2)
        click.echo(wording.SEGMENTS_WITHOUT_BIDS)
    else:
        click.echo("It has had no impressions yet.")


def _label(name: str, arm: ArmFigures) -> object:
    return name if arm["live"] else f"{name} (off)"
