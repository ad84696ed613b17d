"""Reads campaign, scenario and bridge files, in YAML, JSON or TOML.

YAML guesses types, and so turns the names `no`, `010` and `1:30` into False, 8 and 90. Here every YAML value stays
text, except null, and the pydantic model that checks the document converts those that it knows to be numbers.
"""

import gc
import json
import re
import tomllib
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Any, ClassVar

import yaml

from armwise.errors import ArmwiseError

SUFFIXES = (".json", ".toml", ".yaml", ".yml")
MAX_CHARACTERS = 8_000_000
MAX_DEPTH = 32
MAX_VALUES = 1_000_000  # in YAML, counting an alias as all that it stands for

_ODD_SPACE = re.compile(  # in the indentation, or after a key: text that is copied from a web page has these
    r"""(?m)^[ \t-]*+(?:(?:"[^"\n]*+"|[^"'#:=\n]*+) *+[:=] *+)?([\xa0\u2000-\u200b\u202f\u3000\ufeff])"""
)
_LONG_TOML_KEY = re.compile(
    rf"""(?m)(?:^|[{{,])[ \t\[]*+(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')\s*+\.\s*+){{{MAX_DEPTH}}}"""
)
_CURLY_QUOTES = set("\u201c\u201d\u201e\u2018\u2019")
_HASH_AND_DIGIT = re.compile(r" #\d")
_YAML_TAG = "tag:yaml.org,2002:"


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
    if odd := _ODD_SPACE.search(text):
        character, line = f"U+{ord(odd[1]):04X}, a {unicodedata.name(odd[1]).lower()}", text.count("\n", 0, odd.end())
        raise ArmwiseError(f"{path}, line {line + 1}: this has {character}; replace it with a plain space")
    collecting = gc.isenabled()
    gc.disable()  # it would scan YAML's nodes again and again, and triple the time that a long file takes
    try:
        document = {".json": _json, ".toml": _toml}.get(path.suffix.lower(), _yaml)(text) if text.strip() else None
    except json.JSONDecodeError as error:
        problem = f"not valid JSON: {error.msg} (JSON allows no comments or trailing commas)"
        raise ArmwiseError(f"{path}, line {error.lineno}: {problem}") from None
    except yaml.MarkedYAMLError as error:
        invalid = f"not valid YAML: {error.problem}; indent with spaces, and put quotes around names with punctuation"
        line = error.problem_mark.line if error.problem_mark else 0
        raise ArmwiseError(
            f"{path}, line {line + 1}: {error.problem if isinstance(error, _Slip) else invalid}"
        ) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position)
        raise ArmwiseError(f"{path}, line {line + 1}: not valid YAML: {error.reason}") from None
    except ValueError as error:  # TOML's errors name their own line
        raise ArmwiseError(f"{path}: {error}") from None
    except RecursionError:
        raise ArmwiseError(f"{path}: nested more than {MAX_DEPTH} levels deep") from None
    finally:
        if collecting:
            gc.enable()
    if document is None:
        raise ArmwiseError(f"{path}: the file is empty")
    return document


def _repeated(key: str) -> str:
    return f"the key {key[:60]!r} is given twice; keep one"


def _json(text: str) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(mapping := dict(pairs)) < len(pairs):
            raise ValueError(_repeated(Counter(key for key, _ in pairs).most_common(1)[0][0]))
        return mapping

    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not a number in JSON")

    return json.loads(text, object_pairs_hook=unique, parse_constant=refuse)


def _toml(text: str) -> Any:
    if _LONG_TOML_KEY.search(text):  # tomllib takes quadratic time over these
        raise RecursionError
    return tomllib.loads(text) or None


def _yaml(text: str) -> Any:
    roots = (root for root in yaml.compose_all(text, _TextLoader) if root.tag != f"{_YAML_TAG}null")
    if (root := next(roots, None)) is None:
        return None
    if second := next(roots, None):
        raise _Slip("a second document starts here; keep one to a file", second)
    _check_nodes(root, text.split("\n"))
    return _TextLoader("").construct_document(root)


class _TextLoader(yaml.CSafeLoader):
    """Knows null and `<<`, and guesses no other type."""

    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        start: [resolver for resolver in resolvers if resolver[0].endswith((":null", ":merge"))]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }
    _depth = 0

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        is_text = isinstance(node, yaml.ScalarNode) and not node.tag.endswith(":null")
        return node.value if is_text else super().construct_object(node, deep)

    def descend_resolver(self, *_: object) -> None:
        """libyaml recurses without a limit of its own, and would overflow the stack."""
        self._depth += 1
        if self._depth > MAX_DEPTH + 1:
            raise RecursionError

    def ascend_resolver(self) -> None:
        self._depth -= 1


class _Slip(yaml.MarkedYAMLError):
    """Valid YAML that is refused, mostly as it would quietly give something other than what was meant."""

    def __init__(self, problem: str, node: yaml.Node) -> None:
        super().__init__(problem=problem, problem_mark=node.start_mark)


def _check_nodes(root: yaml.Node, lines: list[str]) -> None:
    nodes = [root]
    for node in nodes:  # which grows as it is read, by what an alias stands for too
        if len(nodes) > MAX_VALUES:
            raise _Slip(f"more than {MAX_VALUES:,} values, counting what aliases stand for", root)
        if node.tag.removeprefix(_YAML_TAG) not in ("str", "null", "merge", "seq", "map", "int", "float", "bool"):
            raise _Slip(f"the tag {node.tag[:60]!r} is not read; if it is a name, put it in quotes", node)
        if isinstance(node, yaml.SequenceNode):
            nodes += node.value
        elif isinstance(node, yaml.MappingNode):
            keys = set()
            for key, value in node.value:
                if not key.tag.endswith((":str", ":merge")) or not isinstance(key.value, str):
                    raise _Slip("a key must be text; put it in quotes", key)
                if key.value in keys:
                    raise _Slip(_repeated(key.value), key)
                keys.add(key.value)
                nodes += key, value
        elif isinstance(node, yaml.ScalarNode) and node.value and not node.style:
            _check_unquoted(node, lines)


def _check_unquoted(node: yaml.ScalarNode, lines: list[str]) -> None:
    value, end = node.value, node.end_mark
    if end.line > node.start_mark.line:
        raise _Slip(f"the next line joins this one, as {value[:60]!r}; line up a list's `- ` items", node)
    if value[0] in _CURLY_QUOTES and value[-1] in _CURLY_QUOTES:
        raise _Slip(f'{value[:60]!r} is in curly quotes; use straight ones, like "this"', node)
    if value[0].isalpha() and end.line < len(lines) and _HASH_AND_DIGIT.match(lines[end.line], end.column):
        raise _Slip(f"the # after {value[:60]!r} starts a comment; put the whole name in quotes", node)
