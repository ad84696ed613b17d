from pathlib import Path
from typing import get_args

import click

from armwise.config.settings import Settings
from armwise.schema.events import Retractable
from armwise_app.commands.campaign_options import name_argument
from armwise_app.formats import counted
from armwise_app.log_options import print_notes
from armwise_app.options import with_settings
from armwise_app.steering import retraction
from armwise_app.steering.changes import steering
from armwise_app.steering.id_file import read_ids


@click.command()
@name_argument
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--of",
    type=click.Choice(get_args(Retractable)),
    required=True,
    help="What to take back. An impression takes its click and conversions with it.",
)
@click.option("--id", "id_column", metavar="COLUMN", help="The ids' column, by name or number. [default: id]")
@click.option("--order", "order_column", metavar="COLUMN", help="With --of conversion, the orders'. [default: order]")
@with_settings
def retract(
    settings: Settings, name: str, file: Path, of: Retractable, id_column: str | None, order_column: str | None
) -> None:
    """Take back events of campaign NAME, such as a bot's clicks, as if they had never come.

    FILE has the impressions' ids: one a line, or a column of a table. Sending it twice does no harm.
    """
    if order_column and of != "conversion":
        raise click.UsageError("--order goes with --of conversion")
    notes: list[str] = []
    ids = read_ids(file, name, id_column, order_column, of == "conversion", notes)
    print_notes(notes)
    with steering(settings) as steer:
        steer.require(name)
        outcome = retraction.retract(steer, name, of, ids.iter_rows())
    click.echo(f"Sent {counted(len(ids), 'retraction')}.")
    if outcome is None:
        click.echo("They take effect when a consumer runs and gets to them.")
        return
    click.echo(f"Taken back: {counted(outcome.taken_back, of)}.")
    if outcome.late:
        click.echo(f"Rejected as past the conversion window: {outcome.late:,}. `armwise rejected list` shows them.")
    if waiting := min(outcome.waiting, max(len(ids) - outcome.taken_back - outcome.late, 0)):
        click.echo(f"No impression is known for about {waiting:,}. They wait for one, and are rejected if none comes.")
    if (rest := len(ids) - outcome.taken_back - outcome.late - waiting) > 0:
        absent = {"impression": "", "click": ", or never clicked", "conversion": ", or with no such order"}[of]
        click.echo(f"Taken back before{absent}: {rest:,}.")
