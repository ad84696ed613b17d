"""The full fault run: `make faults`."""

import sys

import click

from tests.faults.rig import READERS, Rig, replicated_servers
from tests.faults.run import plan, run


@click.command()
@click.option("--seed", default=1, show_default=True, help="Draws the traffic, the faults' order and their targets.")
@click.option("--events", default=10_000_000, show_default=True, help="The fewest events to send.")
@click.option("--faults", default=100, show_default=True)
@click.option("--reader", type=click.Choice(READERS), help="Use this one alone. Otherwise each consumer draws one.")
def main(seed, events, faults, reader):
    """Put events through faults on three brokers and a replicated Redis, and check every count."""
    with replicated_servers() as servers, Rig(*servers, "faults", seed, [reader] if reader else READERS) as rig:
        wrong = 0
        for line in run(rig, plan(faults, seed), events):
            click.echo(line)
            wrong += 1
    if wrong:
        sys.exit(f"The fault run failed, with seed {seed}.")
    click.echo(f"After {faults} faults every count is exact, revenue to the millionth, and the audit is clean.")


main()
