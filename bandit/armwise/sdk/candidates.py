"""A menu is what one snapshot offers to one set of eligible arms. A draw from it is an index into its `outcomes`."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate, product, repeat

import numpy as np
from msgspec import Raw

from armwise.arrays import Floats, Ints
from armwise.errors import ArmwiseError
from armwise.schema.events import Impression, encode
from armwise.schema.limits import MAX_LINE_BYTES
from armwise.sdk.tally import Tally

Outcome = tuple[str, float | None, bool]  # the arm, its propensity, and whether the decision is holdout traffic
Uniform = Callable[[], float]

_LONGEST_ELIGIBLE = MAX_LINE_BYTES - 10_000  # leaves room for the longest id and names
_FEW_ARMS = 32  # up to here, comparing with every cut is quicker than a search, whose branches cannot be predicted
_UNRESTRICTED = Impression("", "", "").eligible  # only this very object is left out of the JSON


def logged(eligible: Sequence[str] | None) -> Raw:
    """The eligible arms as an impression carries them."""
    if eligible is None:
        return _UNRESTRICTED
    if len(text := encode(eligible)) > _LONGEST_ELIGIBLE:
        raise ArmwiseError(
            f"the eligible arms take {len(text):,} bytes in each impression, and the limit is "
            f"{_LONGEST_ELIGIBLE:,}; pass fewer, or shorten their names"
        )
    return Raw(text)


class Menu:
    """On its own, a fallback: one arm, which no policy chose and which therefore has no propensity."""

    def __init__(self, campaign: str, arms: tuple[str, ...], eligible: tuple[str, ...] | None = None) -> None:
        self.campaign = campaign
        self.arms = arms
        self.eligible = eligible
        self.logged_eligible = logged(eligible)
        self.outcomes: list[Outcome] = [(arms[0], None, False)]

    def draw(self, uniform: Uniform, ts: int) -> int:
        return 0

    def draw_many(self, generator: np.random.Generator, count: int, ts: int | list[int]) -> Ints:
        uniform = iter(generator.random(count).tolist()).__next__
        return np.array([self.draw(uniform, t) for t in (repeat(ts, count) if isinstance(ts, int) else ts)], np.int64)


class FixedMenu(Menu):
    """Probabilities that hold until the next snapshot. Draws past the number of arms are holdout traffic."""

    def __init__(
        self, campaign: str, arms: tuple[str, ...], eligible: tuple[str, ...] | None, chances: Floats, holdout: float
    ) -> None:
        super().__init__(campaign, arms, eligible)
        widths = propensities = np.minimum(chances, 1).tolist()
        self.outcomes = list(zip(arms, propensities, repeat(False)))
        if even := holdout / len(arms):
            self.outcomes += zip(arms, propensities, repeat(True))
            widths = [max(width - even, 0) for width in widths] + [even] * len(arms)
        *self._cuts, self._total = accumulate(widths)

    def draw(self, uniform: Uniform, ts: int) -> int:
        return bisect_right(self._cuts, uniform() * self._total)

    def draw_many(self, generator: np.random.Generator, count: int, ts: int | list[int]) -> Ints:
        points = generator.random(count) * self._total
        if len(self._cuts) > _FEW_ARMS or count < 1000:
            draws = np.searchsorted(self._cuts, points, "right")
        else:
            draws = (points >= np.array(self._cuts)[:, None]).sum(axis=0, dtype=np.uint8)
        return np.asarray(draws, np.int64)


class UcbMenu(Menu):
    """Each draw moves the indices. It is 4 times the arm's place, plus 2 if that arm led, plus 1 for the holdout."""

    def __init__(
        self,
        campaign: str,
        arms: tuple[str, ...],
        eligible: tuple[str, ...] | None,
        tally: Tally,
        holdout: float,
        spread: float,
    ) -> None:
        """`spread` is the share of decisions that the floor and the holdout split evenly."""
        super().__init__(campaign, arms, eligible)
        self._tally = tally
        self._slots = tally.slots(arms)
        self._holdout = holdout
        self._spread = spread
        even = spread / len(arms)
        self.outcomes = list(product(arms, (even, 1 - even * (len(arms) - 1)), (False, True)))

    def draw(self, uniform: Uniform, ts: int) -> int:
        chance = uniform()
        with self._tally.lock:
            arm = leader = self._tally.leader(self._slots)
            if chance < self._holdout:
                arm = int(chance / self._holdout * len(self.arms))
            elif chance < self._spread:
                arm = int((chance - self._holdout) / (self._spread - self._holdout) * len(self.arms))
            self._tally.add(self._slots.item(arm), ts)
        return 4 * arm + 2 * (arm == leader) + (chance < self._holdout)
