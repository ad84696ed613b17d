"""JSON responses, and the one shape that every error has."""

from collections.abc import Mapping

from msgspec import Struct
from starlette.responses import Response

from armwise.schema.events import encode


class Problem(Struct):
    """What was wrong, in which field, and what to do."""

    error: str


def reply(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encode(value), status, headers, "application/json")


def problem(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return reply(Problem(message), status, headers)
