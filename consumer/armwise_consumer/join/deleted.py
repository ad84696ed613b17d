"""The names of deleted campaigns. They are kept for a while, so that impressions still on their way start nothing."""

import heapq

from armwise.storage import layout
from armwise.storage.store import Command, hash_writes
from armwise_consumer.join.deadlines import NEVER


class DeletedNames:
    def __init__(self, saved: dict[str, int]) -> None:
        self.until = saved  # by name
        self._heap = sorted((until, name) for name, until in saved.items())
        self._unsaved: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name in self.until

    def next_deadline(self) -> int:
        while self._heap and self.until.get(self._heap[0][1]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else NEVER

    def add(self, name: str, until: int) -> None:
        self.until[name] = until
        heapq.heappush(self._heap, (until, name))
        self._unsaved.add(name)

    def discard(self, name: str) -> None:
        if self.until.pop(name, None):
            self._unsaved.add(name)

    def expire(self, log_time: int) -> None:
        while self.next_deadline() <= log_time:
            self.discard(self._heap[0][1])

    def writes(self) -> list[Command]:
        """The writes that bring Redis up to date since this was last called."""
        names, self._unsaved = self._unsaved, set()
        return hash_writes(layout.DELETED, names, self.until)
