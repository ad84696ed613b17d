"""The default policy: Thompson sampling on the scores that `armwise.learning` fits.

An arm's score is a normal distribution for the log of what one impression earns. To it are added the arm's appeal for
each of the request's values, and the log of its bid. Each arm gets its chance of having the highest score.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np

from armwise.arrays import Floats
from armwise.learning.beliefs import Beliefs
from armwise.policies import normal
from armwise.policies.columns import Columns, for_each_request
from armwise.policies.policy import Chances, LocalPolicy, Policy, Values
from armwise.policies.requests import Candidates, Requests
from armwise.schema.model import Model, Scores


class DelayedThompson(Policy):
    def parameters(self, beliefs: Beliefs, requests: Requests) -> Floats:
        """The mean and the variance of each score."""
        scores = beliefs.scores
        parameters = np.array([scores.mean[requests.arms], scores.variance[requests.arms]])
        appeal = beliefs.appeal
        if requests.values is not None and len(appeal.arm):
            arm_count = len(scores.mean)
            keys = appeal.value * arm_count + appeal.arm
            order = keys.argsort()
            keys, added = keys[order], np.array([appeal.mean, appeal.variance])[:, order]
            for values in requests.values.T[(requests.values >= 0).any(axis=0)]:
                wanted = values.astype(np.int64).repeat(requests.sizes) * arm_count + requests.arms
                rows = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
                parameters += added[:, rows] * (keys[rows] == wanted)
        return parameters

    def chances(self, candidates: Candidates) -> Floats:
        mean, variance = candidates.parameters
        if candidates.bids is not None:
            mean = mean + np.log(candidates.bids)
        return normal.chance_of_best(mean, variance, candidates.bounds)

    def publish(self, beliefs: Beliefs, requests: Requests, models: Mapping[int, Model]) -> None:
        columns = for_each_request(requests, *_rounded(*self.parameters(beliefs, requests)))
        untried = _rounded(*beliefs.untried).T.tolist()
        for (c, model), (mean, variance) in zip(models.items(), columns, strict=True):
            model.scores = Scores(mean, variance)
            model.untried = None if model.declared else tuple(untried[c])
        _publish_appeal(beliefs, models)

    def local(self, model: Model, previous: LocalPolicy | None) -> LocalPolicy:
        return _LocalDelayedThompson(model)


class _LocalDelayedThompson(LocalPolicy):
    def __init__(self, model: Model) -> None:
        if model.scores is None or not (model.declared or model.untried):
            raise ValueError("it lacks `scores` or `untried`")
        self._columns = Columns(model.arms)
        self._scores = self._columns.table(model.scores.mean, model.scores.variance, untried=model.untried or (0, 1))
        self._appeal = [
            {value: self._columns.table(added.mean, added.variance, untried=(0, 0)) for value, added in appeal.items()}
            for appeal in (model.appeal.get(feature, {}) for feature in model.features)
        ]
        self._listed = [{value: value for value in appeal} for appeal in self._appeal]

    def among(self, arms: Sequence[str], values: Values) -> Chances:
        scores = self._scores
        for appeal, value in zip(self._appeal, values, strict=False):
            if value is not None:
                scores = scores + appeal[value]
        mean, variance = scores.take(self._columns.of(arms), axis=1)
        return normal.Normals(mean, variance).weights

    def relevant(self, values: Iterable[str]) -> Values:
        return tuple(map(dict.get, self._listed, values))


def _publish_appeal(beliefs: Beliefs, models: Mapping[int, Model]) -> None:
    """For each value of a declared feature, what it adds to each live arm's score."""
    evidence, appeal = beliefs.evidence, beliefs.appeal
    (rows,) = (evidence.live[appeal.arm] & (evidence.values.feature[appeal.value] >= 0)).nonzero()
    values, value_of_row = np.unique(appeal.value[rows], return_inverse=True)
    owners = evidence.values.bounds.searchsorted(values, "right") - 1

    live_before = np.append(0, evidence.live.cumsum())
    bounds = np.append(0, np.diff(live_before[evidence.bounds])[owners].cumsum())
    places = live_before[appeal.arm[rows]] - live_before[evidence.bounds[owners[value_of_row]]]
    table = np.zeros((2, bounds[-1]))
    table[:, bounds[value_of_row] + places] = _rounded(appeal.mean[rows], appeal.variance[rows])

    mean, variance = table.tolist()
    for value, c, (start, end) in zip(values.tolist(), owners.tolist(), pairwise(bounds.tolist()), strict=True):
        if model := models.get(c):
            by_value = model.appeal.setdefault(model.features[evidence.values.feature[value]], {})
            by_value[evidence.values.names[value]] = Scores(mean[start:end], variance[start:end])


def _rounded(mean: Floats, variance: Floats) -> Floats:
    """To keep models small: a variance to four digits, and a mean to within a thousandth of its deviation."""
    magnitude = np.floor(np.log10(np.maximum(variance, 1e-16)))
    scale = 10.0 ** np.maximum([3 - magnitude // 2, 3 - magnitude], 0)
    rounded: Floats = np.rint(np.array([mean, variance]) * scale) / scale
    return rounded
