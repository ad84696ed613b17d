from collections.abc import Sequence
from pathlib import Path

import click
import msgspec
import xxhash

from armwise.config.settings import Settings
from armwise.errors import ArmwiseError
from armwise.schema.events import Totals
from armwise.schema.limits import MAX_IMPORTS
from armwise.storage import layout as stored
from armwise.storage.log import home_of
from armwise.storage.store import Store
from armwise_app.formats import raw_rate
from armwise_app.log_options import print_notes, with_layout
from armwise_app.options import with_settings
from armwise_app.steering import steering
from armwise_app.terminal import print_table
from armwise_producer.logs.layout import Layout, LogTable
from armwise_producer.logs.totals import read_totals

_MOST_ROWS = 25


@click.command("import")
@click.argument("name")
@click.argument("file", type=click.Path(path_type=Path))
@with_layout(impressions="In a table of totals, the impressions; --reward is then the clicks.")
@click.option("--add-up", is_flag=True, help="Sum the rows of a table of totals that name the same arm.")
@click.option("--import-id", metavar="ID", help="An id counts once in a campaign. [default: a hash of the totals]")
@click.option("--dry-run", is_flag=True, help="Show the totals, and send nothing.")
@with_settings
def import_totals(
    settings: Settings, name: str, file: Path, layout: Layout, add_up: bool, import_id: str | None, dry_run: bool
) -> None:
    """Start campaign NAME warm from FILE, a log or a table of totals. Loading it twice counts it once."""
    notes: list[str] = []
    arms = read_totals(LogTable(file, layout, notes), add_up=add_up)
    import_id = import_id or xxhash.xxh3_128_hexdigest(msgspec.json.encode(arms, order="sorted"))
    try:
        totals = msgspec.convert({"campaign": name, "id": import_id, "arms": arms}, Totals)
    except msgspec.ValidationError as error:
        raise ArmwiseError(f"the campaign's name or the import id cannot be used: {error}") from None
    print_notes(notes)
    rows = [(arm, shown, clicked, raw_rate(clicked, shown)) for arm, (shown, clicked) in arms.items()]
    print_table(["Arm", "Impressions", "Clicks", "Rate"], rows[:_MOST_ROWS])
    if len(rows) > _MOST_ROWS:
        click.echo(f"and {len(rows) - _MOST_ROWS:,} more")
    if dry_run:
        click.echo("Nothing was sent.")
        return
    with steering(settings) as operator:
        known = operator.known([name])[0].get(name)
        _check_declared(totals, known.settings.arms if known else ())
        imports = _imports(operator.store, name)
        if not (repeated := import_id in imports) and len(imports) >= MAX_IMPORTS:
            raise ArmwiseError(f"campaign {name!r} has its limit of {MAX_IMPORTS:,} imports; reset it to load more")
        done = "was there already, and does not count again" if repeated else "is in the log"
        # A repeat is sent too, as Redis may not show a reset yet.
        operator.send([totals], f"Import {import_id!r} of campaign {name!r} {done}.")


def _check_declared(totals: Totals, declared: Sequence[str]) -> None:
    undeclared = sorted(totals.arms.keys() - declared) if declared else []
    if len(undeclared) == len(totals.arms):
        raise ArmwiseError(
            f"campaign {totals.campaign!r} has none of the file's arms (it has {declared[0]!r}, and the file "
            f"{undeclared[0]!r}); check --arm, or add the arms first"
        )
    if not declared and (unshown := [arm for arm, (shown, _) in totals.arms.items() if not shown]):
        print_notes([f"arms with no impressions, such as {unshown[0]!r}, join only by `armwise campaign add`"])
    if undeclared:
        print_notes([f"arms that the campaign does not declare, such as {undeclared[0]!r}, are counted but not chosen"])


def _imports(store: Store, name: str) -> list[str]:
    """The ids of the imports that the campaign has counted."""
    homes = store.homes()
    about = store.read(home_of(name, homes), [("GET", stored.ABOUT + name, ())])[0] if homes else None
    with stored.reading("a campaign's state in Redis"):
        return stored.read_about(about).imports if about else []
