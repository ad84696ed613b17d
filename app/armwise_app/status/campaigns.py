"""What has been learned about campaigns, in the shape of `status --json`. Every count is net of retractions."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NotRequired, TypedDict, TypeVar

import numpy as np

from armwise.arrays import Bools, Floats, Ints
from armwise.learning.beliefs import Beliefs
from armwise.learning.counts import Totals
from armwise.learning.delay import Delay
from armwise.learning.distributions import Estimate
from armwise.learning.evidence import Buckets
from armwise.policies import beta, normal
from armwise.policies.allocation import probabilities
from armwise.schema.campaign import Campaign, Goal, PolicyName
from armwise.storage.layout import Summary
from armwise_app.status.lift import Lift, lifts
from armwise_app.steering.pending import PendingChange

_WORTH_EXPLAINING = 0.1  # between an arm's share now and its chance of being best


class CountFigures(TypedDict):
    impressions: int
    clicks: int
    conversions: int
    revenue: float


class ArmFigures(CountFigures):
    rate: float  # of clicks, at present
    interval: tuple[float, float]  # holds the rate with 95% probability
    goal_rate: float  # clicks, conversions or revenue for an impression, whichever is the goal
    goal_interval: tuple[float, float]
    share: float  # of the impressions so far
    probability: float  # that the policy chooses it now
    best: float  # the chance that it is the best of the live arms, at the goal
    live: bool


class ArmStatus(ArmFigures):
    exposure: float
    alpha: float
    beta: float
    imported: NotRequired[CountFigures]  # the part of its counts that was imported, if any was


class SegmentStatus(CountFigures):
    value: str | None  # empty where the feature was missing, and null where it was not recorded
    arms: dict[str, ArmFigures]


class DelayStatus(TypedDict):
    median_ms: float
    p90_ms: float


class CampaignStatus(CountFigures):
    policy: PolicyName
    goal: Goal
    stopped: bool
    features: Sequence[str]
    imported: CountFigures  # a part of its counts
    holdout: CountFigures  # likewise
    fallbacks: int  # impressions, which are in none of its counts
    conflicts: int  # how often one id came with two arms
    waiting: int  # events whose impression has not come
    rejected: int  # late and unmatched events
    expected_clicks: float  # still to come
    expected_conversions: float
    delay: DelayStatus | None  # null until there is a click
    conversion_delay: DelayStatus | None
    lift: Lift | None
    note: str | None  # why `probability` and `best` differ, where they do
    arms: dict[str, ArmStatus]
    pending: NotRequired[list[PendingChange]]  # if there are changes that no consumer has applied yet
    segments: NotRequired[list[SegmentStatus]]  # with `--by`


Arm = TypeVar("Arm", bound=ArmFigures)


def describe(beliefs: Beliefs, summaries: Sequence[Summary]) -> list[CampaignStatus]:
    """Each campaign of `beliefs`, in order."""
    evidence = beliefs.evidence
    count, cuts = len(evidence.campaigns), evidence.bounds.tolist()
    arms, lift = _arms(beliefs), lifts(evidence)
    totals, imported, holdout = (_sums(part, cuts) for part in (beliefs.totals, beliefs.imported, beliefs.holdout))
    expected = [
        np.bincount(evidence.owner, column, count).tolist()
        for column in (beliefs.expected_clicks, beliefs.expected_conversions)
    ]
    delays = _delays(beliefs, evidence.click_delays, beliefs.delay)
    conversion_delays = (
        _delays(beliefs, evidence.conversion_delays, beliefs.conversion_delay) if beliefs.conversions.any() else {}
    )
    return [
        {
            "policy": settings.policy,
            "goal": settings.goal,
            "stopped": settings.stopped,
            "features": settings.features,
            "impressions": totals[c]["impressions"],
            "clicks": totals[c]["clicks"],
            "conversions": totals[c]["conversions"],
            "revenue": totals[c]["revenue"],
            "imported": imported[c],
            "holdout": holdout[c],
            "fallbacks": summary.fallbacks,
            "conflicts": summary.conflicts,
            "waiting": summary.waiting,
            "rejected": summary.rejected,
            "expected_clicks": expected[0][c],
            "expected_conversions": expected[1][c],
            "delay": delays.get(c),
            "conversion_delay": conversion_delays.get(c),
            "lift": lift.get(c),
            "note": _why_shares_differ(settings, arms[start:end]),
            "arms": dict(zip(evidence.arms[start:end], arms[start:end], strict=True)),
        }
        for c, (settings, summary, (start, end)) in enumerate(
            zip(evidence.campaigns, summaries, pairwise(cuts), strict=True)
        )
    ]


def leaders(arms: Mapping[str, Arm]) -> list[tuple[str, Arm]]:
    """First the arms that get the traffic or may well be best, and then the rest by their rate."""

    def standing(named: tuple[str, Arm]) -> tuple[float, float]:
        _, arm = named
        return round(arm["probability"] + arm["best"], 2), arm["goal_rate"]

    return sorted(arms.items(), key=standing, reverse=True)


def delivered(of: ArmStatus | CampaignStatus) -> CountFigures:
    """Its counts without imported history."""
    if not (imported := of.get("imported")):
        return of
    return {
        "impressions": of["impressions"] - imported["impressions"],
        "clicks": of["clicks"] - imported["clicks"],
        "conversions": of["conversions"] - imported["conversions"],
        "revenue": round(of["revenue"] - imported["revenue"], 6),
    }


def counts_of(impressions: int, clicks: int, conversions: int, millionths: int) -> CountFigures:
    return {"impressions": impressions, "clicks": clicks, "conversions": conversions, "revenue": millionths / 1e6}


def arm_figures(totals: Totals, rate: Estimate, goal_rate: Estimate, **more: Floats | Bools) -> list[Any]:
    """An `ArmFigures` for each arm. `more` has a column for each of its other keys."""
    columns: dict[str, Any] = {
        "impressions": totals.impressions.tolist(),
        "clicks": totals.clicks.tolist(),
        "conversions": totals.conversions.tolist(),
        "revenue": [millionths / 1e6 for millionths in totals.revenue],
        "rate": rate.mean.tolist(),
        "interval": zip(rate.low.tolist(), rate.high.tolist(), strict=True),
        "goal_rate": goal_rate.mean.tolist(),
        "goal_interval": zip(goal_rate.low.tolist(), goal_rate.high.tolist(), strict=True),
    } | {key: column.tolist() for key, column in more.items()}
    return [dict(zip(columns, row, strict=False)) for row in zip(*columns.values(), strict=True)]


def bounds_among(chosen: Ints, bounds: Ints) -> Ints:
    """Where each group starts among some of its members, leaving out the groups that have none."""
    return np.unique(chosen.searchsorted(bounds))


def _arms(beliefs: Beliefs) -> list[ArmStatus]:
    evidence, imported = beliefs.evidence, beliefs.imported
    shown = beliefs.impressions - imported.impressions
    arms: list[ArmStatus] = arm_figures(
        beliefs.totals,
        beliefs.rate,
        beliefs.goal_rate,
        share=shown / np.maximum(np.bincount(evidence.owner, shown)[evidence.owner], 1),
        probability=probabilities(beliefs),
        best=_best(beliefs),
        live=evidence.live,
        exposure=beliefs.exposure,
        alpha=beliefs.alpha,
        beta=beliefs.beta,
    )
    for arm in np.flatnonzero(imported.impressions).tolist():
        arms[arm]["imported"] = counts_of(*(int(column[arm]) for column in imported))
    return arms


def _best(beliefs: Beliefs) -> Floats:
    """Each live arm's chance of being best, from the posterior as it is and not the one that is drawn from."""
    evidence = beliefs.evidence
    modelled = np.array([c.policy == "delayed-thompson" for c in evidence.campaigns], np.bool_)[evidence.owner]
    best = np.zeros(len(modelled))
    if len(arms := np.flatnonzero(evidence.live & modelled)):
        best[arms] = normal.chance_of_best(*beliefs.goal.take(arms), bounds_among(arms, evidence.bounds))
    if len(arms := np.flatnonzero(evidence.live & ~modelled)):
        posterior = beliefs.plain.posterior
        best[arms] = beta.chance_of_best(
            posterior.alpha[arms], posterior.beta[arms], bounds_among(arms, evidence.bounds)
        )
    return best


def _sums(totals: Totals, cuts: list[int]) -> list[CountFigures]:
    columns = np.array([[0, *column] for column in (*(c.tolist() for c in totals[:3]), totals.revenue)], object)
    return [counts_of(*sums) for sums in np.diff(columns.cumsum(axis=1)[:, cuts]).T.tolist()]


def _delays(beliefs: Beliefs, seen: Buckets, delay: Delay) -> dict[int, DelayStatus]:
    """The delay of each campaign that has `seen` any."""
    campaigns = np.flatnonzero(np.bincount(beliefs.evidence.owner[seen.arm]))
    columns = campaigns.tolist(), *(delay.quantile(campaigns, share).tolist() for share in (0.5, 0.9))
    return {c: {"median_ms": median, "p90_ms": p90} for c, median, p90 in zip(*columns, strict=True)}


def _why_shares_differ(settings: Campaign, arms: Sequence[ArmStatus]) -> str | None:
    if max((abs(arm["probability"] - arm["best"]) for arm in arms), default=0) < _WORTH_EXPLAINING:
        return None
    favourite = max(arms, key=lambda arm: arm["best"])
    if settings.stopped:
        cause = "the campaign is stopped"
    elif settings.pin is not None:
        cause = "an arm is pinned"
    elif settings.policy in ("ucb", "uniform"):
        cause = f"{settings.policy} does not choose by that chance"
    elif favourite["probability"] > favourite["best"]:
        cause = "the policy backs the likely winner: learning more about the others would cost more than it could earn"
    elif settings.holdout + settings.min_share * len(arms) >= _WORTH_EXPLAINING:
        cause = "the holdout or the least share keeps traffic on every arm"
    else:
        cause = "the policy keeps trying arms whose rates may have moved, or whose results are still to come"
    return f"Share now differs from Chance best because {cause}."
