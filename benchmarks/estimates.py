"""How right the figures in `status` are: python -m benchmarks.estimates"""

import numpy as np

from armwise.learning.beliefs import learn
from armwise.policies.normal import chance_of_best
from armwise_app.terminal import print_table
from armwise_producer.scenario import Scenario
from armwise_producer.simulation.contenders import CONTENDERS
from armwise_producer.simulation.play import play
from armwise_producer.simulation.scenario_world import ScenarioWorld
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


def claimed_and_found(arms, campaigns, impressions):
    """The chance best of each campaign's favourite after a day, and how often it is the best."""
    rates = np.random.default_rng(0).lognormal(np.log(0.015), 0.3, (campaigns, arms))
    scenario = Scenario(
        duration_s=86_400,
        impressions=impressions,
        refresh_s=1800,
        window_s=43_200,
        delay={"lognormal": {"median_s": 3600, "sigma": 1}},
        campaigns=[{"arms": [{"ctr": rate} for rate in own]} for own in rates.tolist()],
    )
    world = ScenarioWorld.of(scenario)
    beliefs = play(world, CONTENDERS["delayed-thompson"], 0).beliefs
    chances = chance_of_best(*beliefs.goal, world.bounds).reshape(rates.shape)
    right = rates[np.arange(len(rates)), chances.argmax(axis=1)] == rates.max(axis=1)
    return f"{len(rates):,}", f"{chances.max(axis=1).mean():.0%}", f"{right.mean():.0%}"


def main() -> None:
    rows = []
    for name, delay in DELAYS.items():
        errors = ([rate_error(delay, traffic, run) for run in range(RUNS)] for traffic in TRAFFIC.values())
        rows.append([name, *(f"{np.mean(some):.1%} ({max(some):.1%})" for some in errors)])
    print_table(["Delay", *TRAFFIC], rows)

    sizes = (2, 400, 50_000), (20, 100, 400_000), (100, 40, 500_000)
    rows = [[str(size[0]), *claimed_and_found(*size)] for size in sizes]
    print_table(["Arms", "Campaigns", "Favourite's chance best", "Is the best"], rows)


if __name__ == "__main__":
    main()
