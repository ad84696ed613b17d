"""Progress on standard error: one line that is redrawn on a terminal, and an occasional line in a log."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from armwise_producer.replay import Rounds

_REDRAW_SECONDS = 0.1
_LOG_SECONDS = 2  # until the first line; the gaps then grow to a minute


@contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    """Yields a function to call, as often as you like, with a line that says how far the work has got."""
    on_terminal = sys.stderr.isatty()
    started = time.monotonic()
    due: float = _REDRAW_SECONDS if on_terminal else _LOG_SECONDS

    def show(line: str) -> None:
        nonlocal due
        if (seconds := time.monotonic() - started) >= due:
            click.echo(f"\r{line}\x1b[K" if on_terminal else line, err=True, nl=not on_terminal)
            due = seconds + (_REDRAW_SECONDS if on_terminal else min(seconds, 60))

    try:
        yield show
    finally:
        if on_terminal:
            click.echo("\r\x1b[K", err=True, nl=False)


def with_progress(steps: Iterable["Rounds"], label: str, total: int | None) -> Iterator["Rounds"]:
    """Pass `steps` through, showing how far they have got."""
    started, of = time.monotonic(), f" of {total:,}" if total else ""
    rounds = clicks = 0
    with progress_line() as show:
        for step in steps:
            rounds += len(step.chosen)
            clicks += int(step.clicked.sum())
            rate = rounds / max(time.monotonic() - started, _REDRAW_SECONDS)
            show(f"{label}: {rounds:,}{of} rounds, {clicks:,} clicks, {rate:,.0f} rounds/s")
            yield step
