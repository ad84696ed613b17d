"""Counts on the model's two time scales: hours for the level, and periods that widen with age for quality."""

import numpy as np

from armwise.arrays import Floats, Ints
from armwise.learning.counts import sum_by
from armwise.learning.rates.inputs import DAY, Observed
from armwise.learning.rates.numerics import TINY, distinct
from armwise.storage.buckets import HOUR

# Period k starts at an age of _UNIT * (_GROWTH^k - 1) days. So the first is 22 minutes, and the last starts at 29 days.
_UNIT, _GROWTH, _PERIODS = 0.025, 1.6, 16
_HOURS = 400  # so many are kept apart; older ones are joined, eight groups to each factor of e in age
_LEAST_EXPOSURE = 1e-9
_MOST_EVENTS = 10  # for a trial; this bounds the rate of an hour that has events and no exposure
_LEAST_GAP = 1e-4  # days


class Timeline:
    """A row is an arm in an hour, and an hour that lies in two periods counts as two.

    Hours are numbered across the campaigns, each campaign's newest first. Tables are periods x arms or periods x
    campaigns, the oldest period first. Times are in days.
    """

    def __init__(self, rows: Observed, owner: Ints, now: Ints) -> None:
        self._arms, self._campaigns = len(owner), len(now)
        clock = now[owner]
        ages = rows.ages(clock[rows.arm])
        periods = np.minimum(np.log1p(ages / _UNIT) / np.log(_GROWTH), _PERIODS - 1).astype(np.int64)
        back = ages * (DAY / HOUR) + (1 - (clock % HOUR + 1) / HOUR)[rows.arm]
        places = (np.minimum(back, _HOURS) + 8 * np.log(np.maximum(back / _HOURS, 1))).astype(np.int64) + periods
        width, self._periods = int(places.max(initial=0)) + 1, int(periods.max(initial=0)) + 1

        keys, row = distinct(rows.arm * width + places)
        self.arm = keys // width
        self.events = sum_by(row, rows.events, len(keys))
        self.exposure = np.maximum(sum_by(row, rows.exposure, len(keys)), self.events / _MOST_EVENTS) + _LEAST_EXPOSURE

        hours, self.hour = distinct(keys + (owner[self.arm] - self.arm) * width)
        hour = self.hour[row]
        joined = np.bincount(hour, minlength=len(hours))
        self.hour_owner = hours // width
        self.hour_ages = sum_by(hour, ages, len(hours)) / joined
        self.hour_widths = sum_by(hour, rows.end - rows.start, len(hours)) / (joined * DAY)
        self._hour_exposure = self.by_hour(self.exposure)

        period = np.empty(len(hours), np.int64)
        period[hour] = self._periods - 1 - periods
        self.campaign_period = period * self._campaigns + self.hour_owner  # each hour's place in a table
        self.arm_period = period[self.hour] * self._arms + self.arm  # each row's
        starts = _UNIT * (_GROWTH ** np.arange(self._periods)[::-1, None] - 1)
        self.period_ages = np.maximum(self.period_means(self.hour_ages), starts)
        self.period_gaps = np.maximum(-np.diff(self.period_ages, axis=0, prepend=self.period_ages[:1]), _LEAST_GAP)

    def by_hour(self, values: Floats) -> Floats:
        return sum_by(self.hour, values, len(self.hour_owner))

    def by_arm_period(self, values: Floats) -> Floats:
        return sum_by(self.arm_period, values, self._periods * self._arms).reshape(self._periods, self._arms)

    def period_totals(self, hourly: Floats) -> Floats:
        totals = sum_by(self.campaign_period, hourly, self._periods * self._campaigns)
        return totals.reshape(self._periods, self._campaigns)

    def period_means(self, hourly: Floats) -> Floats:
        """Weighted by exposure, and zero for a period that has none."""
        return self.period_totals(hourly * self._hour_exposure) / (self.period_totals(self._hour_exposure) + TINY)

    def newest(self, hourly: Floats) -> Floats:
        """Each campaign's value in its newest hour, or zero if it has none."""
        return sum_by(self.hour_owner, hourly * np.diff(self.hour_owner, prepend=-1).astype(bool), self._campaigns)
