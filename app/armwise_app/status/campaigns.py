"""What has been learned about campaigns, in the shape that `status --json`, HTTP and the dashboard show it."""

from itertools import pairwise
from typing import TypedDict

import numpy as np

from armwise.arrays import Floats
from armwise.learning.beliefs import Beliefs
from armwise.policies.allocation import probabilities
from armwise.policies.quadrature import chance_of_best
from armwise.schema.campaign import PolicyName
from armwise_app import formats
from armwise_app.charts import duration

ESTIMATES = ("Rate", "95% interval", "Share", "Share now", "Chance best")


class ArmStatus(TypedDict):
    impressions: int
    clicks: int
    exposure: float
    alpha: float
    beta: float
    probability: float  # that the policy chooses it now
    rate: float  # the posterior mean
    interval: tuple[float, float]  # holds the rate with 95% probability
    share: float  # of the impressions so far
    best: float  # the chance that it is the best of the live arms
    live: bool


class DelayStatus(TypedDict):
    median_ms: float
    p90_ms: float


class CampaignStatus(TypedDict):
    policy: PolicyName
    impressions: int
    clicks: int
    expected_clicks: float  # still to come
    delay: DelayStatus | None  # None until a click has been joined
    arms: dict[str, ArmStatus]


def describe(beliefs: Beliefs) -> list[CampaignStatus]:
    """Each campaign of `beliefs`, in order."""
    evidence = beliefs.evidence
    count, cuts = len(evidence.campaigns), evidence.bounds.tolist()
    arms = _arms(beliefs)
    impressions, clicks = beliefs.impressions.tolist(), beliefs.clicks.tolist()
    expected = np.bincount(evidence.owner, beliefs.expected_clicks, count).tolist()
    delays = _delays(beliefs)
    return [
        {
            "policy": evidence.campaigns[c].policy,
            "impressions": sum(impressions[start:end]),
            "clicks": sum(clicks[start:end]),
            "expected_clicks": expected[c],
            "delay": delays.get(c),
            "arms": dict(zip(evidence.arms[start:end], arms[start:end], strict=True)),
        }
        for c, (start, end) in enumerate(pairwise(cuts))
    ]


def leaders(campaign: CampaignStatus) -> list[tuple[str, ArmStatus]]:
    """A campaign's arms: first those that get the traffic or may well be best, and then the rest by rate."""

    def standing(named: tuple[str, ArmStatus]) -> tuple[float, float]:
        _, arm = named
        return round(arm["probability"] + arm["best"], 2), arm["rate"]

    return sorted(campaign["arms"].items(), key=standing, reverse=True)


def estimates(arm: ArmStatus) -> tuple[str, ...]:
    """An arm's cells under the headings `ESTIMATES`."""
    tried = arm["impressions"] > 0  # until then there is only the prior, which would read as a finding
    return (
        formats.rate(arm["rate"]) if tried else "-",
        " to ".join(map(formats.rate, arm["interval"])) if tried else "-",
        formats.share(arm["share"]),
        formats.share(arm["probability"]),
        formats.chance(arm["best"]) if arm["live"] else "-",
    )


def within(delay_ms: float) -> str:
    """How soon clicks come."""
    return f"within {duration(delay_ms)}" if delay_ms >= 1 else "at once"


def _delays(beliefs: Beliefs) -> dict[int, DelayStatus]:
    """The delay of each campaign that has had a click."""
    evidence = beliefs.evidence
    clicked = np.flatnonzero(np.bincount(evidence.owner[evidence.delays.arm]))
    columns = clicked.tolist(), *(beliefs.delay.quantile(clicked, share).tolist() for share in (0.5, 0.9))
    return {c: {"median_ms": median, "p90_ms": p90} for c, median, p90 in zip(*columns, strict=True)}


def _arms(beliefs: Beliefs) -> list[ArmStatus]:
    from scipy.special import betaincinv  # slow to import, and a list of campaigns does without it

    evidence, alpha, beta = beliefs.evidence, beliefs.alpha, beliefs.beta
    traffic = np.bincount(evidence.owner, beliefs.impressions)[evidence.owner]
    columns = (
        *(beliefs.impressions, beliefs.clicks, beliefs.exposure, alpha, beta, probabilities(beliefs)),
        *(betaincinv(alpha, beta, 0.025), betaincinv(alpha, beta, 0.975)),
        *(beliefs.impressions / np.maximum(traffic, 1), _best(beliefs), evidence.live),
    )
    return [
        {
            "impressions": impressions,
            "clicks": clicks,
            "exposure": exposure,
            "alpha": a,
            "beta": b,
            "probability": probability,
            "rate": a / (a + b),
            "interval": (low, high),
            "share": share,
            "best": best,
            "live": live,
        }
        for impressions, clicks, exposure, a, b, probability, low, high, share, best, live in zip(
            *(column.tolist() for column in columns), strict=True
        )
    ]


def _best(beliefs: Beliefs) -> Floats:
    """Each live arm's chance of being best, from the posterior as it is and not the one that is drawn from."""
    live = np.flatnonzero(beliefs.evidence.live)
    best = np.zeros(len(beliefs.alpha))
    if len(live):
        bounds = np.unique(np.searchsorted(live, beliefs.evidence.bounds))
        best[live] = chance_of_best(beliefs.alpha[live], beliefs.beta[live], bounds)
    return best
