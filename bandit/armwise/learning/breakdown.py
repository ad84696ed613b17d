"""One campaign's arms, for each value of a feature or each position."""

from typing import NamedTuple

import numpy as np

from armwise.arrays import Floats, Ints
from armwise.learning.counts import Totals
from armwise.learning.distributions import Estimate, Normal
from armwise.learning.evidence import Buckets, Evidence, Table
from armwise.learning.goal import Goal
from armwise.learning.rates import Appeal

POSITION = "position"


class Segment(NamedTuple):
    """The impressions with one value. Each array has an item for each of the campaign's arms."""

    value: str | None  # empty where the feature was missing, and None where it was not recorded
    totals: Totals
    rate: Estimate
    goal_rate: Estimate
    goal: Normal  # for the chance of being best
    scores: Normal  # for the share of traffic under `delayed-thompson`


def totals_by(evidence: Evidence, campaign: int, feature: str) -> dict[int, Totals]:
    """By the number of the feature's value, which is -1 where none was recorded, or by the position."""
    contexts, (first, end) = evidence.contexts, evidence.bounds[campaign : campaign + 2].tolist()
    features = evidence.campaigns[campaign].features
    of_context = contexts.position if feature == POSITION else contexts.values[:, features.index(feature)]
    own = [rows.take((rows.arm >= first) & (rows.arm < end)) for rows in evidence.by_cell]
    labels = np.unique(of_context[np.concatenate([rows.context for rows in own])])

    def only(rows: Buckets, label: int) -> Buckets:
        rows = rows.take(np.flatnonzero(of_context[rows.context] == label))
        return rows._replace(arm=rows.arm - first)

    return {label: Totals.of(Table._make(only(rows, label) for rows in own), end - first) for label in labels.tolist()}


def click_rate(overall: Normal, shift: Normal, mix_variance: Floats, clicks: Ints) -> Estimate:
    """Each arm's rate for one value, from its rate on the present mix and what the value adds.

    The errors of going to that mix and back again cancel where the arm was shown, so its own `clicks` there bound them.
    """
    error = np.minimum(mix_variance + shift.variance, 1 / np.maximum(clicks, 1e-9))
    rate = Normal(overall.mean + shift.mean, np.maximum(overall.variance - mix_variance, 0) + error)
    return Estimate(*np.minimum(rate.estimate(), 1))


def _appeal_by_value(appeal: Appeal, arms: slice) -> dict[int, Normal]:
    """For each value that has any, its appeal to each of a campaign's arms."""
    own = np.flatnonzero((appeal.arm >= arms.start) & (appeal.arm < arms.stop))
    values, row = np.unique(appeal.value[own], return_inverse=True)
    tables = np.zeros((2, len(values), arms.stop - arms.start))
    tables[:, row, appeal.arm[own] - arms.start] = appeal.mean[own], appeal.variance[own]
    return {value: Normal(*tables[:, i]) for i, value in enumerate(values.tolist())}


def shifts(goal: Goal, campaign: int, arms: slice, feature: str, labels: Ints) -> list[Normal]:
    """What each value, or each position, adds to the log of each arm's rate on the present mix of traffic."""
    nothing = Normal(*np.zeros((2, arms.stop - arms.start)))
    appeal = {} if feature == POSITION else _appeal_by_value(goal.appeal, arms)
    effects: Floats = (
        goal.position_effect[campaign, labels - 1] if feature == POSITION else np.append(goal.value_effect, 0)[labels]
    )
    own = [appeal.get(label, nothing) for label in labels.tolist()]
    return [Normal(mean + effect, variance) for (mean, variance), effect in zip(own, effects, strict=True)]
