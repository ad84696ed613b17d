"""A plain A/B test: every candidate gets the same share, whatever has been learned and whatever it bids."""

from collections.abc import Mapping, Sequence

import numpy as np

from armwise.arrays import Floats
from armwise.learning.beliefs import Beliefs
from armwise.policies.policy import Chances, LocalPolicy, Policy, Values
from armwise.policies.requests import Candidates, Requests
from armwise.schema.model import Model


class Uniform(Policy):
    def parameters(self, beliefs: Beliefs, requests: Requests) -> Floats:
        return np.empty((0, len(requests.arms)))

    def chances(self, candidates: Candidates) -> Floats:
        return (1 / candidates.sizes).repeat(candidates.sizes)

    def publish(self, beliefs: Beliefs, requests: Requests, models: Mapping[int, Model]) -> None:
        """The list of arms is all that a client needs."""

    def local(self, model: Model, previous: LocalPolicy | None) -> LocalPolicy:
        return LocalUniform()


class LocalUniform(LocalPolicy):
    def among(self, arms: Sequence[str], values: Values) -> Chances:
        even = [1 / len(arms)] * len(arms)
        return lambda bids: even
