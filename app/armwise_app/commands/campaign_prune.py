from collections.abc import Mapping

import click

from armwise.errors import ArmwiseError
from armwise.schema.events import Delete
from armwise_app.commands.campaign_options import confirm, dry_run_option, name_argument, with_steering, yes_option
from armwise_app.formats import counted
from armwise_app.steering.changes import Receipt, Steering
from armwise_app.steering.junk import Filter, junk_arms, junk_campaigns, removals
from armwise_app.terminal import print_table

_PREVIEWED = 20
_NO_FILTER = "say which ones are junk, with --like PATTERN, --under IMPRESSIONS or both"

like_option = click.option("--like", metavar="PATTERN", help="Only names that match, such as 'test-*'.")
under_option = click.option("--under", type=click.IntRange(1), metavar="N", help="Only with fewer than N impressions.")


@click.command()
@like_option
@under_option
@dry_run_option
@yes_option
@with_steering
def prune(steer: Steering, like: str | None, under: int | None, dry_run: bool, yes: bool) -> Receipt | None:
    """Delete campaigns that stray events started, after showing them.

    One that anybody has created, changed or imported into is never deleted this way.
    """
    if (wanted := Filter(like, under)) == Filter():
        raise ArmwiseError(_NO_FILTER)
    if not _agreed(junk := junk_campaigns(steer, wanted), "campaign", dry_run, yes):
        return None
    return steer.send_in_bulk([Delete(name) for name in junk], f"Deleted {counted(len(junk), 'campaign')}.")


@click.command("prune-arms")
@name_argument
@like_option
@under_option
@dry_run_option
@yes_option
@with_steering
def prune_arms(
    steer: Steering, name: str, like: str | None, under: int | None, dry_run: bool, yes: bool
) -> Receipt | None:
    """Remove the arms that a campaign does not declare, with their counts, after showing them."""
    if (wanted := Filter(like, under)) == Filter() and not steer.require(name).settings.arms:
        raise ArmwiseError(f"campaign {name!r} declares no arms, so {_NO_FILTER}")
    if not _agreed(junk := junk_arms(steer, name, wanted), "arm", dry_run, yes):
        return None
    return steer.send_in_bulk(removals(name, list(junk)), f"Deleted {counted(len(junk), 'arm')} from {name}.")


def _agreed(junk: Mapping[str, int], kind: str, dry_run: bool, yes: bool) -> bool:
    """Show the busiest of them, and ask."""
    if not junk:
        click.echo(f"No undeclared {kind} matches.")
        return False
    print_table([kind.capitalize(), "Impressions"], list(junk.items())[:_PREVIEWED])
    if len(junk) > _PREVIEWED:
        click.echo(f"... and {len(junk) - _PREVIEWED:,} more, none of them busier.")
    total = f"{counted(len(junk), kind)} with {counted(sum(junk.values()), 'impression')}"
    if dry_run:
        click.echo(f"That is {total}. Nothing was changed.")
    elif not yes:
        confirm(f"Delete {total}?")
    return not dry_run
