"""Checks a request's context, and turns its values into text."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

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


class DistinctContexts(NamedTuple):
    distinct: list[dict[str, str]]
    numbers: Ints  # for each decision, the place of its context


def checked_context(context: object) -> dict[str, str]:
    """The values that are present, as text.

    Every feature is checked, declared or not, so that whether a call fails never depends on a setting.
    """
    checked = {}
    for feature, value in _as_mapping(context).items():
        is_plain = type(value) is str and value.isascii() and len(value) <= MAX_NAME_LENGTH
        if text := value if is_plain else _checked_value(feature, value):
            checked[feature] = text
    return checked


def checked_contexts(contexts: object, count: int) -> DistinctContexts:
    """The contexts of `count` decisions."""
    shared, columns = {}, {}
    for feature, given in _as_mapping(contexts).items():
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
        return DistinctContexts([checked_context(shared)], np.zeros(count, np.int64))
    numbers: dict[tuple[object, ...], int] = {}
    number_of_row = [numbers.setdefault(row, len(numbers)) for row in zip(*columns.values(), strict=True)]
    distinct = [checked_context(shared | dict(zip(columns, row, strict=True))) for row in numbers]
    return DistinctContexts(distinct, np.array(number_of_row))


def _as_mapping(context: object) -> Mapping[Any, Any]:
    if type(context) is dict or isinstance(context, Mapping):
        return context
    raise ArmwiseError(f"context must be a dict of features and their values, not {type(context).__name__}")


def _checked_value(feature: object, value: object) -> str:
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
