"""Estimates for a policy that learns, by replaying the log to it with rejection sampling.

After Li, Chu, Langford and Wang, "Unbiased offline evaluation of contextual-bandit-based news article recommendation
algorithms", 2011. A row is kept with probability (the policy's chance of its arm) x (the log's least propensity) / (its
own propensity), so the rows kept are distributed as the policy's own traffic would be. It learns from those alone.

A learner's luck compounds, which a binomial interval does not allow for. So several runs go side by side, as the
campaigns of one snapshot. Half of them give the estimate, and the others, each on a resampled log, give its spread.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.special import stdtrit

from armwise.arrays import Floats, Ints
from armwise.learning.beliefs import Beliefs, learn
from armwise.schema.campaign import Campaign, PolicyName
from armwise.schema.limits import EARLIEST_TS
from armwise.storage import ledger
from armwise.storage.layout import Summary
from armwise.storage.snapshot import Snapshot, Stored
from armwise_producer.evaluation.choosing import chances_among
from armwise_producer.evaluation.estimate import Estimate, Interval, Mass, sampling_doubts, weighted_interval
from armwise_producer.logs.decisions import Decisions

_SALT = 0x5EED_A11  # or a simulated log made with the same seed would be thinned by the very draws that made it
_GROWTH = 0.03  # the policy refreshes its beliefs whenever its traffic has grown by this much
_FEWEST_RUNS, _MOST_RUNS = 4, 20  # of each half
_WORK = 20_000_000  # rows x runs of each half; larger logs get fewer runs
_ROWS_PER_CHANCE = 30  # working out one arm's probability costs as much as replaying this many rows


def replay(log: Decisions, policy: PolicyName, seed: int) -> Estimate:
    rng = np.random.default_rng([seed, _SALT])
    least = float(log.propensity.min())
    rows = np.flatnonzero(rng.random(len(log)) * log.propensity < least)  # as if every propensity had been `least`
    if log.time is not None:
        rows = rows[np.argsort(log.time[rows], kind="stable")]
    expected = least * len(log)
    cuts = list(_cuts(len(rows), expected))
    work = len(rows) + _ROWS_PER_CHANCE * min(len(cuts) * len(log.menus.arms), len(rows) * len(log.arms))
    half = min(max(_WORK // work, _FEWEST_RUNS), _MOST_RUNS)

    runs = _Runs(log, policy, 2 * half)
    for start, end in pairwise(cuts):
        batch = rows[start:end]
        chances = runs.chances(batch, decisions=expected * len(batch) / len(rows))
        runs.show(
            batch, np.concatenate([rng.random(chances[:half].shape) < chances[:half], rng.poisson(chances[half:])])
        )

    kept, clicks = float(runs.kept[:half].mean()), float(runs.clicks[:half].mean())
    ips, snips = (clicks / expected, clicks / kept) if kept else (None, None)
    if doubts := sampling_doubts(Mass(kept, kept), expected):
        return Estimate(len(log), ips, snips, kept, doubts, None)
    spread = float(np.std(runs.clicks[half:] / runs.kept[half:], ddof=1))

    def bounds(miss: float) -> Interval:
        low, high = weighted_interval(Mass(clicks, clicks), Mass(kept - clicks, kept - clicks), 1.0, miss)
        margin = spread * float(stdtrit(half - 1, 1 - miss / 2))
        return min(low, clicks / kept - margin), max(high, clicks / kept + margin)

    return Estimate(len(log), ips, snips, kept, [], bounds)


def _cuts(rows: int, expected: float) -> Iterator[int]:
    """Where the batches start and end. A run keeps about one row of each at first."""
    cut, least = 0, max(round(rows / expected), 1)
    while cut < rows:
        yield cut
        cut += max(int(cut * _GROWTH), least)
    yield rows


class _Runs:
    """Each run's counts, in the ledger that a live campaign would have. Run `r` numbers its arms from `r` x arms."""

    def __init__(self, log: Decisions, policy: PolicyName, runs: int) -> None:
        self._log = log
        self._owner = log.menus.owner
        self._settings = Campaign(policy=policy, arms=tuple(log.arms))
        self._first_arms = np.arange(runs)[:, None] * len(log.arms)
        self._ledger = ledger.Rows.of(np.zeros(0, np.int64), np.zeros(0, np.int64))
        self._coming = np.zeros((4, 0), np.int64)  # each click's arm, its impression's time, its delay, its count
        self._first = self._clock = 0
        self._click_clocks = np.zeros(runs, np.int64)
        self.kept, self.clicks = np.zeros(runs, np.int64), np.zeros(runs, np.int64)

    def chances(self, batch: Ints, decisions: float) -> Floats:
        """For each run and row, the policy's probability of the arm that was shown."""
        menus, choice = self._log.menus, self._log.choice[batch]
        present = np.flatnonzero(np.bincount(self._owner[choice]))
        sizes = menus.bounds[present + 1] - menus.bounds[present]
        places = np.arange(sizes.sum()) + np.repeat(menus.bounds[present] - (sizes.cumsum() - sizes), sizes)
        arms, runs = self._first_arms + menus.arms[places], len(self.kept)
        each = max(round(decisions / len(present)), 1)
        chances = chances_among(self._beliefs(), arms.ravel(), np.tile(sizes, runs), each)
        return chances.reshape(runs, -1)[:, np.searchsorted(places, choice)]

    def show(self, batch: Ints, times_kept: Ints) -> None:
        """Count the rows that each run kept, and the clicks that have come by the last of them."""
        log = self._log
        if log.time is not None and log.delay is not None:
            time, delay = log.time[batch], log.delay[batch]
        else:
            time, delay = np.full(len(batch), EARLIEST_TS), np.zeros(len(batch), np.int64)
        self._first, self._clock = self._first or int(time[0]), int(time[-1])
        run, row = times_kept.nonzero()
        arm = self._first_arms[run, 0] + log.menus.arms[log.choice[batch]][row]
        shown = np.stack([arm, time[row], delay[row], times_kept[run, row]])
        self.kept += times_kept.sum(axis=1)
        self.clicks += times_kept[:, log.click[batch]].sum(axis=1)

        coming = np.concatenate([self._coming, shown[:, log.click[batch][row]]], axis=1)
        due = coming[1] + coming[2]
        came, self._coming = coming[:, due <= self._clock], coming[:, due > self._clock]
        np.maximum.at(self._click_clocks, came[0] // len(log.arms), due[due <= self._clock])
        keys = [
            ledger.with_arm(ledger.SHOWN | shown[1] - EARLIEST_TS, shown[0]),
            ledger.with_arm(ledger.CLICKED | came[1] - EARLIEST_TS, came[0]),
            ledger.with_arm(ledger.DELAY | came[2], came[0]),
        ]
        counts = [shown[3], came[3], came[3]]
        rows = ledger.Rows.joined([self._ledger, *map(ledger.Rows.of, keys, counts)])
        self._ledger = ledger.merged(rows, np.array(self._clock)) if len(rows.keys) else rows

    def _beliefs(self) -> Beliefs:
        run, arm = np.divmod(ledger.arm_of(self._ledger.keys), len(self._log.arms))
        packed = ledger.pack(self._ledger.with_arms(arm), run)
        stored = [
            Stored("", self._summary(click_clock), self._settings, self._log.arms, packed.get(number, b""))
            for number, click_clock in enumerate(self._click_clocks.tolist())
        ]
        return learn(Snapshot.of(stored).evidence)

    def _summary(self, click_clock: int) -> Summary:
        return Summary(
            policy=self._settings.policy,
            arms=len(self._log.arms),
            impressions=0,  # learning reads only the times
            clicks=0,
            first=self._first,
            impression_clock=self._clock,
            click_clock=click_clock,
            forgotten=0,
            revision=0,
        )
