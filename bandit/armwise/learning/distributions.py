"""The forms in which beliefs are given."""

from typing import NamedTuple

import numpy as np

from armwise.arrays import Bools, Floats, Ints

_Z_95 = 1.959964


class Estimate(NamedTuple):
    """With its 95% interval."""

    mean: Floats
    low: Floats
    high: Floats


class Normal(NamedTuple):
    """Independent normal distributions, each of the log of a rate."""

    mean: Floats
    variance: Floats

    def take(self, which: Ints | Bools | slice) -> "Normal":
        return Normal(self.mean[which], self.variance[which])

    def plus(self, other: "Normal") -> "Normal":
        """The log of the product of two rates."""
        return Normal(self.mean + other.mean, self.variance + other.variance)

    def where(self, keep: Bools, other: "Normal") -> "Normal":
        return Normal(np.where(keep, self.mean, other.mean), np.where(keep, self.variance, other.variance))

    def estimate(self) -> Estimate:
        """Of the rate itself."""
        reach = _Z_95 * np.sqrt(self.variance)
        return Estimate(np.exp(self.mean), np.exp(self.mean - reach), np.exp(self.mean + reach))


class Beta(NamedTuple):
    """Beta distributions, each of a rate."""

    alpha: Floats
    beta: Floats

    def after(self, successes: Floats, trials: Floats) -> "Beta":
        return Beta(self.alpha + successes, self.beta + np.maximum(trials - successes, 0))

    def log_normal(self) -> Normal:
        """With the same mean and variance relative to it."""
        total = self.alpha + self.beta
        return Normal(np.log(self.alpha / total), self.beta / (self.alpha * (total + 1)))

    def estimate(self) -> Estimate:
        from scipy.special import betaincinv  # slow to import, and only reports need it

        low, high = np.array([betaincinv(*self, share) for share in (0.025, 0.975)], np.float64)
        return Estimate(self.alpha / (self.alpha + self.beta), low, high)
