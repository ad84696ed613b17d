"""Reads campaign, scenario and bridge files, in YAML, JSON or TOML.

YAML guesses types, and so turns the names `no`, `010` and `1:30` into False, 8 and 90. Here every YAML value stays
text, except null, and the pydantic model that checks the document converts those that it knows to be numbers.
"""

import json
import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

import yaml

from armwise.errors import ArmwiseError

SUFFIXES = (".json", ".toml", ".yaml", ".yml")
MAX_CHARACTERS = 8_000_000
MAX_DEPTH = 32
MAX_VALUES = 1_000_000  # in YAML, counting an alias as all that it stands for

_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
_JSON_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*+"?)(\s*+:)?|[\[\]{}]|NaN|Infinity', re.DOTALL)
_LONG_TOML_KEY = re.compile(
    rf"""(?m)(?:^|[{{,])[ \t\[]*+(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')\s*+\.\s*+){{{MAX_DEPTH}}}"""
)
_CURLY_QUOTES = set("\u201c\u201d\u201e\u2018\u2019")
_YAML_NULLS = {"", "~", "null", "Null", "NULL"}
_YAML_TAGS = {None, "!", *(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "seq", "map"))}


class _Fault(Exception):
    """What is wrong, and on which line."""


def read_document(path: str | Path) -> Any:
    """The file's content as dicts, lists and plain values. A name that ends in neither .json nor .toml is YAML."""
    path = Path(path)
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise ArmwiseError(f"{path}: the text is not UTF-8; save the file again with UTF-8 as its encoding") from None
    if len(text) > MAX_CHARACTERS:
        raise ArmwiseError(f"{path}: longer than the limit of {MAX_CHARACTERS:,} characters; split it")
    text = unicodedata.normalize("NFC", text)  # as in tables, so that a name is the same in both
    try:
        document = {".json": _json, ".toml": _toml}.get(path.suffix.lower(), _yaml)(text) if text.strip() else None
    except _Fault as fault:
        problem, line = fault.args
        raise ArmwiseError(f"{path}, line {line}: {problem}") from None
    except ValueError as error:  # TOML's errors name their own line
        raise ArmwiseError(f"{path}: {error}") from None
    except RecursionError:
        raise ArmwiseError(f"{path}: {_TOO_DEEP}") from None
    if document is None:
        raise ArmwiseError(f"{path}: the file is empty")
    return document


def _repeated(key: str) -> str:
    return f"the key {key[:60]!r} is given twice; keep one"


def _line(text: str, found: re.Match[str]) -> int:
    return text.count("\n", 0, found.start()) + 1


def _json(text: str) -> Any:
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise _Fault(
            f"not valid JSON: {error.msg} (JSON allows no comments or trailing commas)", error.lineno
        ) from None
    scopes: list[set[str]] = []
    for token in _JSON_TOKEN.finditer(text):
        if token[2]:
            if (key := json.loads(token[1])) in scopes[-1]:
                raise _Fault(_repeated(key), _line(text, token))
            scopes[-1].add(key)
        elif token[0] in "[{":
            scopes.append(set())
            if len(scopes) > MAX_DEPTH:
                raise _Fault(_TOO_DEEP, _line(text, token))
        elif token[0] in "]}":
            scopes.pop()
        elif not token[1]:
            raise _Fault(f"{token[0]} is not a number in JSON", _line(text, token))
    return document


def _toml(text: str) -> Any:
    if found := _LONG_TOML_KEY.search(text):  # tomllib takes quadratic time over these
        raise _Fault(_TOO_DEEP, _line(text, found))
    return tomllib.loads(text) or None


def _yaml(text: str) -> Any:
    try:
        return _YamlBuilder(text).document()
    except yaml.MarkedYAMLError as error:
        problem = f"{error.problem}; indent with spaces, and put quotes around names with punctuation"
        raise _Fault(f"not valid YAML: {problem}", error.problem_mark.line + 1 if error.problem_mark else 1) from None
    except yaml.reader.ReaderError as error:
        raise _Fault(f"not valid YAML: {error.reason}", text.encode().count(b"\n", 0, error.position) + 1) from None


class _YamlBuilder:
    """Builds values from the parser's events, so that a limit stops the work as soon as it is passed."""

    def __init__(self, text: str) -> None:
        self._events = yaml.parse(text, yaml.CBaseLoader)
        self._lines = text.split("\n")
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0

    def document(self) -> Any:
        document = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (value := self._value(event, 0)) is not None:
                if document is not None:
                    raise self._fault("a second document starts here; keep one to a file", event)
                document = value
        return document

    def _value(self, event: Any, depth: int) -> Any:
        before = self._values
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._fault(f"no &{event.anchor} comes before this; if it is a name, put it in quotes", event)
            value, size = self._anchors[event.anchor]
            self._values += size
        else:
            value = self._written(event, depth)
            self._values += 1
            if event.anchor:
                self._anchors[event.anchor] = value, self._values - before
        if self._values > MAX_VALUES:
            raise self._fault(f"more than {MAX_VALUES:,} values, counting what aliases stand for", event)
        return value

    def _written(self, event: Any, depth: int) -> Any:
        if event.tag not in _YAML_TAGS:
            raise self._fault(f"the tag {event.tag[:60]!r} is not read; if it is a name, put it in quotes", event)
        if isinstance(event, yaml.ScalarEvent):
            if event.implicit[0]:
                self._check_unquoted(event)
            return None if event.implicit[0] and event.value in _YAML_NULLS else event.value
        if depth == MAX_DEPTH:
            raise self._fault(_TOO_DEEP, event)
        items = []
        while not isinstance(inner := next(self._events), yaml.CollectionEndEvent):
            items.append((inner, self._value(inner, depth + 1)))
        if isinstance(event, yaml.SequenceStartEvent):
            return [value for _, value in items]
        return self._mapping(items)

    def _check_unquoted(self, event: Any) -> None:
        """Slips that are valid YAML, and would quietly give another name than the one that was meant."""
        value, end = event.value, event.end_mark
        if value and end.line > event.start_mark.line:
            raise self._fault(f"the next line joins this one, as {value[:60]!r}; line up a list's `- ` items", event)
        if value[:1] in _CURLY_QUOTES and value[-1:] in _CURLY_QUOTES:
            raise self._fault(f'{value[:60]!r} is in curly quotes; use straight ones, like "this"', event)
        after = self._lines[end.line][end.column : end.column + 3] if end.line < len(self._lines) else ""
        if value[:1].isalpha() and re.match(r" #\d", after):
            raise self._fault(f"the # after {value[:60]!r} starts a comment; put the whole name in quotes", event)

    def _mapping(self, items: list[tuple[Any, Any]]) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for (event, key), (_, value) in zip(items[::2], items[1::2], strict=True):
            if not isinstance(key, str):
                raise self._fault("a key must be text; put it in quotes", event)
            if key in mapping:
                raise self._fault(_repeated(key), event)
            if key == "<<" and not all(isinstance(part, dict) for part in _listed(value)):
                raise self._fault("`<<` merges only mappings", event)
            mapping[key] = value
        for part in _listed(mapping.pop("<<", [])):
            mapping |= {key: value for key, value in part.items() if key not in mapping}
        return mapping

    @staticmethod
    def _fault(problem: str, event: Any) -> _Fault:
        return _Fault(problem, event.start_mark.line + 1)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
