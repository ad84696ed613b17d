from collections.abc import Mapping, Sequence
from pathlib import Path

import click
import polars as pl

from armwise.config.settings import Settings
from armwise.errors import ArmwiseError
from armwise.schema.campaign import Campaign
from armwise.schema.events import Configure, Control
from armwise.schema.limits import MAX_IMPORTS
from armwise_app.formats import raw_rate
from armwise_app.log_options import print_notes, with_layout
from armwise_app.options import with_settings
from armwise_app.steering.changes import steering
from armwise_app.terminal import print_table, printable
from armwise_producer.logs.details import CAMPAIGN
from armwise_producer.logs.layout import CONTEXT, Layout, LogTable
from armwise_producer.logs.records import import_records, totals_id
from armwise_producer.logs.totals import by_arm, read_totals

_MOST_ROWS = 25


@click.command("import")
@click.argument("name", nargs=-1, metavar="[NAME]")
@click.argument("file", type=click.Path(path_type=Path))
@with_layout(
    impressions="In a table of totals, the impressions; --reward is then the clicks.",
    campaign="Each row's campaign, where NAME is left out.",
)
@click.option("--add-up", is_flag=True, help="Sum the rows of a table of totals that have one arm, date and context.")
@click.option("--import-id", metavar="ID", help="An id counts once in a campaign. [default: a hash of the totals]")
@click.option("--dry-run", is_flag=True, help="Show the totals, and send nothing.")
@with_settings
def import_totals(
    settings: Settings,
    name: Sequence[str],
    file: Path,
    layout: Layout,
    add_up: bool,
    import_id: str | None,
    dry_run: bool,
) -> None:
    """Start campaign NAME warm from FILE, a log or a table of totals. Loading it twice counts it once.

    Without NAME, each campaign in FILE is imported into its own. Name a column "" to leave it unread.
    """
    if len(name) > 1:
        raise click.UsageError("give one campaign and one file; put quotes around a name that has spaces")
    notes: list[str] = []
    log = LogTable(file, layout, notes)
    campaigns = _by_campaign(read_totals(log, add_up=add_up, by_campaign=not name), name)
    if dry_run:
        _show(campaigns, notes)
        click.echo("Nothing was sent.")
        return
    with steering(settings) as operator:
        known = {name: campaign.settings for name, campaign in operator.known(campaigns).items()}
        declared = sorted({feature for campaign in known.values() for feature in campaign.features})
        if log.feature_columns(declared).keys() - layout.features:  # only now is it known that these are features
            totals = read_totals(log, add_up=add_up, by_campaign=not name, features=declared)
            campaigns = _by_campaign(totals, name)
        stored = operator.view.about(campaigns)
        changes: list[Control] = []
        outcomes = []
        for campaign, totals in campaigns.items():
            current, own_id = known.get(campaign, Campaign()), import_id or totals_id(totals)
            _check_arms(campaign, totals, current.arms, notes)
            changes += _feature_changes(campaign, current, layout, notes)
            records = import_records(campaign, own_id, totals, current.features or tuple(layout.features))
            imports = stored[campaign].imports if campaign in stored else []
            if own_id not in imports and len({*imports, *(record.receipt for record in records)}) > MAX_IMPORTS:
                raise ArmwiseError(f"campaign {campaign!r} has its limit of {MAX_IMPORTS:,} imports; reset it first")
            changes += records  # a repeat too, as Redis may not show a reset yet
            outcome = "was there already, and does not count again" if own_id in imports else "is in the log"
            outcomes.append(f"Import {own_id!r} of campaign {campaign!r} {outcome}.")
        _show(campaigns, notes)
        for outcome in outcomes[:-1]:
            click.echo(outcome)
        click.echo(printable(operator.send(changes, outcomes[-1]).message))


def _by_campaign(totals: pl.DataFrame, name: Sequence[str]) -> dict[str, pl.DataFrame]:
    if name:
        return {name[0]: totals}
    return {str(key[0]): rows for key, rows in totals.partition_by(CAMPAIGN, as_dict=True, include_key=False).items()}


def _show(campaigns: Mapping[str, pl.DataFrame], notes: Sequence[str]) -> None:
    print_notes(dict.fromkeys(notes))
    totals = pl.concat(rows.select(pl.lit(name).alias(CAMPAIGN), pl.all()) for name, rows in campaigns.items())
    arms = by_arm(totals)
    names = [CAMPAIGN, "arm"] if len(campaigns) > 1 else ["arm"]
    earnings = [measure for measure in ("conversions", "revenue") if measure in arms]
    rows = []
    for arm in arms.head(_MOST_ROWS).iter_rows(named=True):
        shown, clicks = int(arm["impressions"]), int(arm["clicks"])
        amounts = [f"{arm[measure]:,.2f}".removesuffix(".00") for measure in earnings]
        rows.append([*map(arm.get, names), shown, clicks, raw_rate(clicks, shown), *amounts])
    print_table([*map(str.capitalize, [*names, "impressions", "clicks", "rate", *earnings])], rows, len(names))
    if arms.height > _MOST_ROWS:
        click.echo(f"and {arms.height - _MOST_ROWS:,} more")
    if "time" in totals and totals["time"].count():
        days = pl.from_epoch(totals["time"], "ms").dt.date()
        click.echo(f"Dates: {days.min()!s} to {days.max()!s}")
    if features := [column.removeprefix(CONTEXT) for column in totals.columns if column.startswith(CONTEXT)]:
        click.echo(printable(f"Features: {', '.join(features)}"))


def _check_arms(campaign: str, totals: pl.DataFrame, declared: Sequence[str], notes: list[str]) -> None:
    arms = dict(by_arm(totals)["arm", "impressions"].rows())
    undeclared = sorted(arms.keys() - declared) if declared else []
    if len(undeclared) == len(arms):
        raise ArmwiseError(
            f"campaign {campaign!r} has none of the file's arms (it has {declared[0]!r}, and the file "
            f"{undeclared[0]!r}); check --arm, or add the arms first"
        )
    if not declared and (unshown := [arm for arm, shown in arms.items() if not shown]):
        notes.append(f"arms with no impressions, such as {unshown[0]!r}, join only by `armwise campaign add`")
    if undeclared:
        notes.append(f"arms that {campaign!r} does not declare, such as {undeclared[0]!r}, are counted but not chosen")


def _feature_changes(campaign: str, current: Campaign, layout: Layout, notes: list[str]) -> list[Configure]:
    """A campaign that has no features gets those that --features names."""
    if not (new := [feature for feature in layout.features if feature not in current.features]):
        return []
    if current.features:
        raise ArmwiseError(f"campaign {campaign!r} has no feature {new[0]!r}; add it with `armwise campaign set`")
    change = Configure(campaign, set={"features": new})
    current.changed(change, current.arms)  # raises if the campaign could not take it
    notes.append(f"a campaign without features gets these: {', '.join(new)}")
    return [change]
