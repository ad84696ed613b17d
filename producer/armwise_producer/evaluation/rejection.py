"""Estimates for a policy that learns, by replaying the log to it with rejection sampling.

After Li, Chu, Langford and Wang, "Unbiased offline evaluation of contextual-bandit-based news article recommendation
algorithms", 2011. A row is kept with probability (the policy's chance of its arm) x (the log's least propensity) / (its
own propensity), so the rows kept are distributed as the policy's own traffic would be. It learns from those alone.

A learner's luck compounds, which a binomial interval does not allow for. So several runs go side by side, as so
many campaigns. Half of them give the estimate, and the others, each on a resampled log, give its spread.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.special import stdtrit

from armwise.schema.campaign import PolicyName
from armwise_producer.evaluation.estimate import (
    Interval,
    PolicyEstimate,
    Weights,
    highest_reward,
    sampling_doubts,
    weighted_interval,
)
from armwise_producer.evaluation.rewards import Reward
from armwise_producer.evaluation.runs import Runs, as_seen_by
from armwise_producer.logs.decisions import DecisionLog

_SALT = 0x5EED_A11  # keeps these draws independent of those that simulated a log with the same seed
_GROWTH = 0.03  # the policy refreshes its beliefs whenever its traffic has grown by this much
_FEWEST_RUNS, _MOST_RUNS = 4, 20  # of each half
_WORK = 20_000_000  # rows x runs of each half; larger logs get fewer runs
_ROWS_PER_CHANCE = 30  # working out one arm's probability costs as much as replaying this many rows


def replay(log: DecisionLog, policy: PolicyName, reward: Reward, seed: int) -> PolicyEstimate:
    rng = np.random.default_rng([seed, _SALT])
    least = float(log.propensity.min())
    rows = np.flatnonzero(rng.random(len(log)) * log.propensity < least)  # as if every propensity had been `least`
    if log.time is not None:
        rows = rows[np.argsort(log.time[rows], kind="stable")]
    expected = least * len(log)
    cuts = list(_cuts(len(rows), expected))
    log, contexts = as_seen_by(policy, log)
    work = len(rows) + _ROWS_PER_CHANCE * min(len(cuts) * len(log.eligible.arms), len(rows) * len(log.arms))
    half = min(max(_WORK // work, _FEWEST_RUNS), _MOST_RUNS)

    rewards = reward.of(log)
    highest, runs = highest_reward(rewards), Runs(log, contexts, policy, reward, 2 * half)
    sums = np.zeros((2 * half, 3))  # for each run: the rows kept, and the sums of their scaled rewards and squares
    for start, end in pairwise(cuts):
        batch = rows[start:end]
        chances = runs.chances(batch, decisions=expected * len(batch) / len(rows))
        as_logged = rng.random(chances[:half].shape) < chances[:half]
        times_kept = np.concatenate([as_logged, rng.poisson(chances[half:])], dtype=np.int64)
        runs.show(batch, times_kept)
        sums += times_kept @ np.vander(rewards[batch] / highest, 3, increasing=True)

    kept, earned, squares = sums[:half].mean(axis=0).tolist()
    ips, snips = (highest * earned / expected, highest * earned / kept) if kept else (None, None)
    if doubts := sampling_doubts(Weights(kept, kept), expected):
        return PolicyEstimate(len(log), ips, snips, kept, doubts, None)
    spread = float(np.std(sums[half:, 1] / sums[half:, 0], ddof=1))

    def bounds(miss: float) -> Interval:
        low, high = weighted_interval(
            Weights(earned, squares), Weights(kept - earned, kept - 2 * earned + squares), 1, miss
        )
        margin = spread * float(stdtrit(half - 1, 1 - miss / 2))
        return highest * min(low, earned / kept - margin), highest * max(high, earned / kept + margin)

    return PolicyEstimate(len(log), ips, snips, kept, [], bounds, highest)


def _cuts(rows: int, expected: float) -> Iterator[int]:
    """Where the batches start and end. A run keeps about one row of each at first."""
    cut, least = 0, max(round(rows / expected), 1)
    while cut < rows:
        yield cut
        cut += max(int(cut * _GROWTH), least)
    yield rows
