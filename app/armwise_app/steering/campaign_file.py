"""A file that declares campaigns."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict

from armwise.config.validation import validated
from armwise.errors import ArmwiseError
from armwise.files.documents import read_document
from armwise.schema.campaign import Campaign, Name
from armwise.schema.events import Configure

# These are set by commands while a campaign runs, so a file that leaves them out does not change them.
_STEERED = {"paused", "pin", "stopped"}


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
