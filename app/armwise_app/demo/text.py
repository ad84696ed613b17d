"""The outcome as tables: for the terminal, for the report, and round by round as CSV."""

import csv
from collections.abc import Callable
from itertools import count, repeat
from pathlib import Path

import click
import numpy as np

from armwise.files.output import replacing
from armwise.files.spreadsheet import as_text
from armwise_app import formats
from armwise_app.demo.outcome import Outcome
from armwise_app.formats import counted
from armwise_app.terminal import print_table, printable

_MOST_PRINTED_ARMS = 25


def summary(outcome: Outcome) -> str:
    plan, best = outcome.plan, outcome.best
    late = f", clicks {counted(plan.delay, 'round')} late" if plan.delay else ""
    batched = f", clicks reported every {plan.click_batch:,} rounds" if plan.click_batch > 1 else ""
    size = f"{counted(plan.rounds, 'round')}, {counted(len(plan.matrix.arms), 'arm')}"
    setting = f"{size}{late}{batched}, seed {outcome.seed}."
    if not outcome.possible[best]:
        return f"{setting} None of these users would click any arm."
    return (
        f"{setting} The best arm in hindsight is {plan.matrix.arms[best]}: "
        f"shown every round, it would have earned {counted(int(outcome.possible[best]), 'click')}."
    )


def arm_table(
    outcome: Outcome, most: int, cell: Callable[[str, str], object]
) -> tuple[str, list[str], list[list[object]]]:
    """A title, a header, and a row for each arm or for the `most` best. `cell` joins clicks and times chosen."""
    arms, rounds = outcome.plan.matrix.arms, outcome.plan.rounds
    shown = np.argsort(-outcome.possible, kind="stable")[:most].tolist() if len(arms) > most else range(len(arms))
    rows = [
        [
            arms[arm],
            formats.raw_rate(int(outcome.possible[arm]), rounds),
            *(cell(f"{run.clicks[arm]:,}", f"{run.impressions[arm]:,}") for run in outcome.runs),
        ]
        for arm in shown
    ]
    which = f"the best {most:,} of {len(arms):,} arms" if len(arms) > most else "each arm"
    return f"Clicks / times chosen, for {which}", ["Arm", "True rate", *(run.policy for run in outcome.runs)], rows


def print_outcome(outcome: Outcome) -> None:
    arms = outcome.plan.matrix.arms
    click.echo(printable(summary(outcome)) + "\n")
    totals = [
        (
            run.policy,
            arms[run.impressions.argmax()],
            run.total,
            formats.raw_rate(run.total, outcome.plan.rounds),
            outcome.lift(run),
        )
        for run in outcome.runs
    ]
    print_table(["Policy", "Chosen most", "Clicks", "Rate", "Over uniform"], totals, text_columns=2)
    width = len(f"{max(run.impressions.max() for run in outcome.runs):,}")
    title, header, rows = arm_table(outcome, _MOST_PRINTED_ARMS, lambda clicks, shown: f"{clicks} / {shown:>{width}}")
    click.echo(f"\n{title}:\n")
    print_table(header, rows)
    click.echo()


def write_rounds(outcome: Outcome, path: Path) -> None:
    names = np.array([as_text(arm) for arm in outcome.plan.matrix.arms], object)
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["policy", "round", "arm", "click"])
        for run in outcome.runs:
            writer.writerows(zip(repeat(run.policy), count(1), names[run.chosen], run.clicked.astype(int).tolist()))
