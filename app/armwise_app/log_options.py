"""The options that say how to read a log, which `evaluate` and `campaign import` share."""

from collections.abc import Callable, Iterable
from datetime import timedelta
from functools import wraps
from pathlib import Path
from typing import Any

import click

from armwise.config.durations import parse_duration
from armwise_app.options import Command
from armwise_app.terminal import printable
from armwise_producer.logs.layout import USUAL_NAMES, Layout

_COLUMNS = {
    "arm": "The arm that was shown.",
    "reward": "Whether it was clicked.",
    "id": "The impression's id. Of rows with one id, the first counts.",
    "time": "When it was shown.",
    "delay": "The seconds until its click, or the unit that ends the name, as in delay_ms.",
    "click-time": "When it was clicked, in the log or in the table of clicks.",
    "click-id": "The impression's id in the table of clicks, if named differently.",
    "position": "The slot that it filled, counting from 1.",
    "conversions": "How many conversions it earned.",
    "revenue": "The value of its conversions.",
}


def with_layout(**more_columns: str) -> Callable[[Command], Command]:
    """Give a command an option for each column of a log, and pass it the result as `layout`."""
    columns = dict(list(_COLUMNS.items())[:2]) | more_columns | _COLUMNS
    options = [
        *(
            click.option(f"--{role}", metavar="COLUMN", help=f"{text} [default: {USUAL_NAMES[role][0]}]")
            for role, text in columns.items()
        ),
        click.option(
            "--features",
            type=_features,
            metavar="NAMES",
            help="The columns that hold context features, as in device,country or device='Device type'.",
        ),
        click.option(
            "--clicks", type=click.Path(path_type=Path), metavar="FILE", help="A table of clicks, joined by id."
        ),
        click.option(
            "--window", type=parse_duration, metavar="DURATION", help="Count no click that came later than this."
        ),
        click.option("--where", type=_condition, multiple=True, metavar="COLUMN=VALUE", help="Read only such rows."),
        click.option("--day-first/--month-first", default=None, help="How to read a date like 01/02/2024."),
    ]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(
            clicks: Path | None,
            window: timedelta | None,
            where: list[tuple[str, str]],
            day_first: bool | None,
            features: dict[str, str] | None,
            **rest: Any,
        ) -> None:
            named = {role: name for role in columns if (name := rest.pop(role.replace("-", "_"))) is not None}
            command(layout=Layout(named, where, clicks, window, day_first, features or {}), **rest)

        for option in reversed(options):
            run = option(run)
        return run

    return decorate


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"Note: {printable(note)}", err=True)


def _features(text: str) -> dict[str, str]:
    """Each feature's column, which is its own name unless `=` gives another."""
    pairs = (item.partition("=") for item in text.split(",") if item.strip())
    return {name.strip(): (column or name).strip() for name, _, column in pairs}


def _condition(text: str) -> tuple[str, str]:
    column, equals, value = text.partition("=")
    if not equals or not column.strip():
        raise ValueError(f"{text!r} is no condition; write it like test_id=51436061")
    return column.strip(), value.strip()
