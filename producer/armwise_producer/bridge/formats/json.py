"""JSON: an object, an array of them, or one a line, with or without a schema registry's header."""

import json
import re
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, TypedDict

import msgspec

from armwise.schema.events import UNREADABLE
from armwise_producer.bridge.formats.decoder import HEADER_BYTES, Decoder, WantedKeys, is_framed

MAX_DOCUMENTS = 100_000  # in one record

_LINE = re.compile(rb"\S[^\n]*")
_LINE_WITH_AN_OBJECT = re.compile(rb'^[ \t]*\{[ \t]*"', re.MULTILINE)


class JsonDecoder(Decoder):
    def __init__(self, names: WantedKeys) -> None:
        self._parse = msgspec.json.Decoder(_keeping(names)).decode

    def decode(self, value: bytes) -> Sequence[Any]:
        try:
            document = parse(value, self._parse)
        except ValueError:
            return self._decode_other(value)
        return (document,) if type(document) is dict else self._unwrap(document)

    def _unwrap(self, document: Any) -> Sequence[Any]:
        if type(document) is str:
            document = parse(document.encode(), self._parse)
        return _bounded(document) if type(document) is list else (document,)

    def _decode_other(self, value: bytes) -> Sequence[Any]:
        if is_framed(value):
            try:
                return self._unwrap(parse(value[HEADER_BYTES:], self._parse))
            except ValueError:
                raise ValueError(
                    "the record has a schema registry's header, and is not JSON; set `format` to avro or protobuf"
                ) from None
        if _LINE_WITH_AN_OBJECT.search(value):
            lines = _bounded(list(islice(_LINE.finditer(value), MAX_DOCUMENTS + 1)))
            return [self._line(line[0]) for line in lines]
        return [self._line(value)] if value.strip() else []

    def _line(self, text: bytes) -> Any:
        try:
            return parse(text, self._parse)
        except ValueError as error:
            return ValueError(str(error))  # without the traceback, which would keep the text alive


def parse(text: bytes, decode: Callable[[bytes], Any] = msgspec.json.decode) -> Any:
    try:
        return decode(text)
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    except ValueError as error:
        problem = f"not JSON ({error})"
    if b"\\u" not in text:
        raise ValueError(problem)
    # msgspec refuses half of a surrogate pair, as is left of an emoji that was cut short, even in a field that it
    # skips. The standard library keeps the half, so it fails only an event that would carry it.
    try:
        return json.loads(text)
    except UNREADABLE:
        raise ValueError(problem) from None


def _bounded(documents: list[Any]) -> list[Any]:
    if len(documents) > MAX_DOCUMENTS:
        raise ValueError(f"the record holds more than {MAX_DOCUMENTS:,} objects")
    return documents


def _keeping(names: WantedKeys) -> Any:
    """The type of any JSON value, in whose objects msgspec skips all other keys. That is several times as fast."""
    if names is None or not all(map(str.isascii, names)):  # msgspec does not find a TypedDict's key unless it is ASCII
        return Any
    kept: Any = TypedDict("kept", dict.fromkeys(names, Any), total=False)  # type: ignore[misc]
    single = kept | str | int | float | bool | None
    value = single | list[single | list[Any]]
    kept.__annotations__.update(dict.fromkeys(names, value))
    return value
