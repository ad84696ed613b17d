"""Which decisions have had all their clicks, or all their conversions. Any other would read as a miss in an export.

A window that has passed is not enough, since clicks may come in batches, or their feed may be down. So windows close
on the feed's clock, the time of the campaign's latest click. That clock also stops when a campaign ends or is seldom
clicked, and two things then close the windows that it has not reached:

- The silence is no surprise: clicks have always come promptly, and few more were to be expected.
- The decision has expired, so no click could count any more.

Conversions have a feed and a window of their own, and the same holds for them.
"""

import numpy as np
import polars as pl

_PROMPT_MS = 300_000
_SURPRISING_EVENTS = 7  # so many expected and none seen happens by chance once in a thousand
_DELAY_STEPS = 1024


class FeedHistory:
    """How a campaign's clicks, or its conversions, have arrived."""

    def __init__(self, window: int) -> None:
        """`window` is how far the clock must be past a decision."""
        self.clock = 0
        self._window = window
        self._step = window // _DELAY_STEPS + 1
        self._delays = np.zeros(_DELAY_STEPS + 1, np.int64)  # how many came in each step of delay
        self._prompt = True

    def add(self, events: pl.DataFrame) -> None:
        """Each has its `delay` and `log_time`, and the `time` and `arrival` of its impression."""
        delay, log_time, time, arrival = (events[name].to_numpy() for name in ("delay", "log_time", "time", "arrival"))
        self.clock = int(np.minimum(time + delay, log_time).max(initial=self.clock))
        self._prompt &= bool((log_time - arrival - delay <= _PROMPT_MS).all())
        np.add.at(self._delays, np.minimum(delay // self._step, _DELAY_STEPS), 1)

    def has_passed(self, clock: int) -> pl.Expr:
        return pl.col("time") + self._window < clock

    def has_closed(self, decisions: pl.LazyFrame, expiry: pl.Expr, now: int) -> pl.Expr:
        return self.has_passed(now if self._is_quiet(decisions, now) else self.clock) | (expiry <= now)

    def _is_quiet(self, decisions: pl.LazyFrame, now: int) -> bool:
        """Judged by how many events these decisions should have had since the clock stopped, at the rate so far."""
        if not (self._delays.any() and self._prompt):
            return False
        age = ((self.clock - pl.col("time")) // self._step).clip(-1, _DELAY_STEPS).alias("age")
        by_age = decisions.group_by(age).agg(all=pl.len(), passed=self.has_passed(now).sum())
        ages, counts, passed = by_age.collect(engine="streaming").cast(pl.Int64).to_numpy().T
        slower = self._delays.sum() - np.append(0, self._delays.cumsum())[ages + 1]
        return int(slower @ passed) / max(int(counts[ages >= 0].sum()), 1) < _SURPRISING_EVENTS
