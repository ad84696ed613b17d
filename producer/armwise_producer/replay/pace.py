"""When rounds are played: as fast as they can be learned from, or by the clock."""

import threading
from collections.abc import Iterator

from armwise import Client
from armwise.schema.events import now_ms
from armwise_producer.replay.ad_server import AdServer, Rounds
from armwise_producer.replay.plan import Plan
from armwise_producer.replay.waiting import Wait

_STEP_SHARE = 0.05  # the rounds played on one model, as a share of those that it has learned from
_LONGEST_STEP = 20_000
_TICK_SECONDS = 0.05


def play(
    client: Client,
    plan: Plan,
    wait: Wait,
    *,
    end_ms: int,
    lockstep: bool = False,
    exact_ucb: int = 0,
    least_step: int = 1,
) -> Iterator[Rounds]:
    """Play rounds whose last click falls at `end_ms`, and end once all are counted. `client` must have no threads.

    Each step waits for the consumer to publish a new model, so what is chosen does not depend on anything's speed.
    A step is one round in `lockstep`, and otherwise a small share of the rounds so far, and at least `least_step`.
    In the first `exact_ucb` rounds a step lasts until a click is reported: UCB counts its own pending choices, so a
    miss would tell it nothing new, and it chooses exactly as in lockstep.
    """

    def learn() -> None:
        client.request_refit(plan.campaign)
        wait(client.flush())
        client.load([plan.campaign])

    server = AdServer(client, plan, end_ms - (plan.rounds - 1 + plan.delay) * 1000 // plan.rate)
    learn()
    while server.played < plan.rounds:
        until_click = server.played < exact_ucb
        step = 1 if lockstep or until_click else max(int(server.played * _STEP_SHARE), least_step)
        yield server.show(min(step, _LONGEST_STEP, plan.rounds - server.played))
        if server.report_clicks(server.played) or not until_click:
            learn()
    server.report_clicks(plan.rounds + plan.lag)
    wait(client.flush())


def play_live(client: Client, plan: Plan, stop: threading.Event) -> Iterator[Rounds]:
    """Play `plan.rate` rounds a second in real time, until the last click or `stop`. It never waits for a server."""
    client.load([plan.campaign])
    server = AdServer(client, plan, start_ms := now_ms())
    while (server.played < plan.rounds or server.holds_clicks) and not stop.wait(_TICK_SECONDS):
        due = (now_ms() - start_ms) * plan.rate // 1000 + 1
        if (count := min(due, plan.rounds, server.played + _LONGEST_STEP) - server.played) > 0:
            yield server.show(count)
        server.report_clicks(server.played if server.played < plan.rounds else due)
