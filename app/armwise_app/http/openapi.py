"""Describes routes for OpenAPI from the msgspec types that they really read and write."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from armwise_app.http.bodies import JSON
from armwise_app.http.replies import Problem

_ERRORS = {
    401: "The token is missing or wrong.",
    403: "The request came from another website, names a host that is not served, or needs the admin token.",
    404: "There is no such campaign.",
    409: "The campaign is stopped, has no eligible arm that is live, or is past `if_revision`.",
    413: "The body is too large.",
    415: "The body has the wrong Content-Type.",
    422: "A field is not valid. The message names it.",
    503: "Kafka or Redis cannot be reached. Try again.",
}


class OpenApi:
    def __init__(self) -> None:
        self._models: dict[str, Any] = {}

    def route(
        self, returns: object, takes: Mapping[str, object] | None = None, errors: Sequence[int] = ()
    ) -> dict[str, Any]:
        """Keywords for a route's decorator. `takes` has the body's type for each media type."""
        codes = sorted({401, 403, *errors, *((413, 415, 422) if takes else ())})
        responses = {200: self.response("Done.", returns)} | {c: self.response(_ERRORS[c], Problem) for c in codes}
        body = {"requestBody": {"required": True, "content": self._content(takes)}} if takes else None
        return {"responses": responses, "openapi_extra": body}

    def response(self, description: str, model: object) -> dict[str, Any]:
        return {"description": description, "content": self._content({JSON: model})}

    def complete(self, document: dict[str, Any], needs_token: bool) -> None:
        """Add what the routes refer to."""
        document["components"] = {
            "schemas": self._models,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        }
        document["security"] = [{"token": []}] if needs_token else []

    def _content(self, models: Mapping[str, object]) -> dict[str, Any]:
        schemas, named = msgspec.json.schema_components(models.values(), ref_template="#/components/schemas/{name}")
        self._models |= named
        return {media_type: {"schema": schema} for media_type, schema in zip(models, schemas, strict=True)}
