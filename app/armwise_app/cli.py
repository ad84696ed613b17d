"""The `armwise` command. It imports a subcommand only to run it, which keeps `--help` instant."""

import os
import sys

import click

from armwise.errors import ArmwiseError
from armwise_app.commands import load_command

COMMANDS = {
    "demo": "Run the whole loop in one process, with no servers.",
    "replay": "Play the ad server against a dataset, through Kafka and Redis.",
    "consume": "Count the events in Kafka into Redis.",
    "status": "Show what has been learned.",
    "campaign": "Create, list and steer campaigns.",
    "report": "Show what a campaign delivered, by day or hour.",
    "retract": "Take back the impressions, clicks or conversions in a file of ids.",
    "serve": "Serve decisions, the dashboard and metrics over HTTP.",
    "compare": "Simulate policies side by side.",
    "evaluate": "Estimate what a policy would have earned on logged traffic.",
    "export": "Write a campaign's decisions and their clicks to a file.",
    "bridge": "Feed a platform's own topics into the events topic.",
    "audit": "Recount the log and check Redis against it.",
    "rejected": "List rejected events, and send corrected ones back.",
    "accept-loss": "Carry on past events that Kafka no longer has.",
}


class LazyGroup(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Flags belong to the commands, so hand on any that come first, as in `armwise --namespace ads status`."""
        at = 0
        while at < len(args) and args[at].startswith("--") and args[at] not in ("--help", "--version"):
            at += 1 if "=" in args[at] else 2
        return super().parse_args(ctx, args[at:] + args[:at])

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        name = cmd_name.replace("-", "_")
        return load_command(name, name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="armwise")
def armwise() -> None:
    """Learn which ad to show from a stream of impressions and late clicks."""


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our matrices are small, and its idle threads spin
    try:
        armwise()
    except ArmwiseError as error:
        sys.exit(f"armwise: {error}")
    except OSError as error:
        sys.exit(f"armwise: {error.filename}: {error.strerror}" if error.filename else f"armwise: {error}")
