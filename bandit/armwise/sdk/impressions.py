"""The impressions that record decisions."""

from collections.abc import Iterator, Sequence
from itertools import repeat

from msgspec import Raw

from armwise.errors import ArmwiseError
from armwise.schema.events import ABSENT, Impression, encode
from armwise.schema.limits import MAX_LINE_BYTES
from armwise.sdk.candidates import CandidateSet
from armwise.sdk.decisions import Decision, DecisionColumns

_LONGEST_ELIGIBLE = MAX_LINE_BYTES - 10_000  # leaves room for the longest id and names


class ImpressionLine(Impression, tag="impression"):
    """An impression as it is written, with real types for the fields that a reader takes as raw JSON."""

    context: dict[str, str] | None = None  # type: ignore[assignment]
    position: int | None = None  # type: ignore[assignment]
    bid: float | None = None  # type: ignore[assignment]
    fallback: bool = False  # type: ignore[assignment]
    above: tuple[str, ...] | None = None  # type: ignore[assignment]
    backfill: bool = False  # type: ignore[assignment]


def impression_of(decision: Decision, ts: int, eligible: Raw) -> ImpressionLine:
    d = decision
    holdout, fallback = d.holdout or None, d.propensity is None
    context = None if d.context is None else d.context.copy()  # the caller could change it before it is encoded
    return ImpressionLine(
        d.campaign, d.id, d.arm, ts, d.propensity, holdout, eligible, context, d.position, d.bid, fallback, d.above
    )


def impressions_of(candidates: CandidateSet, columns: DecisionColumns, times: list[int]) -> Iterator[ImpressionLine]:
    """`impression_of` for many decisions, without a step in Python for each."""
    ids, arms, propensities, holdouts, contexts, bids = columns
    campaign, eligible, fallback = candidates.campaign.name, candidates.logged_eligible, candidates.is_fallback
    fields = ids, arms, times, propensities, holdouts, repeat(eligible), contexts, repeat(None), bids, repeat(fallback)
    return map(ImpressionLine, repeat(campaign), *fields)


def logged_eligible(eligible: Sequence[str] | None) -> Raw:
    """The eligible arms as an impression carries them."""
    if eligible is None:
        return ABSENT
    if len(text := encode(eligible)) > _LONGEST_ELIGIBLE:
        raise ArmwiseError(
            f"the eligible arms take {len(text):,} bytes in each impression, and the limit is "
            f"{_LONGEST_ELIGIBLE:,}; pass fewer, or shorten their names"
        )
    return Raw(text)
