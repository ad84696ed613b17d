"""Each arm's share of traffic in many requests at once: its policy's choice, under the operator's rules."""

import numpy as np

from armwise.arrays import Bools, Floats
from armwise.learning.beliefs import Beliefs
from armwise.learning.evidence import Names
from armwise.policies import rules
from armwise.policies.registry import policies_of
from armwise.policies.requests import Candidates, Requests


def probabilities(beliefs: Beliefs, requests: Requests | None = None) -> Floats:
    """The probability that each request chooses each arm that it offers.

    Without `requests`, there is one for each campaign, so the result has a probability for each arm of the evidence.
    """
    return shares(beliefs, 1, requests)


def shares(beliefs: Beliefs, decisions: int, requests: Requests | None = None) -> Floats:
    """Each offered arm's expected share of its request, if that is made `decisions` times on these beliefs.

    An arm that may not be chosen gets 0, so a request that has only such arms adds up to 0.
    """
    evidence = beliefs.evidence
    requests = Requests.for_all(evidence) if requests is None else requests
    allowed, owner = candidates_of(evidence, requests), evidence.owner[requests.arms]
    settings = np.array([(campaign.min_share, campaign.holdout) for campaign in evidence.campaigns])
    result = np.zeros(len(allowed))
    for policy, campaigns in policies_of(evidence):
        if (kept := allowed & campaigns[owner]).any():
            served = requests.keeping(kept)
            bids = None if served.bids is None else np.maximum(served.bids, rules.LEAST_BID)
            candidates = Candidates(served.bounds, policy.parameters(beliefs, served), bids)
            share_rules = rules.ShareRules(*settings[owner[kept][served.bounds[:-1]]].T)
            result[kept] = policy.shares(candidates, share_rules, decisions)
    return result


def candidates_of(names: Names, requests: Requests) -> Bools:
    """Which of the offered arms may be chosen. A stopped campaign has none."""
    live, pinned = names.live.copy(), np.zeros(len(names.arms), np.bool_)
    for c, campaign in enumerate(names.campaigns):
        if campaign.stopped:
            live[names.bounds[c] : names.bounds[c + 1]] = False
        elif campaign.pin is not None:
            arms = slice(*names.bounds[c : c + 2])
            pinned[arms] = [arm == campaign.pin for arm in names.arms[arms]]
    return rules.allowed(live[requests.arms], pinned[requests.arms], requests.sizes)
