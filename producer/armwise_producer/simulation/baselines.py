"""Thompson samplers that armwise does not serve with, and is compared with."""

import numpy as np
from scipy.special import betaln, softmax

from armwise.arrays import Floats, Ints
from armwise.learning.beliefs import Beliefs
from armwise.learning.counts import sum_by, weights
from armwise.learning.distributions import Beta
from armwise.learning.evidence import Buckets, Evidence
from armwise.policies import normal
from armwise.policies.registry import POLICIES
from armwise.policies.requests import Candidates, Requests
from armwise.schema.limits import MAX_POSITION

_TUNED_WIDTH = 0.5  # of the posterior's
_PRIOR_ORDERS = 5  # an arm's mean order starts as so many of the campaign's


def corrected_only(beliefs: Beliefs, requests: Requests, decisions: int) -> Floats:
    """Plain Thompson sampling, on exposure in place of impressions."""
    return _thompson(Beta(np.ones(1), np.ones(1)).after(beliefs.weighed_clicks, beliefs.exposure), requests)


def prototype(beliefs: Beliefs, requests: Requests, decisions: int) -> Floats:
    """The posterior of a pooled prior mixed with a wide one, as the Beta with its mean and 0.6 of its width."""
    clicks = beliefs.weighed_clicks
    exposure = np.maximum(beliefs.exposure, clicks)
    rate = _usual_rate(beliefs.evidence.owner, clicks, exposure)
    worth, share = np.array([[4], [0.5]]), np.array([[0.8], [0.2]])
    prior = Beta(worth, worth * (1 / rate - 1))
    alpha, beta = prior.after(clicks, exposure)
    odds = softmax(np.log(share) + betaln(alpha, beta) - betaln(*prior), axis=0)
    means = alpha / (alpha + beta)
    mean = (odds * means).sum(axis=0)
    variance = (odds * (means * (1 - means) / (alpha + beta + 1) + (means - mean) ** 2)).sum(axis=0)
    total = mean * (1 - mean) / (0.6**2 * variance) - 1
    return _thompson(Beta(mean * total, (1 - mean) * total), requests)


def tuned(beliefs: Beliefs, requests: Requests, decisions: int) -> Floats:
    """What a competent team would run, with a sampler for each value of the first feature, if it is told any.

    Its prior is one success at the usual rate, and its draws are narrowed. An impression in a lower slot counts for
    less. For revenue it multiplies by the arm's mean order.
    """
    evidence = beliefs.evidence
    goal, table = evidence.campaigns[0].goal, evidence.by_cell
    samplers = max(int(evidence.values.bounds[1]), 1)  # for each arm
    owner = evidence.owner.repeat(samplers)

    def total(rows: Buckets, amounts: Ints | Floats) -> Floats:
        sampler = rows.arm * samplers + evidence.contexts.values[rows.context, 0] % samplers
        return sum_by(sampler, weights(evidence, rows) * amounts, len(owner))

    earned = table.clicks if goal == "clicks" else table.conversions
    successes = total(earned, earned.counts)
    trials = np.maximum(total(table.impressions, table.impressions.counts * _attention(evidence)), successes)
    prior = Beta(np.ones(len(owner)), 1 / _usual_rate(owner, successes, trials))
    mean, variance = prior.after(successes, trials).log_normal()
    if goal == "revenue":
        revenue = total(earned, earned.value)
        usual = (np.bincount(owner, revenue) + 1) / (np.bincount(owner, successes) + 1e-9)
        mean += np.log((revenue + _PRIOR_ORDERS * usual[owner]) / (successes + _PRIOR_ORDERS))

    value = 0 if requests.values is None else requests.values[:, 0].repeat(requests.sizes)
    offered = requests.arms * samplers + value % samplers
    log_bids = 0 if requests.bids is None else np.log(requests.bids)
    return normal.chance_of_best(mean[offered] + log_bids, _TUNED_WIDTH**2 * variance[offered], requests.bounds)


def _thompson(rates: Beta, requests: Requests) -> Floats:
    return POLICIES["thompson"].chances(Candidates(requests.bounds, np.array(rates)[:, requests.arms], requests.bids))


def _usual_rate(owner: Ints, successes: Floats, trials: Floats) -> Floats:
    """For each arm, its campaign's. Well-tried arms count about equally, so that the leader does not set it."""

    def pooled(weight: Floats | float) -> Floats:
        return ((np.bincount(owner, weight * successes) + 0.5) / (np.bincount(owner, weight * trials) + 1))[owner]

    return pooled(4 / (4 + pooled(1) * trials))


def _attention(evidence: Evidence) -> Floats:
    """For each row of impressions by cell, its slot's clicks so far over those of its campaign's first slot."""

    def slots(rows: Buckets) -> Ints:
        return evidence.owner[rows.arm] * MAX_POSITION + evidence.contexts.position[rows.context] - 1

    clicks, shown = evidence.by_cell.clicks, slots(evidence.by_cell.impressions)
    by_slot = 1 + sum_by(slots(clicks), clicks.counts, len(evidence.campaigns) * MAX_POSITION)
    attention: Floats = by_slot[shown] / by_slot[shown - shown % MAX_POSITION]
    return attention
