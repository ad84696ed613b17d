"""Reads a request's body, within the limits on its size and depth."""

from functools import lru_cache
from typing import TypeVar

import msgspec
from msgspec import Raw
from msgspec.json import Decoder
from starlette.exceptions import HTTPException
from starlette.requests import Request

from armwise.errors import ArmwiseError
from armwise.schema.events import (
    LONG_LINE,
    check_size,
)
from armwise.schema.limits import MAX_NESTING
from armwise_app.http.requests import Event

MAX_BODY_BYTES = 5_000_000
JSON, NDJSON = "application/json", "application/x-ndjson"

Body = TypeVar("Body")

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
        raise invalid(where, error) from None


def read_events(body: bytes, form: str) -> dict[str, Event]:
    """Each event, by its place in the body. One bad event refuses them all, so a corrected batch can be sent whole."""
    try:
        texts = body.split(b"\n") if form == NDJSON else map(bytes, _ARRAY.decode(body))
    except RecursionError:
        raise ArmwiseError(f"body: it is nested more than {MAX_NESTING} levels deep") from None
    except ValueError as error:
        raise invalid("body", error) from None
    numbered = ((f"events[{index}]", text) for index, text in enumerate(texts) if text.strip())
    return {where: _parse(text, _EVENT, where) for where, text in numbered}


def invalid(where: str, error: Exception) -> ArmwiseError:
    """msgspec ends a message with the field's path; put that first, where a long value cannot push it out."""
    message, at, path = str(error).rpartition(" - at `$")
    if at and isinstance(error, msgspec.ValidationError):
        return ArmwiseError(f"{where}{path.rstrip('`')[:100]}: {message[:200]}")
    return ArmwiseError(f"{where}: {str(error)[:200]}")
