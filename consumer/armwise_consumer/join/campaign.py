"""One generation of one campaign, as the consumer holds it in memory and as it is saved."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec
from msgspec import Struct

from armwise.schema.campaign import Campaign
from armwise.storage import layout
from armwise.storage.layout import About, Summary
from armwise.storage.snapshot import Stored
from armwise.storage.store import Command
from armwise_consumer.join.contexts import ContextRegistry

DEFAULTS = Campaign()


class SavedCampaign(Struct):
    """See `layout` for its parts."""

    summary: Summary
    about: bytes
    contexts: bytes
    counts: bytes = b""
    recent: bytes = b""
    history: bytes = b""
    hours: list[bytes] = []

    def writes(self, name: str) -> Iterator[Command]:
        """Replace the campaign's own keys, whatever they hold."""
        yield from erasure(name)
        strings = self.about, self.contexts, self.counts, self.recent, self.history
        yield from (("SET", kind + name, [string]) for kind, string in zip(STRING_KEYS, strings, strict=True) if string)
        yield from (("RPUSH", layout.HOURS + name, [rows]) for rows in self.hours)


STRING_KEYS = layout.ABOUT, layout.CONTEXTS, layout.COUNTS, layout.RECENT, layout.HISTORY  # as in `SavedCampaign`


def erasure(name: str) -> list[Command]:
    return [("UNLINK", kind + name, ()) for kind in layout.CAMPAIGN_KEYS]


class ArmTotals(Struct, gc=False):
    """Net of retractions."""

    name: str
    impressions: int = 0
    clicks: int = 0
    conversions: int = 0
    revenue: int = 0  # in millionths


@dataclass(slots=True, eq=False)
class CampaignState:
    name: str
    generation: int
    settings: Campaign = DEFAULTS
    summary: Summary = field(default_factory=Summary)  # as of the last commit
    arms: dict[str, int] = field(default_factory=dict)  # each one's number
    totals: dict[int, ArmTotals] = field(default_factory=dict)  # by the arm's number
    last_arm: int = 0
    contexts: ContextRegistry = field(default_factory=ContextRegistry)
    imports: list[str] = field(default_factory=list)
    history: list[bytes] = field(default_factory=list)
    blurred_until: int = 0
    counts: bytes = b""
    recent: bytearray = field(default_factory=bytearray)
    hours: list[bytes] = field(default_factory=list)
    row: int = 0  # in the registry's columns

    @classmethod
    def load(cls, name: str, saved: SavedCampaign) -> "CampaignState":
        """The arms' totals are left at zero."""
        about = layout.read_about(saved.about)
        return cls(
            name=name,
            generation=about.generation,
            settings=layout.read_settings(bytes(about.settings)),
            summary=saved.summary,
            arms=about.arms,
            totals={number: ArmTotals(arm) for arm, number in about.arms.items()},
            last_arm=about.last_arm,
            contexts=ContextRegistry(about.values, saved.contexts),
            imports=about.imports,
            history=saved.history.splitlines(keepends=True),
            blurred_until=about.blurred_until,
            counts=saved.counts,
            recent=bytearray(saved.recent),
            hours=saved.hours,
        )

    def about(self) -> bytes:
        settings = msgspec.Raw(self.settings.model_dump_json())
        names = self.arms, self.last_arm, list(self.contexts.values)
        return layout.write(About(settings, self.generation, *names, self.imports, self.blurred_until))

    def saved(self) -> SavedCampaign:
        strings = self.about(), bytes(self.contexts.packed), self.counts, bytes(self.recent), b"".join(self.history)
        return SavedCampaign(msgspec.structs.replace(self.summary), *strings, list(self.hours))

    def stored(self, log_time: int) -> Stored:
        """What learning reads, as of the last commit."""
        names = self.arms, list(self.contexts.values), self.contexts.packed
        return Stored(self.name, self.summary, self.settings, *names, self.counts, self.recent, log_time)
