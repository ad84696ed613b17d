"""How right the figures in `status` are: python -m benchmarks.estimates"""

import numpy as np

from armwise.learning.beliefs import learn
from armwise.policies.normal import chance_of_best
from armwise_app.terminal import print_table
from armwise_producer.simulation.contenders import CONTENDERS
from armwise_producer.simulation.play import play
from armwise_producer.simulation.scenario_world import ScenarioWorld
from benchmarks.regret import SHARED
from benchmarks.regret_fresh import fresh_scenarios
from tests.learning.traffic import HOUR, MINUTE, NOW, clicked, evenly, evidence, means, stored

SIZE, RATE, RUNS = 40_000, 0.15, 30
DELAYS = {  # in units of the typical delay
    "Lognormal, sigma 1": lambda random: random.lognormal(0, 1, SIZE),
    "Lognormal, sigma 0.1": lambda random: random.lognormal(0, 0.1, SIZE),
    "Uniform, ± 10%": lambda random: random.uniform(0.9, 1.1, SIZE),
    "Fixed": lambda random: np.ones(SIZE),
    "Fixed, plus an exponential 5%": lambda random: 1 + random.exponential(0.05, SIZE),
}
TRAFFIC = {  # the new arm's ages, in the same units, give or take a constant
    "Steady": lambda random: random.uniform(0, 2, SIZE),
    "One burst": lambda random: random.uniform(0, 0.02, SIZE),
    "Three bursts": lambda random: 0.4 * random.integers(3, size=SIZE) + random.uniform(0, 0.02, SIZE),
    "A burst that tails off": lambda random: -random.exponential(0.05, SIZE),
}


def rate_error(delay, traffic, run):
    """The new arm's, at the moment when half of its clicks have come."""
    random, rate = np.random.default_rng(run), RATE * (1, 0.5, 2)[run % 3]
    unit = random.uniform(MINUTE, HOUR)
    delays, ages = delay(random) * unit, np.sort(traffic(random)) * unit
    ages += np.median(delays - ages)
    old = clicked(evenly(SIZE, 20 * unit), RATE, delay(random) * unit)
    new = clicked(NOW - ages[ages >= 0].astype(np.int64), rate, delays[ages >= 0])
    return abs(means(learn(evidence(stored({"old": old, "new": new}))))[1] / rate - 1)


def claimed_and_found(scenario):
    """The chance best of each campaign's favourite at the end, and how often it is the best."""
    world = ScenarioWorld.of(scenario, 4)
    beliefs = play(world, CONTENDERS["delayed-thompson"], 0).beliefs
    shape = len(world.bounds) - 1, -1
    chances, rates = (
        chance_of_best(*beliefs.goal, world.bounds).reshape(shape),
        world.rates.reshape(shape),
    )
    right = rates[np.arange(len(rates)), chances.argmax(axis=1)] == rates.max(axis=1)
    return f"{len(rates):,}", f"{chances.max(axis=1).mean():.0%}", f"{right.mean():.0%}"


def main() -> None:
    rows = []
    for name, delay in DELAYS.items():
        errors = ([rate_error(delay, traffic, run) for run in range(RUNS)] for traffic in TRAFFIC.values())
        rows.append([name, *(f"{np.mean(some):.1%} ({max(some):.1%})" for some in errors)])
    print_table(["Delay", *TRAFFIC], rows)

    scenarios = fresh_scenarios(SHARED / "data/upworthy_arms.csv")
    rows = [[name, *claimed_and_found(scenarios[name])] for name in ("two-arms", "twenty-arms", "hundred-arms")]
    print_table(["Scenario", "Campaigns", "Favourite's chance best", "Is the best"], rows)


if __name__ == "__main__":
    main()
