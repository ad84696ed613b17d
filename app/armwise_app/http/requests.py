"""What requests may hold. The docstrings and descriptions here appear in the OpenAPI document.

These are msgspec structs, like the events. FastAPI's own parsing would cost more than a whole decision.
"""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw, Struct, defstruct, field
from msgspec.structs import fields

from armwise.schema.events import (
    ABSENT,
    Click,
    Conversion,
    Id,
    Impression,
    Name,
    Retractable,
    Retraction,
    Timestamp,
)
from armwise.schema.limits import MAX_ARMS, MAX_POSITION, MAX_VALUE

MAX_COUNT = 10_000
MAX_CONTEXT = 100  # features in a request, declared or not

Arms = Annotated[list[Name], Meta(max_length=MAX_ARMS)]
Money = Annotated[float, Meta(ge=0, le=MAX_VALUE)]

# The client checks these, since its error names the feature or the arm and msgspec's does not.
_VALUE_SCHEMA = {"type": ["string", "integer", "null"]}
Value = Annotated[Any, Meta(extra_json_schema=_VALUE_SCHEMA)]
ValueOrList = Annotated[
    Any, Meta(extra_json_schema={"anyOf": [_VALUE_SCHEMA, {"type": "array", "items": _VALUE_SCHEMA}]})
]
Bid = Annotated[Any, Meta(extra_json_schema=msgspec.json.schema(Money))]


class Choosing(Struct, kw_only=True, forbid_unknown_fields=True, gc=False):
    campaign: Name
    eligible: Annotated[Arms | None, Meta(description="The arms that may be shown here; without it, all.")] = None
    bids: Annotated[
        Annotated[dict[Name, Bid], Meta(max_length=MAX_ARMS)] | None,
        Meta(description="What one unit of the goal pays for each arm. An arm without a bid is not eligible."),
    ] = None
    fallback: Annotated[Name | None, Meta(description="The answer when no arm can be chosen.")] = None
    ts: Annotated[Timestamp, Meta(description="The impression's time; without it, now.")] = None
    log: Annotated[bool, Meta(description="False leaves it to you to send the impression, if the ad is shown.")] = True


Context = Annotated[
    Annotated[dict[Name, Value], Meta(max_length=MAX_CONTEXT)] | None,
    Meta(description="Each feature's value. Those that the campaign does not declare are left out."),
]
Ids = Annotated[list[Id] | None, Meta(description="Your own ids, one for each decision. A retry gets the same arms.")]


class Choose(Choosing):
    """Asks for one decision."""

    context: Context = None
    id: Annotated[Id | None, Meta(description="Your own id for the impression. A retry gets the same arm.")] = None


class ChooseMany(Choosing):
    """Asks for independent decisions, so an arm may come up more than once."""

    count: Annotated[int, Meta(ge=1, le=MAX_COUNT)]
    context: Annotated[
        Annotated[dict[Name, ValueOrList], Meta(max_length=MAX_CONTEXT)] | None,
        Meta(description="Each feature's value, or a list with a value for each decision."),
    ] = None
    ids: Ids = None


class Rank(Choosing):
    """Asks for a slate of distinct arms, best slot first."""

    count: Annotated[int, Meta(ge=1, le=MAX_POSITION, description="The number of slots.")]
    context: Context = None
    ids: Ids = None


class Reported(Struct, gc=False):
    campaign: Name
    id: Annotated[Id, Meta(description="The impression's id.")]
    ts: Annotated[Timestamp, Meta(description="Its own time, for reporting it after the fact.")] = None


class Clicked(Reported):
    """A click on an impression."""

    type: Literal["click"] = "click"


class Converted(Reported, forbid_unknown_fields=True):
    """A conversion. An impression can have one for each `order`, and without that, one."""

    order: Id | int | None = None
    value: Money | None = None
    type: Literal["conversion"] = "conversion"


class Retracted(Reported, kw_only=True, forbid_unknown_fields=True):
    """Takes back an impression's click, its conversion with this `order`, or the impression with all of those."""

    of: Retractable
    order: Id | int | None = None
    type: Literal["retraction"] = "retraction"


class Shown(Impression, tag="impression"):
    """An impression. `context` is an object with each feature's value, `position` is the slot from 1, `bid` is what one
    unit of the goal pays for the arm, and `above` lists the arms in higher slots. `fallback` is true if no policy chose
    the arm, and `backfill` if the impression was never counted before. Whatever those hold, it counts."""

    eligible: Arms | None = None  # type: ignore[assignment]


Event = Shown | Click | Conversion | Retraction

# msgspec cannot write a schema for a raw field that has a default, but it can for one that has a default factory.
_raw_fields = [(each.name, Raw, field(default_factory=Raw)) for each in fields(Shown) if each.default is ABSENT]
_shown = defstruct("Shown", _raw_fields, bases=(Shown,), tag="impression", namespace={"__doc__": Shown.__doc__})
DESCRIBED_EVENTS = list[_shown | Click | Conversion | Retraction]  # type: ignore[valid-type]
