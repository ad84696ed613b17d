"""Campaigns' settings as they will be once the changes that are already in the log have been applied."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from armwise.errors import ArmwiseError
from armwise.schema import events
from armwise.schema.campaign import Campaign
from armwise.schema.events import Configure
from armwise.storage.homes import count_homes
from armwise.storage.log import Log, Records, home_of
from armwise.storage.store import Store
from armwise.storage.view import View

_LOOK_BACK, _LOOK_FOR_S = 200_000, 3.0  # records and seconds, so that a long backlog does not hold a command up
_MARK = b'"armwise.configure"'


class Known(NamedTuple):
    settings: Campaign
    arms: list[str]  # declared or seen


def known_campaigns(log: Log, store: Store, names: list[str]) -> tuple[dict[str, Known], bool]:
    """Those of the named campaigns that exist, or will. This lets an operator steer with no consumer running.

    Also returns whether all of the unapplied log could be looked through.
    """
    homes = count_homes(log, store)
    view, wanted = View(store), set(names)
    heads = {home: view.head(home) for home in {home_of(name, homes) for name in names}}
    snapshot = view.snapshot(names)
    evidence = snapshot.evidence
    known = {
        name: Known(evidence.campaigns[i], list(evidence.arms[evidence.bounds[i] : evidence.bounds[i + 1]]))
        for i, name in enumerate(snapshot.names)
    }
    changes, whole = _pending(log, {home: head.offset if head else 0 for home, head in heads.items()})
    for change in changes:
        if change.campaign in wanted:
            settings, arms = known.get(change.campaign, Known(Campaign(), []))
            with suppress(ArmwiseError):  # the consumer will reject it too
                settings = settings.changed(change, arms)
                known[change.campaign] = Known(settings, list(dict.fromkeys([*arms, *settings.arms])))
    return known, whole


def _pending(log: Log, applied: dict[int, int]) -> tuple[list[Configure], bool]:
    changes: list[Configure] = []
    spans, deadline, whole = log.spans(log.topics.events), time.monotonic() + _LOOK_FOR_S, True
    for partition, offset in applied.items():
        start, end = spans[partition]
        reached = max(start, offset, end - _LOOK_BACK)
        whole &= reached == offset
        for records in log.scan(log.topics.events, partition, reached, end) if reached < end else ():
            changes += _changes(records)
            reached = records.next_offset
            if time.monotonic() > deadline:
                break
        whole &= reached >= end
    return changes, whole


def _changes(records: Records) -> Iterator[Configure]:
    for line in (line for value in records.values if _MARK in value for line in value.split(b"\n")):
        with suppress(*events.UNREADABLE):
            if isinstance(change := events.decode(line), Configure):
                yield change
