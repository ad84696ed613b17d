"""Users who click and buy at a scenario's rates, and bots that only click."""

from enum import IntEnum

import numpy as np
from scipy.special import ndtri

from armwise.arrays import Floats, Ints
from armwise.schema.limits import MAX_VALUE
from armwise.storage.counts import Measure
from armwise_producer.offline.counting import RETRACTED_CLICK, Impressions, Outcomes
from armwise_producer.scenario.model import MAX_IMPRESSIONS, Scenario
from armwise_producer.simulation.scenario_rates import TrueRates
from armwise_producer.simulation.world import Reporting, TimeStep, to_millis

_MOMENTS = 4  # a step's impressions are shown at this many evenly spaced times, so that they make few rows


class _Purpose(IntEnum):
    """What one of a prospect's random numbers decides."""

    GAP = 0
    CLICK = 1
    CLICK_DELAY = 2
    CONVERSION = 3
    CONVERSION_DELAY = 4
    ORDER_VALUE = 5


class ScenarioUsers:
    """An arm's nth impression meets the same user under every policy, which pairs the policies' results.

    Only prospects are drawn: the users who would click the arm at its highest rate. Each then clicks with the rate of
    the time and context, over that highest one.
    """

    def __init__(
        self, scenario: Scenario, rates: TrueRates, feed: Reporting, delay_scales: Floats, seed: np.random.SeedSequence
    ) -> None:
        self._scenario, self._rates, self._feed, self._delay_scales = scenario, rates, feed, delay_scales
        arms = scenario.arms
        self._retracted_after = np.array(
            [to_millis(arm.bots.retracted_after_s or 0) if arm.bots else 0 for arm in arms]
        )
        self._keys = seed.generate_state(len(arms), np.uint64)
        self._hazard = -np.log1p(-np.clip(rates.highest, 1e-300, 1 - 1e-16))
        self._met = np.zeros(len(arms), np.int64)  # each arm's prospects so far
        self._until_next = self._gaps(np.arange(len(arms)), self._met) - 1  # its impressions before the next one

    def see(self, step: TimeStep, shown: Ints) -> tuple[Impressions, Outcomes]:
        arms, slots, segments = shown.shape
        times = step.first + (2 * np.arange(_MOMENTS) + 1) * (step.last - step.first) // (2 * _MOMENTS)
        totals = shown.reshape(arms, slots * segments, 1)
        by_moment = np.diff((2 * totals * np.arange(_MOMENTS + 1) + _MOMENTS) // (2 * _MOMENTS), axis=2)
        arm, context, moment = by_moment.nonzero()
        impressions = Impressions(arm, context, times[moment], by_moment[arm, context, moment])

        by_arm = shown.sum(axis=(1, 2))
        arm, number, place = self._prospects(by_arm)
        row = impressions.counts.cumsum().searchsorted((by_arm.cumsum() - by_arm)[arm] + place, "right")
        context, ts = impressions.context[row], impressions.ts[row]
        rate = self._rates.by_users(step)[arm, context % segments] * np.take(self._scenario.slots, context // segments)
        luck = self._uniform(arm, number, _Purpose.CLICK) * self._rates.highest[arm]
        by_user, by_anyone = luck < rate, luck < rate + (1 - rate) * self._rates.by_bots(step)[arm]

        delay = self._click_delays(arm, number)
        clicks = Outcomes.of(arm, context, ts, Measure.CLICKS, delay, -1, self._feed.reported_at(ts + delay))
        converts = by_user & (self._uniform(arm, number, _Purpose.CONVERSION) < self._rates.conversion[arm])
        conversions = self._conversions(clicks.take(converts), number[converts])
        return impressions, Outcomes.joined(
            clicks.take(by_anyone), conversions, self._retractions(clicks.take(by_anyone & ~by_user))
        )

    def _prospects(self, shown: Ints) -> Ints:
        """Three rows: each prospect's arm, its number for that arm, and its place among the arm's new impressions."""
        found = [np.zeros((3, 0), np.int64)]
        while len(due := np.flatnonzero(self._until_next < shown)):
            # For each arm, draw about as many prospects as are left, and keep those that fall within the step.
            sizes = ((shown[due] - self._until_next[due]) * self._rates.highest[due] * 1.2).astype(np.int64) + 4
            firsts, arms = sizes.cumsum() - sizes, due.repeat(sizes)
            numbers = self._met[arms] + np.arange(len(arms)) - firsts.repeat(sizes)
            gaps = self._gaps(arms, numbers + 1)
            before = gaps.cumsum() - gaps
            places = self._until_next[arms] + before - before[firsts].repeat(sizes)
            kept = places < shown[arms]
            found.append(np.array([arms, numbers, places])[:, kept])
            self._met[due] += np.add.reduceat(kept, firsts)
            self._until_next[due] += np.add.reduceat(gaps * kept, firsts)
        self._until_next -= shown
        return np.concatenate(found, axis=1)

    def _gaps(self, arms: Ints, numbers: Ints) -> Ints:
        """How many impressions it takes each arm to meet its prospect of that number, after the one before."""
        misses = -np.log(self._uniform(arms, numbers, _Purpose.GAP)) / self._hazard[arms]
        gaps: Ints = np.minimum(misses, MAX_IMPRESSIONS).astype(np.int64) + 1
        return gaps

    def _click_delays(self, arms: Ints, numbers: Ints) -> Ints:
        if (delays := self._scenario.delay) is None:
            return np.zeros(len(arms), np.int64)
        shares, scales = self._uniform(arms, numbers, _Purpose.CLICK_DELAY), self._delay_scales[arms]
        seconds = scales * delays.quantile_within(shares, self._scenario.window_s / scales)
        delay: Ints = np.rint(1000 * seconds).astype(np.int64)
        return delay

    def _conversions(self, clicks: Outcomes, numbers: Ints) -> Outcomes:
        about, delay = self._scenario.conversions, clicks.delay
        if about.delay:
            shares = self._uniform(clicks.arm, numbers, _Purpose.CONVERSION_DELAY)
            delay = delay + (1000 * about.delay.quantile_within(shares, np.array(about.window_s))).astype(np.int64)
        delay = np.minimum(delay, to_millis(about.window_s))
        mean, sigma = self._rates.order_value[clicks.arm], about.order_sigma
        size = np.exp(sigma * ndtri(self._uniform(clicks.arm, numbers, _Purpose.ORDER_VALUE)) - sigma**2 / 2)
        value = np.where(mean > 0, np.rint(np.minimum(mean * size, MAX_VALUE) * 1e6), -1).astype(np.int64)
        reported = Reporting(to_millis(about.batch_s or 0.001)).reported_at(clicks.ts + delay)
        return Outcomes.of(*clicks[:3], Measure.CONVERSIONS, delay, value, reported)

    def _retractions(self, bot_clicks: Outcomes) -> Outcomes:
        after = self._retracted_after[bot_clicks.arm]
        in_time = (after > 0) & (bot_clicks.delay + after <= to_millis(self._scenario.conversions.window_s))
        reported = np.maximum(bot_clicks.reported, bot_clicks.ts + bot_clicks.delay + after)
        return Outcomes.of(*bot_clicks[:3], RETRACTED_CLICK, bot_clicks.delay, -1, reported).take(in_time)

    def _uniform(self, arms: Ints, numbers: Ints, draw: _Purpose) -> Floats:
        """A number from each arm's own random stream, by SplitMix64."""
        bits = self._keys[arms] + (numbers * len(_Purpose) + draw).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
        return np.asarray((((bits ^ bits >> 31) >> 12) + 0.5) / 2**52)
