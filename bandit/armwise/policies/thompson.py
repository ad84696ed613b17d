"""Thompson sampling as in the textbook: each arm's rate is a Beta of its plain counts, and the highest draw wins.

After Thompson, "On the likelihood that one unknown probability exceeds another in view of the evidence of two
samples", 1933. Nothing is drawn here: each arm gets its chance of winning, so that every decision has a propensity.
With bids, each draw is multiplied by its arm's bid.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from armwise.arrays import Floats
from armwise.learning.beliefs import Beliefs
from armwise.policies import beta
from armwise.policies.columns import Columns, for_each_request
from armwise.policies.policy import Chances, LocalPolicy, Policy, Values
from armwise.policies.requests import Candidates, Requests
from armwise.schema.model import Betas, Model

_FLAT_PRIOR = 1.0, 1.0


class Thompson(Policy):
    def parameters(self, beliefs: Beliefs, requests: Requests) -> Floats:
        return np.array(beliefs.plain.posterior)[:, requests.arms]

    def chances(self, candidates: Candidates) -> Floats:
        return _chances(candidates)

    def publish(self, beliefs: Beliefs, requests: Requests, models: Mapping[int, Model]) -> None:
        columns = for_each_request(requests, *self.parameters(beliefs, requests).round(6))
        for (c, model), (alphas, betas) in zip(models.items(), columns, strict=True):
            model.betas = Betas(alphas, betas, beliefs.evidence.campaigns[c].prior or _FLAT_PRIOR)

    def local(self, model: Model, previous: LocalPolicy | None) -> LocalPolicy:
        return _LocalThompson(model)


class _LocalThompson(LocalPolicy):
    def __init__(self, model: Model) -> None:
        if model.betas is None:
            raise ValueError("it has no `betas`")
        self._columns = Columns(model.arms)
        self._parameters = self._columns.table(model.betas.alpha, model.betas.beta, untried=model.betas.prior)

    def among(self, arms: Sequence[str], values: Values) -> Chances:
        bounds, parameters = np.array([0, len(arms)]), self._parameters[:, self._columns.of(arms)]
        return lambda bids: _chances(Candidates(bounds, parameters, None if bids is None else np.array(bids))).tolist()


def _chances(candidates: Candidates) -> Floats:
    alphas, betas = candidates.parameters
    if (bids := candidates.bids) is None:
        return beta.chance_of_best(alphas, betas, candidates.bounds)
    requests = (slice(*ends) for ends in pairwise(candidates.bounds.tolist()))
    return np.concatenate([beta.chance_of_best_with_bids(alphas[arms], betas[arms], bids[arms]) for arms in requests])
