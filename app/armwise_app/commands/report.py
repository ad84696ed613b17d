import sys
from contextlib import closing

import click

from armwise.adapters.redis import RedisStore
from armwise.config.settings import Settings
from armwise.sdk.checks import checked_name
from armwise.storage.view import View
from armwise_app.options import json_option, with_settings
from armwise_app.reports.delivery import Delivered, Delivery, delivery
from armwise_app.reports.periods import Periods
from armwise_app.terminal import print_table


@click.command()
@click.argument("name")
@click.option("--from", "first", metavar="DAY", help="Such as 2027-03-01. [default: a week, up to --to or today]")
@click.option("--to", "last", metavar="DAY", help="The last day, which is included. [default: today]")
@click.option("--timezone", metavar="ZONE", help="Such as Europe/Berlin or +02:00. [default: UTC]")
@click.option("--by", type=click.Choice(["day", "hour"]), default="day", show_default=True)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for a spreadsheet.")
@json_option
@with_settings
def report(
    settings: Settings,
    name: str,
    first: str | None,
    last: str | None,
    timezone: str | None,
    by: str,
    as_csv: bool,
    as_json: bool,
) -> None:
    """Show what campaign NAME delivered, for each day and arm.

    The counts are exact, net of retractions, and without imported history. A click or a conversion is counted on the
    day of its impression.
    """
    if as_csv and as_json:
        raise click.UsageError("give --csv or --json, not both")
    asked = Periods.parse(first, last, timezone, by)
    with closing(RedisStore(settings)) as store:
        found = delivery(View(store), checked_name(name, "NAME"), asked)
    if as_json:
        click.echo(found.as_json())
    elif as_csv:
        sys.stdout.buffer.write(found.as_csv().encode())
    else:
        _print(found)


def _print(found: Delivery) -> None:
    def figures(totals: Delivered) -> tuple[object, ...]:
        return totals.impressions, totals.clicks, totals.conversions, f"{totals.revenue:,.2f}"

    asked = found.asked
    click.echo(f"From {asked.first} to {asked.last}, in {asked.zone}" + ("\n" if found else ": nothing was delivered."))
    if found:
        rows = [(row.period, row.arm or "(fallback)", *figures(row), ", ".join(row.marks)) for row in found.rows()]
        header = asked.step.capitalize(), "Arm", "Impressions", "Clicks", "Conversions", "Revenue", ""
        print_table(header, [*rows, ("Total", "", *figures(found.totals), "")], text_columns=2)
    for note in found.notes:
        click.echo(f"\n{note}")
