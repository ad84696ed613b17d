"""What `choose` and `choose_many` return, and the impressions that record them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice, repeat
from typing import TypeVar, overload

import numpy as np
from msgspec import Struct

from armwise.arrays import Ints
from armwise.errors import ArmwiseError
from armwise.schema.events import Impression, encode
from armwise.schema.limits import MAX_LINE_BYTES
from armwise.sdk.buffer import Buffer
from armwise.sdk.candidates import Menu, logged
from armwise.sdk.checks import checked_id, checked_name
from armwise.sdk.ids import BatchIds
from armwise.sdk.stencil import Stencil

MAX_DECISIONS = 1_000_000  # in one call

_STENCIL_FROM = 30  # fewer lines than this are quicker to encode one by one

T = TypeVar("T")


class Decision(Struct, frozen=True, gc=False):
    campaign: str
    id: str  # report the click with it
    arm: str
    propensity: float | None  # the probability that this decision had of choosing this arm; None for a fallback
    holdout: bool = False
    eligible: tuple[str, ...] | None = None  # the arms that it chose among, unless those were all the live ones

    @property
    def fallback(self) -> bool:
        """Whether the arm is the caller's fallback, which no policy chose."""
        return self.propensity is None


def impression_of(decision: Decision, ts: int) -> Impression:
    """The impression of a decision that has been in the caller's hands, and may have been rebuilt there."""
    if not isinstance(decision, Decision):
        raise ArmwiseError(f"decision must be a Decision from `choose`, not {type(decision).__name__}")
    propensity, eligible = decision.propensity, decision.eligible
    if propensity is not None and not (isinstance(propensity, int | float) and 0 <= propensity <= 1):
        raise ArmwiseError("propensity must be a number from 0 to 1, or None")
    return Impression(
        checked_name(decision.campaign, "campaign"),
        checked_id(decision.id),
        checked_name(decision.arm, "arm"),
        ts,
        None if propensity is None else float(propensity),
        bool(decision.holdout) or None,
        logged(None if eligible is None else [checked_name(arm, "an eligible arm") for arm in eligible]),
    )


class Decisions(Sequence[Decision]):
    """Many decisions. Reading them by column is several times as fast as one by one."""

    def __init__(self, menu: Menu, draws: Ints, ids: BatchIds | list[str]) -> None:
        self._menu, self._draws, self._ids = menu, draws, ids
        self._outcomes = {draw: menu.outcomes[draw] for draw in np.bincount(draws).nonzero()[0].tolist()}

    @cached_property
    def ids(self) -> list[str]:
        return self._ids if isinstance(self._ids, list) else self._ids.strings()

    @cached_property
    def arms(self) -> list[str]:
        return _looked_up({draw: arm for draw, (arm, _, _) in self._outcomes.items()}, self._draws)

    @cached_property
    def propensities(self) -> list[float | None]:
        return _looked_up({draw: propensity for draw, (_, propensity, _) in self._outcomes.items()}, self._draws)

    def __len__(self) -> int:
        return len(self._draws)

    def __iter__(self) -> Iterator[Decision]:
        return map(self._decision, self.ids, self._draws.tolist())

    @overload
    def __getitem__(self, index: int) -> Decision: ...
    @overload
    def __getitem__(self, index: slice) -> list[Decision]: ...
    def __getitem__(self, index: int | slice) -> Decision | list[Decision]:
        if isinstance(index, slice):
            return list(map(self._decision, self.ids[index], self._draws[index].tolist()))
        return self._decision(self.ids[index], self._draws.item(index))

    def __repr__(self) -> str:
        return f"<{len(self):,} decisions for campaign {self._menu.campaign!r}>"

    def _log(self, buffer: Buffer, ts: int | list[int]) -> None:
        campaign = self._menu.campaign
        at_a_time = MAX_LINE_BYTES // (len(self._menu.logged_eligible) + 200) + 1
        if isinstance(ts, int) and isinstance(self._ids, BatchIds) and len(self) >= _STENCIL_FROM and at_a_time > 200:
            buffer.add_stencil(campaign, self._stencil(self._ids, ts))
            return
        lines = map(self._line, self.ids, self._draws.tolist(), repeat(ts) if isinstance(ts, int) else ts)
        while some := list(islice(lines, at_a_time)):
            buffer.add(campaign, b"\n".join(some), len(some))

    def _decision(self, id: str, draw: int) -> Decision:
        arm, propensity, holdout = self._outcomes[draw]
        return Decision(self._menu.campaign, id, arm, propensity, holdout, self._menu.eligible)

    def _line(self, id: str, draw: int, ts: int) -> bytes:
        arm, propensity, holdout = self._outcomes[draw]
        menu = self._menu
        return encode(Impression(menu.campaign, id, arm, ts, propensity, holdout or None, menu.logged_eligible))

    def _stencil(self, ids: BatchIds, ts: int) -> Stencil:
        blank = ids.stem + "00" * ids.tails.itemsize
        blanks = [self._line(blank, draw, ts) for draw in self._outcomes]
        rows = np.zeros(max(self._outcomes) + 1, np.int64)
        rows[list(self._outcomes)] = np.arange(len(blanks))
        return Stencil.of(blanks, blanks[0].index(blank.encode()) + len(ids.stem), rows.take(self._draws), ids.tails)


def _looked_up(values: dict[int, T], draws: Ints) -> list[T]:
    table = np.empty(max(values, default=0) + 1, object)
    table[list(values)] = np.array(list(values.values()), object)
    column: list[T] = table[draws].tolist()
    return column
