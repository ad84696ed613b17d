"""Protobuf, through Google's runtime. The registry compiles the schemas, so no `.proto` file is needed."""

from base64 import b64decode
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from importlib import import_module
from typing import Any

from google.protobuf import text_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass

from armwise_producer.bridge.formats.decoder import Read, SchemaDecoder, WantedKeys
from armwise_producer.bridge.registry import Schema
from armwise_producer.bridge.values import shortest_float

Convert = Callable[[Any], Any]

# A registry takes Google's and Confluent's own files as known, and lists no reference for them.
_CONFLUENT_FILES = {
    "confluent/meta.proto": "",  # it declares only options
    "confluent/type/decimal.proto": """package: "confluent.type" message_type { name: "Decimal"
        field { name: "value" number: 1 type: TYPE_BYTES } field { name: "scale" number: 3 type: TYPE_INT32 } }""",
}


class ProtobufDecoder(SchemaDecoder):
    format = "protobuf"
    query = (("format", "serialized"),)

    def compile(self, schema: Schema, referred: dict[str, Schema]) -> Read:
        pool = DescriptorPool()
        main = "armwise/main.proto"
        _add(pool, main, referred | {main: schema}, set())
        file, convert = pool.FindFileByName(main), _Converter(self.names).message

        @cache
        def message_class(indexes: tuple[int, ...]) -> Any:
            message = list(file.message_types_by_name.values())[indexes[0]]
            for index in indexes[1:]:
                message = message.nested_types[index]
            return GetMessageClass(message)

        def read(payload: bytes) -> Any:
            indexes, start = _message_indexes(payload)
            return convert(message_class(indexes).FromString(payload[start:]))

        return read


def _add(pool: DescriptorPool, name: str, schemas: dict[str, Schema], added: set[str]) -> None:
    """Add a file to the pool, after the files that it imports."""
    if name in added:
        return
    added.add(name)
    file = _file(name, schemas)
    file.name = name
    for imported in file.dependency:
        _add(pool, imported, schemas, added)
    pool.Add(file)


def _file(name: str, schemas: dict[str, Schema]) -> FileDescriptorProto:
    if name in schemas:
        if ";" in schemas[name].text:
            raise ValueError("the registry sent it as text, so it does not support ?format=serialized")
        return FileDescriptorProto.FromString(b64decode(schemas[name].text))
    if name in _CONFLUENT_FILES:
        return text_format.Parse(_CONFLUENT_FILES[name], FileDescriptorProto())
    if name.startswith(("google/protobuf/", "google/type/")):
        module = import_module(name.removesuffix(".proto").replace("/", ".") + "_pb2")
        return FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
    raise ValueError(f"it imports {name}, and has no reference for it")


def _message_indexes(payload: bytes) -> tuple[tuple[int, ...], int]:
    """Which of the schema's messages this is, and where it starts.

    A count comes first, and then the index at each level of nesting, as zigzag varints. A count of 0 stands for the
    schema's first message.
    """
    if payload[0] == 0:
        return (0,), 1
    numbers, number, shift = [], 0, 0
    for size, byte in enumerate(payload[:64], 1):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            numbers.append(number >> 1)
            number = shift = 0
            if len(numbers) > numbers[0]:
                return tuple(numbers[1:]), size
    raise ValueError("the message indexes do not end")


class _Converter:
    """Turns the wanted fields of a message into plain values.

    `MessageToDict` would convert every field, slowly, and fail on an `Any` whose type the schema does not import.
    """

    def __init__(self, names: WantedKeys) -> None:
        self._names = names
        self._defaults: Callable[[Any], dict[str, Any]] = cache(self._defaults_of)
        self._converter = cache(self._converter_of)

    def message(self, message: Any) -> dict[str, Any]:
        document = self._defaults(type(message)).copy()
        for field, value in message.ListFields():
            if self._names is None or field.name in self._names:
                document[field.name] = self._converter(field)(value)
        return document

    def _defaults_of(self, message_class: Any) -> dict[str, Any]:
        """A field that was not sent is null, unless Protobuf cannot tell that from its default."""
        empty = message_class()
        return {
            field.name: None
            if field.has_presence and not field.has_default_value
            else self._converter(field)(getattr(empty, field.name))
            for field in empty.DESCRIPTOR.fields
            if self._names is None or field.name in self._names
        }

    def _converter_of(self, field: Any) -> Convert:
        if field.message_type and field.message_type.GetOptions().map_entry:
            convert = self._single(field.message_type.fields_by_name["value"])
            return lambda entries: {str(key): convert(value) for key, value in entries.items()}
        convert = self._single(field)
        return (lambda items: list(map(convert, items))) if field.is_repeated else convert

    def _single(self, field: Any) -> Convert:
        if field.enum_type:
            labels = {value.number: value.name for value in reversed(field.enum_type.values)}
            return lambda number: labels.get(number, number)
        if not (kind := field.message_type):
            return shortest_float if field.type == FieldDescriptor.TYPE_FLOAT else lambda value: value
        if kind.file.name == "google/protobuf/wrappers.proto":
            convert = self._single(kind.fields_by_name["value"])
            return lambda wrapper: convert(wrapper.value)
        if kind.file.name == "google/protobuf/struct.proto":
            return MessageToDict
        if kind.full_name == "confluent.type.Decimal":
            return lambda number: Decimal(int.from_bytes(number.value, signed=True)).scaleb(-number.scale)
        return self.message
