"""Several policies in one world, and how they measure up."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from armwise.arrays import Floats, Ints
from armwise_producer.simulation.contenders import BASELINES, TUNED_BASELINES, Contender
from armwise_producer.simulation.play import play
from armwise_producer.simulation.result import Result
from armwise_producer.simulation.world import World

_DELAY_FACTORS = (0, 0.5, 1, 2)
_SAMPLE_ARMS = 250


class Estimate(NamedTuple):
    mean: float
    error: float  # the standard error, over campaigns; 0 where there is only one

    @classmethod
    def of(cls, values: Floats | Ints) -> "Estimate":
        return cls(float(values.mean()), float(values.std() / np.sqrt(max(len(values) - 1, 1))))


class Score(NamedTuple):
    regret: Estimate
    p95: float  # of regret
    clicks: Estimate
    earned: Estimate  # in the unit of regret
    gain: Estimate | None  # the best baseline's regret over this policy's; None without a baseline, or any regret


def best_baseline(regrets: Mapping[str, Floats]) -> str | None:
    played = [name for name in (*BASELINES, *TUNED_BASELINES) if name in regrets]
    return min(played, key=lambda name: regrets[name].mean(), default=None)


def gain(baseline: Floats, regret: Floats) -> Estimate | None:
    """The ratio of the means. Its error allows for the two having met the same users, campaign by campaign."""
    if not regret.any():
        return None
    ratio = float(baseline.mean() / regret.mean())
    return Estimate(ratio, Estimate.of((baseline - ratio * regret) / regret.mean()).error)


def scores(results: Mapping[str, Result]) -> dict[str, Score]:
    regrets = {name: result.regret for name, result in results.items()}
    baseline = best_baseline(regrets)
    return {
        name: Score(
            regret=Estimate.of(regret),
            p95=float(np.quantile(regret, 0.95)),
            clicks=Estimate.of(results[name].clicks),
            earned=Estimate.of(results[name].earned),
            gain=gain(regrets[baseline], regret) if baseline else None,
        )
        for name, regret in regrets.items()
    }


def at_other_delays(world: World, contender: Contender, seed: int) -> list[Result]:
    """Play a sample of the campaigns with no delay, and with delays up to twice as long."""
    return [play(world.sampled(_SAMPLE_ARMS).slowed(factor), contender, seed) for factor in _DELAY_FACTORS]
