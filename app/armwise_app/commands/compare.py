import secrets
from pathlib import Path

import click

from armwise.errors import ArmwiseError
from armwise_app.compare import table
from armwise_app.compare.report import report
from armwise_app.compare.worlds import matrix_world, scenario_path, scenario_world, usual_policies
from armwise_app.options import json_option
from armwise_app.playing import OUTPUT, check_outputs, dataset_title, playing_options, write_report
from armwise_app.terminal import print_json, print_table
from armwise_producer.scenario import SHIPPED
from armwise_producer.simulation.comparison import at_other_delays, scores
from armwise_producer.simulation.contenders import CONTENDERS
from armwise_producer.simulation.play import play
from armwise_producer.simulation.world import World


@click.command(epilog=f"Scenarios that come with armwise: {', '.join(SHIPPED)}.")
@click.option(
    "--policy",
    "policies",
    type=click.Choice(list(CONTENDERS)),
    multiple=True,
    help="A policy to run; may be repeated.  [default: delayed-thompson, and the baselines that suit DATASET]",
)
@playing_options
@click.option(
    "--runs",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many times to play each campaign.  [default: up to 100 campaigns in all]",
)
@click.option(
    "--report", "html", type=OUTPUT, default="armwise-compare.html", show_default=True, help="The HTML report."
)
@click.option("--print", "only_print", is_flag=True, help="Print the scenario, to save and edit, and stop.")
@json_option
def compare(
    dataset: Path | None,
    policies: tuple[str, ...],
    rounds: int | None,
    delay: int,
    click_batch: int,
    seed: int | None,
    runs: int | None,
    html: Path,
    only_print: bool,
    as_json: bool,
) -> None:
    """Simulate policies side by side, with no servers, and write a report.

    DATASET is a scenario, by its name or as a YAML, JSON or TOML file; or else a reward matrix, as for `armwise demo`.
    --rounds, --delay and --click-batch are for a matrix.
    """
    scenario = scenario_path(dataset)
    if only_print:
        if scenario is None:
            raise ArmwiseError(f"--print needs a scenario, such as one of these: {', '.join(SHIPPED)}")
        click.echo(scenario.read_bytes(), nl=False)
        return
    if scenario and (rounds, delay, click_batch) != (None, 0, 1):
        raise ArmwiseError(
            "--rounds, --delay and --click-batch are for a reward matrix; "
            "in a scenario, set impressions, delay and click_batch_s"
        )
    check_outputs(dataset, {"--report": html})
    world: World = (
        scenario_world(scenario, runs) if scenario else matrix_world(dataset, rounds, delay, click_batch, runs)
    )
    seed = secrets.randbelow(10**6) if seed is None else seed
    results = {name: play(world, CONTENDERS[name], seed) for name in dict.fromkeys(policies or usual_policies(world))}

    about = f"Simulated campaigns: {world.campaigns:,}. Seed: {seed}."
    if as_json:
        by_policy = table.as_objects(scores(results))
        print_json({"policies": by_policy, "unit": world.unit, "campaigns": world.campaigns, "seed": seed})
    else:
        print_table(table.header(world), table.rows(world, scores(results)))
        click.echo("\n" + click.wrap_text(f"{table.key(world)} {about}", 100))
    slowed = {name: at_other_delays(world, CONTENDERS[name], seed) for name in results}
    write_report(html, report(dataset_title(dataset), about, world, results, slowed))
