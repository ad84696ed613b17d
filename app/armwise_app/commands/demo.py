import secrets
from pathlib import Path

import click

from armwise.errors import ArmwiseError
from armwise.schema.campaign import POLICIES, PolicyName
from armwise_app.demo.context import run_context_demo
from armwise_app.demo.report import report
from armwise_app.demo.results import run_demo
from armwise_app.demo.text import print_results, write_rounds
from armwise_app.options import json_option
from armwise_app.playing import OUTPUT, check_outputs, dataset_title, load_matrix, playing_options, tell, write_report
from armwise_app.terminal import print_json
from armwise_producer.replay import Plan

_MOST_ROUNDS = 5_000_000  # every round of every policy stays in memory


@click.command()
@click.option(
    "--policy",
    "policies",
    type=click.Choice(POLICIES),
    multiple=True,
    default=("ucb", "thompson", "delayed-thompson", "uniform"),
    help="A policy to run; may be repeated.  [default: all]",
)
@playing_options
@click.option("--report", "html", type=OUTPUT, default="armwise-demo.html", show_default=True, help="The HTML report.")
@click.option("--csv", type=OUTPUT, help="Also write each round's arm and click to this file.")
@json_option
def demo(
    dataset: Path | None,
    policies: tuple[PolicyName, ...],
    rounds: int | None,
    delay: int,
    click_batch: int,
    seed: int | None,
    html: Path,
    csv: Path | None,
    as_json: bool,
) -> None:
    """Run the whole loop in one process, with no servers, and write a report.

    DATASET has a row for each user and a column for each ad, with 1 where that user would click that ad. Each policy
    plays it through the same producer, join and learning as `armwise replay`, on an in-memory Kafka and Redis.
    Without DATASET the users are generated, and a second part shows what a context feature earns.
    """
    check_outputs(dataset, {"--report": html, "--csv": csv})
    matrix = load_matrix(dataset, rounds)
    if (rounds := rounds or matrix.rows) > _MOST_ROUNDS:
        raise ArmwiseError(
            f"the demo plays at most {_MOST_ROUNDS:,} rounds, not {rounds:,}; lower --rounds, or use `armwise replay`"
        )
    tell(*matrix.notes)
    plans = [Plan(name, matrix, rounds, name, delay, click_batch) for name in dict.fromkeys(policies)]
    results = run_demo(plans, secrets.randbelow(10**6) if seed is None else seed)
    context = run_context_demo(results.seed) if dataset is None and "delayed-thompson" in policies else None

    if as_json:
        print_json({**results.status, "seed": results.seed})
    else:
        print_results(results)
        if context:
            click.echo(click.wrap_text(context.summary, 100) + "\n")
    write_report(html, report(results, context, dataset_title(dataset)))
    if csv:
        write_rounds(results, csv)
        tell(f"Rounds: {csv.resolve()}")
