"""Finds fields in a document by their dotted paths, and notices the paths that lead nowhere."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from armwise_producer.bridge.formats.decoder import WantedKeys
from armwise_producer.bridge.formats.json import parse

Getter = Callable[[Any], Any]

RARE = "?"  # ends a path that no record need have
ITEM_NUMBER = "#"  # after the path of `each`, the item's place in the list, from 1
ABSENT: Any = object()


def steps_of(path: str) -> list[str]:
    return path.removesuffix(RARE).split(".")


def getter(path: str, absent: object = None) -> Getter:
    """A function that finds the value in a document, or else returns `absent`."""
    path, steps = path.removesuffix(RARE), steps_of(path)

    def get_key(document: Any) -> Any:
        return document.get(path, absent)

    def get_nested(document: Any) -> Any:
        value = document
        try:
            for step in steps:
                value = value[step]
        except (KeyError, TypeError):
            return search(document)
        return value

    def search(document: Any) -> Any:
        value = document.get(path, ABSENT)  # at the top, a key may have dots in it
        if value is ABSENT:
            value = document
            for step in steps:
                value = _child(value, step)
        return absent if value is ABSENT else value

    if len(steps) == 1:
        return get_key
    return search if any(step.isdecimal() or step == ITEM_NUMBER for step in steps) else get_nested


def unnested(document: dict[str, Any], path: str, names: WantedKeys) -> Iterator[dict[str, Any]]:
    """A copy of the document for each item of the list at `path`, with that item in the list's place.

    Lists on the way there are taken item by item too, so `seatbid.bid` gives every bid of every seat. The copies
    may lack keys that are not among `names`, or a wide object beside a long list would fill memory.
    """
    path = path.removesuffix(RARE)
    for number, copy in enumerate(_unnested(document, [path] if path in document else path.split("."), names), 1):
        copy[f"{path}.{ITEM_NUMBER}"] = number
        yield copy


def _unnested(value: Any, steps: list[str], names: WantedKeys) -> Iterator[Any]:
    value = opened(value)
    if type(value) is list and not (steps and steps[0].isdecimal()):
        for item in value:
            yield from _unnested(item, steps, names) if steps else (item,)
    elif not steps:
        if value is not None and value is not ABSENT:
            yield value
    elif (child := _child(value, steps[0])) is not ABSENT:
        siblings = value if type(value) is dict else {}
        if names is not None and len(siblings) > len(names):
            siblings = {name: siblings[name] for name in names if name in siblings}
        for item in _unnested(child, steps[1:], names):
            yield siblings | {steps[0]: item}


def has_list(document: dict[str, Any], path: str) -> bool:
    """Whether `path` leads to a list, if only to an empty one or to null."""

    def leads(value: Any, steps: list[str]) -> bool:
        value = opened(value)
        if value is ABSENT or not steps or value in (None, []):
            return value is not ABSENT
        if type(value) is list and not steps[0].isdecimal():
            return any(leads(item, steps) for item in value)
        return leads(_child(value, steps[0]), steps[1:])

    try:
        return path in document or leads(document, path.split("."))
    except RecursionError:  # lists inside lists, hundreds deep
        return False


def _child(value: Any, step: str) -> Any:
    value = opened(value)
    if type(value) is dict:
        return value.get(step, ABSENT)
    if type(value) is list and step.isdecimal() and int(step) < len(value):
        return value[int(step)]
    return ABSENT


def opened(value: Any) -> Any:
    """The object or the list that a string holds as JSON. Any other value stays as it is."""
    return _parsed(value) if type(value) is str and value.lstrip().startswith(("{", "[")) else value


@lru_cache(maxsize=4)  # several paths lead through one string
def _parsed(text: str) -> Any:
    with suppress(ValueError):
        return parse(text.encode(errors="replace"))
    return text


def paths_in(value: Any, prefix: str = "") -> Iterator[str]:
    value = opened(value)
    for key, inner in value.items() if type(value) is dict else enumerate(value) if type(value) is list else ():
        yield f"{prefix}{key}"
        yield from paths_in(inner, f"{prefix}{key}.")


class Unseen:
    """Optional paths that no record has had yet, and that may therefore be misspelt."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = {path: getter(path, ABSENT) for path in paths if not path.endswith(RARE)}
        self.missed: dict[str, bytes] = {}  # by path, the first record for which its absence mattered

    def note(self, document: Any, record: bytes, *, matters: bool) -> None:
        for path, get in list(self.paths.items()):
            if get(document) is not ABSENT:
                del self.paths[path]
                self.missed.pop(path, None)
            elif matters:
                self.missed.setdefault(path, record)
