"""Stands in for Redis as the home of the join's cold impressions."""

from collections.abc import Sequence
from pathlib import Path

from armwise.storage.store import Command


class SegmentFiles:
    """A file for each key. The join uses an expired segment's keys again, so none needs deleting."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def write(self, commands: Sequence[Command]) -> None:
        for _, key, (value,) in commands:
            assert isinstance(value, bytes)
            (self._folder / key).write_bytes(value)

    def read(self, commands: Sequence[Command]) -> list[bytes]:
        """Each is a GET, or a GETRANGE with its first and last byte."""
        replies = []
        for _, key, arguments in commands:
            with (path := self._folder / key).open("rb", buffering=0) as file:
                first, last = map(int, arguments or (0, path.stat().st_size - 1))
                file.seek(first)
                replies.append(file.read(last + 1 - first))
        return replies
