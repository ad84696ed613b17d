"""Options that several commands share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from armwise.config.settings import Settings

Command = Callable[..., None]

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def with_metrics_address(command: Command) -> Command:
    """Give a command `metrics_port` and `metrics_host`."""
    port = click.option("--metrics-port", type=click.IntRange(1, 65535), help="Serve Prometheus metrics on this port.")
    host = click.option("--metrics-host", default="127.0.0.1", show_default=True, help="The address that serves them.")
    return port(host(command))


def with_settings(command: Command) -> Command:
    """Give a command a flag for every setting, and pass it the result as `settings`."""

    @wraps(command)
    def run(**options: Any) -> None:
        flags = {name: options.pop(name) for name in Settings.model_fields}
        command(settings=Settings.load(**flags), **options)

    for name, field in reversed(Settings.model_fields.items()):
        flag = f"--{name.replace('_', '-')}"
        run = click.option(flag, help=f"{field.description} [env: {Settings.variable(name)}]")(run)
    return run
