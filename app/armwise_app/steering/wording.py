"""Settings as people type them, and changes as people read them."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from armwise.errors import ArmwiseError
from armwise.schema import events
from armwise.schema.campaign import Campaign
from armwise.storage.layout import Change
from armwise.storage.pending import Pending
from armwise_app.formats import listed

_LONGEST = 200  # characters of one setting in a description

DEFAULTS: Mapping[str, Any] = Campaign().model_dump(mode="json")

# The settings that have no action of their own, and what each one's text stands for.
TYPED = {
    "arms": "A,B",
    "policy": "POLICY",
    "goal": "GOAL",
    "features": "A,B",
    "window": "DURATION",
    "conversion_window": "DURATION",
    "keep": "DURATION",
    "click_lag": "DURATION",
    "half_life": "DURATION",
    "prior": "ALPHA,BETA",
    "min_share": "SHARE",
    "holdout": "SHARE",
}


def from_text(key: str, text: str) -> Any:
    """A setting's value. `none` is its default, and a list is a line of CSV."""
    if text.strip().lower() == "none":
        return DEFAULTS[key]
    if "," not in TYPED[key]:
        return text.strip()
    try:
        rows = list(csv.reader(io.StringIO(text, newline=None), skipinitialspace=True))
    except csv.Error as error:
        raise ArmwiseError(f"{key}: {error}") from None
    if not (items := [cell.strip() for row in rows for cell in row if cell.strip()]):
        raise ArmwiseError(f"--{key} is empty; give a list separated by commas, or none")
    return items


def as_text(value: Any) -> str:
    """The reverse of `from_text`."""
    if value is None or value == []:
        return "none"
    if not isinstance(value, list):
        return str(value)
    csv.writer(line := io.StringIO()).writerow(value)
    return line.getvalue().rstrip("\r\n")


def differences(old: Campaign, new: Campaign) -> Iterator[str]:
    before = old.model_dump(mode="json")
    for key, value in new.model_dump(mode="json").items():
        if value != before[key]:
            yield _difference(key, before[key], value)


def describe_change(change: Change) -> str:
    """An entry of a campaign's history."""
    verb = {"create": "created", "reset": "reset", "remove": "arms removed", "import": "imported"}.get(change.action)
    if change.action == "create":
        settings = "; ".join(_setting(key, after) for key, (_, after) in change.settings.items())
    else:
        settings = "; ".join(edit for key, values in change.settings.items() for edit in _edits(key, *values))
    return ": ".join(filter(None, [verb, settings, change.detail])) or "settings confirmed"


def describe_pending(note: Pending) -> str:
    """A change that no consumer has applied yet."""
    change = events.decode(note.change)
    if not isinstance(change, events.Configure):
        return {events.Delete: "delete", events.Reset: "reset"}.get(type(change), "import")
    lists = {"add": change.add, "pause": change.pause, "resume": change.resume}
    parts = [f"{verb} {listed(arms)}" for verb, arms in lists.items() if arms]
    return "; ".join(parts + [_setting(key, value)[:_LONGEST] for key, value in change.set.items()]) or "create"


def pending_notice(note: Pending) -> str:
    """The same, with whether clients obey it."""
    change = describe_pending(note)
    if note.in_force:
        return f"In force at the ad servers, though no consumer has applied it yet: {change}."
    if halted := taken_down([note]):
        return f"The ad servers no longer choose {halted}. The rest waits for a consumer: {change}."
    return f"Not in force until a consumer gets to it: {change}."


def taken_down(notes: Sequence[Pending]) -> str:
    """What these notes keep clients from choosing, if anything."""
    arms = [arm for note in notes for arm in note.pause]
    return listed([f"any arm of {note.campaign}" for note in notes if note.stopped] + arms)


def _setting(key: str, value: Any) -> str:
    if key == "stopped":
        return "stop" if value else "start"
    return f"{key}: {', '.join(value) if key == 'arms' and value else as_text(value)}"


def _edits(key: str, before: Any, after: Any) -> list[str]:
    """In the actions' words. Of a list of arms, `before` has those that left it, and `after` those that joined."""
    if key == "stopped":
        return ["stopped" if after else "started"]
    if key == "pin":
        return [f"unpinned {before}" if after is None else f"pinned {after}"]
    if verbs := {"arms": ("added", "dropped"), "paused": ("paused", "resumed")}.get(key):
        return [f"{verb} {', '.join(arms)}" for verb, arms in zip(verbs, (after, before), strict=True) if arms]
    return [_difference(key, before, after)]


def _difference(key: str, before: Any, after: Any) -> str:
    if key not in ("arms", "paused"):
        return f"{key}: {as_text(before)} -> {as_text(after)}"
    had, has = set(before), set(after)
    edits = [f"+{arm}" for arm in after if arm not in had] + [f"-{arm}" for arm in before if arm not in has]
    return f"{key}: {listed(edits) or 'reordered'}"
