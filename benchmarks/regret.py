"""The gain of delayed-thompson on the scenarios in ../shared: python -m benchmarks.regret [--seeds N] [--fresh]

With --fresh, the campaigns and delays are ones that no default was tuned to. Exits 1 if a target is missed.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import numpy as np

from armwise.arrays import Floats
from armwise_app.terminal import print_table
from armwise_producer.scenario import Scenario, read_scenario
from armwise_producer.simulation.comparison import best_baseline, gain
from armwise_producer.simulation.contenders import BASELINES, CONTENDERS
from armwise_producer.simulation.play import play
from armwise_producer.simulation.scenario_world import ScenarioWorld
from benchmarks.regret_fresh import fresh_scenarios

SHARED = Path(__file__).resolve().parents[2] / "shared"
OURS = "delayed-thompson"


def regrets(scenario: Scenario, seeds: int) -> tuple[dict[str, Floats], float]:
    """Each policy's regret by seed and campaign, and the most CPU seconds that one seed of one policy took."""
    world, found, slowest = ScenarioWorld.of(scenario), {}, 0.0
    for name in (OURS, *BASELINES):
        if name == "thompson-per-batch" and not (scenario.click_batch_s or scenario.click_outage_s):
            found[name] = found["thompson"]  # the same policy, where clicks are reported at once
            continue
        started = time.process_time()
        found[name] = np.array([play(world, CONTENDERS[name], seed).regret for seed in range(100, 100 + seeds)])
        slowest = max(slowest, (time.process_time() - started) / seeds)
    return found, slowest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--fresh", action="store_true")
    options = parser.parse_args()
    known = json.loads((SHARED / "scenario-baselines.json").read_text())
    if options.fresh:
        scenarios = fresh_scenarios(SHARED / "data/upworthy_arms.csv")
    else:
        scenarios = {name: read_scenario(SHARED / f"scenarios/{name}.json") for name in known}

    rows, ordinary, missed = [], [], []
    for name, scenario in scenarios.items():
        found, seconds = regrets(scenario, options.seeds)
        baseline = found[best_baseline(found)]
        ratio, error = gain(baseline.ravel(), found[OURS].ravel())
        tail = np.quantile(found[OURS], 0.95) / np.quantile(baseline, 0.95)
        trap = name.startswith("trap-")
        ordinary += [] if trap else [ratio]
        missed += [f"{name}: gain"] * (ratio < (1 if trap else 1.25)) + [f"{name}: tail"] * bool(tail > 1.2)
        means = [f"{regret.mean():,.0f}" for regret in found.values()]
        row = [name, *means, f"{ratio:.2f} ± {error:.2f}", f"{tail:.2f}", f"{seconds:.1f}"]
        if not options.fresh:
            offs = [found[policy].mean() / known[name][policy]["mean"] - 1 for policy in BASELINES if policy != "ucb"]
            row.append(" ".join(f"{off:+.0%}" for off in offs))
        rows.append(row)
        print(name, file=sys.stderr)

    header = ["Scenario", OURS, *BASELINES, "Gain", "p95 ratio", "CPU s", "Against the separate simulator"]
    print_table(header[: len(rows[0])], rows)
    mean = np.exp(np.log(ordinary).mean())
    print(f"Geometric mean gain, traps left out: {mean:.2f}")
    if missed := missed + ["the geometric mean"] * bool(mean < 1.9 and not options.fresh):
        sys.exit(f"Missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
