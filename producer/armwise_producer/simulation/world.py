"""What a policy is played against. Times are milliseconds from the start."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from armwise.arrays import Bools, Floats, Ints
from armwise.schema.campaign import Goal
from armwise_producer.offline.counting import Impressions, Outcomes

STAND_IN_DELAY = 0.05  # for `slowed`, in a world whose clicks are instant: their delay as a share of the duration


class TimeStep(NamedTuple):
    """The requests that each campaign answers from one model."""

    at: int  # when the model was fitted
    first: int  # when the first and the last of them come
    last: int
    requests: int


class Users(Protocol):
    def see(self, step: TimeStep, shown: Ints) -> tuple[Impressions, Outcomes]:
        """A step's impressions, and all that they will earn, however late. `shown` is arms x slots x segments.

        An event's context is its slot times the number of segments, plus its segment.
        """


class Reporting(NamedTuple):
    """When events are reported. They keep their own timestamps."""

    batch: int = 1
    outage: tuple[int, int] = (0, 0)

    def heard_until(self, now: int) -> int:
        """The events before this time have been reported."""
        start, end = self.outage
        if start < now < end:
            now = start
        return now - now % self.batch

    def reported_at(self, times: Ints) -> Ints:
        start, end = self.outage
        due = (times // self.batch + 1) * self.batch
        return np.where((start < due) & (due < end), end, due)


class Segments(NamedTuple):
    """The kinds of user: one for each combination of the features' values."""

    shares: Floats  # of the requests
    eligible: Bools  # arms x segments
    features: Mapping[str, Sequence[str]]  # the values of each
    values: Ints  # segments x features: a place among the feature's values
    declared: Sequence[str]  # the features that a campaign is told

    @classmethod
    def one(cls, arms: int) -> "Segments":
        return cls(np.ones(1), np.ones((arms, 1), np.bool_), {}, np.zeros((1, 0), np.int64), ())


@dataclass(frozen=True)
class World(ABC):
    """Many independent campaigns, with their arms numbered as in `Evidence`."""

    bounds: Ints
    names: Sequence[str]
    rates: Floats  # each arm's click rate, before time and context change it
    duration: int
    window: int
    feed: Reporting
    segments: Segments
    slots: Floats  # what each multiplies click rates by
    goal: Goal
    conversion_window: int
    bids: Floats | None

    @property
    def campaigns(self) -> int:
        return len(self.bounds) - 1

    @cached_property
    def owner(self) -> Ints:
        """Each arm's campaign."""
        return np.arange(self.campaigns).repeat(np.diff(self.bounds))

    @property
    def unit(self) -> str:
        """What regret is counted in."""
        return self.goal if self.bids is None else "earnings"

    @abstractmethod
    def steps(self) -> Iterator[TimeStep]: ...

    @abstractmethod
    def live(self, at: int) -> Bools: ...

    @abstractmethod
    def worth(self, step: TimeStep) -> Floats:
        """Arms x segments: what an impression earns on average, before its slot is allowed for."""

    @abstractmethod
    def users(self, seed: np.random.SeedSequence) -> Users: ...

    @abstractmethod
    def sampled(self, arms: int) -> "World":
        """A smaller world of the same kind, with about so many arms."""

    @abstractmethod
    def slowed(self, factor: float) -> "World":
        """The same with clicks so many times as slow. Where they are instant, a fixed delay stands in."""

    def without_chance(self) -> "World":
        """The world in which to play a policy that draws nothing."""
        return self


def to_millis(seconds: float) -> int:
    return round(seconds * 1000)
