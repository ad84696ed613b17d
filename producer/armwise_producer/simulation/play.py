"""One policy in one world, all its campaigns at once."""

import numpy as np

from armwise.arrays import Bools, Ints
from armwise.policies.requests import Requests
from armwise_producer.simulation.contenders import Contender
from armwise_producer.simulation.learner import Learner
from armwise_producer.simulation.result import Result, Scorer
from armwise_producer.simulation.world import World


def play(world: World, contender: Contender, seed: int) -> Result:
    """With one seed, every contender meets the same users."""
    if contender.settings.policy == "ucb":
        world = world.without_chance()
    users_seed, choices_seed, arrivals_seed = np.random.SeedSequence(seed).spawn(3)
    users, arrivals = world.users(users_seed), np.random.default_rng(arrivals_seed)
    learner, scorer = Learner(world, contender, np.random.default_rng(choices_seed)), Scorer(world)
    for step in world.steps():
        arrived = arrivals.multinomial(step.requests, world.segments.shares, world.campaigns)
        eligible = world.segments.eligible & world.live(step.at)[:, None] & (arrived > 0)[world.owner]
        offered, campaign, segment = _requests(world, eligible)
        shown = learner.choose(step, offered, segment, arrived[campaign, segment])
        impressions, outcomes = users.see(step, shown)
        learner.log(step, impressions, outcomes)
        scorer.add(step, eligible, shown, outcomes)
    return scorer.result(learner.beliefs(world.duration - 1))


def _requests(world: World, eligible: Bools) -> tuple[Requests, Ints, Ints]:
    """A request for each campaign and segment that has an eligible arm, with that campaign and segment."""
    segment, arms = eligible.T.nonzero()
    firsts = np.flatnonzero(np.diff(segment * world.campaigns + world.owner[arms], prepend=-1))
    return Requests(np.append(firsts, len(arms)), arms), world.owner[arms[firsts]], segment[firsts]
