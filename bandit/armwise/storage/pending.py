"""Notes in Redis on an operator's changes that are in the log, and that no consumer has applied yet.

They let a pause or a stop reach clients while consumers are down or behind. The log stays the only source of truth: a
note is written after its record, carries that record's offset, and means nothing to a model made past that offset.
"""

import math
import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from armwise.storage.store import Command, Store

PENDING = "pending"  # a hash: by a record's offset, a line of JSON for each `Pending` change in it
PENDING_VERSION = "pending-version"  # a string: differs after each write to that hash


class Pending(Struct, omit_defaults=True):
    campaign: str
    offset: int
    time: int  # when it was sent
    change: msgspec.Raw  # its line in the log
    in_force: bool = False  # whether the fields below are all that it does

    # What it means for a client.
    pause: list[str] = []
    resume: list[str] = []
    stopped: bool | None = None


class Takedown(NamedTuple):
    """What a client must not choose, beyond what its model says."""

    paused: frozenset[str] = frozenset()
    stopped: bool = False


_read_lines = msgspec.json.Decoder(Pending).decode_lines
_write_lines = msgspec.json.Encoder().encode_lines


def read_pending(stored: Mapping[bytes, bytes]) -> dict[str, list[Pending]]:
    """Each campaign's notes in the order of the log, from the whole of a partition's hash."""
    notes = defaultdict(list)
    for offset in sorted(stored, key=int):
        for note in _read_lines(stored[offset]):
            notes[note.campaign].append(note)
    return dict(notes)


def takedown(notes: Iterable[Pending], model_offset: int) -> Takedown:
    """What a campaign's notes add to a model. A resume or a start undoes an earlier note, but never the model."""
    paused, stopped = Takedown()
    for note in notes:
        if note.offset >= model_offset:
            paused = paused.difference(note.resume).union(note.pause)
            stopped = stopped if note.stopped is None else note.stopped
    return Takedown(paused, stopped)


def add_pending(store: Store, partition: int, notes: Sequence[Pending]) -> None:
    """Store notes that share an offset."""
    _write(store, partition, ("HSET", PENDING, [notes[0].offset, _write_lines(notes)]))


def drop_pending(store: Store, partition: int, before: float = math.inf) -> None:
    """Remove the notes on records before an offset, or all of them."""
    (stored,) = store.read(partition, [("HKEYS", PENDING, ())])
    if spent := [offset for offset in stored if int(offset) < before]:
        _write(store, partition, ("HDEL", PENDING, spent))


def _write(store: Store, partition: int, command: Command) -> None:
    store.write(partition, [command, ("SET", PENDING_VERSION, [secrets.token_hex(8)])])
