"""What a policy is estimated to earn for an impression, and the interval around it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from scipy.special import betaincinv

from armwise.arrays import Floats

Interval = tuple[float, float]
Doubt = Literal["few rows", "rare arms", "weights off", "arms missing"]

FEW_ROWS = 100  # effective ones


@dataclass(frozen=True)
class PolicyEstimate:
    """A figure that the log cannot give is None."""

    rows: int  # those that the policy could have served
    ips: float | None
    snips: float | None
    effective_rows: float
    doubts: list[Doubt]
    bounds: Callable[[float], Interval] | None  # takes the allowed chance of missing the truth
    highest: float = 1.0  # the most that one impression is taken to earn

    def interval(self, miss: float = 0.05) -> Interval | None:
        """Widened to hold both estimates: they part where weights are uneven, which is also where intervals fail."""
        if self.bounds is None or self.ips is None or self.snips is None:
            return None
        low, high = self.bounds(miss)
        return max(min(low, self.ips, self.snips), 0.0), min(max(high, self.ips, self.snips), self.highest)


class Weights(NamedTuple):
    """The sum of some rows' weights, and of their squares."""

    total: float
    squares: float

    @property
    def effective_rows(self) -> float:
        return self.total**2 / self.squares if self.squares else 0.0

    def plus(self, weight: float) -> "Weights":
        return Weights(self.total + weight, self.squares + weight**2)


def highest_reward(rewards: Floats) -> float:
    """Rewards are scaled to between 0 and 1 by this, so that an interval for click rates applies to them."""
    return float(rewards.max()) or 1.0


def sampling_doubts(weights: Weights, due: float) -> list[Doubt]:
    """With right propensities and no arm ever ruled out, the weights add up to what is `due`, but for chance."""
    doubts: list[Doubt] = ["few rows"] if weights.effective_rows < FEW_ROWS else []
    variance = weights.squares * max(due / weights.total, 1) if weights.total else due**2
    if abs(weights.total - due) > max(4 * variance**0.5, 0.05 * due):
        doubts.append("weights off")
    return doubts


def weighted_interval(clicks: Weights, misses: Weights, heaviest: float, miss: float) -> Interval:
    """Bounds on a weighted click rate. With equal weights they are Clopper and Pearson's exact ones.

    Each sum is taken to be gamma distributed, and each bound allows for one more row of the heaviest weight going
    against it. That is how Fay and Feuer (1997) bound a weighted sum of rare counts.
    """
    return _quantile(clicks, misses.plus(heaviest), miss / 2), _quantile(clicks.plus(heaviest), misses, 1 - miss / 2)


def _quantile(clicks: Weights, misses: Weights, share: float) -> float:
    if min(clicks) <= 0 or min(misses) <= 0:
        return float(min(clicks) > 0)
    point = float(betaincinv(clicks.effective_rows, misses.effective_rows, share))
    clicked, missed = point * clicks.squares / clicks.total, (1 - point) * misses.squares / misses.total
    return clicked / (clicked + missed)
