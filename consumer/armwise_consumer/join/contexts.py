"""Numbers a campaign's contexts: the combinations of position, eligible set and features' values that it has seen."""

import struct
from collections import Counter
from collections.abc import Iterable, Sequence

from armwise.schema import limits
from armwise.storage import layout

_Context = tuple[int, ...]  # a `layout.CONTEXT`

_PACKED = struct.Struct(f"<{layout.CONTEXT.itemsize // 4}i")
_NO_VALUES = (-1,) * limits.MAX_FEATURES

PLAIN_ONLY = _PACKED.pack(1, 0, *_NO_VALUES)


class ContextRegistry:
    """Past its limits, a context loses first a value, then its eligible set, and then all but its position."""

    __slots__ = ("_numbers", "_values_of_feature", "packed", "values")

    def __init__(self, values: Sequence[tuple[str, str]] = (), packed: bytes = PLAIN_ONLY) -> None:
        self.values = {value: number for number, value in enumerate(values)}
        self.packed = bytearray(packed)
        self._values_of_feature = Counter(feature for feature, _ in values)
        self._numbers = {context: number for number, context in enumerate(_PACKED.iter_unpack(packed))}

    def __len__(self) -> int:
        return len(self._numbers)

    def number(self, position: int, eligible: int, values: Iterable[tuple[str, str]]) -> int:
        numbers = (*map(self._value_number, values), *_NO_VALUES)[: limits.MAX_FEATURES]
        context: _Context = (position, eligible, *numbers)
        if (known := self._numbers.get(context)) is not None:
            return known
        size = len(self._numbers)
        if eligible and size >= limits.MAX_CONTEXTS // 2:
            context = (position, layout.OTHER_SET, *numbers)
        if size >= limits.MAX_CONTEXTS and context not in self._numbers:
            context = (position, 0, *_NO_VALUES)
        if (number := self._numbers.setdefault(context, size)) == size:
            self.packed += _PACKED.pack(*context)
        return number

    def _value_number(self, value: tuple[str, str]) -> int:
        feature, text = value
        if value not in self.values:
            if len(text) > limits.MAX_NAME_LENGTH or self._values_of_feature[feature] >= limits.MAX_FEATURE_VALUES:
                return -1
            self.values[value] = len(self.values)
            self._values_of_feature[feature] += 1
        return self.values[value]
