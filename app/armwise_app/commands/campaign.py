import sys
from pathlib import Path
from typing import Any

import click

from armwise.adapters.redis import RedisStore
from armwise.config.settings import Settings
from armwise.errors import ArmwiseError
from armwise.storage.view import View
from armwise_app.commands import load_command
from armwise_app.commands.campaign_options import (
    arms_argument,
    confirm,
    dry_run_option,
    name_argument,
    with_campaign_settings,
    with_steering,
    yes_option,
)
from armwise_app.formats import moment
from armwise_app.options import json_option, with_settings
from armwise_app.steering import actions
from armwise_app.steering.campaign_file import declaration, read_campaigns
from armwise_app.steering.changes import Receipt, Steering
from armwise_app.steering.known import Known
from armwise_app.steering.pending import pending_changes, pending_notes, print_pending, with_stops
from armwise_app.steering.state import campaign_state
from armwise_app.steering.wording import as_text, differences
from armwise_app.terminal import print_json, print_table, printable

# Loaded only when wanted: the table library of `import` would slow every other change down.
_ELSEWHERE = {
    "import": ("campaign_import", "import_totals"),
    "prune": ("campaign_prune", "prune"),
    "prune-arms": ("campaign_prune", "prune_arms"),
}


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, *_ELSEWHERE])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return load_command(*_ELSEWHERE[cmd_name]) if cmd_name in _ELSEWHERE else super().get_command(ctx, cmd_name)


@click.group(cls=_Group)
def campaign() -> None:
    """Create, list and steer campaigns.

    Every change is a record in the log, so it is safe once the command ends, whether or not a consumer is running.
    """


@campaign.command(help=actions.Create.__doc__)
@name_argument
@with_campaign_settings
@with_steering
def create(steer: Steering, name: str, given: dict[str, Any]) -> Receipt:
    return steer.perform(actions.Create(campaign=name, settings=given))


@campaign.command("set", help=f"{actions.Set.__doc__} The value `none` restores a default.")
@name_argument
@with_campaign_settings
@with_steering
def set_(steer: Steering, name: str, given: dict[str, Any]) -> Receipt:
    if not given:
        raise ArmwiseError("name a setting to change, such as --policy or --window")
    return steer.perform(actions.Set(campaign=name, settings=given))


@campaign.command()
@click.argument("file", type=click.Path(path_type=Path))
@dry_run_option
@yes_option
@with_steering
def apply(steer: Steering, file: Path, dry_run: bool, yes: bool) -> Receipt | None:
    """Give campaigns the settings in a YAML, JSON or TOML file, after showing what changes."""
    wanted = read_campaigns(file)
    known = steer.known(wanted)
    changes, preview = [], []
    for name, declared in wanted.items():
        old, change = known.get(name, Known()), declaration(name, declared)
        new = old.configured(change)
        if new != old:
            changes.append(change)
            preview.append(f"{'change' if name in known else 'create'} {name}")
            preview += (f"  {difference}" for difference in differences(old.settings, new.settings))
    click.echo("\n".join(map(printable, preview)) or "Nothing to change.")
    if dry_run or not changes:
        return None
    if not yes and sys.stdin.isatty():
        confirm("Apply?")
    return steer.send(changes, f"Applied {file}.")


@campaign.command("list")
@json_option
@with_settings
def list_(settings: Settings, as_json: bool) -> None:
    """List the campaigns that a consumer has seen."""
    view = View(RedisStore(settings))
    view.require_format()
    columns = "policy", "goal", "stopped", "arms", "impressions", "clicks"
    summaries = view.summaries()
    pending = pending_notes(view, summaries)
    summaries = with_stops(summaries, pending)
    rows = {name: {key: getattr(s, key) for key in columns} for name, s in sorted(summaries.items())}
    if as_json:
        for name, notes in pending.items():
            rows[name]["pending"] = pending_changes(notes)
        print_json({"campaigns": rows})
    elif rows:
        table = ([name, *(row | {"stopped": "yes" * row["stopped"]}).values()] for name, row in rows.items())
        print_table(["campaign", *columns], table, text_columns=4)
        print_pending(pending)
    else:
        click.echo("No campaigns yet. One shows here once it is created, or has events, and a consumer has run.")


@campaign.command()
@name_argument
@json_option
@with_settings
def show(settings: Settings, name: str, as_json: bool) -> None:
    """Show a campaign's settings, and who changed what and when."""
    state = campaign_state(View(RedisStore(settings)), name)
    if as_json:
        print_json(state)
        return
    print_table(["Setting", "Value"], ((key, as_text(value)) for key, value in state.settings.items()), text_columns=2)
    if state.history:
        click.echo()
        rows = ((moment(e.time), e.by or "", e.change + " (not applied yet)" * (not e.applied)) for e in state.history)
        print_table(["When", "By", "Change"], rows, text_columns=3)


@campaign.command(help=actions.Add.__doc__)
@name_argument
@arms_argument
@with_steering
def add(steer: Steering, name: str, arms: tuple[str, ...]) -> Receipt:
    return steer.perform(actions.Add(list(arms), campaign=name))


@campaign.command(help=actions.Pause.__doc__)
@name_argument
@arms_argument
@with_steering
def pause(steer: Steering, name: str, arms: tuple[str, ...]) -> Receipt:
    return steer.perform(actions.Pause(list(arms), campaign=name))


@campaign.command(help=actions.Resume.__doc__)
@name_argument
@arms_argument
@with_steering
def resume(steer: Steering, name: str, arms: tuple[str, ...]) -> Receipt:
    return steer.perform(actions.Resume(list(arms), campaign=name))


@campaign.command(help=actions.Pin.__doc__)
@name_argument
@click.argument("arm")
@with_steering
def pin(steer: Steering, name: str, arm: str) -> Receipt:
    return steer.perform(actions.Pin(arm, campaign=name))


@campaign.command(help=actions.Unpin.__doc__)
@name_argument
@with_steering
def unpin(steer: Steering, name: str) -> Receipt:
    return steer.perform(actions.Unpin(campaign=name))


@campaign.command(help=actions.Stop.__doc__)
@name_argument
@with_steering
def stop(steer: Steering, name: str) -> Receipt:
    return steer.perform(actions.Stop(campaign=name))


@campaign.command(help=actions.Start.__doc__)
@name_argument
@with_steering
def start(steer: Steering, name: str) -> Receipt:
    return steer.perform(actions.Start(campaign=name))


@campaign.command(help=actions.Reset.__doc__)
@name_argument
@yes_option
@with_steering
def reset(steer: Steering, name: str, yes: bool) -> Receipt:
    steer.require(name)
    if not yes:
        confirm(f"Forget everything that campaign {name} has learned, and its reports?")
    return steer.perform(actions.Reset(campaign=name))


@campaign.command(help=actions.Delete.__doc__)
@name_argument
@yes_option
@with_steering
def delete(steer: Steering, name: str, yes: bool) -> Receipt:
    steer.require(name)
    if not yes:
        confirm(f"Delete campaign {name}, with its counts, reports and history?")
    return steer.perform(actions.Delete(campaign=name))
