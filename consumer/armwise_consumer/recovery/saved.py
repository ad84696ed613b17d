"""A copy of everything that Redis holds for one partition."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from armwise.storage import layout
from armwise.storage.layout import Head, Summary
from armwise.storage.store import Command, Store
from armwise_consumer.join.waiting import WaitingClick

_KEYS_PER_READ = 1000
_CHUNKS_PER_READ = 16  # at first; doubled for as long as the replies stay small
_READ_BYTES = 4 << 20

_read_click = msgspec.json.Decoder(WaitingClick).decode


class SavedCampaign(Struct):
    summary: Summary
    about: bytes  # `layout.About`
    ledger: bytes


class SavedPartition(Struct):
    head: Head = msgspec.field(default_factory=Head)
    campaigns: dict[str, SavedCampaign] = {}
    waiting: list[WaitingClick] = []
    open: dict[int, list[bytes]] = {}  # by deadline: see `impressions`

    @classmethod
    def read(cls, store: Store, partition: int) -> "SavedPartition | None":
        """This takes several reads, so it is whole only if the partition's token is the same before and after."""
        head, summaries = store.read(partition, [("GET", layout.HEAD, ()), ("HGETALL", layout.CAMPAIGNS, ())])
        if head is None:
            return None
        with layout.reading(f"partition {partition}'s state in Redis"):
            image = cls(layout.read_head(head), waiting=_waiting(store, partition))
            names = [name.decode() for name in summaries]
            abouts, ledgers = (_strings(store, partition, kind, names) for kind in (layout.ABOUT, layout.LEDGER))
            for name, summary, about, ledger in zip(names, summaries.values(), abouts, ledgers, strict=True):
                image.campaigns[name] = SavedCampaign(layout.read_summary(summary), about, ledger)
        image.open = {due: _chunks(store, partition, f"{layout.OPEN}{due}") for due in image.head.deadlines}
        return image

    def size(self) -> int:
        """Roughly, in bytes."""
        campaigns = sum(len(campaign.about) + len(campaign.ledger) for campaign in self.campaigns.values())
        waiting = sum(len(click.line) for click in self.waiting)
        return campaigns + waiting + sum(len(chunk) for chunks in self.open.values() for chunk in chunks)

    def erasure(self) -> list[Command]:
        """The writes that remove it from Redis."""
        keys = [layout.HEAD, layout.CAMPAIGNS, layout.WAITING, *(f"{layout.OPEN}{due}" for due in self.open)]
        keys += [kind + name for name in self.campaigns for kind in (layout.ABOUT, layout.LEDGER, layout.ARMS)]
        return [("UNLINK", key, ()) for key in keys]

    def writes(self) -> Iterator[Command]:
        """The writes that put it into Redis, all but the head."""
        for name, campaign in self.campaigns.items():
            yield "HSET", layout.CAMPAIGNS, [name, layout.write(campaign.summary)]
            yield "SET", layout.ABOUT + name, [campaign.about]
            yield "SET", layout.LEDGER + name, [campaign.ledger]
        for click in self.waiting:
            yield "HSET", layout.WAITING, [click.serial, layout.write(click)]
        for deadline, chunks in self.open.items():
            yield from (("RPUSH", f"{layout.OPEN}{deadline}", [chunk]) for chunk in chunks)


def _waiting(store: Store, partition: int) -> list[WaitingClick]:
    found: dict[int, WaitingClick] = {}  # a scan may give a field twice
    cursor = b"0"
    while True:
        ((cursor, pairs),) = store.read(partition, [("HSCAN", layout.WAITING, [cursor, "COUNT", _KEYS_PER_READ])])
        found |= {click.serial: click for click in map(_read_click, pairs[1::2])}
        if cursor == b"0":
            return list(found.values())


def _strings(store: Store, partition: int, kind: str, names: list[str]) -> Iterator[bytes]:
    for start in range(0, len(names), _KEYS_PER_READ):
        values = store.read(partition, [("GET", kind + name, ()) for name in names[start : start + _KEYS_PER_READ]])
        yield from (value or b"" for value in values)


def _chunks(store: Store, partition: int, key: str) -> list[bytes]:
    """A list's bytes, in pieces small enough not to hold Redis up. Its items range from 16 bytes to megabytes."""
    pieces: list[bytes] = []
    start, count = 0, _CHUNKS_PER_READ
    while True:
        (chunks,) = store.read(partition, [("LRANGE", key, [start, start + count - 1])])
        pieces.append(b"".join(chunks))
        if len(chunks) < count:
            return pieces
        start += count
        count = min(2 * count, 4096) if len(pieces[-1]) < _READ_BYTES else _CHUNKS_PER_READ
