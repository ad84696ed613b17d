"""A contender at work in a world: it counts events, learns from them, and fills the slots of each request."""

from collections import deque

import numpy as np

from armwise.arrays import Bools, Floats, Ints
from armwise.learning.beliefs import Beliefs, learn
from armwise.policies.requests import Requests
from armwise.schema.limits import EARLIEST_TS
from armwise_producer.offline.counting import ContextTable, Impressions, OfflineCounts, Outcomes
from armwise_producer.simulation.contenders import Contender
from armwise_producer.simulation.world import TimeStep, World

START = EARLIEST_TS  # when every world begins, in epoch milliseconds; it is midnight


class Learner:
    def __init__(self, world: World, contender: Contender, random: np.random.Generator) -> None:
        self._world, self._contender, self._random = world, contender, random
        table = _context_table(world, list(contender.features(world)))
        self._counts = OfflineCounts(contender.settings_in(world), world.bounds, world.names, table)
        self._held: deque[tuple[TimeStep, Impressions, Outcomes]] = deque()

    def log(self, step: TimeStep, shown: Impressions, outcomes: Outcomes) -> None:
        """Events are held back until the contender would count them."""
        outcomes = outcomes._replace(ts=START + outcomes.ts, reported=START + outcomes.reported)
        self._held.append((step, shown._replace(ts=START + shown.ts), outcomes))

    def beliefs(self, now: int) -> Beliefs:
        while self._held and self._held[0][0].last < self._contender.counts_until(self._world, now):
            self._counts.add(*self._held.popleft()[1:])
        return learn(self._counts.evidence(START + now, self._world.live(now)))

    def choose(self, step: TimeStep, offered: Requests, segment: Ints, users: Ints) -> Ints:
        """The impressions, as arms x slots x segments, where each request is made by so many `users` of a segment."""
        world, beliefs = self._world, self.beliefs(step.at)
        shown = np.zeros((len(world.rates), len(world.slots), len(world.segments.shares)), np.int64)
        for slot in range(len(world.slots)):
            if not len(offered.arms):
                break
            campaign = world.owner[offered.arms[offered.bounds[:-1]]]
            bids = None if world.bids is None else world.bids[offered.arms]
            requests = offered._replace(values=self._counts.values_of(campaign, segment), bids=bids)
            chosen = _apportion(self._contender.shares(beliefs, requests, step.requests), users, offered, self._random)
            segment = segment.repeat(offered.sizes)
            np.add.at(shown[:, slot], (offered.arms, segment), chosen)
            if slot + 1 < len(world.slots):
                filled = (chosen > 0) & (offered.sizes > 1).repeat(offered.sizes)
                offered, segment, users = _without_each(offered, filled), segment[filled], chosen[filled]
        return shown


def _context_table(world: World, told: list[str]) -> ContextTable:
    """Each segment in the first slot, then each in the second, and so on."""
    segments, slots = world.segments, len(world.slots)
    values = segments.values[:, [list(segments.features).index(name) for name in told]]
    eligible = np.zeros((world.campaigns, len(values)), np.int64)
    for campaign in np.unique(world.owner[~segments.eligible.all(axis=1)]).tolist():
        arms = segments.eligible[world.bounds[campaign] : world.bounds[campaign + 1]]
        eligible[campaign] = 1 + np.unique(arms, axis=1, return_inverse=True)[1].ravel()
    features, position = {name: segments.features[name] for name in told}, np.arange(1, slots + 1).repeat(len(values))
    return ContextTable(features, np.tile(values, (slots, 1)), position, np.tile(eligible, slots))


def _without_each(offered: Requests, filled: Bools) -> Requests:
    """For each arm that has `filled` a slot, its request again without it."""
    (places,) = filled.nonzero()
    request = offered.bounds.searchsorted(places, "right") - 1
    sizes = offered.sizes[request] - 1
    bounds = np.append(0, sizes.cumsum())
    others = np.arange(bounds[-1]) + (offered.bounds[request] - bounds[:-1]).repeat(sizes)
    return Requests(bounds, offered.arms[others + (others >= places.repeat(sizes))])


def _apportion(chances: Floats, users: Ints, offered: Requests, random: np.random.Generator) -> Ints:
    """Split each request's users among its arms by systematic sampling, which is exact for whole shares."""
    firsts, sizes = offered.bounds[:-1], offered.sizes
    running, users = chances.cumsum(), users.repeat(sizes)
    running -= (running - chances)[firsts].repeat(sizes)
    running /= running[offered.bounds[1:] - 1].repeat(sizes)
    reached = np.minimum((running * users + random.random(len(firsts)).repeat(sizes)).astype(np.int64), users)
    chosen: Ints = np.diff(reached, prepend=0)
    chosen[firsts] = reached[firsts]
    return chosen
