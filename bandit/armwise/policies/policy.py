"""The interface that every policy has.

The simulator, offline replay and `status` hold beliefs, and ask about many requests at once: `parameters`, then
`shares`. In production the consumer calls `publish`, and each client runs a `LocalPolicy` on the published model.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence

from armwise.arrays import Floats
from armwise.learning.beliefs import Beliefs
from armwise.policies.requests import Candidates, Requests
from armwise.policies.rules import ShareRules
from armwise.schema.model import Model

Values = tuple[str | None, ...]  # a request's value for each feature, or None where it makes no difference
# From some candidates' bids, if any, to numbers that are in proportion to their chances.
Chances = Callable[[Sequence[float] | None], list[float]]


class LocalPolicy(ABC):
    """A policy as one client runs it, for one campaign's model."""

    counts_choices = False  # whether its chances change with each choice, so that they cannot be cached

    @abstractmethod
    def among(self, arms: Sequence[str], values: Values) -> Chances:
        """Prepare to choose among these arms. One that the model does not list is untried."""

    def relevant(self, values: Iterable[str]) -> Values:
        """What matters of a request's values, for `among`. Requests that agree on it have the same chances."""
        return ()

    def chose(self, arm: str, ts: int) -> None:  # noqa: B027
        """Count a choice, if `counts_choices`."""


class Policy(ABC):
    @abstractmethod
    def parameters(self, beliefs: Beliefs, requests: Requests) -> Floats:
        """What the policy needs to know about each offered arm, with a column for each."""

    @abstractmethod
    def chances(self, candidates: Candidates) -> Floats:
        """The probability that the policy chooses each candidate, before any floor or holdout."""

    def shares(self, candidates: Candidates, share_rules: ShareRules, decisions: int) -> Floats:
        """Each candidate's expected share of its request, if that is made `decisions` times on the same beliefs."""
        return share_rules.applied_to(self.chances(candidates), candidates.sizes)

    @abstractmethod
    def publish(self, beliefs: Beliefs, requests: Requests, models: Mapping[int, Model]) -> None:
        """Fill in the policy's own fields of the models, which are given by their campaigns' numbers.

        `requests` has one request for each model, in the same order, and offers the model's arms.
        """

    @abstractmethod
    def local(self, model: Model, previous: LocalPolicy | None) -> LocalPolicy:
        """`previous` is what the client ran for this campaign until now, unless the campaign has been reset."""
