"""A file that declares campaigns, and what applying it would change."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from armwise.config.validation import validated
from armwise.errors import ArmwiseError
from armwise.files.documents import read_document
from armwise.schema.campaign import Campaign, Name
from armwise.schema.events import Configure

_STEERED = {"paused", "pin"}  # set by commands while a campaign runs, so a file that is silent on them leaves them be
_LISTED = 8


class CampaignFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    campaigns: dict[Name, Campaign]


def read_campaigns(path: Path) -> dict[str, Campaign]:
    document = read_document(path)
    if not isinstance(document, dict) or not isinstance(document.get("campaigns", {}), dict):
        raise ArmwiseError(f"{path}: give each campaign under its name, like campaigns: {{suv: {{arms: [A, B]}}}}")
    return validated(CampaignFile, document, str(path)).campaigns


def declaration(name: str, wanted: Campaign) -> Configure:
    """The change that gives a campaign these settings, and the defaults for those left out."""
    return Configure(name, wanted.model_dump(mode="json", exclude=_STEERED - wanted.model_fields_set))


def differences(old: Campaign, new: Campaign) -> Iterator[str]:
    before: Mapping[str, Any] = old.model_dump(mode="json")
    for key, value in new.model_dump(mode="json").items():
        if value == before[key]:
            continue
        if key in ("arms", "paused"):
            had, has = set(before[key]), set(value)
            edits = [f"+{arm}" for arm in value if arm not in had] + [
                f"-{arm}" for arm in before[key] if arm not in has
            ]
            more = f" and {len(edits) - _LISTED:,} more" if len(edits) > _LISTED else ""
            yield f"{key}: {', '.join(edits[:_LISTED]) or 'reordered'}{more}"
        else:
            yield f"{key}: {_show(before[key])} -> {_show(value)}"


def _show(value: object) -> str:
    return "none" if value is None else str(value)
