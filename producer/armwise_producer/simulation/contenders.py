"""The policies that can be compared: armwise's own, and the usual ways of coping with late clicks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, softmax

from armwise.arrays import Floats
from armwise.learning.beliefs import Beliefs
from armwise.learning.prior import Pool
from armwise.schema.campaign import Campaign
from armwise_producer.simulation.world import World


def _at_once(world: World, now: int) -> int:
    return now


def _window_closed(world: World, now: int) -> int:
    return world.feed.heard_until(now) - world.window + 1


def _last_delivery(world: World, now: int) -> int:
    return world.feed.heard_until(now)


def _policys_own(beliefs: Beliefs) -> tuple[Floats, Floats]:
    return beliefs.draw_alpha, beliefs.draw_beta


def _posterior(beliefs: Beliefs) -> tuple[Floats, Floats]:
    return beliefs.alpha, beliefs.beta


def _narrowed_mixture(beliefs: Beliefs) -> tuple[Floats, Floats]:
    """The posterior of a pooled prior mixed with a wide one, as the Beta with its mean and 0.6 of its width."""
    owner, clicks = beliefs.evidence.owner, beliefs.weighed_clicks
    misses = np.maximum(beliefs.exposure - clicks, 0)
    rate = Pool.of(owner, clicks, clicks + misses, len(beliefs.evidence.campaigns)).rate[owner]
    worth, share = np.array([[4], [0.5]]), np.array([[0.8], [0.2]])
    prior = worth, worth * (1 / rate - 1)
    alpha, beta = prior[0] + clicks, prior[1] + misses
    weights = softmax(np.log(share) + betaln(alpha, beta) - betaln(*prior), axis=0)
    means = alpha / (alpha + beta)
    mean = (weights * means).sum(axis=0)
    variance = (weights * (means * (1 - means) / (alpha + beta + 1) + (means - mean) ** 2)).sum(axis=0)
    total = mean * (1 - mean) / (0.6**2 * variance) - 1
    return mean * total, (1 - mean) * total


class Contender(NamedTuple):
    about: str
    settings: Campaign
    counts_until: Callable[[World, int], int] = _at_once  # impressions count if they are before this time
    draws_from: Callable[[Beliefs], tuple[Floats, Floats]] = _policys_own


_THOMPSON = Campaign(policy="thompson")

CONTENDERS = {
    "delayed-thompson": Contender("Exposure, a pooled prior and directed exploration.", Campaign()),
    "thompson": Contender("An impression is a miss until its click comes.", _THOMPSON),
    "thompson-wait": Contender("An impression counts once its window has closed.", _THOMPSON, _window_closed),
    "thompson-per-batch": Contender("Impressions count up to the last click delivery.", _THOMPSON, _last_delivery),
    "ucb": Contender("Upper confidence bounds, counting pending choices.", Campaign(policy="ucb")),
    "corrected-only": Contender(
        "Thompson sampling on exposure, nothing else.", Campaign(prior=(1, 1)), draws_from=_posterior
    ),
    "prototype": Contender("Exposure, a pooled prior and narrowed draws.", Campaign(), draws_from=_narrowed_mixture),
    "uniform": Contender("An even split, as in an A/B test.", Campaign(policy="uniform")),
}
BASELINES = ("thompson", "thompson-wait", "thompson-per-batch", "ucb")
