"""What is believed about each arm's click rate."""

from functools import cached_property

import numpy as np

from armwise.arrays import Bools, Floats, Ints
from armwise.learning import draws
from armwise.learning.counts import Counts, sum_by
from armwise.learning.delay import Delay
from armwise.learning.evidence import Evidence
from armwise.learning.exposure import Exposure, exposure
from armwise.learning.prior import Pool


class Beliefs:
    """Arrays with a value for each arm of the evidence, unless they say otherwise. Do not write to them."""

    impressions: Ints  # plain totals, imported ones included
    clicks: Ints
    weighed_clicks: Floats  # faded by the half-life, as `exposure` is
    exposure: Floats
    alpha: Floats  # the posterior as it is
    beta: Floats
    draw_alpha: Floats  # the Beta that Thompson sampling draws from
    draw_beta: Floats
    untried_alpha: Floats  # for each campaign: the same for an arm that it has not seen yet
    untried_beta: Floats

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self._counts = counts = Counts(evidence)
        self.impressions, self.clicks = counts.impressions, counts.clicks
        self.weighed_clicks, self.exposure = counts.weighed_clicks, counts.weighed_impressions

        priors = np.array([campaign.prior or (1.0, 1.0) for campaign in evidence.campaigns]).reshape(-1, 2).T
        self.untried_alpha, self.untried_beta = priors
        self.alpha, self.beta = _posterior(priors[:, evidence.owner], self.weighed_clicks, self.exposure)
        self.draw_alpha, self.draw_beta = self.alpha, self.beta
        if any(delayed := [campaign.policy == "delayed-thompson" for campaign in evidence.campaigns]):
            self._allow_for_delay(np.array(delayed), priors)

    @cached_property
    def delay(self) -> Delay:
        return Delay.learn(self.evidence)

    @cached_property
    def expected_clicks(self) -> Floats:
        """The clicks still to come from impressions already shown, whatever the policy."""
        counts = self.weighed_clicks, self._exposure.exposed
        alpha, beta = _posterior(self._pool.weak_prior(self.evidence.owner, *counts), *counts)
        return self._exposure.outstanding * alpha / (alpha + beta)

    @cached_property
    def _exposure(self) -> Exposure:
        return exposure(self.evidence, self._counts, self.delay)

    @cached_property
    def _pool(self) -> Pool:
        exposed = np.maximum(self._exposure.exposed, self.weighed_clicks)
        return Pool.of(self.evidence.owner, self.weighed_clicks, exposed, len(self.evidence.campaigns))

    def _allow_for_delay(self, delayed: Bools, priors: Floats) -> None:
        """Replace the plain beliefs of the campaigns that are `delayed`."""
        evidence, pool = self.evidence, self._pool
        arms, campaigns = len(evidence.arms), len(delayed)

        # After the arms comes an untried one for each campaign.
        owner = np.concatenate([evidence.owner, np.arange(campaigns)])
        clicks, shown, exposed, stalled = np.zeros((4, len(owner)))
        clicks[:arms], shown[:arms] = self.weighed_clicks, self._counts.weighed_impressions
        exposed[:arms], stalled[:arms] = self._exposure.exposed, self._exposure.stalled

        fitted = np.array([campaign.prior is None for campaign in evidence.campaigns])[owner]
        posterior = _posterior(
            np.where(fitted, pool.weak_prior(owner, clicks, exposed), priors[:, owner]), clicks, exposed
        )
        pooled = _posterior(np.where(fitted, pool.prior(owner), priors[:, owner]), clicks, exposed)
        trial = pool.rate[owner] * shown
        retired = sum_by(evidence.owner, ~evidence.live & (shown[:arms] > 0), campaigns)
        stake = draws.stake(sum_by(owner, trial, campaigns), retired)
        outstanding = np.maximum(shown - exposed, 0)
        waits = draws.waiting(clicks, outstanding, pool.rate[owner])
        drawn = draws.to_draw_from(*pooled, outstanding, stalled, trial, stake[owner], waits)

        new = np.array([exposed, *posterior, *drawn])
        plain = self.exposure, self.alpha, self.beta, self.draw_alpha, self.draw_beta
        merged = np.where(delayed[evidence.owner], new[:, :arms], plain)
        self.exposure, self.alpha, self.beta, self.draw_alpha, self.draw_beta = merged
        self.untried_alpha, self.untried_beta = np.where(delayed, new[-2:, arms:], priors)


def learn(evidence: Evidence) -> Beliefs:
    """Beliefs about any number of campaigns, of any mix of policies, at once."""
    return Beliefs(evidence)


def _posterior(prior: Floats, clicks: Floats, exposure: Floats) -> tuple[Floats, Floats]:
    return prior[0] + clicks, prior[1] + np.maximum(exposure - clicks, 0)
