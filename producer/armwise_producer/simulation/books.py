"""The counts that a consumer would have, kept in arrays, and the evidence that they make."""

import numpy as np

from armwise.arrays import Bools, Floats, Ints
from armwise.learning.delay import EDGES, bin_of
from armwise.learning.evidence import Buckets, Evidence
from armwise.schema.campaign import Campaign
from armwise.schema.limits import EARLIEST_TS
from armwise.storage import ledger
from armwise_producer.simulation.world import Clicks, Step, World

_NONE = Buckets.even(*np.zeros((4, 0), np.int64))
_MERGE_EVERY = 8  # steps


class Books:
    """Stretches are whole steps, and merge with age by the ledger's rule."""

    def __init__(self, world: World, settings: Campaign) -> None:
        self._world, arms = world, len(world.rates)
        self._campaigns = [settings] * (len(world.bounds) - 1)
        self._owner = np.arange(len(self._campaigns)).repeat(np.diff(world.bounds))
        self._steps = 0
        self._stretches = np.zeros((0, 3), np.int64)  # the first step, the first time and the last time of each
        self._counts = np.zeros((0, 2, arms), np.int64)  # impressions and clicks, by stretch and arm
        self._delays = np.zeros((3, 0, arms))  # the count, sum and squares of delays, by bin and arm
        self._click_clock = np.zeros(len(self._campaigns), np.int64)

    def show(self, step: Step, shown: Ints) -> None:
        if self._steps and not self._steps % _MERGE_EVERY:
            self._merge()
        self._stretches = np.concatenate([self._stretches, [[self._steps, step.first, step.last]]])
        self._counts = np.concatenate([self._counts, [[shown, np.zeros_like(shown)]]])
        self._steps += 1

    def click(self, clicks: Clicks) -> None:
        """Count clicks whose impressions have been shown."""
        stretches, bins = self._stretches[:, 1].searchsorted(clicks.shown_at, "right") - 1, bin_of(clicks.delay)
        if (more := int(bins.max(initial=-1)) + 1 - self._delays.shape[1]) > 0:
            self._delays = np.pad(self._delays, [(0, 0), (0, more), (0, 0)])
        np.add.at(self._counts[:, 1], (stretches, clicks.arm), 1)
        into = (clicks.delay - EDGES[bins]).astype(np.float64)
        for power, sums in enumerate(self._delays):
            np.add.at(sums, (bins, clicks.arm), into**power)
        np.maximum.at(self._click_clock, self._owner[clicks.arm], EARLIEST_TS + clicks.shown_at + clicks.delay)

    def evidence(self, live: Bools) -> Evidence:
        _, starts, ends = self._stretches.T + EARLIEST_TS
        return Evidence(
            campaigns=self._campaigns,
            bounds=self._world.bounds,
            arms=self._world.names,
            live=live,
            impression_clock=np.full(len(self._campaigns), ends.max(initial=0)),
            click_clock=self._click_clock.copy(),
            shown=_buckets(self._counts[:, 0], starts, ends),
            clicked=_buckets(self._counts[:, 1], starts, ends),
            delays=self._delay_buckets(),
            imported_shown=_NONE,
            imported_clicked=_NONE,
            holdout_shown=_NONE,
            holdout_clicked=_NONE,
        )

    def _delay_buckets(self) -> Buckets:
        cells, bins, arms = _filled(self._delays[0])
        counts, sums, squares = (table.take(cells) for table in self._delays)
        return Buckets(arms, EDGES[bins], EDGES[bins + 1] - 1, counts.astype(np.int64), sums, squares)

    def _merge(self) -> None:
        steps = self._stretches[:, 0]
        blurred = steps & ~ledger.spread(steps, np.full(len(steps), EARLIEST_TS + self._steps))
        firsts = np.flatnonzero(np.diff(blurred, prepend=-1))
        ends = np.maximum.reduceat(self._stretches[:, 2], firsts)
        self._stretches = np.column_stack([self._stretches[firsts, :2], ends])
        self._counts = np.add.reduceat(self._counts, firsts)


def _buckets(counts: Ints, starts: Ints, ends: Ints) -> Buckets:
    cells, stretches, arms = _filled(counts)
    return Buckets.even(arms, starts[stretches], ends[stretches], counts.take(cells))


def _filled(table: Ints | Floats) -> tuple[Ints, Ints, Ints]:
    """The cells that are not zero, with their rows and columns."""
    cells = np.flatnonzero(table != 0)
    rows = cells // table.shape[1]
    return cells, rows, cells - rows * table.shape[1]
