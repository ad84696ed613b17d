"""JSON responses, and the one shape that every error has."""

from collections.abc import Mapping

from msgspec import Struct
from starlette.responses import Response

from armwise import ArmwiseError, NoLiveArm, NoSnapshot, Unavailable, UnknownCampaign
from armwise.schema.events import encode
from armwise_app.steering.changes import Conflict

_STATUS = {UnknownCampaign: 404, NoLiveArm: 409, Conflict: 409, NoSnapshot: 503, Unavailable: 503}


class Problem(Struct):
    """What was wrong, in which field, and what to do."""

    error: str


def status_of(error: ArmwiseError) -> int:
    return next((code for kind, code in _STATUS.items() if isinstance(error, kind)), 422)


def reply(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encode(value), status, headers, "application/json")


def problem(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return reply(Problem(message), status, headers)
