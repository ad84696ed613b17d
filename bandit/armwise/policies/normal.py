"""Each arm's chance of having the highest score, where scores are independent and normal.

It is the integral of the arm's density times the others' distribution functions, taken by the trapezoid rule.

Call an arm's mean less four standard deviations its low end. The winning score is almost surely above the highest low
end, so the grid starts there. A narrow arm can only matter close to that start, and only wide ones reach far from it.
Steps that grow with the distance therefore resolve every arm in some tens of points.
"""

import math
from collections.abc import Sequence

import numpy as np

from armwise.arrays import Floats, Ints
from armwise.policies.requests import grouped_by_size

_LOW, _HIGH = 4.0, 6.0  # standard deviations below and above the mean, beyond which an arm's tails are cut off
_LEAST_VARIANCE = 1e-12
_ARMS_AT_ONCE = 1000  # so that the arrays stay in cache

# The standard normal from -_LOW to _HIGH. Looking values up is ten times as fast as computing them.
_ENTRIES_PER_DEVIATION = 2048
_Z = (np.arange((_LOW + _HIGH) * _ENTRIES_PER_DEVIATION) + 0.5) / _ENTRIES_PER_DEVIATION - _LOW
_LOG_BELOW = np.log([math.erfc(-z / math.sqrt(2)) / 2 for z in _Z.tolist()])
_DENSITY_OVER_BELOW = np.exp(-(_Z**2) / 2 - _LOG_BELOW)  # but for a constant factor
_LOG_BELOW[-1] = _DENSITY_OVER_BELOW[-1] = 0


def chance_of_best(mean: Floats, variance: Floats, bounds: Ints) -> Floats:
    """The chance that each arm's score is the highest in its group, to within 0.001 in total variation.

    Group `g` has the arms from `bounds[g]` up to `bounds[g + 1]`.

    >>> chance_of_best(np.array([1.0, 0.0]), np.array([0.5, 0.5]), np.array([0, 2])).round(3)
    array([0.841, 0.159])
    """
    chances = np.zeros(len(mean))
    if not len(mean):
        return chances
    sizes = np.diff(bounds)
    sizes = sizes[sizes > 0]
    firsts = sizes.cumsum() - sizes
    deviation = np.sqrt(np.maximum(variance, _LEAST_VARIANCE))
    low = mean - _LOW * deviation
    behind = np.maximum.reduceat(low, firsts).repeat(sizes) - low
    can_win = behind < _reach(sizes.max()) * deviation

    (rivals,) = can_win.nonzero()
    for table in grouped_by_size(np.add.reduceat(can_win, firsts), _ARMS_AT_ONCE):
        arms = rivals[table]
        chances[arms] = _integrate(behind[arms], deviation[arms]) if arms.shape[1] > 1 else 1
    return chances


class Normals:
    """One group of arms, prepared so that their chances take microseconds for each new set of bids."""

    def __init__(self, mean: Floats, variance: Floats) -> None:
        deviation = np.sqrt(np.maximum(variance, _LEAST_VARIANCE))
        distances, self._steps = _grid(_least(deviation), _greatest(deviation), len(mean))
        self._low = mean - _LOW * deviation
        self._scale = _ENTRIES_PER_DEVIATION / deviation
        self._entries = (distances[:, None] * self._scale + 0.5).astype(np.intp)
        self._ones = np.ones(len(mean))

    def weights(self, bids: Sequence[float] | None) -> list[float]:
        """In proportion to each arm's chance of being best, with the logarithm of its bid added to its score."""
        low = self._low if bids is None else self._low + np.log(bids)
        entries = self._entries + ((_greatest(low) - low) * self._scale).astype(np.intp)
        all_below = np.exp(_LOG_BELOW.take(entries, mode="clip").dot(self._ones))
        wins = (all_below * self._steps).dot(_DENSITY_OVER_BELOW.take(entries, mode="clip"))
        weights: list[float] = (wins * self._scale).tolist()
        return weights


def _integrate(behind: Floats, deviation: Floats) -> Floats:
    """Each row is a group. `behind` is how far each arm's low end is below the group's highest."""
    deviation, behind = (column / deviation.min(axis=1, keepdims=True) for column in (deviation, behind))
    distances, steps = _grid(1.0, deviation.max(), deviation.shape[1])
    scale = _ENTRIES_PER_DEVIATION / deviation
    entries = ((behind[..., None] + distances) * scale[..., None]).astype(np.intp)
    all_below = np.exp(_LOG_BELOW.take(entries, mode="clip").sum(axis=1))
    wins = np.einsum("gap,gp->ga", _DENSITY_OVER_BELOW.take(entries, mode="clip"), all_below * steps) * scale
    chances: Floats = wins / wins.sum(axis=1, keepdims=True)
    return chances


def _grid(narrowest: float, widest: float, arms: int) -> tuple[Floats, Floats]:
    """Each point's distance from the start, and the step there, for arms with this range of standard deviations."""
    growth = 0.21 / math.log(arms + 2) ** 0.75  # the best of many is narrower than any of them
    offset = 3 * narrowest
    points = math.log1p(_reach(arms) * widest / offset) / growth
    steps = offset * np.exp(growth * np.arange(0.5, points + 1))
    return steps - offset, steps


def _least(numbers: Floats) -> float:
    """On a few numbers this is five times as fast as `min`."""
    return numbers.item(numbers.argmin())


def _greatest(numbers: Floats) -> float:
    return numbers.item(numbers.argmax())


def _reach(arms: int) -> float:
    """The standard deviations above their low ends beyond which so many arms have next to no chance between them."""
    return _LOW + math.sqrt(2 * math.log(arms) + 13)
