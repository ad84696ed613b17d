"""A scenario's campaigns, as a world to play in."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from armwise.arrays import Bools, Floats, Ints
from armwise_producer.scenario.model import Scenario
from armwise_producer.scenario.parts import Delays
from armwise_producer.simulation.scenario_rates import TrueRates, segments_of
from armwise_producer.simulation.scenario_users import ScenarioUsers
from armwise_producer.simulation.world import STAND_IN_DELAY, Reporting, TimeStep, World, to_millis


@dataclass(frozen=True)
class ScenarioWorld(World):
    scenario: Scenario
    starts: Ints
    ends: Ints
    delay_scales: Floats

    @classmethod
    def of(cls, scenario: Scenario, runs: int = 1) -> "ScenarioWorld":
        scenario = scenario.model_copy(update={"campaigns": scenario.campaigns * runs})
        campaigns, arms = scenario.campaigns, scenario.arms
        down, up = scenario.click_outage_s or (0, 0)
        return cls(
            bounds=np.cumsum([0, *(len(campaign.arms) for campaign in campaigns)]),
            names=[arm.name or f"Arm {i}" for campaign in campaigns for i, arm in enumerate(campaign.arms, 1)],
            rates=np.array([arm.ctr for arm in arms]),
            duration=to_millis(scenario.duration_s),
            window=to_millis(scenario.window_s),
            feed=Reporting(to_millis(scenario.click_batch_s or 0.001), (to_millis(down), to_millis(up))),
            segments=segments_of(scenario),
            slots=np.array(scenario.slots),
            goal=scenario.goal,
            conversion_window=to_millis(scenario.conversions.window_s),
            bids=np.array([arm.bid for arm in arms]) if arms[0].bid else None,
            scenario=scenario,
            starts=np.array([to_millis(arm.from_s) for arm in arms]),
            ends=np.array([to_millis(arm.until_s) for arm in arms]),
            delay_scales=np.array([arm.delay_scale for arm in arms]),
        )

    @cached_property
    def true_rates(self) -> TrueRates:
        return TrueRates(self.scenario)

    def steps(self) -> Iterator[TimeStep]:
        total, refresh, made = self.scenario.impressions, to_millis(self.scenario.refresh_s), 0
        while made < total:
            first = made * self.duration // total
            at = first - first % refresh
            until = min(-(-(at + refresh) * total // self.duration), total)
            yield TimeStep(at, first, (until - 1) * self.duration // total, until - made)
            made = until

    def live(self, at: int) -> Bools:
        return (self.starts <= at) & (at < self.ends)

    def worth(self, step: TimeStep) -> Floats:
        return self.true_rates.by_users(step) * self.true_rates.click_worth[:, None]

    def users(self, seed: np.random.SeedSequence) -> ScenarioUsers:
        return ScenarioUsers(self.scenario, self.true_rates, self.feed, self.delay_scales, seed)

    def sampled(self, arms: int) -> "ScenarioWorld":
        fitting = int(self.bounds.searchsorted(arms // self.scenario.contexts, "right")) - 1
        return self.of(self.scenario.model_copy(update={"campaigns": self.scenario.campaigns[: max(fitting, 1)]}))

    def slowed(self, factor: float) -> "ScenarioWorld":
        scenario, fixed = self.scenario, max(self.scenario.duration_s * STAND_IN_DELAY, 0.001)
        delay = scenario.delay or Delays(quantiles=[(0, fixed), (1, fixed)])
        window = scenario.window_s if scenario.delay else max(scenario.window_s, fixed * self.delay_scales.max())
        changes = {"delay": delay if factor else None, "window_s": window * max(factor, 1)}
        slowed = self.of(scenario.model_copy(update=changes))
        return replace(slowed, delay_scales=self.delay_scales * factor)
