"""A bridge file: which topics to read, and where each field of an event is found in their records."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, model_validator

from armwise.config.validation import validated
from armwise.files.documents import read_document

DottedPath = Annotated[str, Field(min_length=1)]
UNITS_PER_SECOND = {"s": 1, "ms": 1000, "us": 10**6, "ns": 10**9}


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class Source(_Section):
    """A field of the record, or a constant. A plain string is short for `field`."""

    field: DottedPath | None = None
    value: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, given: Any) -> Any:
        return given if isinstance(given, dict) else {"field": given}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.field is None) == (self.value is None):
            raise ValueError("give a field's path, like ad.name, or a constant, like {value: suv}")
        return self


class Clicks(_Section):
    topic: str = Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")
    when: dict[DottedPath, str | bool] = {}
    campaign: Source
    id: DottedPath
    ts: DottedPath | None = None
    ts_unit: Literal["s", "ms", "us", "ns"] = "ms"
    timezone: ZoneInfo | None = None


class Impressions(Clicks):
    arm: Source
    propensity: Source | None = None
    holdout: DottedPath | None = None
    eligible: DottedPath | None = None


class Config(_Section):
    impressions: Impressions | None = None
    clicks: Clicks | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.topics():
            raise ValueError("give `impressions`, `clicks` or both")
        for topic, sections in self.topics().items():
            if len(sections) > 1 and not (
                sections[0].when and sections[1].when != sections[0].when and sections[1].when
            ):
                raise ValueError(f"impressions and clicks share {topic}, so give each a `when` that tells them apart")
        return self

    def topics(self) -> dict[str, list[Clicks]]:
        """The sections that read each topic."""
        sections = [section for section in (self.impressions, self.clicks) if section]
        return {first.topic: [s for s in sections if s.topic == first.topic] for first in sections}


def read_config(path: str | Path) -> Config:
    return validated(Config, read_document(path), str(path))
