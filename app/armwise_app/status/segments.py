"""One campaign's arms for each value of a feature, or for each position: `status --by`."""

import numpy as np

from armwise.config.validation import did_you_mean
from armwise.errors import ArmwiseError
from armwise.learning.beliefs import Beliefs
from armwise.learning.breakdown import POSITION
from armwise.policies.allocation import probabilities
from armwise.policies.normal import chance_of_best
from armwise.policies.requests import Requests
from armwise.schema.limits import MAX_FEATURES
from armwise_app.status.campaigns import SegmentStatus, arm_figures, counts_of


class UnknownFeature(ArmwiseError):
    """The campaign does not declare it."""


def segments(beliefs: Beliefs, by: str, most: int | None = None) -> list[SegmentStatus]:
    """Those of the only campaign in `beliefs`: positions in order, or a feature's values from the commonest."""
    evidence = beliefs.evidence
    known = [*evidence.campaigns[0].features, POSITION]
    if by not in known:
        advice = did_you_mean(by, known) or f"choose one of {', '.join(known)}, or declare it with `--features`"
        raise UnknownFeature(f"the campaign has no feature {by[:60]!r}; {advice}")
    found = beliefs.by(0, by)
    if by != POSITION:
        found.sort(key=lambda segment: -segment.totals.impressions.sum())
    if not (found := found[:most]):
        return []

    arms, live = len(evidence.arms), np.flatnonzero(evidence.live)
    values = np.full((len(found), MAX_FEATURES), -1)
    if by != POSITION:
        feature = known.index(by)
        numbers = {evidence.values.names[n]: n for n in np.flatnonzero(evidence.values.feature == feature).tolist()}
        values[:, feature] = [-1 if segment.value is None else numbers[segment.value] for segment in found]
    requests = Requests(np.arange(len(found) + 1) * arms, np.tile(np.arange(arms), len(found)), values)

    described: list[SegmentStatus] = []
    for segment, probability in zip(found, probabilities(beliefs, requests).reshape(-1, arms), strict=True):
        totals, best = segment.totals, np.zeros(arms)
        best[live] = chance_of_best(*segment.goal.take(live), np.array([0, len(live)]))
        share = totals.impressions / max(totals.impressions.sum(), 1)
        figures = arm_figures(
            totals, segment.rate, segment.goal_rate, share=share, probability=probability, best=best, live=evidence.live
        )
        counts = counts_of(*(int(sum(column)) for column in totals))
        described.append({"value": segment.value, **counts, "arms": dict(zip(evidence.arms, figures, strict=True))})
    return described
