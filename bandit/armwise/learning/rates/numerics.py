"""Array steps that the parts of the rate model share."""

import numpy as np

from armwise.arrays import Floats, Ints

TINY = 1e-30  # added to what may be zero before it divides, or its log is taken


def distinct(keys: Ints) -> tuple[Ints, Ints]:
    """The distinct keys in order, and each key's place among them. Keys are not negative."""
    size = int(keys.max(initial=0)) + 1
    if size > 16 * len(keys):
        return np.unique(keys, return_inverse=True)
    used = np.zeros(size, bool)  # a table is many times quicker than a sort
    used[keys] = True
    found, places = used.nonzero()[0], np.empty(size, np.int64)
    places[found] = np.arange(len(found))
    return found, places[keys]


def weight_of(events: Floats, expected: Floats) -> Floats:
    """The precision with which Poisson counts tell a log rate, for one step of Newton's method.

    That is the expected count. Where the events are far from it, a step would overshoot or crawl, so the weight moves
    to the logarithmic mean of the two, which lands on the events' own rate at once.
    """
    margin = 2 * np.sqrt(events)
    change = np.log(np.minimum(np.maximum(expected, events - margin), events + margin + 2) / expected) + 1e-12
    weight: Floats = expected * np.expm1(change) / change
    return weight


def scaling_step(events: Floats, expected: Floats, information: Floats) -> Floats:
    """What to add to a log rate so that it expects its events, where other rates will then take back part of that.

    `information` is what is left of `expected` once they have. The step is at least the plain one, and half of Newton's
    where that is longer, since the rate that it is compared with takes the other half.
    """
    step = np.log(events / expected)
    longer: Floats = step + (step * np.maximum(expected / information / 2 - 1, 0)).clip(-0.3, 0.3)
    return longer


def posterior_weights(log_odds: Floats) -> Floats:
    """The probabilities of the candidates along the first axis."""
    odds = np.exp(log_odds - log_odds.max(axis=0))
    weights: Floats = odds / odds.sum(axis=0)
    return weights


def reduce_by(operation: np.ufunc, values: Floats, owner: Ints, campaigns: int) -> Floats:
    """Reduce the first axis from arms to campaigns. A campaign with no arm gets zeros."""
    (present,) = np.bincount(owner).nonzero()
    reduced = np.zeros((campaigns, *values.shape[1:]))
    reduced[present] = operation.reduceat(values, owner.searchsorted(present))
    return reduced
