"""Changes that no consumer has applied yet. Clients already obey a pause or a stop, so the figures must show it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypedDict

import click
from msgspec import structs

from armwise.storage.layout import Summary
from armwise.storage.pending import Pending, takedown
from armwise.storage.snapshot import Snapshot
from armwise.storage.view import View
from armwise_app.steering.wording import describe_pending, pending_notice
from armwise_app.terminal import printable

Notes = Mapping[str, Sequence[Pending]]  # by campaign


class PendingChange(TypedDict):
    change: str
    in_force: bool  # whether clients obey all of it
    message: str


def pending_notes(view: View, names: Iterable[str]) -> Notes:
    """Of the named campaigns, those that have pending changes."""
    return {name: notes for name, _, _, notes in view.standing(names) if notes}


def pending_changes(notes: Iterable[Pending]) -> list[PendingChange]:
    return [{"change": describe_pending(n), "in_force": n.in_force, "message": pending_notice(n)} for n in notes]


def with_stops(summaries: Mapping[str, Summary], pending: Notes) -> dict[str, Summary]:
    stopped = (name for name, notes in pending.items() if name in summaries and takedown(notes, 0).stopped)
    return {**summaries, **{name: structs.replace(summaries[name], stopped=True) for name in stopped}}


def with_takedowns(snapshot: Snapshot, pending: Notes) -> Snapshot:
    """The campaigns as clients serve them."""
    evidence = snapshot.evidence
    campaigns, live = list(evidence.campaigns), evidence.live.copy()
    for index, name in enumerate(snapshot.names):
        if name in pending:
            (paused, stopped), settings = takedown(pending[name], 0), campaigns[index]
            changes = {"paused": (*settings.paused, *paused), "stopped": settings.stopped or stopped}
            pin = None if settings.pin in paused else settings.pin
            campaigns[index] = settings.model_copy(update=changes | {"pin": pin})
            arms = slice(*evidence.bounds[index : index + 2])
            live[arms] = campaigns[index].live(evidence.arms[arms])
    return replace(snapshot, evidence=replace(evidence, campaigns=campaigns, live=live))


def print_pending(pending: Notes) -> None:
    notices = [printable(f"{name}: {pending_notice(note)}") for name in sorted(pending) for note in pending[name]]
    if notices:
        click.echo("\n" + "\n".join(notices))
