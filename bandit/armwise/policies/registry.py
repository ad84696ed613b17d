"""Finds a policy by its name, and makes the models that the consumer publishes."""

from collections.abc import Iterator
from itertools import compress, pairwise

import numpy as np

from armwise.arrays import Bools
from armwise.learning.beliefs import Beliefs
from armwise.learning.evidence import Names
from armwise.policies.delayed_thompson import DelayedThompson
from armwise.policies.policy import Policy
from armwise.policies.requests import Requests
from armwise.policies.thompson import Thompson
from armwise.policies.ucb import Ucb
from armwise.policies.uniform import Uniform
from armwise.schema.campaign import Campaign
from armwise.schema.model import Model

POLICIES: dict[str, Policy] = {
    "delayed-thompson": DelayedThompson(),
    "thompson": Thompson(),
    "ucb": Ucb(),
    "uniform": Uniform(),
}


def policies_of(names: Names) -> Iterator[tuple[Policy, Bools]]:
    """Each policy that is in use, and which of the campaigns use it."""
    used = [campaign.policy for campaign in names.campaigns]
    for name in set(used):
        yield POLICIES[name], np.array([policy == name for policy in used])


def models_of(beliefs: Beliefs) -> list[Model]:
    """A model for each campaign. The caller says where in the log it was made."""
    evidence = beliefs.evidence
    live_arms = list(compress(evidence.arms, evidence.live.tolist()))
    live_bounds = np.append(0, evidence.live.cumsum())[evidence.bounds]
    models = [
        _with_settings(campaign, live_arms[start:end])
        for campaign, (start, end) in zip(evidence.campaigns, pairwise(live_bounds.tolist()), strict=True)
    ]
    for policy, campaigns in policies_of(evidence):
        bounds = np.append(0, np.diff(live_bounds)[campaigns].cumsum())
        requests = Requests(bounds, np.flatnonzero(evidence.live & campaigns[evidence.owner]))
        policy.publish(beliefs, requests, {c: models[c] for c in np.flatnonzero(campaigns).tolist()})
    return models


def _with_settings(campaign: Campaign, live_arms: list[str]) -> Model:
    declared = bool(campaign.arms)
    return Model(
        campaign.policy,
        live_arms,
        declared=declared,
        paused=[] if declared else list(campaign.paused),  # where arms are declared, only listed ones are chosen
        stopped=campaign.stopped,
        pin=campaign.pin,
        min_share=campaign.min_share,
        holdout=campaign.holdout,
        features=list(campaign.features),
    )
