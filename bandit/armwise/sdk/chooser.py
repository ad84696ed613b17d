"""Finds the candidates for a request: the arms that are both eligible for it and live in the campaign's model."""

from functools import cached_property

from armwise.policies.policy import LocalPolicy
from armwise.policies.registry import POLICIES
from armwise.schema.model import Model
from armwise.sdk.campaign import LocalCampaign
from armwise.sdk.candidates import CandidateSet
from armwise.sdk.checks import checked_name
from armwise.sdk.errors import NoLiveArm
from armwise.sdk.impressions import logged_eligible
from armwise.sdk.memory import BoundedCache, Memory
from armwise.storage.pending import Takedown

_MANY_ARMS = 100  # with so many, the probabilities are worked out when the model arrives, and not in a request


class Chooser:
    def __init__(self, name: str, model: Model, takedown: Takedown, previous: "Chooser | None", memory: Memory) -> None:
        """Raises ValueError for a model that cannot be chosen from."""
        self.model, self.takedown = model, takedown
        self.used = False
        self.cached: BoundedCache[frozenset[str] | None, CandidateSet] = BoundedCache()
        with memory.lock:
            policy = _local_policy(model, previous)
        self.campaign: LocalCampaign = LocalCampaign(
            name, policy, memory, model.pin, model.min_share, model.holdout, tuple(model.features)
        )
        self._stopped = model.stopped or takedown.stopped
        listed = model.arms if model.pin is None or model.pin in model.arms else [*model.arms, model.pin]
        self._live = tuple(arm for arm in listed if arm not in takedown.paused)
        if len(self._live) >= _MANY_ARMS and not self._stopped:
            _, values = self.campaign.read_context(None)
            self.candidates(None).distribution(values, None)

    def candidates(self, eligible: frozenset[str] | None) -> CandidateSet:
        """Work out the candidates and keep them in `cached`, or raise NoLiveArm."""
        name = self.campaign.name
        if self._stopped:
            raise NoLiveArm(f"campaign {name!r} is stopped; start it with `armwise campaign start`, or pass fallback=")
        arms = self._live if eligible is None else self._live_among(eligible)
        if not arms:
            raise NoLiveArm(
                f"campaign {name!r} has no {'' if eligible is None else 'eligible '}arm that is live; "
                "add or resume one with `armwise campaign`, or pass fallback="
            )
        restricted = None if arms == self._live else arms
        candidates = CandidateSet(self.campaign, arms, restricted, logged_eligible(restricted))
        return self.campaign.memory.cache(self.cached, eligible, candidates, len(eligible or ()))

    def _live_among(self, eligible: frozenset[str]) -> tuple[str, ...]:
        """In the model's order. Where no arms are declared, untried ones follow in the order of their names."""
        places = sorted(map(self._places.__getitem__, eligible & self._places.keys()))
        listed = tuple(map(self._live.__getitem__, places))
        if len(listed) == len(eligible):
            return listed
        others = {checked_name(arm, "an eligible arm") for arm in eligible.difference(listed)}
        if self.model.declared:
            return listed
        return (*listed, *sorted(others.difference(self.model.paused, self.takedown.paused)))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {arm: place for place, arm in enumerate(self._live)}


def _local_policy(model: Model, previous: Chooser | None) -> LocalPolicy:
    if model.policy not in POLICIES:
        raise ValueError(f"this client does not know the policy {model.policy!r}")
    continued = previous.campaign.policy if previous and previous.model.generation == model.generation else None
    return POLICIES[model.policy].local(model, continued)
