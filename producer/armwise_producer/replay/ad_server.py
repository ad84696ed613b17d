"""The ad server and its users. It has no clock: it is told when to show ads and when to report clicks."""

from collections import deque
from typing import NamedTuple

import numpy as np

from armwise import Client
from armwise.arrays import Bools, Ints
from armwise_producer.replay.plan import Plan


class Rounds(NamedTuple):
    """What happened in some consecutive rounds."""

    chosen: Ints  # the matrix's column, or -1 for an arm that was added to the campaign and has none
    clicked: Bools


class AdServer:
    def __init__(self, client: Client, plan: Plan, start_ms: int) -> None:
        self.played = 0
        self._client, self._plan, self._start_ms = client, plan, start_ms
        self._columns = {arm: column for column, arm in enumerate(plan.matrix.arms)}
        self._chunks = plan.users()
        self._users: Bools = np.empty((0, 0), np.bool_)
        self._clicks: deque[tuple[int, str, int]] = deque()  # each one's round, id and `ts`, until it is reported

    @property
    def holds_clicks(self) -> bool:
        return bool(self._clicks)

    def show(self, count: int) -> Rounds:
        """Choose and log an arm for each of the next `count` users, of whom there must be at least one."""
        users, plan = self._next_users(count), self._plan
        rounds = np.arange(self.played, self.played + count)
        context = {name: values[self.played : self.played + count] for name, values in plan.context.items()}
        decisions = self._client.choose_many(plan.campaign, count, context=context or None, ts=self._time_of(rounds))
        chosen = np.array([self._columns.get(arm, -1) for arm in decisions.arms])
        clicked = users[np.arange(count), chosen] & (chosen >= 0)
        if hits := clicked.nonzero()[0].tolist():
            ids, due = decisions.ids, rounds[clicked] + plan.delay
            self._clicks += zip(due.tolist(), [ids[hit] for hit in hits], self._time_of(due).tolist(), strict=True)
        self.played += count
        return Rounds(chosen, clicked)

    def report_clicks(self, rounds_past: int) -> bool:
        """Report the clicks that are due once so many rounds have passed, and tell whether there were any."""
        batched = rounds_past - rounds_past % self._plan.click_batch
        held = len(self._clicks)
        while self._clicks and self._clicks[0][0] < batched:
            _, impression, ts = self._clicks.popleft()
            self._client.click(self._plan.campaign, impression, ts=ts)
        return len(self._clicks) < held

    def _time_of(self, rounds: Ints) -> Ints:
        return self._start_ms + rounds * 1000 // self._plan.rate

    def _next_users(self, count: int) -> Bools:
        while len(self._users) < count:
            chunk = next(self._chunks)
            self._users = np.concatenate([self._users, chunk]) if len(self._users) else chunk
        users, self._users = self._users[:count], self._users[count:]
        return users
