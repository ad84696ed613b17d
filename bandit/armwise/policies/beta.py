"""Each arm's chance of having the highest rate, where rates have Beta distributions.

It is the integral of the arm's density times the others' distribution functions. The work is in log-odds, where every
Beta density is smooth and log-concave. A campaign's winning draw is almost surely above some `start`, and an arm that
ends below that is left out. All the others straddle it, so the narrow ones are close to it and only wide ones reach
far. One grid whose steps grow with the distance from `start` therefore resolves them all, in some tens of points, and
summing densities along it gives the distribution functions too.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from armwise.arrays import Floats, Ints

_TAIL = 10.0  # tails that hold less than exp(-_TAIL) are cut off
_CELL = np.array([11, -93, 802, 802, -93, 11]) / 1440  # the integral between the middle two of six points
_MARGIN = 2  # the points at each end of a grid that only serve `_CELL`
_BLOCK = 1 << 15  # arms times points at a time, so that the arrays stay in cache
_THICKEST_SLICE = 0.02
_MOST_HALVINGS = 50


class _LogOddsBetas(NamedTuple):
    """Beta distributions in log-odds."""

    alpha: Floats
    total: Floats  # alpha + beta
    mode: Floats
    depth: Floats  # minus the log of the unnormalised density at the mode

    @classmethod
    def of(cls, alpha: Floats, beta: Floats) -> "_LogOddsBetas":
        odds = alpha / beta
        return cls(alpha, alpha + beta, np.log(odds), alpha * np.log1p(1 / odds) + beta * np.log1p(odds))

    def take(self, arms: Ints) -> "_LogOddsBetas":
        return _LogOddsBetas(*(column[arms] for column in self))

    def fall(self, z: Floats) -> tuple[Floats, Floats]:
        """How far the log density at `z` is below its peak, and that fall's slope. The tail is under exp(-fall)."""
        softplus = _softplus(z)
        return self.total * softplus - self.alpha * z - self.depth, self.total * np.exp(z - softplus) - self.alpha

    @property
    def curvature(self) -> Floats:
        """Of the log density, at the mode."""
        return self.alpha * (self.total - self.alpha) / self.total

    def reach(self, tail: Floats | float) -> Floats:
        """A first guess at the distance from the mode at which the fall is `tail`."""
        ratio = tail / self.curvature
        return np.log1p(np.sqrt(2 * ratio) + ratio)

    def end(self, tail: Floats | float) -> Floats:
        """A point with under exp(-tail) above it. The fall is convex, so Newton's method errs on the safe side."""
        guess = self.mode + self.reach(tail)
        fall, slope = self.fall(guess)
        return guess + (tail - fall) / slope

    def log_peak(self) -> Floats:
        """The log of the density at the mode, by Stirling's formula and its error."""
        x = np.array([self.total, self.alpha, self.total - self.alpha])
        y = x + 1
        error = (x + 0.5) * np.log1p(1 / x) - 1 + 1 / (12 * y + 0.4 / (y + 53 / 210 / (y + 0.5 / (y + 0.5))))
        peak: Floats = 0.5 * np.log(self.curvature / (2 * np.pi)) + error[0] - error[1] - error[2]
        return peak


class _Grids(NamedTuple):
    """For each campaign, the points `start + step * (exp(growth * t) - 1) / growth` for t = 0, 1, ..."""

    start: Floats
    step: Floats
    growth: Floats
    points: Ints  # how many it takes to pass every arm's end

    @classmethod
    def over(cls, arms: _LogOddsBetas, ends: Floats, sizes: Ints, start: Floats) -> "_Grids":
        firsts = sizes.cumsum() - sizes
        crowd = np.log(sizes + 2).repeat(sizes)  # the best of many is narrower than any of them
        widest_step = 0.85 / np.sqrt(crowd * (arms.curvature + crowd))
        step = 0.6 * np.minimum.reduceat(widest_step, firsts)
        sharp_until = np.minimum(ends, np.maximum(arms.mode, 0) + 4)  # beyond it, a tail is a plain exponential
        steps_per_growth = (sharp_until - start.repeat(sizes)) / (widest_step - step.repeat(sizes))
        growth = 1 / np.maximum(np.maximum.reduceat(steps_per_growth, firsts), 8)
        points = np.log1p((np.maximum.reduceat(ends, firsts) - start) * growth / step) / growth
        return cls(start, step, growth, points.astype(np.int64) + 2)

    def tabulate(self, campaigns: Ints, sizes: Ints, arms: _LogOddsBetas) -> tuple[Floats, Floats]:
        """Each arm's mass at each point of its campaign's grid, from the top down, and its chance of being below."""
        start, step, growth = (column[campaigns, None] for column in self[:3])
        log_stretch = growth * np.arange(self.points[campaigns].max() + _MARGIN - 1, -_MARGIN - 1, -1)
        z = start + step / growth * np.expm1(log_stretch)
        mass = _softplus(z).repeat(sizes, axis=0)
        mass *= -arms.total[:, None]
        mass += z.repeat(sizes, axis=0) * arms.alpha[:, None]
        mass += (log_stretch + np.log(step)).repeat(sizes, axis=0)
        mass += (arms.depth + arms.log_peak())[:, None]
        np.exp(np.maximum(mass, -60, out=mass), out=mass)  # the floor keeps clear of slow subnormal numbers
        cells = np.correlate(mass.ravel(), _CELL, "same").reshape(mass.shape)[:, _MARGIN + 1 : -_MARGIN]
        below = 1 - cells.cumsum(axis=1)
        return mass[:, _MARGIN + 1 : -_MARGIN], np.maximum(below, 1e-9, out=below)


def chance_of_best(alpha: Floats, beta: Floats, bounds: Ints) -> Floats:
    """For arms with Beta(alpha, beta) rates, the chance that each is the best in its campaign.

    Campaign `c` has the arms from `bounds[c]` up to `bounds[c + 1]`.

    >>> chance_of_best(np.array([2.0, 1.0]), np.array([1.0, 1.0]), np.array([0, 2])).round(3)
    array([0.667, 0.333])
    """
    chances = np.zeros(len(alpha))
    if not len(alpha):
        return chances
    sizes = bounds[1:] - bounds[:-1]
    sizes = sizes[sizes > 0]
    arms = _LogOddsBetas.of(alpha, beta)
    start = _start(arms, sizes)
    ends = arms.end(_TAIL + np.log(sizes).repeat(sizes))

    can_win = ends > start.repeat(sizes)
    rivals = can_win.nonzero()[0]
    sizes = np.add.reduceat(can_win, sizes.cumsum() - sizes)
    grids = _Grids.over(arms.take(rivals), ends[rivals], sizes, start)
    for campaigns, members in _blocks(grids.points, sizes):
        some, counts = rivals[members], sizes[campaigns]
        firsts = counts.cumsum() - counts
        mass, below = grids.tabulate(campaigns, counts, arms.take(some))
        all_below = np.multiply.reduceat(below, firsts)
        wins = np.einsum("ap,ap->a", mass / below, all_below.repeat(counts, axis=0))
        chances[some] = wins / np.add.reduceat(wins, firsts).repeat(counts)
    return chances


def chance_of_best_with_bids(alpha: Floats, beta: Floats, bids: Floats) -> Floats:
    """For one request, the chance that each arm has the highest product of its bid and its Beta(alpha, beta) rate.

    A product ends abruptly at its bid, so no smooth grid suits all arms. Instead, the winning product's distribution
    is cut into thin slices, and each slice is shared out by how much the arms' log distribution functions rise in it.
    """
    from scipy.special import betainc  # slow to import, and only this needs it

    def log_below(log_products: Floats) -> Floats:
        rates = np.minimum(np.exp(log_products) / bids[:, None], 1)
        logs: Floats = np.log(np.maximum(betainc(alpha[:, None], beta[:, None], rates), 1e-300))
        return logs

    cuts = np.log(bids.max()) - np.append(np.geomspace(600, 0.01, 15), 0)
    table = log_below(cuts)
    for _ in range(_MOST_HALVINGS):
        # Slices are even in the angle, which makes them thinner in both tails.
        (thick,) = (np.diff(np.arcsin(np.exp(table.sum(axis=0) / 2))) > _THICKEST_SLICE).nonzero()
        if not thick.size:
            break
        middles = (cuts[thick] + cuts[thick + 1]) / 2
        cuts, table = np.insert(cuts, thick + 1, middles), np.insert(table, thick + 1, log_below(middles), axis=1)
    rise = np.maximum(np.diff(table), 0)
    wins: Floats = rise / np.maximum(rise.sum(axis=0), 1e-300) @ np.diff(np.exp(table.sum(axis=0)))
    wins /= wins.sum()
    return wins


def _start(arms: _LogOddsBetas, sizes: Ints) -> Floats:
    """For each campaign, a point that all its arms are below at once with a chance under exp(-_TAIL)."""
    firsts = sizes.cumsum() - sizes
    start: Floats = np.maximum.reduceat(arms.mode - arms.reach(_TAIL), firsts)
    for _ in range(2):
        fall, slope = arms.fall(np.minimum(start.repeat(sizes), arms.mode))
        start += (_TAIL - np.add.reduceat(fall, firsts)) / np.add.reduceat(slope, firsts)
    return start


def _blocks(points: Ints, sizes: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Groups of campaigns whose grids are about as long, each with its arms."""
    if points.max() * sizes.sum() <= _BLOCK:
        yield np.arange(len(sizes)), np.arange(sizes.sum())
        return
    order = points.argsort()
    counts = sizes[order]
    bounds = np.concatenate([[0], counts.cumsum()])
    arms = np.arange(bounds[-1]) + (sizes.cumsum()[order] - bounds[1:]).repeat(counts)
    block = (points[order] * counts).cumsum() // _BLOCK + np.log2(points[order]).astype(np.int64)
    cuts = [0, *(np.flatnonzero(np.diff(block)) + 1), len(order)]
    for first, last in pairwise(cuts):
        yield order[first:last], arms[bounds[first] : bounds[last]]


def _softplus(z: Floats) -> Floats:
    """log(1 + exp(z)), several times as fast as `np.logaddexp`."""
    return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))
