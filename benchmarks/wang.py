"""The two cases of Wang et al. 2022, "Adaptive Experimentation with Delayed Binary Feedback": python -m benchmarks.wang

Three arms share 10,000 rounds, in batches of 500. Delays are exponential, and the best arm's are the longest. The
published regrets are read from plots. Exits 1 if ours is higher.
"""

import math
import sys

from armwise_app.terminal import print_table
from armwise_producer.scenario import Scenario
from armwise_producer.simulation.comparison import Estimate
from armwise_producer.simulation.contenders import CONTENDERS
from armwise_producer.simulation.play import play
from armwise_producer.simulation.scenario_world import ScenarioWorld

RUNS, ROUNDS, BATCH = 400, 10_000, 500
MEAN_DELAYS = 1000, 750, 500
PUBLISHED = {(0.5, 0.4, 0.3): 147, (0.1, 0.05, 0.03): 51}  # the least regret, for each set of rates


def regret(rates):
    shortest = min(MEAN_DELAYS)
    shares = [0.0001, 0.001, *(percent / 100 for percent in range(1, 100)), 0.999]
    quantiles = [[0, 0.01], *([share, -shortest * math.log1p(-share)] for share in shares), [1, 9 * shortest]]
    arms = [{"ctr": rate, "delay_scale": delay / shortest} for rate, delay in zip(rates, MEAN_DELAYS, strict=True)]
    times = {"duration_s": ROUNDS, "refresh_s": BATCH, "window_s": ROUNDS}
    scenario = Scenario(impressions=ROUNDS, delay={"quantiles": quantiles}, campaigns=[{"arms": arms}], **times)
    return Estimate.of(play(ScenarioWorld.of(scenario, RUNS), CONTENDERS["delayed-thompson"], 100).regret)


if __name__ == "__main__":
    ours = {rates: regret(rates) for rates in PUBLISHED}
    rows = [[str(rates), "{:.0f} ± {:.0f}".format(*ours[rates]), best] for rates, best in PUBLISHED.items()]
    print_table(["Rates", "delayed-thompson", "Their best"], rows)
    sys.exit(any(ours[rates].mean > best for rates, best in PUBLISHED.items()))
