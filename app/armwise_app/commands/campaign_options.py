"""What the `campaign` commands share: their arguments, their flags for settings, and asking before they destroy."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from armwise.config.settings import Settings
from armwise.errors import ArmwiseError
from armwise.schema.campaign import GOALS, POLICIES, Campaign
from armwise.sdk.checks import checked_name
from armwise_app.options import Command, with_settings
from armwise_app.steering.changes import Receipt, steering
from armwise_app.steering.wording import DEFAULTS, TYPED, as_text, from_text
from armwise_app.terminal import printable

_CHOICES = {"policy": POLICIES, "goal": GOALS}


def _check_name(context: click.Context, parameter: click.Parameter, name: str | None) -> str | None:
    return None if name is None else checked_name(name, parameter.human_readable_name)


name_argument = click.argument("name", callback=_check_name)
arms_argument = click.argument("arms", nargs=-1, required=True)
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Only show what would change.")


def with_steering(command: Callable[..., Receipt | None]) -> Command:
    """Pass a command a `Steering` as `steer`, and print the receipt that it returns."""

    @click.option("--by", metavar="NAME", callback=_check_name, help="The author, for the history. [default: you]")
    @with_settings
    @wraps(command)
    def run(settings: Settings, by: str | None, **options: Any) -> None:
        with steering(settings, by) as steer:
            if receipt := command(steer=steer, **options):
                click.echo(printable(receipt.message))

    return run


def with_campaign_settings(command: Command) -> Command:
    """Give a command a flag for each setting that has no command of its own, and pass those `given`."""

    @wraps(command)
    def run(**options: Any) -> None:
        flags = {key: options.pop(key) for key in TYPED}
        texts = {key: "\n".join(flag) if "," in TYPED[key] else flag[-1] for key, flag in flags.items() if flag}
        command(given={key: from_text(key, text) for key, text in texts.items()}, **options)

    for key, metavar in reversed(TYPED.items()):
        about = Campaign.model_fields[key].description or ""
        if key == "arms":
            about += ' Quote "a, b" as in CSV.'
        kind = click.Choice([*_CHOICES[key], "none"], case_sensitive=False) if key in _CHOICES else None
        run = click.option(
            f"--{key.replace('_', '-')}",
            type=kind,
            metavar=None if kind else metavar,
            multiple=True,
            help=f"{about} [default: {as_text(DEFAULTS[key])}]",
        )(run)
    return run


def confirm(question: str) -> None:
    try:
        agreed = click.confirm(printable(question), err=True)
    except click.Abort:
        agreed = False
    if not agreed:
        raise ArmwiseError("nothing was changed; pass --yes to go ahead without being asked")
