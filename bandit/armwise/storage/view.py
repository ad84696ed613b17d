"""Reads what the consumers have committed. Safe across threads."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from msgspec.structs import astuple

from armwise.errors import ArmwiseError
from armwise.schema.events import now_ms
from armwise.storage import layout, packing
from armwise.storage.counts import RETRACTED, Rows
from armwise.storage.layout import About, Change, Counters, Head, Summary
from armwise.storage.log import home_of
from armwise.storage.pending import PENDING, Pending, read_pending
from armwise.storage.snapshot import Snapshot, Stored
from armwise.storage.store import Command, Store

_CAMPAIGNS_PER_READ = 200  # Redis serves nobody else meanwhile
_SILENCE_MS = 10 * layout.HEARTBEAT_MS


class View:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._homes: int | None = None

    @property
    def homes(self) -> int | None:
        """The number of home partitions, or None if no consumer has ever run."""
        self._homes = self._homes or self._store.homes()
        return self._homes

    def head(self, partition: int) -> Head | None:
        (stored,) = self._store.read(partition, [("GET", layout.HEAD, ())])
        with layout.reading(f"partition {partition}'s state in Redis"):
            return layout.read_head(stored) if stored else None

    def heads(self) -> dict[int, Head]:
        """Every partition's head: the home partitions', and those of any that were added since."""
        heads: dict[int, Head] = {}
        while (head := self.head(len(heads))) or len(heads) < (self.homes or 0):
            heads[len(heads)] = head or Head()
        return heads

    def summaries(self, names: Iterable[str] | None = None) -> dict[str, Summary]:
        """The named campaigns that exist, or all of them. Far cheaper than a snapshot."""
        found: dict[str, bytes | None] = {}
        if names is None:
            for home in range(self.homes or 0):
                (stored,) = self._store.read(home, [("HGETALL", layout.SUMMARIES, ())])
                found |= {name.decode(): summary for name, summary in stored.items()}
        for home, some in self._by_home(names or ()):
            found |= zip(some, self._store.read(home, [("HMGET", layout.SUMMARIES, some)])[0], strict=True)
        with layout.reading("the list of campaigns in Redis"):
            return {name: layout.read_summary(summary) for name, summary in found.items() if summary}

    def snapshot(self, names: Iterable[str]) -> Snapshot:
        """The named campaigns that exist, in no particular order."""
        campaigns = []
        with layout.reading("a campaign's state in Redis"):
            for home, some in self._by_home(names):
                campaigns += read_campaigns(self._store, home, some)
            return Snapshot.of(campaigns)

    def about(self, names: Iterable[str]) -> dict[str, About]:
        """The settings, arms and imports of the named campaigns that exist."""
        found: dict[str, bytes | None] = {}
        for home, some in self._by_home(names):
            found |= zip(some, self._store.read(home, [("GET", layout.ABOUT + name, ()) for name in some]), strict=True)
        with layout.reading("a campaign's state in Redis"):
            return {name: layout.read_about(about) for name, about in found.items() if about}

    def standing(self, names: Iterable[str]) -> Iterator[tuple[str, Summary | None, About | None, list[Pending]]]:
        """Each named campaign as it is stored, if it is, and its changes that have yet to be applied."""
        for home, some in self._by_home(names):
            whole: list[Command] = [("GET", layout.HEAD, ()), ("HGETALL", PENDING, ())]
            each: list[Command] = [("HMGET", layout.SUMMARIES, some), *(("GET", layout.ABOUT + n, ()) for n in some)]
            head, notes, summaries, *abouts = self._store.read(home, whole + each)
            with layout.reading("a campaign's state in Redis"):
                applied, pending = ((head and layout.read_head(head)) or Head()).offset, read_pending(notes)
                for name, summary, about in zip(some, summaries, abouts, strict=True):
                    stored = summary and layout.read_summary(summary), about and layout.read_about(about)
                    yield name, *stored, [note for note in pending.get(name, ()) if note.offset >= applied]

    def require_format(self) -> None:
        """Raise `ArmwiseError` while a partition is still in format 1, which would read as empty."""
        for home in range(self.homes or 0):
            (stored,) = self._store.read(home, [("GET", layout.HEAD, ())])
            with layout.reading(f"partition {home}'s state in Redis"):
                if stored and not layout.read_head(stored):
                    raise ArmwiseError(
                        "Redis still holds the counts in the format of armwise 0.1; a consumer of this release must "
                        "run first, and will migrate them: stop the old consumers and start `armwise consume`"
                    )

    def history(self, name: str) -> list[Change]:
        """A campaign's latest changes, oldest first."""
        (stored,) = self._read_one(name, [("GET", layout.HISTORY + name, ())])
        with layout.reading("a campaign's history in Redis"):
            return layout.read_changes(stored or b"")

    def delivery(self, name: str) -> tuple[About, Rows] | None:
        """A campaign's impressions, clicks and conversions for each arm, in rows that keep within their hour.

        They go back to its start or last reset. Fallbacks, retractions, imports and removed arms are among them.
        """
        strings: list[Command] = [("GET", kind + name, ()) for kind in (layout.ABOUT, layout.COUNTS, layout.RECENT)]
        about, counts, recent, hours = self._read_one(name, [*strings, ("LRANGE", layout.HOURS + name, [0, -1])])
        if not about:
            return None
        with layout.reading("a campaign's state in Redis"):
            older = b"".join(packing.decompress(part, packing.ROW.itemsize) for part in [*hours, counts])
            rows = packing.unpack_rows([older + (recent or b"")])
            return layout.read_about(about), rows.take(rows.is_timed & rows.is_for_arm)

    def retracted(self, name: str) -> tuple[int, int, int]:
        """How many of a campaign's impressions, clicks and conversions have been taken back."""
        counts, recent = self._read_one(name, [("GET", kind + name, ()) for kind in (layout.COUNTS, layout.RECENT)])
        with layout.reading("a campaign's state in Redis"):
            rows = packing.unpack_rows([packing.decompress(counts, packing.ROW.itemsize) + (recent or b"")])
        by_cell = np.where(rows.is_for_arm, 0, rows.counts)
        impressions, clicks, conversions = (int(by_cell[rows.measure == RETRACTED + n].sum()) for n in range(3))
        return impressions, clicks, conversions

    def _read_one(self, name: str, commands: list[Command]) -> list[Any]:
        return self._store.read(home_of(name, self.homes or 1), commands)

    def _by_home(self, names: Iterable[str]) -> Iterable[tuple[int, list[str]]]:
        groups = defaultdict(list)
        if homes := self.homes:
            for name in dict.fromkeys(names):
                groups[home_of(name, homes)].append(name)
        for home, group in groups.items():
            for start in range(0, len(group), _CAMPAIGNS_PER_READ):
                yield home, group[start : start + _CAMPAIGNS_PER_READ]


def read_campaigns(store: Store, home: int, names: list[str]) -> list[Stored]:
    """Those of the named campaigns that a partition holds, read in one atomic step."""
    kinds = layout.ABOUT, layout.CONTEXTS, layout.COUNTS, layout.RECENT
    commands: list[Command] = [("GET", kind + name, ()) for name in names for kind in kinds]
    head, summaries, *rest = store.read(home, [("GET", layout.HEAD, ()), ("HMGET", layout.SUMMARIES, names), *commands])
    if not (head := head and layout.read_head(head)):  # a rebuild or a migration has not finished
        return []
    campaigns = []
    for index, (name, summary) in enumerate(zip(names, summaries, strict=True)):
        if summary:
            stored_about, contexts, counts, recent = (part or b"" for part in rest[4 * index : 4 * index + 4])
            about = layout.read_about(stored_about)
            described = layout.read_summary(summary), layout.read_settings(bytes(about.settings)), about.arms
            campaigns.append(Stored(name, *described, about.values, contexts, counts, recent, head.log_time))
    return campaigns


def total_events(heads: Mapping[int, Head]) -> Counters:
    return Counters(*map(sum, zip(*(astuple(head.events) for head in heads.values()), strict=True)))


def has_owner(head: Head | None) -> bool:
    """Whether a consumer is at work on the partition, as far as its clock and ours agree."""
    return head is not None and now_ms() - head.heartbeat < _SILENCE_MS
