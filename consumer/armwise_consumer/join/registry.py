"""A partition's campaigns and arms: numbers for their names, and their settings as columns for the join."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import msgspec
import numpy as np
from armwise.storage.ledger import ARM_SHIFT, CLICKED, HOLDOUT, SHOWN, TIME_MASK
from xxhash import xxh3_64_intdigest

from armwise.arrays import Ints
from armwise.config.durations import millis
from armwise.errors import ArmwiseError
from armwise.schema import limits
from armwise.schema.campaign import Campaign
from armwise.schema.events import Event
from armwise.storage import layout
from armwise.storage.layout import About, Head

REFUSED = TIME_MASK  # in place of a code, for an event past a limit

_DEFAULTS = Campaign()
_TICKS_BITS = 6  # deadlines are rounded up by a 32nd to a 64th of `window` + `keep`

Label = tuple[str, str | None, bool | None]  # an event's campaign, arm and holdout mark


def _column() -> Ints:
    return np.zeros(16, np.int64)


@dataclass
class _Columns:
    impressions: Ints = field(default_factory=_column)
    clicks: Ints = field(default_factory=_column)

    def reserve(self, index: int) -> None:
        if index >= len(self.impressions):
            for name, values in vars(self).items():
                setattr(self, name, np.pad(values, (0, index)))


@dataclass
class CampaignColumns(_Columns):
    salt: Ints = field(default_factory=_column)  # mixed into its fingerprints
    window: Ints = field(default_factory=_column)
    life: Ints = field(default_factory=_column)  # `window` + `keep`
    tick: Ints = field(default_factory=_column)  # a power of two, so that campaigns share deadlines
    # The rest is as in `layout.Summary`.
    first: Ints = field(default_factory=_column)
    impression_clock: Ints = field(default_factory=_column)
    click_clock: Ints = field(default_factory=_column)
    forgotten: Ints = field(default_factory=_column)
    revision: Ints = field(default_factory=_column)

    def progress(self) -> list[Ints]:
        """What a reset clears, in the order of `layout.Summary`."""
        return [self.impressions, self.clicks, self.first, self.impression_clock, self.click_clock, self.forgotten]


@dataclass
class ArmColumns(_Columns):
    campaign: Ints = field(default_factory=_column)
    place: Ints = field(default_factory=_column)  # within its campaign; -1 once retired


@dataclass(slots=True)
class Member:
    """One campaign."""

    name: str
    index: int
    settings: Campaign = _DEFAULTS
    ids: dict[str, int] = field(default_factory=dict)  # by arm, in the order of their places
    retired: list[int] = field(default_factory=list)
    imports: list[str] = field(default_factory=list)

    def about(self) -> bytes:
        settings = msgspec.Raw(self.settings.model_dump_json())
        return layout.write(About(settings, list(self.ids), list(self.ids.values()), self.retired, self.imports))


class _Codes(dict[Label, int]):
    def __init__(self, admit: Callable[[Label], int]) -> None:
        self._admit = admit

    def __missing__(self, label: Label) -> int:
        if (code := self._admit(label)) != REFUSED:
            self[label] = code
        return code


class CampaignRegistry:
    def __init__(self, head: Head) -> None:
        self._head = head
        self._by_name: dict[str, Member] = {}
        self._codes = _Codes(self._admit)
        self.members: list[Member] = []
        self.arm_names: dict[int, str] = {}  # by id
        self.campaigns = CampaignColumns()
        self.arms = ArmColumns()
        self.revised: set[int] = set()  # the campaigns whose `About` Redis has yet to get

    def get(self, name: str) -> Member | None:
        return self._by_name.get(name)

    def codes(self, events: list[Event]) -> Ints:
        """For each event, a ledger key with the campaign's index in place of the time. Admits new names."""
        codes = self._codes
        return np.fromiter([codes[event.campaign, event.arm, event.holdout] for event in events], np.int64, len(events))

    def enrol(self, name: str, arms: Iterable[str] = (), *, declared: bool = True) -> Member:
        """The campaign, started if it is new, with an id for each of `arms`. Past a limit, raise and change nothing."""
        member = self._by_name.get(name)
        known = member.ids if member else {}
        new = [arm for arm in arms if arm not in known]
        if not member and len(self.members) >= limits.room(limits.MAX_PARTITION_CAMPAIGNS, declared=declared):
            raise ArmwiseError(f"a partition holds at most {limits.MAX_PARTITION_CAMPAIGNS:,} campaigns")
        if new and len(known) + len(new) > limits.room(limits.MAX_ARMS, declared=declared):
            raise ArmwiseError(f"a campaign has at most {limits.MAX_ARMS:,} arms")
        self._check_room(len(new), declared=declared)
        member = member or self._start(name)
        for arm in new:
            self._place(member, arm, self._head.arm_ids)
            self._head.arm_ids += 1
            self.revised.add(member.index)
        return member

    def configure(self, member: Member, settings: Campaign) -> None:
        member.settings = settings
        window, life = millis(settings.window), millis(settings.window + settings.keep)
        self.campaigns.window[member.index] = window
        self.campaigns.life[member.index] = life
        self.campaigns.tick[member.index] = 1 << max(life.bit_length() - _TICKS_BITS, 0)
        self.revised.add(member.index)

    def reset(self, member: Member) -> None:
        """Retire the campaign's arms, so that impressions still open teach nothing, and enrol the declared anew."""
        self._check_room(len(member.settings.arms), declared=True)
        for arm, arm_id in member.ids.items():
            self.arms.place[arm_id] = -1
            member.retired.append(arm_id)
            del self.arm_names[arm_id]
            for holdout in (None, False, True):
                self._codes.pop((member.name, arm, holdout), None)
        member.ids, member.imports = {}, []
        for column in self.campaigns.progress():
            column[member.index] = 0
        self.revised.add(member.index)
        self.enrol(member.name, member.settings.arms)

    def restore(self, name: str, about: About) -> Member:
        member = self._start(name)
        self.configure(member, layout.read_settings(bytes(about.settings)))
        for arm, arm_id in zip(about.arms, about.ids, strict=True):
            self._place(member, arm, arm_id)
        member.retired, member.imports = about.retired, about.imports
        self.arms.reserve(max(about.retired, default=0))
        self.arms.campaign[about.retired], self.arms.place[about.retired] = member.index, -1
        self.revised.discard(member.index)
        return member

    def _admit(self, label: Label) -> int:
        name, arm, holdout = label
        try:
            member = self._by_name.get(name) or self.enrol(name, declared=False)
            if arm is None:
                return CLICKED | member.index
            arm_id = self.enrol(name, [arm], declared=False).ids[arm]
        except ArmwiseError:
            return REFUSED
        return _signed(arm_id << ARM_SHIFT) | (HOLDOUT if holdout else SHOWN) | member.index

    def _check_room(self, arms: int, *, declared: bool) -> None:
        if arms and self._head.arm_ids + arms > limits.room(limits.MAX_PARTITION_ARMS, declared=declared):
            raise ArmwiseError(f"a partition holds at most {limits.MAX_PARTITION_ARMS:,} arms")

    def _start(self, name: str) -> Member:
        member = self._by_name[name] = Member(name, len(self.members))
        self.members.append(member)
        self.campaigns.reserve(member.index)
        self.campaigns.salt[member.index] = _signed(xxh3_64_intdigest(name.encode(), seed=1))
        self.configure(member, _DEFAULTS)
        return member

    def _place(self, member: Member, arm: str, arm_id: int) -> None:
        self.arms.reserve(arm_id)
        self.arms.campaign[arm_id], self.arms.place[arm_id] = member.index, len(member.ids)
        member.ids[arm] = arm_id
        self.arm_names[arm_id] = arm


def _signed(bits: int) -> int:
    return bits - (bits >> 63 << 64)
