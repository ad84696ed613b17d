"""Keeps each arm's alpha and beta readable in Redis. They are for people: clients derive their own from the ledger."""

from collections.abc import Iterable

from armwise.learning.beliefs import learn
from armwise.storage import layout
from armwise.storage.snapshot import Snapshot
from armwise.storage.store import Command
from armwise_consumer.join.counts import Tally

_TURN_BYTES = 1 << 20  # of ledgers in one turn, which keeps a turn to some milliseconds
_TURN_CAMPAIGNS = 1000


class Posteriors:
    """Changed campaigns queue up, and each turn refreshes those that have waited longest."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._queue: dict[int, None] = {}

    def __bool__(self) -> bool:
        return bool(self._queue)

    def outdate(self, campaigns: Iterable[int]) -> None:
        self._queue.update(dict.fromkeys(campaigns))

    def turn(self) -> list[Command]:
        due: list[int] = []
        size = 0
        for index in self._queue:
            due.append(index)
            size += self._tally.size(index)
            if size > _TURN_BYTES or len(due) == _TURN_CAMPAIGNS:
                break
        if not due:
            return []
        for index in due:
            del self._queue[index]

        snapshot = Snapshot.of(self._tally.stored(due))
        beliefs, bounds = learn(snapshot.evidence), snapshot.evidence.bounds.tolist()
        arms = zip(snapshot.evidence.arms, beliefs.alpha.tolist(), beliefs.beta.tolist(), strict=True)
        fields = [x for arm, a, b in arms for x in ("alpha:" + arm, f"{a:.12g}", "beta:" + arm, f"{b:.12g}")]
        return [
            ("HSET", layout.ARMS + name, fields[4 * start : 4 * end])
            for name, start, end in zip(snapshot.names, bounds, bounds[1:], strict=False)
            if end > start
        ]
