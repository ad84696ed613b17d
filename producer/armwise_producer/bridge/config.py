"""A bridge file: which topics to read, and where each field of an event is found in their records."""

from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from armwise.config.urls import plain_http_url
from armwise.config.validation import validated
from armwise.files.documents import read_document
from armwise.schema.events import Retractable
from armwise.schema.limits import MAX_FEATURES

DottedPath = Annotated[str, Field(min_length=1)]
UNITS_PER_SECOND = {"s": 1, "ms": 1000, "us": 10**6, "ns": 10**9}


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class PathOrConstant(_Strict):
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


def _as_list(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


def _kind_as_constant(given: Any) -> Any:
    return {"value": given} if given in get_args(Retractable) else given


Parts = Annotated[tuple[PathOrConstant, ...], BeforeValidator(_as_list), Field(min_length=1)]  # of one name or id


class _Encoding(_Strict):
    """How records are written. At the top of the file, these keys hold for each section that does not have its own."""

    format: Literal["json", "avro", "protobuf"] = "json"
    schema_registry: Annotated[str, AfterValidator(plain_http_url)] | None = None


class Section(_Encoding):
    """What the sections for all kinds of event have in common."""

    kind: ClassVar[str]

    topic: str = Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")
    each: DottedPath | None = None
    when: dict[DottedPath, str | bool] = {}
    campaign: Parts
    id: Parts
    ts: DottedPath | None = None
    ts_unit: Literal["s", "ms", "us", "ns"] = "ms"
    timezone: ZoneInfo | None = None


class ImpressionSection(Section):
    kind = "impressions"

    arm: Parts
    propensity: PathOrConstant | None = None
    holdout: DottedPath | None = None
    eligible: DottedPath | None = None
    context: dict[str, PathOrConstant] = Field({}, max_length=MAX_FEATURES)
    position: PathOrConstant | None = None


class ClickSection(Section):
    kind = "clicks"


class ConversionSection(Section):
    kind = "conversions"

    order: PathOrConstant | None = None
    value: PathOrConstant | None = None


class RetractionSection(Section):
    kind = "retractions"

    of: Annotated[PathOrConstant, BeforeValidator(_kind_as_constant)]
    order: PathOrConstant | None = None


class Config(_Encoding):
    impressions: ImpressionSection | None = None
    clicks: ClickSection | None = None
    conversions: ConversionSection | None = None
    retractions: RetractionSection | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.topics():
            raise ValueError("give at least one of `impressions`, `clicks`, `conversions` and `retractions`")
        for sections in self.topics().values():
            if sections[0].format != "json" and not sections[0].schema_registry:
                raise ValueError(f"{sections[0].kind}: reading {sections[0].format} takes a `schema_registry`")
            for first, second in combinations(sections, 2):
                _check_sharing(first, second)
        return self

    def topics(self) -> dict[str, list[Section]]:
        """The sections that read each topic, each with its encoding filled in."""
        topics: dict[str, list[Section]] = {}
        for section in filter(None, (self.impressions, self.clicks, self.conversions, self.retractions)):
            inherited = {key: getattr(self, key) for key in _Encoding.model_fields.keys() - section.model_fields_set}
            topics.setdefault(section.topic, []).append(section.model_copy(update=inherited))
        return topics


def _check_sharing(first: Section, second: Section) -> None:
    sharing = f"{first.kind} and {second.kind} share {first.topic}"
    if (first.format, first.schema_registry) != (second.format, second.schema_registry):
        raise ValueError(f"{sharing}, so give them the same `format` and `schema_registry`")
    selections = [(section.each, section.when) for section in (first, second)]
    if selections[0] == selections[1] or (None, {}) in selections:
        raise ValueError(f"{sharing}, so give each a `when` that tells them apart")


def read_config(path: str | Path) -> Config:
    return validated(Config, read_document(path), str(path))
