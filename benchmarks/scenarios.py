"""The table in docs/compare.md: python -m benchmarks.scenarios [--runs N] [--seed S] [NAME ...]"""

import argparse

from armwise_app.compare.worlds import usual_policies
from armwise_producer.scenario import SHIPPED, read_scenario
from armwise_producer.simulation.comparison import best_baseline, gain
from armwise_producer.simulation.contenders import CONTENDERS
from armwise_producer.simulation.play import play
from armwise_producer.simulation.scenario_world import ScenarioWorld


def row(name: str, runs: int, seed: int) -> str:
    world = ScenarioWorld.of(read_scenario(SHIPPED[name]), runs)
    policies = [policy for policy in usual_policies(world) if policy != "no-features"]
    regrets = {policy: play(world, CONTENDERS[policy], seed).regret for policy in policies}
    ours, best = regrets["delayed-thompson"], best_baseline(regrets)
    ratio, error = gain(regrets[best], ours)
    return f"| `{name}` | {ours.mean():,.0f} | `{best}` | {regrets[best].mean():,.0f} | {ratio:.2f} ± {error:.2f} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SHIPPED))
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for name in options.names:
        print(row(name, options.runs, options.seed), flush=True)
