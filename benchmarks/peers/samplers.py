"""Other libraries' Beta samplers, logging nothing. `benchmarks.decisions` runs this in their own environment.

Takes the batch size, reads a JSON list of each arm's [impressions, clicks], and prints decisions per CPU-second.
"""

import json
import sys
import time

import numpy as np
from bayesianbandits import Arm, ContextualAgent, DirichletClassifier, ThompsonSampling
from mabwiser.mab import MAB, LearningPolicy
from river import bandit, proba


def rate(call, decisions=1):
    call()
    calls, started = 0, time.process_time()
    while (spent := time.process_time() - started) < 0.5:
        for _ in range(more := calls // 4 + 1):
            call()
        calls += more
    return calls * decisions / spent


def chance_of_click(samples):
    return samples[..., 1]


def main():
    counts = json.load(sys.stdin)
    arms = [f"Ad {number}" for number in range(len(counts))]
    rewards = {arm: [1] * clicks + [0] * (shown - clicks) for arm, (shown, clicks) in zip(arms, counts, strict=True)}

    mab = MAB(arms, LearningPolicy.ThompsonSampling())
    mab.fit(np.repeat(arms, [shown for shown, _ in counts]), np.concatenate(list(rewards.values())))
    river = bandit.ThompsonSampling(reward_obj=proba.Beta())
    for arm in arms:
        for reward in rewards[arm]:
            river.update(arm, reward)
    one = {"MABWiser": rate(mab.predict), "River": rate(lambda: river.pull(arms))}

    batch = np.ones((int(sys.argv[1]), 1), np.int64)
    many = {"MABWiser": rate(lambda: mab.predict(batch), len(batch))}
    # A Dirichlet distribution over two classes is a Beta.
    learners = [Arm(arm, reward_function=chance_of_click, learner=DirichletClassifier({0: 1, 1: 1})) for arm in arms]
    agent = ContextualAgent(learners, ThompsonSampling())
    for arm in arms:
        agent.select_for_update(arm).update(np.ones((len(rewards[arm]), 1), np.int64), np.array(rewards[arm]))
    some = batch[:1000]  # its rate is the same at any size, and a whole batch would take seconds
    many["bayesianbandits"] = rate(lambda: agent.pull(some), len(some))
    json.dump({"one": one, "many": many}, sys.stdout)


if __name__ == "__main__":
    main()
