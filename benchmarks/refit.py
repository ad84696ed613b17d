"""The CPU time of fitting a week-old campaign of ten arms, alone and in a batch: python -m benchmarks.refit"""

import time
import timeit

import numpy as np

from armwise.learning.beliefs import learn
from armwise_app.terminal import print_table
from benchmarks.moving import HOUR, RATE, played

FEATURES = {"device": 3, "country": 20, "placement": 8}
BATCH = 20


def milliseconds(campaigns, sizes):
    """For each campaign, from its evidence to its scores. It has had 30,000 impressions a day."""
    random = np.random.default_rng(0)
    features = {
        name: {f"v{i}": {"share": 1 / (i + 1), "factor": random.lognormal(0, 0.4)} for i in range(size)}
        for name, size in sizes.items()
    }
    arms = [[{"ctr": RATE * factor} for factor in random.lognormal(0, 0.25, 10)] for _ in range(campaigns)]
    evidence = played(arms, 7, 30_000, 0, refresh_s=4 * HOUR, features=features)[1].evidence
    return 1000 * min(timeit.repeat(lambda: learn(evidence).scores, timer=time.process_time, number=1)) / campaigns


if __name__ == "__main__":
    cases = {"None": {}, "Three, with 480 combinations": FEATURES}
    rows = [[name, *(f"{milliseconds(n, sizes):.2f} ms" for n in (1, BATCH))] for name, sizes in cases.items()]
    print_table(["Features", "Alone", f"Each of {BATCH}"], rows)
