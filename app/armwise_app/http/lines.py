"""Writes the events that callers report as lines for the log.

Each line is written afresh. Passed on as it came, a field could hold a newline that starts a line of its own, or a
feature that the campaign does not declare.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated

from msgspec import Meta
from msgspec.json import Decoder

from armwise.errors import ArmwiseError
from armwise.schema.context import read_or, read_position, read_values
from armwise.schema.events import Name, Retraction, check_size, encode
from armwise.schema.limits import MAX_POSITION
from armwise.sdk.checks import checked_retraction, checked_time
from armwise.sdk.context import checked_context
from armwise.sdk.impressions import ImpressionLine, logged_eligible
from armwise_app.http.bodies import invalid
from armwise_app.http.requests import Event, Money, Shown

Features = Mapping[str, Sequence[str]]  # those that each campaign declares

_read_bid = Decoder(Money).decode
_read_above = Decoder(Annotated[tuple[Name, ...], Meta(max_length=MAX_POSITION)]).decode


def lines_of(events: Mapping[str, Event], features: Features) -> list[tuple[str, bytes]]:
    """Each event's campaign and line. The events are given by their place in the request, for an error to name."""
    lines = []
    for where, event in events.items():
        try:
            if event.ts is not None:
                event.ts = checked_time(event.ts)
            if isinstance(event, Retraction):
                checked_retraction(event.campaign, event.id, event.of, event.order)
            check_size(line := encode(_impression(event, features) if isinstance(event, Shown) else event))
        except (ArmwiseError, ValueError) as error:
            raise invalid(where, error) from None
        lines.append((event.campaign, line))
    return lines


def _impression(shown: Shown, features: Features) -> ImpressionLine:
    """Without any optional field that cannot be used."""
    context = None
    if shown.context and (declared := tuple(features.get(shown.campaign, ()))):
        values = read_values(bytes(shown.context), declared)
        context = checked_context(dict(zip(declared, values, strict=True)), declared)
    return ImpressionLine(
        shown.campaign,
        shown.id,
        shown.arm,
        shown.ts,
        shown.propensity,
        shown.holdout,
        logged_eligible(shown.eligible),
        context=context,
        position=read_position(bytes(shown.position)) if shown.position else None,
        bid=read_or(_read_bid, shown.bid, None) if shown.bid else None,
        fallback=bytes(shown.fallback) == b"true",
        above=read_or(_read_above, shown.above, None) if shown.above else None,
        backfill=bytes(shown.backfill) == b"true",
    )
