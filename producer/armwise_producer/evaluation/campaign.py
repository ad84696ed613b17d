"""Judges a live campaign: what it would now choose for each of a log's requests."""

import numpy as np

from armwise.arrays import Ints
from armwise.learning.beliefs import Beliefs
from armwise.learning.evidence import Evidence
from armwise.policies.allocation import probabilities
from armwise.policies.requests import Requests
from armwise.schema.limits import MAX_FEATURES
from armwise_producer.evaluation.contexts import split_by
from armwise_producer.evaluation.estimate import PolicyEstimate
from armwise_producer.evaluation.rewards import Reward
from armwise_producer.evaluation.weighting import Weighting
from armwise_producer.logs.decisions import DecisionLog


def judge_campaign(log: DecisionLog, beliefs: Beliefs, reward: Reward) -> PolicyEstimate:
    """Where no arms were ruled out, the campaign may also choose ones that the log lacks."""
    evidence = beliefs.evidence
    log, original, contexts = split_by(log, _value_numbers(log, evidence))
    numbers = {name: number for number, name in enumerate(evidence.arms)}
    in_campaign = np.array([numbers.get(name, -1) for name in log.arms])
    (places,) = (in_campaign[log.eligible.arms] >= 0).nonzero()
    lacking, unrestricted = np.setdiff1d(np.arange(len(numbers)), in_campaign), np.flatnonzero(original == 0)

    request = np.append(log.eligible.owner[places], unrestricted.repeat(len(lacking)))
    order = request.argsort(kind="stable")
    arms = np.append(in_campaign[log.eligible.arms[places]], np.tile(lacking, len(unrestricted)))[order]
    values = np.pad(contexts, [(0, 0), (0, MAX_FEATURES - contexts.shape[1])], constant_values=-1)
    if (bids := reward.bids(log)) is not None:
        bids = np.append(bids[log.eligible.arms[places]], np.full(len(arms) - len(places), bids.mean()))[order]
    offered = np.zeros(len(arms))
    offered[order] = probabilities(
        beliefs, Requests(request[order].searchsorted(np.arange(len(original) + 1)), arms, values, bids)
    )

    chances = np.zeros(len(log.eligible.arms))
    chances[places] = offered[: len(places)]
    weighting = Weighting(log, reward.of(log))
    return weighting.estimate(weighting.following(chances, served=np.unique(request[offered > 0])))


def _value_numbers(log: DecisionLog, evidence: Evidence) -> list[Ints]:
    """For each of the campaign's features, its number for each row's value, or -1 for one that it does not know."""
    known = zip(evidence.values.feature.tolist(), evidence.values.names, strict=True)
    numbers, columns = {value: number for number, value in enumerate(known)}, []
    for place, name in enumerate(evidence.campaigns[0].features):
        values, codes = log.features.get(name) or ([], None)
        by_code = np.array([numbers.get((place, value), -1) for value in values], np.int64)
        columns.append(np.full(len(log), -1) if codes is None else by_code[codes])
    return columns
