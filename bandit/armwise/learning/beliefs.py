"""What is believed about each arm. This is all that policies and reports know of learning."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from armwise.arrays import Bools, Floats, Ints
from armwise.learning import breakdown
from armwise.learning.breakdown import Segment
from armwise.learning.counts import Totals, sum_by, weighed_totals
from armwise.learning.delay import Delay
from armwise.learning.distributions import Beta, Estimate, Normal
from armwise.learning.evidence import Evidence
from armwise.learning.exploration import Explored, explore
from armwise.learning.funnel import Clicks, Conversions, Rows
from armwise.learning.goal import Goal
from armwise.learning.orders import Orders
from armwise.learning.rates import Appeal
from armwise.storage.cells import Source


class PlainCounts(NamedTuple):
    """What `thompson` and `ucb` choose by: each arm's counts of the goal, faded by the half-life and otherwise raw."""

    successes: Floats  # clicks, conversions, or revenue as a number of the campaign's mean orders
    trials: Floats  # impressions
    posterior: Beta
    prior: Beta  # for each campaign


class Beliefs:
    """Arrays have an item for each arm of the evidence, unless they say otherwise. Do not write to them.

    Each attribute is worked out when it is first read. `delayed-thompson` campaigns get the whole model. The others get
    plain counts, with a Beta prior.
    """

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self._modelled = np.array([c.policy == "delayed-thompson" for c in evidence.campaigns], np.bool_)
        self._goals = np.array([campaign.goal for campaign in evidence.campaigns], np.str_)
        self.totals = Totals.of(evidence.by_arm, len(evidence.arms))
        self.impressions, self.clicks, self.conversions, self.revenue = self.totals

    # Counts

    @cached_property
    def imported(self) -> Totals:
        """The part of `totals` that was imported."""
        return Totals.from_source(self.evidence, Source.IMPORT)

    @cached_property
    def holdout(self) -> Totals:
        """The part of `totals` that the holdout earned."""
        return Totals.from_source(self.evidence, Source.HOLDOUT)

    @cached_property
    def weighed_impressions(self) -> Floats:
        """Faded by the half-life."""
        rows = self.evidence.by_arm.impressions
        return weighed_totals(self.evidence, rows, rows.counts)

    @cached_property
    def weighed_clicks(self) -> Floats:
        rows = self.evidence.by_arm.clicks
        return weighed_totals(self.evidence, rows, rows.counts)

    @cached_property
    def exposure(self) -> Floats:
        """The weighed impressions, less the part whose clicks have not had time to come."""
        if not self._modelled.any():
            return self.weighed_impressions
        return np.where(self._is_modelled, self._clicks.progress.exposed, self.weighed_impressions)

    # What is still to come, whatever the policy

    @property
    def delay(self) -> Delay:
        """From an impression to its click."""
        return self._clicks.delay

    @property
    def conversion_delay(self) -> Delay:
        """From an impression to its conversion."""
        return self._conversions.delay

    @property
    def expected_clicks(self) -> Floats:
        """The clicks still to come from impressions already shown."""
        return self._clicks.expected

    @cached_property
    def expected_conversions(self) -> Floats:
        """Likewise. None are expected in a campaign that has had none."""
        if not self.conversions.any():
            return np.zeros(len(self.conversions))
        return self._conversions.expected * (self._campaign_totals(self.conversions) > 0)

    # For choosing

    @cached_property
    def plain(self) -> PlainCounts:
        evidence, successes = self.evidence, self.weighed_clicks
        if (self._goals != "clicks").any():
            rows, goals = evidence.by_arm.conversions, self._goals[evidence.owner]
            conversions, revenue = (weighed_totals(evidence, rows, column) for column in (rows.counts, rows.value))
            orders = np.divide(revenue, self._plain_order, out=conversions.copy(), where=self._plain_order > 0)
            successes = np.select([goals == "conversions", goals == "revenue"], [conversions, orders], successes)
        posterior = self._arm_prior.after(successes, self.weighed_impressions)
        return PlainCounts(successes, self.weighed_impressions, posterior, self._prior)

    @property
    def scores(self) -> Normal:
        """What `delayed-thompson` draws from: the log of the goal for an impression, with exploration added."""
        return self._explored.arms

    @property
    def untried(self) -> Normal:
        """For each campaign, the score of an arm that it has not seen."""
        return self._explored.untried

    @property
    def appeal(self) -> Appeal:
        """What a feature's value adds to an arm's score. A pair that is not listed adds nothing."""
        return self._explored.appeal

    # For reports. Rates are for the present time and mix of traffic, so that arms compare on like terms.

    @cached_property
    def posterior(self) -> Beta:
        """Of the click rate."""
        plain = self._arm_prior.after(self.weighed_clicks, self.weighed_impressions)
        if not self._modelled.any():
            return plain
        return Beta(*np.where(self._is_modelled, self._clicks.rates.posterior, plain))

    @property
    def alpha(self) -> Floats:
        return self.posterior.alpha

    @property
    def beta(self) -> Floats:
        return self.posterior.beta

    @cached_property
    def rate(self) -> Estimate:
        """Clicks for an impression."""
        return self.posterior.estimate()

    @cached_property
    def goal(self) -> Normal:
        """The log of the goal for an impression, without exploration: what the chance of being best comes from."""
        mean, variance = self.plain.posterior.log_normal()
        plain = Normal(mean + np.log(self._plain_unit), variance)
        return self._goal.arms.where(self._is_modelled, plain) if self._modelled.any() else plain

    @cached_property
    def goal_rate(self) -> Estimate:
        """Clicks, conversions or revenue for an impression. Revenue is in the campaign's currency."""
        for_clicks = (self._goals == "clicks")[self.evidence.owner]
        if for_clicks.all():
            return self.rate
        estimate = np.array(self.plain.posterior.estimate()) * self._plain_unit
        if self._modelled.any():
            modelled = _bounded(self._goal.for_intervals, (self._goals == "conversions")[self.evidence.owner])
            estimate = np.where(self._is_modelled, modelled, estimate)
        return Estimate(*np.where(for_clicks, self.rate, estimate))

    def position_effects(self, campaign: int) -> dict[int, float]:
        """The click rate in each position that the campaign has used, over that in the first of them."""
        contexts = self.evidence.contexts
        positions = np.unique(contexts.position[slice(*contexts.bounds[campaign : campaign + 2])])
        if len(positions) < 2 or not self._modelled[campaign]:
            return {}
        effects = self._clicks.rates.position_effect[campaign, positions - 1]
        return dict(zip(positions.tolist(), np.exp(effects - effects[0]).tolist(), strict=True))

    def feature_spreads(self, campaign: int) -> dict[str, float]:
        """How much each feature matters to the choice: 0.2 if a value moves one arm against the rest by about 20%."""
        settings = self.evidence.campaigns[campaign]
        if not (settings.features and self._modelled[campaign]):
            return {}
        spreads = self._clicks.rates.appeal_spread[campaign]
        if settings.goal != "clicks":
            spreads = np.hypot(spreads, self._conversions.rates.appeal_spread[campaign])
        return dict(zip(settings.features, spreads.tolist(), strict=False))

    def by(self, campaign: int, feature: str) -> list[Segment]:
        """A segment for each value that was seen of one of the campaign's features, or of "position"."""
        arms, totals = self._arms_of(campaign), breakdown.totals_by(self.evidence, campaign, feature)
        values = self.evidence.values.names
        names = [str(n) if feature == breakdown.POSITION else values[n] if n >= 0 else None for n in totals]
        if not self._modelled[campaign]:
            return [self._plain_segment(campaign, *item) for item in zip(names, totals.values(), strict=True)]

        clicks, labels = Goal.of_clicks(self._clicks), np.array(list(totals), np.int64)
        goals = clicks, self._goal, self._goal._replace(appeal=self.appeal)
        shifts = (breakdown.shifts(goal, campaign, arms, feature, labels) for goal in goals)
        overall, overall_goal = clicks.for_intervals.take(arms), self._goal.for_intervals.take(arms)
        mix_variance, goal_name = self._clicks.rates.mix_variance[arms], self._goals[campaign]
        segments = []
        for name, counts, click_shift, shift, score_shift in zip(names, totals.values(), *shifts, strict=True):
            rate = breakdown.click_rate(overall, click_shift, mix_variance, counts.clicks)
            goal_rate = (
                rate if goal_name == "clicks" else _bounded(overall_goal.plus(shift), goal_name == "conversions")
            )
            goal, scores = self.goal.take(arms).plus(shift), self.scores.take(arms).plus(score_shift)
            segments.append(Segment(name, counts, rate, goal_rate, goal, scores))
        return segments

    # The model

    @cached_property
    def _rows(self) -> Rows:
        return Rows(self.evidence)

    @cached_property
    def _clicks(self) -> Clicks:
        return Clicks(self._rows, self._modelled)

    @cached_property
    def _conversions(self) -> Conversions:
        return Conversions(self._rows, self._clicks, self._modelled & (self._goals != "clicks"))

    @cached_property
    def _goal(self) -> Goal:
        evidence, goal = self.evidence, Goal.of_clicks(self._clicks)
        if (wanted := self._modelled & (self._goals != "clicks")).any():
            value_owner = np.arange(len(wanted)).repeat(np.diff(evidence.values.bounds))
            goal = goal.with_conversions(self._conversions, wanted, evidence.owner, value_owner)
        if (wanted := self._modelled & (self._goals == "revenue")).any():
            goal = goal.with_orders(Orders.learn(evidence, self.conversion_delay), wanted, evidence.owner)
        return goal

    @cached_property
    def _explored(self) -> Explored:
        return explore(self.evidence, self._goal)

    # Plain counts

    @cached_property
    def _prior(self) -> Beta:
        return Beta(*np.array([campaign.prior or (1.0, 1.0) for campaign in self.evidence.campaigns]).reshape(-1, 2).T)

    @property
    def _arm_prior(self) -> Beta:
        return Beta(self._prior.alpha[self.evidence.owner], self._prior.beta[self.evidence.owner])

    @cached_property
    def _plain_order(self) -> Floats:
        """The mean order of each arm's campaign, in millionths."""
        rows = self.evidence.by_arm.conversions
        count, value = (
            self._campaign_totals(weighed_totals(self.evidence, rows, c)) for c in (rows.counts, rows.value)
        )
        return value / np.maximum(count, 1e-300)

    @cached_property
    def _plain_unit(self) -> Floats:
        """What one of each arm's plain successes is, in the goal's own unit."""
        return np.where((self._goals == "revenue")[self.evidence.owner], np.maximum(self._plain_order, 1) / 1e6, 1)

    def _plain_segment(self, campaign: int, name: str | None, totals: Totals) -> Segment:
        arms, trials = self._arms_of(campaign), totals.impressions.astype(np.float64)
        prior, unit = Beta(*np.array(self._prior)[:, campaign]), self._plain_unit[arms]
        earned = {"clicks": totals.clicks, "conversions": totals.conversions, "revenue": np.array(totals.revenue) / 1e6}
        posterior = prior.after(earned[self._goals[campaign]].astype(np.float64) / unit, trials)
        goal = posterior.log_normal().plus(Normal(np.log(unit), 0 * unit))
        rate = prior.after(totals.clicks.astype(np.float64), trials).estimate()
        return Segment(name, totals, rate, Estimate(*np.array(posterior.estimate()) * unit), goal, goal)

    @property
    def _is_modelled(self) -> Bools:
        return self._modelled[self.evidence.owner]

    def _arms_of(self, campaign: int) -> slice:
        return slice(*self.evidence.bounds[campaign : campaign + 2].tolist())

    def _campaign_totals(self, values: Ints | Floats) -> Floats:
        """For each arm, the sum over its campaign."""
        return sum_by(self.evidence.owner, values, len(self._modelled))[self.evidence.owner]


def _bounded(goal: Normal, for_conversions: Bools | bool) -> Estimate:
    """An impression can earn several orders, but an interval goes past one only where the estimate is near it."""
    mean, low, high = goal.estimate()
    return Estimate(mean, low, np.where(for_conversions, np.minimum(high, np.maximum(2 * mean, 1)), high))


def learn(evidence: Evidence) -> Beliefs:
    """Beliefs about any number of campaigns, of any mix of policies, at once."""
    return Beliefs(evidence)
