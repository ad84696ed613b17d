"""What the formats have in common."""

from collections.abc import Callable, Sequence
from typing import Any

from armwise.errors import ArmwiseError
from armwise.schema.events import UNREADABLE
from armwise_producer.bridge.registry import Registry, Schema

WantedKeys = frozenset[str] | None  # at any depth, or None for all; a decoder may leave out the others
Read = Callable[[bytes], Any]

HEADER_BYTES = 5  # the registry's framing: a zero byte, and the schema's id


def is_framed(value: bytes) -> bool:
    return len(value) >= HEADER_BYTES and value[0] == 0


class Decoder:
    def decode(self, value: bytes) -> Sequence[Any]:
        """The documents in a record. Raises ValueError, or gives one in place of a document that it cannot read."""
        raise NotImplementedError

    def start_batch(self) -> None:
        """Called before records that may be newer than any seen so far."""


class SchemaDecoder(Decoder):
    """Decodes each record by the schema that it was written with, so schemas are free to evolve."""

    format: str
    query: tuple[tuple[str, str], ...] = ()  # asks the registry for the schema in the form that `compile` takes

    def __init__(self, registry: Registry, names: WantedKeys) -> None:
        self.names = names
        self._registry = registry
        self._readers: dict[bytes, Read] = {}
        self._problems: dict[bytes, Exception] = {}

    def compile(self, schema: Schema, referred: dict[str, Schema]) -> Read:
        """A function that decodes what follows a record's header."""
        raise NotImplementedError

    def decode(self, value: bytes) -> Sequence[Any]:
        header = value[:HEADER_BYTES]
        read = self._readers.get(header) or self._load(header)
        try:
            document = read(value[HEADER_BYTES:])
        except Exception as error:  # each library raises errors of many kinds, and some of them quote the data
            raise ValueError(f"the record does not fit schema {_id(header)} ({type(error).__name__})") from None
        return document if type(document) is list else (document,)

    def start_batch(self) -> None:
        self._problems.clear()  # a schema that was missing may have been registered since

    def _load(self, header: bytes) -> Read:
        if not is_framed(header):
            raise ValueError("the record does not start with a schema registry's header; check `format`")
        if header in self._problems:
            raise self._problems[header].with_traceback(None)
        try:
            schema, referred = self._registry.fetch(_id(header), **dict(self.query))
            if (found := (schema.type or "avro").lower()) != self.format:
                raise ValueError(f"schema {_id(header)} is {found}, and `format` is {self.format}")
        except UNREADABLE as error:
            self._problems[header] = error
            raise
        try:
            self._readers[header] = self.compile(schema, referred)
        except Exception as error:
            # The records are most likely sound, so they stay in Kafka until the schema can be read.
            raise ArmwiseError(f"cannot read {self.format} schema {_id(header)}: {str(error)[:200]!r}") from None
        return self._readers[header]


def _id(header: bytes) -> int:
    return int.from_bytes(header[1:])
