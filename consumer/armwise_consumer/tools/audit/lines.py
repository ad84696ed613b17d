"""The recount's first half: from a partition's records to single lines, unwrapping those that were forwarded."""

import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from armwise.schema.events import LONG_LINE, UNREADABLE, Forwarded, Line, check_size, decode_leniently, source_of
from armwise.schema.limits import MAX_SKEW_MS
from armwise.storage.log import within_line_limit

Place = tuple[int, int]  # a record's offset, and a line's number in it
Found = tuple[Line | None, int, int]  # a line (None if unreadable), its number, and the stamp of its first record

_Origin = tuple[int, int, int]  # a place and a stamp
_ORIGIN = struct.Struct("<qqq")


class Places:
    """A list of places at 16 bytes each, since a whole log may have been forwarded."""

    def __init__(self) -> None:
        self._numbers = array("q")

    def append(self, place: Place) -> None:
        self._numbers.extend(place)

    def __iter__(self) -> Iterator[Place]:
        numbers = iter(self._numbers)
        return zip(numbers, numbers, strict=True)


class LineReader:
    def __init__(self, topic_id: str) -> None:
        self._topic_id = topic_id
        self.highest: dict[str, Place] = {}  # the last place that each source has forwarded from
        self.arrivals: dict[str, Places] = defaultdict(Places)  # all of them

    def of(self, value: bytes, stamp: int) -> Iterator[Found]:
        """A record's lines, without blank ones, and without repeats of those that a consumer may have forwarded."""
        lines = within_line_limit(value).split(b"\n")
        for number, text in enumerate(lines):
            if not text.strip():
                continue
            line = _read(text)
            if (
                number == 0
                and type(line) is Forwarded
                and line.topic_id == self._topic_id
                and (origins := _origins(line, len(lines) - 1)) is not None
            ):
                yield from self._forwarded(source_of(line.partition, line.epoch), origins, lines, stamp + MAX_SKEW_MS)
                return
            yield line, number, stamp

    def _forwarded(self, source: str, origins: list[_Origin], lines: list[bytes], latest: int) -> Iterator[Found]:
        for number, origin in enumerate(origins, 1):
            place, stamp = origin[:2], origin[2]
            if is_new := place > self.highest.get(source, (-1, -1)):
                self.highest[source] = place
                self.arrivals[source].append(place)
            line = _read(lines[number])
            if lines[number].strip() and (is_new or line is None or type(line) is Forwarded):
                yield line, number, min(stamp, latest)


def _origins(header: Forwarded, lines: int) -> list[_Origin] | None:
    """None unless there is one for each line, and they are in log order."""
    if len(header.origins) != _ORIGIN.size * lines:
        return None
    origins = list(_ORIGIN.iter_unpack(header.origins))
    in_order = all(before[:2] < after[:2] for before, after in pairwise(origins))
    return origins if in_order and all(min(origin) >= 0 for origin in origins) else None


def _read(text: bytes) -> Line | None:
    try:
        if len(text) > LONG_LINE:
            check_size(text)
        line = decode_leniently(text)
    except UNREADABLE:
        return None
    return line
