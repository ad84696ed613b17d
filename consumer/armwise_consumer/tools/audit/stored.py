"""Stored state in the recount's terms: from Redis, to compare with, and from a checkpoint, to start from."""

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from armwise.storage.ledger import ARM_SHIFT, CLICKED, HOLDOUT, TIME_MASK

from armwise.learning.evidence import Buckets
from armwise.schema.campaign import Campaign
from armwise.schema.limits import EARLIEST_TS
from armwise.storage import layout
from armwise.storage.layout import Head
from armwise.storage.snapshot import Snapshot, Stored
from armwise.storage.store import Command, Store
from armwise_consumer.recovery.saved import SavedCampaign, SavedPartition
from armwise_consumer.tools.audit.recount import Arm, Early, Recount, Shown, Tally

_CAMPAIGNS_PER_READ = 500  # Redis serves nobody else meanwhile
_HEAD: Command = ("GET", layout.HEAD, ())
_UNSIGNED = 2**64 - 1


@dataclass
class Outline:
    """A partition as a whole, read in one atomic step."""

    head: Head
    campaigns: set[str]
    waiting: int
    missing_lists: list[str]


@dataclass
class Portion:
    """Some campaigns, read in one atomic step. Consumers go on committing, so it has a head of its own."""

    head: Head
    campaigns: dict[str, SavedCampaign]
    readable: dict[str, dict[bytes, bytes]]  # their ARMS hashes


def readings(store: Store, partition: int, earlier: Head) -> Iterator[Outline | Portion]:
    lists = {deadline: f"{layout.OPEN}{deadline}" for deadline in earlier.deadlines}
    commands: list[Command] = [_HEAD, ("HKEYS", layout.CAMPAIGNS, ()), ("HKEYS", layout.WAITING, ())]
    commands += [("LRANGE", key, [-1, -1]) for key in lists.values()]
    stored_head, fields, waiting, *items = store.read(partition, commands)
    head, names = layout.read_head(stored_head), [name.decode() for name in fields]
    missing = [lists[due] for due, item in zip(lists, items, strict=True) if not item and due in head.deadlines]
    yield Outline(head, set(names), len(waiting), missing)
    for start in range(0, len(names), _CAMPAIGNS_PER_READ):
        yield _portion(store, partition, names[start : start + _CAMPAIGNS_PER_READ])


def _portion(store: Store, partition: int, names: list[str]) -> Portion:
    keys = [("GET", layout.ABOUT), ("GET", layout.LEDGER), ("HGETALL", layout.ARMS)]
    commands: list[Command] = [(verb, kind + name, ()) for name in names for verb, kind in keys]
    head, summaries, *rest = store.read(partition, [_HEAD, ("HMGET", layout.CAMPAIGNS, names), *commands])
    campaigns = {
        name: SavedCampaign(layout.read_summary(summary), about or b"", ledger or b"")
        for name, summary, about, ledger in zip(names, summaries, rest[::3], rest[1::3], strict=True)
    }
    return Portion(layout.read_head(head), campaigns, dict(zip(names, rest[2::3], strict=True)))


def tallies(saved: Mapping[str, SavedCampaign]) -> dict[str, Tally]:
    """The counts come from the evidence, as they do for a client."""
    found, stored = {}, []
    for name, campaign in saved.items():
        about = layout.read_about(campaign.about)
        settings = layout.read_settings(bytes(about.settings))
        arms = {arm: Arm() for arm in about.arms}
        found[name] = Tally(settings, arms, set(about.imports), campaign.summary.forgotten)
        stored.append(Stored(name, campaign.summary, settings, about.arms, campaign.ledger))
    evidence = Snapshot.of(stored).evidence

    def by_arm(buckets: Buckets) -> list[int]:
        sums = np.zeros(len(evidence.arms), np.int64)
        np.add.at(sums, buckets.arm, buckets.counts)
        return [*sums.tolist()]

    columns = [
        *(evidence.shown, evidence.clicked),
        *(evidence.holdout_shown, evidence.holdout_clicked),
        *(evidence.imported_shown, evidence.imported_clicked),
    ]
    for owner, arm, *counts in zip(evidence.owner.tolist(), evidence.arms, *map(by_arm, columns), strict=True):
        found[stored[owner].name].arms[arm] = Arm(*counts)
    return found


def resume(recount: Recount, checkpoint: SavedPartition) -> None:
    """Put a new recount where it would be at the checkpoint's offset."""
    head = checkpoint.head
    recount.log_time, recount.events, recount.arm_ids = head.log_time, head.events, head.arm_ids
    recount.lines.highest = dict(head.origins)
    recount.campaigns = tallies(checkpoint.campaigns)

    retired = Tally(Campaign()), Arm()
    owners: dict[int, tuple[Tally, Arm]] = {}
    for name, tally in recount.campaigns.items():
        ids = layout.read_about(checkpoint.campaigns[name].about).ids
        owners |= {arm_id: (tally, arm) for arm_id, arm in zip(ids, tally.arms.values(), strict=True)}
    for deadline, chunks in checkpoint.open.items():
        for key, entry in struct.iter_unpack("<QQ", b"".join(chunks)):
            if key not in recount.open:
                recount.due(deadline)[0].append(key)
            tally, arm = owners.get(entry >> ARM_SHIFT, retired)
            ts = (entry & TIME_MASK) + EARLIEST_TS
            recount.open[key] = Shown(tally, arm, ts, bool(entry & HOLDOUT), bool(entry & CLICKED))
    for click in sorted(checkpoint.waiting, key=lambda click: click.serial):
        recount.wait(click.key & _UNSIGNED, Early(click.ts, click.deadline))
