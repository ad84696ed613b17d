"""The results as tables: for the terminal, for the report, and round by round as CSV."""

import csv
from collections.abc import Callable
from itertools import count, repeat
from pathlib import Path

import click
import numpy as np

from armwise.files.output import replacing
from armwise.files.spreadsheet import as_text
from armwise_app import formats
from armwise_app.demo.results import Results
from armwise_app.formats import counted
from armwise_app.terminal import print_table, printable

_MOST_PRINTED_ARMS = 25


def summary(results: Results) -> str:
    plan, best = results.plan, results.best
    late = f", clicks {counted(plan.delay, 'round')} late" if plan.delay else ""
    batched = f", clicks reported every {plan.click_batch:,} rounds" if plan.click_batch > 1 else ""
    size = f"{counted(plan.rounds, 'round')}, {counted(len(plan.matrix.arms), 'arm')}"
    setting = f"{size}{late}{batched}, seed {results.seed}."
    if not results.possible[best]:
        return f"{setting} None of these users would click any arm."
    return (
        f"{setting} The best arm in hindsight is {plan.matrix.arms[best]}: "
        f"shown every round, it would have earned {counted(int(results.possible[best]), 'click')}."
    )


def arm_table(
    results: Results, most: int, cell: Callable[[str, str], object]
) -> tuple[str, list[str], list[list[object]]]:
    """A title, a header, and a row for each arm or for the `most` best. `cell` joins clicks and times chosen."""
    arms, rounds = results.plan.matrix.arms, results.plan.rounds
    shown = np.argsort(-results.possible, kind="stable")[:most].tolist() if len(arms) > most else range(len(arms))
    rows = [
        [
            arms[arm],
            formats.raw_rate(int(results.possible[arm]), rounds),
            *(cell(f"{run.clicks[arm]:,}", f"{run.impressions[arm]:,}") for run in results.runs),
        ]
        for arm in shown
    ]
    which = f"the best {most:,} of {len(arms):,} arms" if len(arms) > most else "each arm"
    return f"Clicks / times chosen, for {which}", ["Arm", "True rate", *(run.policy for run in results.runs)], rows


def print_results(results: Results) -> None:
    arms = results.plan.matrix.arms
    click.echo(printable(summary(results)) + "\n")
    totals = [
        (
            run.policy,
            arms[run.impressions.argmax()],
            run.total,
            formats.raw_rate(run.total, results.plan.rounds),
            results.lift(run),
        )
        for run in results.runs
    ]
    print_table(["Policy", "Chosen most", "Clicks", "Rate", "Over uniform"], totals, text_columns=2)
    width = len(f"{max(run.impressions.max() for run in results.runs):,}")
    title, header, rows = arm_table(results, _MOST_PRINTED_ARMS, lambda clicks, shown: f"{clicks} / {shown:>{width}}")
    click.echo(f"\n{title}:\n")
    print_table(header, rows)
    click.echo()


def write_rounds(results: Results, path: Path) -> None:
    names = np.array([as_text(arm) for arm in results.plan.matrix.arms], object)
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["policy", "round", "arm", "click"])
        for run in results.runs:
            writer.writerows(zip(repeat(run.policy), count(1), names[run.chosen], run.clicked.astype(int).tolist()))
