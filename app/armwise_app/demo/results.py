"""Plays the policies one after another, and keeps what happened in each round."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from armwise.arrays import Bools, Floats, Ints
from armwise.schema.campaign import PolicyName
from armwise.storage.log import Position
from armwise_app.embedded import Embedded
from armwise_app.progress import with_progress
from armwise_app.status import Status
from armwise_producer.replay import Plan, Rounds, play, prepare

_EXACT_UCB_ROUNDS = 100_000  # past these, learning from every click before the next round would take minutes
_END_MS = 1_767_225_600_000  # fixed, because time buckets depend on the clock and a seeded run must repeat


@dataclass(frozen=True)
class Run:
    policy: PolicyName
    chosen: Ints  # for each round
    clicked: Bools
    impressions: Ints  # for each arm, as the consumer counted them
    clicks: Ints

    @property
    def total(self) -> int:
        return int(self.clicks.sum())


@dataclass(frozen=True)
class Results:
    plan: Plan
    seed: int
    runs: list[Run]
    status: Status

    @cached_property
    def possible(self) -> Ints:
        """The clicks that each arm would have earned if shown in every round."""
        return np.array(sum(users.sum(axis=0) for users in self.plan.users()))

    @property
    def best(self) -> int:
        return int(self.possible.argmax())

    @cached_property
    def best_by_round(self) -> Bools:
        return np.concatenate([users[:, self.best].copy() for users in self.plan.users()])

    @cached_property
    def baseline_by_round(self) -> Floats:
        """What the `uniform` policy earned, or if it was not run, what it earns on average."""
        for run in self.runs:
            if run.policy == "uniform":
                return run.clicked.astype(np.float64)
        return np.concatenate([users.mean(axis=1) for users in self.plan.users()])

    def lift(self, run: Run) -> str:
        baseline = self.baseline_by_round.sum()
        return f"{run.total / baseline - 1:+.0%}" if baseline and run.policy != "uniform" else ""


def run_demo(plans: Sequence[Plan], seed: int) -> Results:
    played, status = play_embedded(plans, seed)
    runs = []
    for plan, rounds in zip(plans, played, strict=True):
        campaign = status["campaigns"][plan.campaign]
        arms = [campaign["arms"][arm] for arm in plan.matrix.arms]
        impressions, clicks = np.transpose([(arm["impressions"], arm["clicks"]) for arm in arms])
        runs.append(Run(campaign["policy"], *rounds, impressions, clicks))
    return Results(plans[0], seed, runs, status)


def play_embedded(plans: Sequence[Plan], seed: int, least_step: int = 1) -> tuple[list[Rounds], Status]:
    """Each plan starts from the same seed, so its result does not depend on which others are played."""
    with Embedded(clock=lambda: _END_MS) as world:

        def wait(positions: Sequence[Position]) -> None:
            world.consume()

        played = []
        for plan in plans:
            prepare(world.log, world.store, plan, wait)
            exact = _EXACT_UCB_ROUNDS if plan.policy == "ucb" else 0
            step = plan.rounds if plan.policy == "uniform" else least_step  # it learns nothing
            steps = play(world.client(seed), plan, wait, end_ms=_END_MS, exact_ucb=exact, least_step=step)
            played.append(
                Rounds(*map(np.concatenate, zip(*with_progress(steps, plan.campaign, plan.rounds), strict=True)))
            )
        return played, world.status()
