"""What requests may hold, and how they are read.

These are msgspec structs, like the events. FastAPI's own parsing would cost more than a whole decision.
"""

from functools import lru_cache
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct
from msgspec.json import Decoder
from starlette.exceptions import HTTPException
from starlette.requests import Request

from armwise.errors import ArmwiseError
from armwise.schema.events import LONG_LINE, Click, Id, Impression, Name, Timestamp, check_size, encode
from armwise.schema.limits import MAX_ARMS, MAX_NESTING
from armwise.sdk.checks import checked_time

MAX_BODY_BYTES = 5_000_000
MAX_COUNT = 10_000
JSON, NDJSON = "application/json", "application/x-ndjson"

Body = TypeVar("Body")
Arms = Annotated[list[Name], Meta(max_length=MAX_ARMS)]


class Choosing(Struct, kw_only=True, forbid_unknown_fields=True, gc=False):
    campaign: Name
    eligible: Annotated[Arms | None, Meta(description="The arms that may be shown here; without it, all.")] = None
    fallback: Annotated[Name | None, Meta(description="The answer when no arm can be chosen.")] = None
    log: Annotated[bool, Meta(description="False leaves it to you to send the impression, if the ad is shown.")] = True


class Choose(Choosing):
    """Asks for one decision."""

    id: Annotated[Id | None, Meta(description="Your own id for the impression.")] = None


class ChooseMany(Choosing):
    """Asks for independent decisions, so an arm may come up more than once."""

    count: Annotated[int, Meta(ge=1, le=MAX_COUNT)]
    ids: Annotated[list[Id] | None, Meta(description="Your own ids, one for each decision.")] = None


class Clicked(Struct, gc=False):
    """A click on the impression with this id. Give its own `ts` when reporting it after the fact."""

    campaign: Name
    id: Id
    ts: Timestamp = None
    type: Literal["click"] = "click"


class Shown(Impression, tag="impression"):
    """An impression."""

    # The consumer leaves this field unread. Passed on as it came, a newline in it would start a line of its own.
    eligible: Arms | None = None  # type: ignore[assignment]


Event = Shown | Click

_EVENT = Decoder(Event)
_ARRAY = Decoder(list[Raw])


def media_type(request: Request, *allowed: str) -> str:
    """Which of the `allowed` types the body has. No web form can send any of ours."""
    for name, value in request.scope["headers"]:
        if name == b"content-type" and (given := _bare(value)) in allowed:
            return given
    raise HTTPException(415, f"Content-Type: must be {' or '.join(allowed)}")


@lru_cache(maxsize=16)
def _bare(content_type: bytes) -> str:
    return content_type.decode("latin-1").partition(";")[0].strip().lower()


async def read(request: Request) -> bytes:
    """The body, refused as soon as it passes the limit."""
    parts, size = [], 0
    while (message := await request.receive())["type"] == "http.request":
        parts.append(part := message.get("body", b""))
        if (size := size + len(part)) > MAX_BODY_BYTES:
            raise HTTPException(413, f"body: the limit is {MAX_BODY_BYTES:,} bytes; send less at a time")
        if not message.get("more_body"):
            return b"".join(parts)
    raise HTTPException(400, "body: it was cut short")


async def read_json(request: Request, decoder: Decoder[Body]) -> Body:
    media_type(request, JSON)
    return _parse(await read(request), decoder, "body")


def _parse(text: bytes, decoder: Decoder[Body], where: str) -> Body:
    try:
        if len(text) > LONG_LINE:
            check_size(text)
        return decoder.decode(text)
    except ValueError as error:
        raise _invalid(where, error) from None


def event_lines(body: bytes, form: str) -> list[tuple[str, bytes]]:
    """Each event's campaign and line. One bad event refuses them all, so a mended batch can be sent again whole."""
    try:
        texts = body.split(b"\n") if form == NDJSON else map(bytes, _ARRAY.decode(body))
    except RecursionError:
        raise ArmwiseError(f"body: it is nested more than {MAX_NESTING} levels deep") from None
    except ValueError as error:
        raise _invalid("body", error) from None
    numbered = ((f"events[{index}]", text) for index, text in enumerate(texts) if text.strip())
    return [line_of(_parse(text, _EVENT, where), where) for where, text in numbered]


def line_of(event: Event, where: str) -> tuple[str, bytes]:
    """An event's campaign and line. The line is written afresh, so nothing but that event can be in it."""
    try:
        if event.ts is not None:
            event.ts = checked_time(event.ts)
        check_size(line := encode(event))
    except (ArmwiseError, ValueError) as error:
        raise _invalid(where, error) from None
    return event.campaign, line


def _invalid(where: str, error: Exception) -> ArmwiseError:
    """msgspec ends a message with the field's path; put that first, where a long value cannot push it out."""
    message, at, path = str(error).rpartition(" - at `$")
    if at and isinstance(error, msgspec.ValidationError):
        return ArmwiseError(f"{where}{path.rstrip('`')[:100]}: {message[:200]}")
    return ArmwiseError(f"{where}: {str(error)[:200]}")
