"""JSON Lines: each line's object is a row. The keys of an inner object become columns like `context.device`."""

import io
import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import polars as pl

from armwise.errors import ArmwiseError
from armwise_producer.tables import text
from armwise_producer.tables.sheet import BATCH_CELLS, HEAD_ROWS, Row, text_frame

MAX_KEYS = 25_000

_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).decode  # so that an id loses no digit


class JsonLinesSheet:
    separator = ""

    def __init__(self, file: text.TextFile) -> None:
        self.name, self._file = file.name, file
        self._keys: dict[str, Any] = {}
        for number, record in self._records():  # a key such as `revenue` may first appear far down
            self._keys |= record
            if len(self._keys) > MAX_KEYS:
                raise ArmwiseError(f"{self.name}, row {number}: the lines have over {MAX_KEYS:,} different keys")
        self.head = [Row(0, [*map(_text, self._keys)])]
        for number, record in islice(self._records(), HEAD_ROWS):
            self.head.append(Row(number, [_text(record.get(key)).strip() for key in self._keys]))

    def frames(self, first: int, width: int, columns: Sequence[int]) -> Iterator[pl.DataFrame]:
        every = list(self._keys)
        keys = [every[place] for place in columns]
        rows = ((number, *[_text(record.get(key)) for key in keys]) for number, record in self._records())
        while batch := list(islice(rows, BATCH_CELLS // 10 // len(keys))):
            yield text_frame(batch, columns)

    def _records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        with self._file.open() as file:
            blocks = iter(lambda: self._file.block(file, text.BLOCK), "")
            for number, line in enumerate((line for block in blocks for line in io.StringIO(block)), 1):
                try:
                    if not line.isspace():
                        yield number, dict(_flattened(_decode(line)))
                except (ValueError, RecursionError, AttributeError):
                    problem = f"{line.strip()[:60]!r} is not a JSON object; put one whole object on each line"
                    raise ArmwiseError(f"{self.name}, row {number}: {problem}") from None


def _flattened(record: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from ((f"{key}.{inner}", item) for inner, item in _flattened(value))
        else:
            yield key, value


def _text(value: object) -> str:
    """A value as a CSV file would hold it. Half an emoji, which JSON can spell and UTF-8 cannot, becomes `?`."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else json.dumps(value).removeprefix("null")
