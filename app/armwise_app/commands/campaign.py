import csv
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from armwise.adapters.redis import RedisStore
from armwise.config.settings import Settings
from armwise.config.validation import validated
from armwise.errors import ArmwiseError
from armwise.schema.campaign import POLICIES, Campaign
from armwise.schema.events import Configure, Reset
from armwise.sdk.checks import checked_name
from armwise.storage.view import View
from armwise_app.options import json_option, with_settings
from armwise_app.steering import steering
from armwise_app.steering.campaign_file import declaration, differences, read_campaigns
from armwise_app.terminal import print_json, print_table, printable

_TUNING = {
    "window": "DURATION",
    "keep": "DURATION",
    "click_lag": "DURATION",
    "half_life": "DURATION",
    "prior": "ALPHA,BETA",
    "min_share": "SHARE",
    "holdout": "SHARE",
}


def _check_name(context: click.Context, parameter: click.Parameter, name: str) -> str:
    return checked_name(name, "the campaign's name")


def _as_lines(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> str | None:
    return "\n".join(given) if given else None


name_argument = click.argument("name", callback=_check_name)
arms_argument = click.argument("arms", nargs=-1, required=True)
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


def tuning_options(command: Callable[..., None]) -> Callable[..., None]:
    """A flag for each setting of a campaign that has no command of its own."""
    defaults = Campaign().model_dump(mode="json")
    for key, metavar in reversed(_TUNING.items()):
        help_text = f"{Campaign.model_fields[key].description} [default: {defaults[key] or 'none'}]"
        command = click.option(f"--{key.replace('_', '-')}", metavar=metavar, help=help_text)(command)
    policies = click.Choice(POLICIES, case_sensitive=False)
    command = click.option("--policy", type=policies, help=f"[default: {defaults['policy']}]")(command)
    about_arms = 'The arms that may be chosen. Quote "a, b" as in CSV.'
    return click.option("--arms", metavar="A,B", multiple=True, callback=_as_lines, help=about_arms)(command)


def _given(flags: dict[str, str | None]) -> dict[str, Any]:
    """The settings that flags name. `none` takes a setting back to its default."""
    defaults = Campaign().model_dump(mode="json")
    given: dict[str, Any] = {key: value for key, value in flags.items() if value is not None}
    for key, text in given.items():
        if key != "arms" and text.lower() == "none":
            given[key] = defaults[key]
        elif key in ("arms", "prior"):
            rows = csv.reader(text.splitlines(), skipinitialspace=True)
            given[key] = [cell.strip() for row in rows for cell in row if cell.strip()]
            if not given[key]:
                raise ArmwiseError(f"--{key} is empty; give a list separated by commas")
    return given


def _confirm(question: str) -> None:
    try:
        agreed = click.confirm(printable(question), err=True)
    except click.Abort:
        agreed = False
    if not agreed:
        raise ArmwiseError("nothing was changed; pass --yes to go ahead without being asked")


class _Group(click.Group):
    """Loads `import` only when it is wanted: its table library would slow every other change down."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, "import"])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name != "import":
            return super().get_command(ctx, cmd_name)
        from armwise_app.commands.campaign_import import import_totals

        return import_totals


@click.group(cls=_Group)
def campaign() -> None:
    """Create, list and steer campaigns.

    Every change is a record in the log, so it is safe once the command ends, whether or not a consumer is running.
    """


@campaign.command()
@name_argument
@tuning_options
@with_settings
def create(settings: Settings, name: str, **flags: str | None) -> None:
    """Start a campaign. On one that exists, change the settings given and keep what was learned."""
    given = _given(flags)
    wanted = validated(Campaign, given, f"campaign {name!r}")
    change = Configure(name, wanted.model_dump(mode="json", include=set(given)))
    with steering(settings) as steer:
        if known := steer.known([name])[0].get(name):
            changes = "; ".join(differences(known.settings, known.settings.changed(change, known.arms)))
            steer.send(
                [change], f"Campaign {name} exists and keeps what it learned; {changes or 'no setting differs'}."
            )
        else:
            steer.send([change], f"Created campaign {name}.")


@campaign.command("set")
@name_argument
@tuning_options
@with_settings
def set_(settings: Settings, name: str, **flags: str | None) -> None:
    """Change some settings, and keep what was learned. The value `none` restores a default."""
    if not (given := _given(flags)):
        raise ArmwiseError("name a setting to change, such as --policy or --window")
    with steering(settings) as steer:
        steer.configure(Configure(name, given), f"Changed campaign {name}.")


@campaign.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Only show what would change.")
@yes_option
@with_settings
def apply(settings: Settings, file: Path, dry_run: bool, yes: bool) -> None:
    """Give campaigns the settings in a YAML, JSON or TOML file, after showing what changes."""
    wanted = read_campaigns(file)
    with steering(settings) as steer:
        known, sure = steer.known(wanted)
        changes, preview = [], []
        for name, declared in wanted.items():
            old, arms = known.get(name, (Campaign(), []))
            change = declaration(name, declared)
            new = old.changed(change, arms)
            if new != old or name not in known or not sure:
                changes.append(change)
                preview += [
                    f"{'change' if name in known else 'create'} {name}",
                    *(f"  {d}" for d in differences(old, new)),
                ]
        if not sure:
            preview.append("Consumers are behind, so this preview may lack changes that they have yet to apply.")
        click.echo("\n".join(map(printable, preview)) or "Nothing to change.")
        if changes and not dry_run:
            if not yes and sys.stdin.isatty():
                _confirm("Apply?")
            steer.send(changes, f"Applied {file}.")


@campaign.command("list")
@json_option
@with_settings
def list_(settings: Settings, as_json: bool) -> None:
    """List the campaigns that a consumer has seen."""
    summaries = dict(sorted(View(RedisStore(settings)).summaries().items()))
    rows = {
        name: {"policy": s.policy, "arms": s.arms, "impressions": s.impressions, "clicks": s.clicks}
        for name, s in summaries.items()
    }
    if as_json:
        print_json({"campaigns": rows})
    elif rows:
        table = ([name, *row.values()] for name, row in rows.items())
        print_table(["campaign", "policy", "arms", "impressions", "clicks"], table, text_columns=2)
    else:
        click.echo("No campaigns yet. One shows here once it is created, or has events, and a consumer has run.")


@campaign.command()
@name_argument
@yes_option
@with_settings
def reset(settings: Settings, name: str, yes: bool) -> None:
    """Forget what a campaign has learned, and keep its settings."""
    with steering(settings) as steer:
        declared = steer.require(name).settings.arms
        if not yes:
            _confirm(f"Forget everything that campaign {name} has learned?")
        steer.send([Reset(name)], f"Reset campaign {name}.")
    if not declared:
        click.echo("It declares no arms, so it has none until events name some.")


@campaign.command()
@name_argument
@arms_argument
@with_settings
def add(settings: Settings, name: str, arms: tuple[str, ...]) -> None:
    """Add arms."""
    with steering(settings) as steer:
        steer.configure(Configure(name, add=list(arms)), f"Added {', '.join(arms)} to {name}.")


@campaign.command()
@name_argument
@arms_argument
@with_settings
def pause(settings: Settings, name: str, arms: tuple[str, ...]) -> None:
    """Stop choosing arms. Their late clicks still count."""
    with steering(settings) as steer:
        now = steer.configure(Configure(name, pause=list(arms)), f"Paused {', '.join(arms)} in {name}.", arms)
    if now.arms and not any(now.live(now.arms)):
        click.echo("No arm is live now, so callers get their fallback.")


@campaign.command()
@name_argument
@arms_argument
@with_settings
def resume(settings: Settings, name: str, arms: tuple[str, ...]) -> None:
    """Choose paused arms again."""
    with steering(settings) as steer:
        steer.configure(Configure(name, resume=list(arms)), f"Resumed {', '.join(arms)} in {name}.", arms)


@campaign.command()
@name_argument
@click.argument("arm")
@with_settings
def pin(settings: Settings, name: str, arm: str) -> None:
    """Send all traffic to one arm."""
    with steering(settings) as steer:
        steer.configure(Configure(name, {"pin": arm}), f"Pinned {name} to {arm}.", [arm])


@campaign.command()
@name_argument
@with_settings
def unpin(settings: Settings, name: str) -> None:
    """Hand traffic back to the policy."""
    with steering(settings) as steer:
        steer.configure(Configure(name, {"pin": None}), f"Unpinned {name}.")
