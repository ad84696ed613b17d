"""The model that the consumer publishes for each campaign: all that a client needs in order to choose.

Ad servers in other languages read it too, so `docs/model.md` describes it. Readers ignore fields that they do not know.
"""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

# A model with a number outside these ranges is damaged.
Mean = Annotated[float, Meta(ge=-1e3, le=1e3)]
Variance = Annotated[float, Meta(ge=0, le=1e6)]
Weight = Annotated[float, Meta(gt=0, le=1e20)]
Count = Annotated[float, Meta(ge=0, le=1e20)]
Share = Annotated[float, Meta(ge=0, le=1)]


class Scores(Struct, gc=False):
    """A normal distribution for each arm, on the scale of the log of the goal's rate."""

    mean: list[Mean]
    variance: list[Variance]


class Betas(Struct, gc=False):
    """A Beta distribution for each arm's rate."""

    alpha: list[Weight]
    beta: list[Weight]
    prior: tuple[Weight, Weight]  # the same for an arm that is not listed


class Counts(Struct, gc=False):
    """Each arm's plain counts."""

    rewards: list[Count]  # faded by any half-life, as the next is
    impressions: list[Count]
    counted: list[Count]  # impressions that are not faded, by which a client sees which of its choices have arrived
    rounds: Count  # the campaign's impressions, with those of arms that are not live
    clock: int  # the latest impression's `ts`


class Model(Struct, omit_defaults=True, gc=False):
    policy: str
    arms: list[str]  # the live ones; every list below has an item for each

    # Where in the log it was made. Keep the model that you have if its `log_time` is later than a new one's.
    log_time: int = 0
    offset: int = 0
    generation: int = 0  # differs after a reset, or when a deleted campaign is created again

    # The settings that bear on a choice.
    declared: bool = False  # if not, an eligible arm that is neither listed nor paused is an untried candidate
    paused: list[str] = []
    stopped: bool = False
    pin: str | None = None
    min_share: Share = 0.0
    holdout: Share = 0.0
    features: list[str] = []

    # For `delayed-thompson`. An arm's score is its `scores` plus its `appeal` for each of the request's values.
    scores: Scores | None = None
    appeal: dict[str, dict[str, Scores]] = {}  # by feature and value; one that is not listed adds nothing
    untried: tuple[Mean, Variance] | None = None  # the mean and variance of an arm that is not listed

    betas: Betas | None = None  # for `thompson`
    counts: Counts | None = None  # for `ucb`


read_model = msgspec.json.Decoder(Model).decode
