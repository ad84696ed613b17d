"""Options that several commands share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from armwise.config.settings import Settings

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for every setting, and pass it the result as `settings`."""

    @wraps(command)
    def run(**options: Any) -> None:
        flags = {name: options.pop(name) for name in Settings.model_fields}
        command(settings=Settings.load(**flags), **options)

    for name, field in reversed(Settings.model_fields.items()):
        flag = f"--{name.replace('_', '-')}"
        run = click.option(flag, help=f"{field.description} [env: ARMWISE_{name.upper()}]")(run)
    return run
