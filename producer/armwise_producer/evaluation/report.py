"""Evaluates policies by name, and says whether the log can tell them apart."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from armwise.config.validation import did_you_mean
from armwise.errors import ArmwiseError
from armwise.learning.beliefs import Beliefs
from armwise.schema.campaign import POLICIES, PolicyName
from armwise_producer.evaluation.campaign import judge_campaign
from armwise_producer.evaluation.estimate import PolicyEstimate
from armwise_producer.evaluation.rejection import replay
from armwise_producer.evaluation.rewards import Reward
from armwise_producer.evaluation.weighting import Weighting
from armwise_producer.logs.decisions import DecisionLog

LEARNERS: dict[str, PolicyName] = {policy: policy for policy in POLICIES if policy != "uniform"}
ARM, CAMPAIGN = "arm:", "campaign:"
CLICKS = Reward()

_HITS_TO_RANK = 200  # with this many clicks or conversions, a rate is known to within 14%


@dataclass(frozen=True)
class Evaluation:
    rows: int
    clicks: int
    reward: str  # what the estimates are of, for an impression
    earned: float  # by the log's rows in all
    policies: dict[str, PolicyEstimate]
    best: str | None  # the policy that is clearly ahead of all the others
    verdict: str


def evaluate(
    log: DecisionLog,
    names: Sequence[str] = (),
    *,
    campaigns: Mapping[str, Beliefs] = {},
    reward: Reward = CLICKS,
    clip: float | None = None,
    seed: int = 0,
) -> Evaluation:
    """With no `names`, evaluates `uniform` and each arm. `campaigns` has the beliefs of each `campaign:NAME`."""
    if clip is not None:
        log = replace(log, propensity=np.maximum(log.propensity, 1 / clip))
    rewards = reward.of(log)
    weighting = Weighting(log, rewards)
    numbers = {arm: number for number, arm in enumerate(log.arms)}

    def estimator(name: str) -> Callable[[], PolicyEstimate]:
        if name in LEARNERS:
            return lambda: replay(log, LEARNERS[name], reward, seed)
        if name == "uniform":
            return lambda: weighting.estimate(weighting.uniform())
        if name in campaigns:
            return lambda: judge_campaign(log, campaigns[name], reward)
        if (arm := name.removeprefix(ARM)) not in numbers:
            hint = did_you_mean(arm, [*log.arms, *POLICIES]) or f"use {', '.join(POLICIES)}, arm:NAME or campaign:NAME"
            raise ArmwiseError(f"--policy {name[:60]!r} is neither a policy nor an arm that the log shows; {hint}")
        return lambda: weighting.estimate(weighting.always(numbers[arm]))

    every = ["uniform", *(ARM + arm for arm in sorted(log.arms, key=lambda arm: (len(arm) * arm.isdigit(), arm)))]
    estimators = {name: estimator(name) for name in names or every}  # so that a misspelt name costs no replay
    policies = {name: estimate() for name, estimate in estimators.items()}
    verdict = _verdict(policies, int(np.count_nonzero(rewards)), reward, len(log.arms))
    return Evaluation(len(log), int(log.click.sum()), reward.name, float(rewards.sum()), policies, *verdict)


def _verdict(policies: Mapping[str, PolicyEstimate], hits: int, reward: Reward, arms: int) -> tuple[str | None, str]:
    """Policies are told apart only by intervals that are widened for the number of arms there were to pick from."""
    miss = 0.05 / max(len(policies) - 1, arms)
    intervals = {name: estimate.interval(miss) or (0.0, np.inf) for name, estimate in policies.items()}
    leader = max(intervals, key=lambda name: intervals[name][0])
    behind = sum(high < intervals[leader][0] for _, high in intervals.values())
    if behind and behind == len(policies) - 1:
        return leader, f"{leader!r} is clearly ahead."
    if behind:
        return None, (
            f"{leader!r} is clearly ahead of {behind:,} of the other {len(policies) - 1:,}. "
            "The log is too small to rank it against the rest."
        )
    hit = "click" if reward.goal == "clicks" else "converted impression"
    size = f"{hits:,} {hit}{'s' * (hits != 1)} over {arms:,} arm{'s' * (arms != 1)}"
    if len(policies) == 1 and hits >= _HITS_TO_RANK:
        return None, "Name more policies to compare this one with."
    if any({"rare arms", "weights off", "arms missing"}.intersection(policy.doubts) for policy in policies.values()):
        return None, f"This log is too small to rank policies, or lacks the coverage: it has {size}, shown unevenly."
    return None, f"This log is too small to rank policies: with {size}, the differences could be chance."
