"""Which of a campaign's decisions have had all their clicks. Any other would read as a miss in an export.

A window that has passed is not enough, since clicks may come in batches, or their feed may be down. So windows close
on the click clock, the time of the campaign's latest click. That clock also stops when a campaign ends or is seldom
clicked, and two things then close the windows that it has not reached:

- The silence is no surprise: clicks have always come promptly, and few more were to be expected.
- The decision has expired, so no click could count any more.
"""

from array import array

import numpy as np
from numpy.typing import NDArray

from armwise.config.durations import millis
from armwise.schema.campaign import Campaign

_PROMPT_MS = 300_000
_SURPRISING_CLICKS = 7  # so many expected and none seen happens by chance once in a thousand


class Windows:
    """Decisions are numbered from 0, in the order in which they are added."""

    def __init__(self) -> None:
        self._times, self._arrivals, self._deadlines = array("q"), array("q"), array("q")
        self.clicked, self.delays = array("q"), array("q")  # for each click, its decision's number and its delay
        self.click_clock = 0
        self._prompt = True

    def __len__(self) -> int:
        return len(self._times)

    def add(self, ts: int, log_time: int, deadline: int) -> int:
        self._times.append(ts)
        self._arrivals.append(log_time)
        self._deadlines.append(deadline)
        return len(self) - 1

    def add_click(self, number: int, delay: int, log_time: int) -> None:
        self.clicked.append(number)
        self.delays.append(delay)
        self.click_clock = max(self.click_clock, min(self._times[number] + delay, log_time))
        self._prompt &= log_time - self._arrivals[number] - delay <= _PROMPT_MS

    def closed(self, settings: Campaign, now: int) -> tuple[NDArray[np.bool_], int]:
        """Whether each decision's window has closed, and how many more have passed but still wait for clicks."""
        ends = np.array(self._times, np.int64) + millis(settings.window + settings.click_lag)
        passed = ends < now
        clock = now if self._is_quiet(passed) else self.click_clock
        closed = (ends < clock) | (np.array(self._deadlines, np.int64) <= now)
        return closed, int(np.count_nonzero(passed & ~closed))

    def _is_quiet(self, passed: NDArray[np.bool_]) -> bool:
        """Judged by how many clicks these decisions should have had since the clock stopped, at the rate so far."""
        if not (self.clicked and self._prompt):
            return False
        times = np.array(self._times, np.int64)
        heard = max(int(np.count_nonzero(times <= self.click_clock)), 1)
        times = np.sort(times[passed])
        unheard = len(times) - np.searchsorted(times, self.click_clock - np.array(self.delays, np.int64), "right")
        return int(unheard.sum()) / heard < _SURPRISING_CLICKS
