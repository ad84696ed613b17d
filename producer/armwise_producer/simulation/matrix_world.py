"""Runs over a reward matrix, in which a round is a second, as in a replay."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from armwise.arrays import Bools, Floats, Ints
from armwise.storage.counts import Measure
from armwise_producer.offline.counting import Impressions, Outcomes
from armwise_producer.simulation.world import STAND_IN_DELAY, Reporting, Segments, TimeStep, World

ROUND_MS = 1000
_GROWTH = 100  # the policy sees new state each time that the rounds have grown by one part in this many
_EXACT_ROUNDS = 10_000  # a single run can afford new state in every one of these


@dataclass(frozen=True)
class MatrixWorld(World):
    rewards: Bools  # rounds x arms
    delay: int
    is_sample: bool = False
    exact_rounds: int = 0

    @classmethod
    def of(cls, arms: list[str], rewards: Bools, runs: int, delay: int = 0, click_batch: int = 1) -> "MatrixWorld":
        """`delay` and `click_batch` are in rounds. The window just covers the delay."""
        return cls(
            bounds=np.arange(runs + 1) * len(arms),
            names=arms * runs,
            rates=np.tile(rewards.mean(axis=0), runs),
            duration=len(rewards) * ROUND_MS,
            window=max(delay * ROUND_MS, 1),
            feed=Reporting(click_batch * ROUND_MS),
            segments=Segments.one(runs * len(arms)),
            slots=np.ones(1),
            goal="clicks",
            conversion_window=ROUND_MS,
            bids=None,
            rewards=rewards,
            delay=delay * ROUND_MS,
        )

    def steps(self) -> Iterator[TimeStep]:
        batch, played = self.feed.batch // ROUND_MS, 0
        while played < len(self.rewards):
            until = played + (1 if played < self.exact_rounds else played // _GROWTH + 1)
            if (reported := until - until % batch) > played:
                until = reported
            until = min(until, len(self.rewards))
            yield TimeStep(played * ROUND_MS, played * ROUND_MS, (until - 1) * ROUND_MS, until - played)
            played = until

    def live(self, at: int) -> Bools:
        return np.ones(len(self.rates), np.bool_)

    def worth(self, step: TimeStep) -> Floats:
        return self.rates[:, None]

    def users(self, seed: np.random.SeedSequence) -> "_MatrixUsers":
        return _MatrixUsers(self, np.random.default_rng(seed))

    def sampled(self, arms: int) -> "MatrixWorld":
        bounds = self.bounds[: max(arms // self.rewards.shape[1], 1) + 1]
        names, rates = self.names[: bounds[-1]], self.rates[: bounds[-1]]
        return replace(self, bounds=bounds, names=names, rates=rates, segments=Segments.one(len(rates)), is_sample=True)

    def slowed(self, factor: float) -> "MatrixWorld":
        delay = round(factor * (self.delay or self.duration * STAND_IN_DELAY) / ROUND_MS) * ROUND_MS
        return replace(self, delay=delay, window=max(delay, 1))

    def without_chance(self) -> "MatrixWorld":
        return replace(self.sampled(1), exact_rounds=0 if self.is_sample else _EXACT_ROUNDS)


@dataclass(frozen=True)
class _MatrixUsers:
    world: MatrixWorld
    random: np.random.Generator

    def see(self, step: TimeStep, shown: Ints) -> tuple[Impressions, Outcomes]:
        world = self.world
        by_run = np.arange(len(shown)).repeat(shown.ravel()).reshape(-1, step.requests)
        arms = self.random.permuted(by_run, axis=1).ravel()
        rounds = np.tile(step.first // ROUND_MS + np.arange(step.requests), len(by_run))
        clicked = world.rewards[rounds, arms % world.rewards.shape[1]]
        ts = rounds[clicked] * ROUND_MS
        reported = world.feed.reported_at(ts + world.delay)
        clicks = Outcomes.of(arms[clicked], 0, ts, Measure.CLICKS, world.delay, -1, reported)
        return Impressions(arms, np.zeros_like(arms), rounds * ROUND_MS, np.ones_like(arms)), clicks
