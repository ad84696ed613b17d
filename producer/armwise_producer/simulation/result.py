"""What a policy earned in a world, and what it gave up."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from armwise.arrays import Bools, Floats, Ints
from armwise.learning.beliefs import Beliefs
from armwise.learning.delay import EDGES, bin_of
from armwise.storage.counts import Measure
from armwise_producer.offline.counting import RETRACTED_CLICK, Outcomes
from armwise_producer.simulation.world import TimeStep, World

_MARKS = 100


@dataclass(frozen=True)
class Result:
    """Regret is what the best eligible arms are expected to earn, less that of the arms shown, in `World.unit`."""

    times: Ints  # about `_MARKS` moments, from the start to the end
    regret_so_far: Floats  # times x campaigns
    shown_so_far: Ints  # times x the first campaign's arms
    share_on_best: Floats  # of all the traffic between one time and the next
    earned: Floats  # for each campaign: what the arms shown are expected to earn
    clicks: Ints  # for each campaign, net of retractions, those that come after the end included
    true_delays: Ints  # all clicks, by the bin of their delay
    beliefs: Beliefs  # at the end

    @property
    def regret(self) -> Floats:
        final: Floats = self.regret_so_far[-1]
        return final

    @property
    def median_delay(self) -> float:
        middle = self.true_delays.cumsum().searchsorted(self.true_delays.sum() / 2)
        return float(EDGES[middle] + EDGES[middle + 1] - 1) / 2


class _Cumulative(NamedTuple):
    """From the start until `time`."""

    time: int
    regret: Floats
    first_campaign: Ints  # each arm's impressions
    on_best: int
    on_any: int


class Scorer:
    def __init__(self, world: World) -> None:
        self._world, self._earned = world, np.zeros(world.campaigns)
        self._clicks, self._delays = np.zeros(world.campaigns, np.int64), np.zeros(len(EDGES), np.int64)
        self._latest = _Cumulative(0, np.zeros(world.campaigns), np.zeros(world.bounds[1], np.int64), 0, 0)
        self._marks = {0: self._latest}

    def add(self, step: TimeStep, eligible: Bools, shown: Ints, outcomes: Outcomes) -> None:
        """`eligible` is arms x segments, and `shown` arms x slots x segments."""
        world, before = self._world, self._latest
        worth = world.worth(step)
        gaps = self._best_for_slots(worth * eligible) - worth[:, None]
        seen = shown * world.slots[:, None]
        self._earned += np.add.reduceat((seen * worth[:, None]).sum(axis=(1, 2)), world.bounds[:-1])
        self._latest = self._marks[step.last * _MARKS // world.duration + 1] = _Cumulative(
            time=step.last + 1,
            regret=before.regret + np.add.reduceat((seen * gaps).sum(axis=(1, 2)), world.bounds[:-1]),
            first_campaign=before.first_campaign + shown[: world.bounds[1]].sum(axis=(1, 2)),
            on_best=before.on_best + int(shown[gaps == 0].sum()),
            on_any=before.on_any + int(shown.sum()),
        )
        clicked = outcomes.measure == Measure.CLICKS
        np.add.at(self._clicks, world.owner[outcomes.arm], 1 * clicked - (outcomes.measure == RETRACTED_CLICK))
        np.add.at(self._delays, bin_of(outcomes.delay[clicked]), 1)

    def result(self, beliefs: Beliefs) -> Result:
        times, regret, first_campaign, on_best, on_any = map(np.array, zip(*self._marks.values(), strict=True))
        share_on_best = np.diff(on_best) / np.maximum(np.diff(on_any), 1)
        return Result(times, regret, first_campaign, share_on_best, self._earned, self._clicks, self._delays, beliefs)

    def _best_for_slots(self, worth: Floats) -> Floats:
        """Arms x slots x segments: the worth of the campaign's best arm for the first slot, its second best, and so on.

        Slots that a campaign has too few arms to fill get that of its worst.
        """
        world = self._world
        owner = np.broadcast_to(world.owner[:, None], worth.shape)
        ranked = np.take_along_axis(worth, np.lexsort((-worth, owner), axis=0), axis=0)
        places = np.minimum(world.bounds[:-1, None] + np.arange(len(world.slots)), world.bounds[1:, None] - 1)
        best: Floats = ranked[places[world.owner]]
        return best
