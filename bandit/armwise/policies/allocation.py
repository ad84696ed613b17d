"""Each arm's share of traffic: its policy's choice among the live arms, under the operator's pin, floor and holdout."""

from collections.abc import Callable

import numpy as np

from armwise.arrays import Bools, Floats, Ints
from armwise.learning.beliefs import Beliefs
from armwise.learning.evidence import Evidence
from armwise.policies import thompson, ucb, uniform
from armwise.policies.candidates import Candidates
from armwise.schema.campaign import PolicyName

CHANCES: dict[PolicyName, Callable[[Candidates], Floats]] = {
    "delayed-thompson": thompson.chances,
    "thompson": thompson.chances,
    "ucb": ucb.chances,
    "uniform": uniform.chances,
}
_ONE_BY_ONE = 200  # the most decisions of UCB's that are worth making in turn


def probabilities(beliefs: Beliefs) -> Floats:
    """For every arm of every campaign, the probability that the next decision chooses it, with all arms eligible."""
    return shares(beliefs, 1)


def shares(beliefs: Beliefs, decisions: int) -> Floats:
    """Each arm's expected share of the next `decisions` decisions in its campaign, all made from these beliefs."""
    evidence = beliefs.evidence
    policies = np.array([campaign.policy for campaign in evidence.campaigns])
    steering = np.array([(campaign.min_share, campaign.holdout) for campaign in evidence.campaigns])
    allowed = _allowed(evidence)
    result = np.zeros(len(allowed))
    for policy in {campaign.policy for campaign in evidence.campaigns}:
        (arms,) = (allowed & (policies == policy)[evidence.owner]).nonzero()
        if arms.size:
            candidates = Candidates.of(beliefs, arms)
            min_share, holdout = steering[evidence.owner[arms[candidates.bounds[:-1]]]].T
            result[arms] = stretch(policy, candidates, min_share, holdout, decisions)
    return result


def stretch(policy: PolicyName, arms: Candidates, min_share: Floats, holdout: Floats, decisions: int) -> Floats:
    """Each candidate's expected share of its campaign's next `decisions` decisions."""
    if policy != "ucb" or decisions <= 1:  # only UCB counts its pending choices
        return steered(CHANCES[policy](arms), arms.bounds, min_share, holdout)
    if decisions > _ONE_BY_ONE:
        spread = even_part(arms.sizes, min_share, holdout)
        even = (spread / arms.sizes).repeat(arms.sizes)
        arms = arms._replace(impressions=arms.impressions + even * decisions, rounds=arms.rounds + spread * decisions)
        return even + (1 - spread).repeat(arms.sizes) * ucb.long_run(arms, (1 - spread) * decisions)
    chosen = np.zeros(len(arms.alpha))
    for step in range(decisions):
        now = arms._replace(impressions=arms.impressions + chosen, rounds=arms.rounds + step)
        chosen += stretch(policy, now, min_share, holdout, 1)
    return chosen / decisions


def even_part(sizes: Ints, min_share: Floats, holdout: Floats) -> Floats:
    """The share that `steered` splits evenly in each campaign, where its policy gives everything to one arm."""
    return holdout + (1 - holdout) * np.minimum(min_share * sizes, 1)


def steered(chances: Floats, bounds: Ints, min_share: Floats, holdout: Floats) -> Floats:
    """A policy's chances under each campaign's floor and holdout.

    Arms below the floor are raised to it, and the others give way in proportion. The holdout is then split evenly.
    """
    sizes = bounds[1:] - bounds[:-1]
    if min_share.any():
        chances = _floored(chances, bounds[:-1], sizes, np.minimum(min_share, 1 / sizes).repeat(sizes))
    if holdout.any():
        chances = (1 - holdout).repeat(sizes) * chances + (holdout / sizes).repeat(sizes)
    return chances


def _floored(chances: Floats, firsts: Ints, sizes: Ints, floor: Floats) -> Floats:
    raised = np.zeros(len(chances), np.bool_)
    scaled = chances
    while (sunk := (scaled < floor) & ~raised).any():
        raised |= sunk
        left = 1 - np.add.reduceat(floor * raised, firsts)
        scaled = chances * (left / np.maximum(np.add.reduceat(chances * ~raised, firsts), 1e-300)).repeat(sizes)
    return np.where(raised, floor, scaled)


def _allowed(evidence: Evidence) -> Bools:
    """The arms that may be chosen: a campaign's pin if it has one, or else its live arms."""
    allowed = evidence.live.copy()
    for c, campaign in enumerate(evidence.campaigns):
        if campaign.pin is not None:
            arms = slice(*evidence.bounds[c : c + 2])
            allowed[arms] = [arm == campaign.pin for arm in evidence.arms[arms]]
    return allowed
