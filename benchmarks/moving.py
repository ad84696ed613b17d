"""How the default policy fares where rates move: python -m benchmarks.moving [--runs N] [--seed N]

It checks that a better ad wins, and that the figures in `status` are honest. Exits 1 if a target is missed.
"""

import argparse
import sys

import numpy as np

from armwise.policies.normal import chance_of_best
from armwise_app.terminal import print_table
from armwise_producer.scenario import Scenario
from armwise_producer.simulation.contenders import CONTENDERS
from armwise_producer.simulation.learner import START
from armwise_producer.simulation.play import play
from armwise_producer.simulation.scenario_world import ScenarioWorld

HOUR, DAY = 3600, 86_400
RATE, BETTER = 0.02, 1.15
WINS, HONEST = 0.95, 0.9  # the targets


def played(campaigns, days, daily_impressions, seed, refresh_s=HOUR, **movement):
    """The world, and what the default policy believes at its end."""
    scenario = Scenario(
        duration_s=days * DAY,
        impressions=days * daily_impressions,
        refresh_s=refresh_s,
        window_s=HOUR,
        delay={"lognormal": {"median_s": 180, "sigma": 1}},
        campaigns=[{"arms": arms} for arms in campaigns],
        **movement,
    )
    world = ScenarioWorld.of(scenario)
    return world, play(world, CONTENDERS["delayed-thompson"], seed).beliefs


def last_arm_wins(beliefs, deadlines):
    """The share of campaigns whose last arm has most of the traffic in the six hours before the campaign's deadline."""
    evidence, rows = beliefs.evidence, beliefs.evidence.by_arm.impressions
    left = np.asarray(deadlines)[evidence.owner[rows.arm]] - (rows.start - START) / 1000
    shown = np.bincount(rows.arm, rows.counts * ((left > 0) & (left <= 6 * HOUR)), len(evidence.arms))
    return np.mean(shown[evidence.bounds[1:] - 1] > np.bincount(evidence.owner, shown) / 2)


def launch(daily_impressions, runs, seed):
    """A better ad starts at each hour of the third day in turn, under a swing of 40%. It has three days."""
    starts = [2 * DAY + run * 7 % 24 * HOUR for run in range(runs)]
    campaigns = [[{"ctr": RATE}, {"ctr": RATE * BETTER, "from_s": start}] for start in starts]
    _, beliefs = played(campaigns, 6, daily_impressions, seed, cycle={"swing": 0.4})
    return last_arm_wins(beliefs, np.add(starts, 3 * DAY))


def comeback(daily_impressions, runs, seed, before=0.5, others=()):
    """An ad at `before` times the leader's rate is written off on the first day. A week later it becomes the best."""
    rise = {"at_s": 8 * DAY, "factor": BETTER / before}
    arms = [*({"ctr": RATE * share} for share in (1, *others)), {"ctr": RATE * before, "shocks": [rise]}]
    _, beliefs = played([arms] * runs, 15, daily_impressions, seed, cycle={"swing": 0.4})
    return last_arm_wins(beliefs, [15 * DAY] * runs)


def moving_arms(kind, days, random):
    """Four ads from the start, and four that come later."""
    starts = [0] * 4 + random.uniform(0.05 * days * DAY, 0.8 * days * DAY, 4).tolist()
    arms = [{"ctr": RATE * random.lognormal(0, 0.25), "from_s": start} for start in starts]
    for arm in arms:
        if kind == "fatigue":
            arm["fatigue"] = {"loss": random.uniform(0.2, 0.6), "half_life_s": random.uniform(0.7, 2.8) * DAY}
        if kind == "wander":  # by 20% in a week
            times = range(0, days * DAY, DAY // 4)
            arm["shocks"] = [{"at_s": at, "factor": random.lognormal(0, 0.2 / 28**0.5)} for at in times]
    if kind == "breaks":
        best = max(arms[:4], key=lambda arm: arm["ctr"])
        best["shocks"] = [{"at_s": random.uniform(0.3, 0.9) * days * DAY, "factor": 0.3}]
    return arms


def honesty(kind, runs, seed, markets=8):
    """How often a 95% interval covers the present rate, and how often an arm at 95% or more of being best is so.

    Each market has its own length, cycle and shocks. The third figure is the number of such arms.
    """
    covered, right = [], []
    for market in range(markets):
        random, days, movement = np.random.default_rng([seed, market]), 3 + market % 5, {}
        if kind == "day-night":
            movement["cycle"] = {"swing": 0.4, "peak_s": random.uniform(0, DAY)}
        if kind == "shocks":
            factors = np.exp(np.diff(random.normal(0, 0.2, days), prepend=0))
            times = np.sort(random.uniform(0, days * DAY, days))
            movement["shocks"] = [{"at_s": at, "factor": factor} for at, factor in zip(times, factors, strict=True)]
        campaigns = [moving_arms(kind, days, random) for _ in range(runs // markets)]
        world, beliefs = played(campaigns, days, 50_000, seed, **movement)
        *_, last_step = world.steps()
        truth = world.worth(last_step)[:, 0]
        covered += ((beliefs.rate.low <= truth) & (truth <= beliefs.rate.high)).tolist()
        is_best = truth == np.maximum.reduceat(truth, world.bounds[:-1])[world.owner]
        right += is_best[chance_of_best(*beliefs.goal, world.bounds) >= 0.95].tolist()
    return np.mean(covered), np.mean(right) if right else np.nan, len(right)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=96)
    parser.add_argument("--seed", type=int, default=7)
    options = parser.parse_args()
    cases = {
        "Launched at any hour": launch,
        "Was at 0.7 of the leader": lambda *sizes: comeback(*sizes, before=0.7),
        "Was at 0.5 of the leader": comeback,
        "The same, among five ads": lambda *sizes: comeback(*sizes, others=(0.9, 0.8, 0.6)),
    }
    volumes = {100_000: options.runs, 1_000_000: options.runs // 2}
    wins = {name: [case(*size, options.seed) for size in volumes.items()] for name, case in cases.items()}
    header = [f"{volume:,} a day, {runs} runs" for volume, runs in volumes.items()]
    print_table(["The better ad", *header], [[name, *(f"{won:.0%}" for won in row)] for name, row in wins.items()])

    kinds = "day-night", "shocks", "fatigue", "wander", "breaks"
    found = {kind: honesty(kind, 2 * options.runs, options.seed) for kind in kinds}
    rows = [[kind, f"{covered:.0%}", f"{right:.0%} of {sure}"] for kind, (covered, right, sure) in found.items()]
    print_table(["Market", "Intervals that cover", "Arms at 95% that are the best"], rows)

    missed = [name for name, row in wins.items() if min(row) < WINS]
    if missed := missed + [kind for kind, figures in found.items() if min(figures[:2]) < HONEST]:
        sys.exit(f"Missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
