"""Avro, through fastavro."""

import json
from functools import partial
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS
from fastavro.repository import AbstractSchemaRepository, SchemaRepositoryError
from fastavro.schema import load_schema

from armwise_producer.bridge.formats.decoder import Read, SchemaDecoder
from armwise_producer.bridge.registry import Schema
from armwise_producer.bridge.values import shortest_float

_MAIN = ""  # no Avro type has this name
_SHORTEST_FLOAT = {"type": "float", "logicalType": "armwise"}
LOGICAL_READERS["float-armwise"] = lambda value, *_: shortest_float(value)


class AvroDecoder(SchemaDecoder):
    format = "avro"

    def compile(self, schema: Schema, referred: dict[str, Schema]) -> Read:
        texts = {name: each.text for name, each in (referred | {_MAIN: schema}).items()}
        schemas = {name: json.loads(text, object_hook=self._adjusted) for name, text in texts.items()}
        parsed = parse_schema(load_schema(_MAIN, repo=_Repository(schemas)))
        # Text that is not UTF-8 then fails only an event that would carry it.
        read = partial(schemaless_reader, handle_unicode_errors="surrogateescape")
        return lambda payload: read(BytesIO(payload), parsed)

    def _adjusted(self, part: dict[str, Any]) -> dict[str, Any]:
        """Fit a part of the writer's schema to the bridge file, in ways that leave its encoding as it is."""
        if self.names is None or part.get("type") != "record":
            return part
        taken = {field["name"] for field in part["fields"]}
        for field in part["fields"]:
            field.pop("default", None)  # only a reader's schema needs one, and Java accepts some that fastavro does not
            if field["name"] not in self.names:  # a renamed field is still found by its old name
                field["name"] = min(self.names.intersection(field.get("aliases", ())) - taken, default=field["name"])
            field["type"] = _retyped(field["type"], wanted=field["name"] in self.names)
        return part


def _retyped(kind: Any, *, wanted: bool) -> Any:
    """Fields that are not wanted lose their logical type, so that a date in the year 300,000 there fails no record."""
    if type(kind) is list:
        return [_retyped(branch, wanted=wanted) for branch in kind]
    if wanted:
        return _SHORTEST_FLOAT if kind == "float" else kind
    if type(kind) is not dict:
        return kind
    if kind["type"] in ("int", "long", "string", "bytes"):
        return kind["type"]
    return kind | {key: _retyped(kind[key], wanted=False) for key in ("items", "values") if key in kind}


class _Repository(AbstractSchemaRepository):
    """Finds a referred schema by the name of its reference, or by the full name of its type."""

    def __init__(self, schemas: dict[str, Any]) -> None:
        named = [schema for schema in schemas.values() if type(schema) is dict and "name" in schema]
        self._schemas = {f"{schema.get('namespace', '')}.{schema['name']}".lstrip("."): schema for schema in named}
        self._schemas |= schemas

    def load(self, name: str) -> Any:
        if name not in self._schemas:
            raise SchemaRepositoryError(name)
        return self._schemas[name]
