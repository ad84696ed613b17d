"""The model that the consumer publishes for each campaign: all that a client needs in order to choose.

Ad servers in other languages read it too, so `docs/model.md` describes it. Readers ignore fields that they do not know.
"""

import msgspec
from msgspec import Struct


class Scores(Struct, gc=False):
    """A normal distribution for each arm, on the scale of the log of the goal's rate."""

    mean: list[float]
    variance: list[float]


class Betas(Struct, gc=False):
    """A Beta distribution for each arm's rate."""

    alpha: list[float]
    beta: list[float]
    prior: tuple[float, float]  # the same for an arm that is not listed


class Counts(Struct, gc=False):
    """Each arm's plain counts."""

    rewards: list[float]  # faded by any half-life, as the next is
    impressions: list[float]
    counted: list[float]  # impressions that are not faded, by which a client sees which of its choices have arrived
    rounds: float  # the campaign's impressions, with those of arms that are not live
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
    min_share: float = 0.0
    holdout: float = 0.0
    features: list[str] = []

    # For `delayed-thompson`. An arm's score is its `scores` plus its `appeal` for each of the request's values.
    scores: Scores | None = None
    appeal: dict[str, dict[str, Scores]] = {}  # by feature and value; one that is not listed adds nothing
    untried: tuple[float, float] | None = None  # the mean and variance of an arm that is not listed

    betas: Betas | None = None  # for `thompson`
    counts: Counts | None = None  # for `ucb`


read_model = msgspec.json.Decoder(Model).decode
