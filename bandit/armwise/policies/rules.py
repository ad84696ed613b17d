"""What holds under every policy: who may be chosen, the floor on each arm's share, and the holdout."""

from typing import NamedTuple, TypeVar

import numpy as np

from armwise.arrays import Bools, Floats, Ints

LEAST_BID = 1e-12  # a lower one counts as this, so that a bid of zero has a logarithm

Share = TypeVar("Share", float, Floats)


def allowed(live: Bools, pinned: Bools, sizes: Ints) -> Bools:
    """Which of each request's eligible arms may be chosen: the pin if it is among them, and else the live ones."""
    request = np.arange(len(sizes)).repeat(sizes)
    has_pin = np.zeros(len(sizes), np.bool_)
    has_pin[request[pinned]] = True
    return np.where(has_pin[request], pinned, live)


def with_floor(chances: Floats, sizes: Ints, min_share: Floats) -> Floats:
    """Raise the arms below each request's floor to it. The others give way in proportion."""
    firsts = sizes.cumsum() - sizes
    floor = np.minimum(min_share, 1 / sizes).repeat(sizes)
    raised = np.zeros(len(chances), np.bool_)
    scaled = chances
    while (sunk := (scaled < floor) & ~raised).any():
        raised |= sunk
        left = 1 - np.add.reduceat(floor * raised, firsts)
        scaled = chances * (left / np.maximum(np.add.reduceat(chances * ~raised, firsts), 1e-300)).repeat(sizes)
    return np.where(raised, floor, scaled)


def with_holdout(chance: Share, even: Share | float, holdout: Share | float) -> Share:
    """An arm's probability where the `holdout` share of decisions is split evenly, which gives each arm `even`."""
    return (1 - holdout) * chance + holdout * even


class ShareRules(NamedTuple):
    """The `min_share` and `holdout` of each request's campaign."""

    min_share: Floats
    holdout: Floats

    def applied_to(self, chances: Floats, sizes: Ints) -> Floats:
        """A policy's chances, under the floor and then the holdout."""
        if self.min_share.any():
            chances = with_floor(chances, sizes, self.min_share)
        if self.holdout.any():
            chances = with_holdout(chances, (1 / sizes).repeat(sizes), self.holdout.repeat(sizes))
        return chances

    def even_part(self, sizes: Ints) -> Floats:
        """The share of each request that is split evenly, where the policy gives everything to one arm."""
        return self.holdout + (1 - self.holdout) * np.minimum(self.min_share * sizes, 1)
