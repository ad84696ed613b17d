"""The ad server and its users. It has no clock: it is told when to show ads and when to report clicks."""

from collections import deque
from typing import NamedTuple, TypeVar

import numpy as np

from armwise import Client
from armwise.arrays import Bools, Ints
from armwise_producer.replay.plan import Plan

RoundNumbers = TypeVar("RoundNumbers", int, Ints)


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
        self._clicks: deque[tuple[int, str]] = deque()  # the round and id of each that has not been reported

    @property
    def holds_clicks(self) -> bool:
        return bool(self._clicks)

    def show(self, count: int) -> Rounds:
        """Choose and log an arm for each of the next `count` users, of whom there must be at least one."""
        users, first = self._next_users(count), self.played
        ids, arms = self._choose(range(first, first + count))
        chosen = np.array([self._columns.get(arm, -1) for arm in arms])
        clicked = users[np.arange(count), chosen] & (chosen >= 0)
        for hit in clicked.nonzero()[0].tolist():
            self._clicks.append((first + hit + self._plan.delay, ids[hit]))
        self.played += count
        return Rounds(chosen, clicked)

    def report_clicks(self, rounds_past: int) -> bool:
        """Report the clicks that are due once so many rounds have passed, and tell whether there were any."""
        batched = rounds_past - rounds_past % self._plan.click_batch
        held = len(self._clicks)
        while self._clicks and self._clicks[0][0] < batched:
            due, impression = self._clicks.popleft()
            self._client.click(self._plan.campaign, impression, ts=self._time_of(due))
        return len(self._clicks) < held

    def _choose(self, rounds: range) -> tuple[list[str], list[str]]:
        """The id and the arm of each round's impression."""
        campaign, first = self._plan.campaign, rounds.start
        if len(rounds) == 1:  # as in lockstep, where a batch's fixed cost would be most of the round's
            one = {name: values[first] for name, values in self._plan.context.items()}
            decision = self._client.choose(campaign, context=one, ts=self._time_of(first))
            return [decision.id], [decision.arm]
        context = {name: values[first : rounds.stop] for name, values in self._plan.context.items()}
        times = self._time_of(np.arange(first, rounds.stop))
        decisions = self._client.choose_many(campaign, len(rounds), context=context, ts=times)
        return decisions.ids, decisions.arms

    def _time_of(self, rounds: RoundNumbers) -> RoundNumbers:
        return self._start_ms + rounds * 1000 // self._plan.rate

    def _next_users(self, count: int) -> Bools:
        while len(self._users) < count:
            chunk = next(self._chunks)
            self._users = np.concatenate([self._users, chunk]) if len(self._users) else chunk
        users, self._users = self._users[:count], self._users[count:]
        return users
