"""Checks a request's context, and turns its values into text."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armwise.arrays import Ints
from armwise.errors import ArmwiseError
from armwise.schema.limits import MAX_NAME_LENGTH
from armwise.sdk.checks import checked_name

Value = str | int | None  # None is a missing value
Context = Mapping[str, Value]
Contexts = Mapping[str, Value | Sequence[Value] | NDArray[Any]]  # for each feature, one value or one for each decision

_TOO_MANY_DIGITS = 10 ** (MAX_NAME_LENGTH - 1)


def checked_context(context: Mapping[str, object], features: Iterable[str]) -> dict[str, str]:
    """The values of these features as text, without the missing ones. Other features may hold anything."""
    checked: dict[str, Any] = {}
    for feature in features:
        value = context.get(feature)
        is_plain = type(value) is str and value.isascii() and len(value) <= MAX_NAME_LENGTH
        if text := value if is_plain else _checked_value(feature, value):
            checked[feature] = text
    return checked


def distinct_contexts(
    contexts: Mapping[str, object], features: Sequence[str], count: int
) -> tuple[list[dict[str, str]], Ints]:
    """The different checked contexts among `count` decisions, and each decision's place in that list."""
    shared, columns = {}, {}
    for feature in features:
        given = contexts.get(feature)
        values = given.tolist() if isinstance(given, np.ndarray) else given
        if isinstance(values, str | bytes) or not isinstance(values, Sequence):
            shared[feature] = values
        elif len(values) != count:
            raise ArmwiseError(f"context {feature!r} must be one value, or {count:,} values, one for each decision")
        elif set(map(type, values)) <= {str, int, type(None)}:
            columns[feature] = values
        else:
            columns[feature] = [_checked_value(feature, value) for value in values]
    if not columns or not count:
        return [checked_context(shared, features)], np.zeros(count, np.int64)
    rows: dict[tuple[object, ...], int] = {}
    places = [rows.setdefault(row, len(rows)) for row in zip(*columns.values(), strict=True)]
    return [checked_context(shared | dict(zip(columns, row, strict=True)), features) for row in rows], np.array(places)


def as_mapping(context: object) -> Mapping[str, object]:
    if type(context) is dict or isinstance(context, Mapping):
        return context
    if context is None:
        return {}
    raise ArmwiseError(f"context must be a dict of features and their values, not {type(context).__name__}")


def _checked_value(feature: str, value: object) -> str:
    """Text that is too long or broken counts as missing: it may come from a visitor, who must not make a call fail."""
    if isinstance(value, int | Integral) and not isinstance(value, bool):
        return str(int(value)) if abs(int(value)) < _TOO_MANY_DIGITS else ""
    if isinstance(value, str):
        try:
            return checked_name(value, "a feature's value")
        except ArmwiseError:
            return ""
    if value is None:
        return ""
    raise ArmwiseError(f"context {feature!r} must be text or a whole number, not {type(value).__name__}")
