"""What choosing returns."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, overload

from msgspec import Struct

from armwise.errors import ArmwiseError
from armwise.policies.rules import LEAST_BID
from armwise.schema.limits import MAX_POSITION
from armwise.sdk.candidates import CandidateSet
from armwise.sdk.checks import Bids, checked_count, checked_id, checked_list, checked_money, checked_name
from armwise.sdk.context import as_mapping


class Decision(Struct, frozen=True, gc=False):
    campaign: str
    id: str  # report the click with it
    arm: str
    propensity: float | None  # the probability that this decision had of choosing this arm; None for a fallback
    holdout: bool = False
    eligible: tuple[str, ...] | None = None  # the arms that it chose among, unless those were all the live ones
    context: dict[str, str] | None = None  # the declared features that had a value, if the campaign declares any
    bid: float | None = None
    position: int | None = None  # its slot in a slate, from 1
    above: tuple[str, ...] | None = None  # the arms in the slots above it

    @property
    def fallback(self) -> bool:
        """Whether the arm is the caller's fallback, which no policy chose."""
        return self.propensity is None

    def __hash__(self) -> int:
        return hash((self.campaign, self.id))


def bid_of(arm: str, bids: Bids | None) -> float | None:
    """The bid as the caller gave it. A fallback may have none."""
    bid = None if bids is None else bids.get(arm)
    return 0.0 if bid == LEAST_BID else bid


def checked_decision(decision: object) -> Decision:
    """A decision that has been in the caller's hands, and may have been rebuilt there. Its context is not checked."""
    if not isinstance(decision, Decision):
        raise ArmwiseError(f"decision must be a Decision from `choose`, not {type(decision).__name__}")
    propensity, position = decision.propensity, decision.position
    if propensity is not None and not (isinstance(propensity, int | float) and 0 <= propensity <= 1):
        raise ArmwiseError("propensity must be a number from 0 to 1, or None")
    return Decision(
        checked_name(decision.campaign, "campaign"),
        checked_id(decision.id),
        checked_name(decision.arm, "arm"),
        None if propensity is None else float(propensity),
        bool(decision.holdout),
        _checked_arms(decision.eligible, "eligible"),
        None if decision.context is None else dict(as_mapping(decision.context)),  # type: ignore[arg-type]
        None if decision.bid is None else checked_money(decision.bid, "bid"),
        None if position is None else checked_count(position, "position", MAX_POSITION),
        _checked_arms(decision.above, "above"),
    )


def _checked_arms(arms: object, what: str) -> tuple[str, ...] | None:
    return None if arms is None else tuple(checked_name(arm, f"an arm in {what}") for arm in checked_list(arms, what))


class DecisionColumns(NamedTuple):
    """The fields in which the decisions of one call differ."""

    ids: list[str]
    arms: list[str]
    propensities: list[float | None]
    holdouts: list[bool | None]  # True or None, as they are logged
    contexts: list[dict[str, str] | None]
    bids: list[float | None]


class Decisions(Sequence[Decision]):
    """Many decisions. Reading them by column is several times as fast as one by one."""

    def __init__(self, candidates: CandidateSet, columns: DecisionColumns) -> None:
        self.ids, self.arms, self.propensities = columns[:3]
        self._campaign, self._eligible, self._columns = candidates.campaign.name, candidates.eligible, columns

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Decision]:
        return map(self._decision, *self._columns)

    @overload
    def __getitem__(self, index: int) -> Decision: ...
    @overload
    def __getitem__(self, index: slice) -> list[Decision]: ...
    def __getitem__(self, index: int | slice) -> Decision | list[Decision]:
        fields: list[Any] = [column[index] for column in self._columns]
        return list(map(self._decision, *fields)) if isinstance(index, slice) else self._decision(*fields)

    def __repr__(self) -> str:
        return f"<{len(self):,} decisions for campaign {self._campaign!r}>"

    def _decision(
        self,
        id: str,
        arm: str,
        propensity: float | None,
        holdout: bool | None,
        context: dict[str, str] | None,
        bid: float | None,
    ) -> Decision:
        return Decision(self._campaign, id, arm, propensity, bool(holdout), self._eligible, context, bid)
