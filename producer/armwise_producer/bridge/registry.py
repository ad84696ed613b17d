"""Fetches schemas from a service with the API of Confluent's Schema Registry."""

from typing import Any
from urllib.parse import quote

import msgspec

from armwise.adapters.http import JsonService, basic_auth
from armwise.adapters.tls import tls_context
from armwise.config.settings import RegistrySettings
from armwise.errors import ArmwiseError

_NO_SUCH_SCHEMA = (40401, 40402, 40403)  # the registry's codes for a subject, a version and an id that it lacks


class UnknownSchema(ValueError):
    """The registry lacks the schema, though perhaps only for now."""


class Reference(msgspec.Struct, frozen=True):
    name: str  # as the referring schema knows it: a type's name in Avro, an import in Protobuf
    subject: str
    version: int


class Schema(msgspec.Struct):
    text: str = msgspec.field(name="schema")
    type: str | None = msgspec.field(name="schemaType", default=None)  # left out for Avro
    references: list[Reference] | None = None


class Registry:
    """Raises `UnknownSchema` for a schema that the registry lacks, and `Unavailable` while it is away."""

    def __init__(self, url: str, settings: RegistrySettings) -> None:
        self._url = url.rstrip("/")
        headers = {}
        if settings.username and settings.password:
            headers = basic_auth(settings.username, settings.password.get_secret_value())
        elif settings.token:
            headers = {"authorization": f"Bearer {settings.token.get_secret_value()}"}
        files = settings.ca_file, settings.cert_file, settings.key_file, settings.key_password
        self._service = JsonService(f"the schema registry at {url}", tls_context(settings.PREFIX, *files), headers)

    def fetch(self, schema_id: int, **query: str) -> tuple[Schema, dict[str, Schema]]:
        """A schema, and by name all those that it refers to, directly or not."""
        schema = self._get(f"schemas/ids/{schema_id}", f"schema {schema_id}", query)
        referred: dict[str, Schema] = {}
        pending = list(schema.references or ())
        for reference in pending:
            if reference.name not in referred:
                path = f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}"
                what = f"version {reference.version} of {reference.subject}, which schema {schema_id} refers to"
                referred[reference.name] = self._get(path, what, query | {"deleted": "true"})
                pending += referred[reference.name].references or ()
        return schema, referred

    def _get(self, path: str, what: str, query: dict[str, Any]) -> Schema:
        status, body = self._service.request("GET", f"{self._url}/{path}", fields=query)
        if status in (401, 403):
            raise ArmwiseError(
                f"{self._service.name} refused access to {what}; "
                f"check {RegistrySettings.PREFIX}_USERNAME and _PASSWORD, or _TOKEN"
            )
        if status == 404 and body.get("error_code") in _NO_SUCH_SCHEMA:
            raise UnknownSchema(f"{self._service.name} has no {what}")
        try:
            return msgspec.convert(body, Schema)
        except ValueError:
            raise ArmwiseError(
                f"{self._service.name} answered with status {status} and no schema; check `schema_registry`"
            ) from None
