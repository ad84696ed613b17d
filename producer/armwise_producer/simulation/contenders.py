"""The policies that can be compared: armwise's own, and the usual alternatives."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import NamedTuple

from armwise.arrays import Floats
from armwise.learning.beliefs import Beliefs
from armwise.policies import allocation
from armwise.policies.requests import Requests
from armwise.schema.campaign import Campaign
from armwise_producer.simulation import baselines
from armwise_producer.simulation.world import World


def _as_served(beliefs: Beliefs, requests: Requests, decisions: int) -> Floats:
    return allocation.shares(beliefs, decisions, requests)


def _at_once(world: World, now: int) -> int:
    return now


def _window_closed(world: World, now: int) -> int:
    return world.feed.heard_until(now) - world.window + 1


def _last_delivery(world: World, now: int) -> int:
    return world.feed.heard_until(now)


def _no_features(world: World) -> Sequence[str]:
    return ()


def _declared_features(world: World) -> Sequence[str]:
    return world.segments.declared


def _first_feature(world: World) -> Sequence[str]:
    return list(world.segments.features)[:1]


class Contender(NamedTuple):
    about: str
    settings: Campaign
    shares: Callable[[Beliefs, Requests, int], Floats] = _as_served
    counts_until: Callable[[World, int], int] = _at_once  # impressions count if they are before this time
    features: Callable[[World], Sequence[str]] = _no_features  # those that it is told
    half_life: float | None = None  # as a share of the world's duration

    def settings_in(self, world: World) -> Campaign:
        spans = {"window": world.window, "conversion_window": world.conversion_window}
        spans |= {"half_life": max(round(self.half_life * world.duration), 1)} if self.half_life else {}
        changes = {name: timedelta(milliseconds=span) for name, span in spans.items()}
        return self.settings.model_copy(update={"goal": world.goal, **changes})


_DEFAULT, _THOMPSON = Campaign(), Campaign(policy="thompson")

CONTENDERS = {
    "delayed-thompson": Contender("The default policy.", _DEFAULT, features=_declared_features),
    "thompson": Contender("An impression is a miss until its click comes.", _THOMPSON),
    "thompson-wait": Contender(
        "An impression counts once its window has closed.", _THOMPSON, counts_until=_window_closed
    ),
    "thompson-per-batch": Contender(
        "Impressions count up to the last click delivery.", _THOMPSON, counts_until=_last_delivery
    ),
    "ucb": Contender("Upper confidence bounds, counting pending choices.", Campaign(policy="ucb")),
    "thompson-tuned": Contender("A prior at the usual rate, and narrowed draws.", _THOMPSON, baselines.tuned),
    "thompson-forgetting": Contender("Tuned, and old counts fade.", _THOMPSON, baselines.tuned, half_life=0.25),
    "thompson-per-segment": Contender(
        "Tuned, for each value of the first feature.", _THOMPSON, baselines.tuned, features=_first_feature
    ),
    "no-features": Contender("The default policy, with no feature declared.", _DEFAULT),
    "corrected-only": Contender("Thompson sampling on exposure, nothing else.", _DEFAULT, baselines.corrected_only),
    "prototype": Contender("Exposure, a pooled prior and narrowed draws.", _DEFAULT, baselines.prototype),
    "uniform": Contender("An even split, as in an A/B test.", Campaign(policy="uniform")),
}
BASELINES = ("thompson", "thompson-wait", "thompson-per-batch", "ucb")  # the usual ways of coping with late clicks
TUNED_BASELINES = ("thompson-tuned", "thompson-forgetting", "thompson-per-segment")
