"""Reads what has changed in one partition's published models. `docs/model.md` describes the same for other readers."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from armwise.storage import layout
from armwise.storage.layout import Published
from armwise.storage.pending import PENDING, PENDING_VERSION, Pending, read_pending
from armwise.storage.store import Command, Store

_MODELS_PER_READ = 200  # Redis serves nobody else meanwhile
_GET_PUBLISHED: Command = "GET", layout.PUBLISHED, ()

Notes = dict[str, list[Pending]]  # by campaign


class Update(NamedTuple):
    models: dict[str, bytes | None]  # those that were read again, with None for one that Redis lacks
    complete_until: int  # as in `Published`
    notes: Notes  # all of the partition's
    noted: set[str]  # the campaigns whose notes may have changed


class PartitionUpdates:
    """For one thread at a time. After a read that fails, the next one makes up for it."""

    def __init__(self, store: Store, partition: int) -> None:
        self._store, self._partition = store, partition
        self._published: Published | None = None
        self._notes: Notes = {}
        self._notes_version: bytes | None = None

    def read(self, wanted: Iterable[str], in_use: Callable[[Iterable[str] | None], list[str]]) -> Update:
        """Read the `wanted` models, and those in use that have changed.

        `in_use` picks those of some campaigns, or of all on this partition, that the client cares about.
        """
        last = self._published
        commands: list[Command] = [_GET_PUBLISHED, ("GET", PENDING_VERSION, ())]
        if last:
            commands.append(("ZRANGE", layout.CHANGED, [f"({last.version}", "+inf", "BYSCORE"]))
        stored, notes_version, *changed = self._store.read(self._partition, commands)
        stored_notes = None
        if notes_version != self._notes_version:
            # In one step, because a note is removed as soon as the model that includes it has been published.
            commands.insert(0, ("HGETALL", PENDING, ()))
            stored_notes, stored, notes_version, *changed = self._store.read(self._partition, commands)

        published = _read_published(stored)
        with layout.reading("a pending change in Redis"):
            notes = self._notes if stored_notes is None else read_pending(stored_notes)
        follows = last and published and published.epoch == last.epoch and published.version >= last.version
        names = [*wanted, *in_use([name.decode(errors="replace") for name in changed[0]] if follows else None)]
        models, complete_until = self._models(list(dict.fromkeys(names)))

        noted = set() if stored_notes is None else {*notes, *self._notes}
        self._published, self._notes, self._notes_version = published, notes, notes_version
        return Update(models, complete_until, notes, noted)

    def _models(self, names: list[str]) -> tuple[dict[str, bytes | None], int]:
        """The models, and a `complete_until` that held while each of them was read."""
        models: dict[str, bytes | None] = {}
        complete_until = []
        for start in range(0, len(names), _MODELS_PER_READ):
            some = names[start : start + _MODELS_PER_READ]
            found, stored = self._store.read(self._partition, [("HMGET", layout.MODELS, some), _GET_PUBLISHED])
            models |= zip(some, found, strict=True)
            published = _read_published(stored)
            complete_until.append(published.complete_until if published else -1)
        return models, min(complete_until, default=-1)


def _read_published(stored: bytes | None) -> Published | None:
    with layout.reading("the list of models in Redis"):
        return layout.read_published(stored) if stored else None
