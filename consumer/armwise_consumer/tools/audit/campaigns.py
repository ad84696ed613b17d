"""The recount's campaigns: their names, contexts and settings, and the control records that change them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from armwise.config.durations import millis
from armwise.errors import ArmwiseError
from armwise.schema import limits
from armwise.schema.campaign import Campaign
from armwise.schema.context import MISSING, clip_position, read_eligible_set, read_position, read_values
from armwise.schema.events import (
    Configure,
    Control,
    Delete,
    ImportedRow,
    Impression,
    RemoveArms,
    Reset,
    Totals,
    millionths,
)
from armwise.storage.cells import LAST_ARM, NO_ARM, NO_GENERATION, PLAIN_CONTEXT, Source
from armwise.storage.counts import Measure
from armwise.storage.layout import OTHER_SET
from armwise_consumer.tools.audit.counts import BucketTotals

CLOCKS = "first", "impression_clock", "click_clock", "conversion_clock", "expired_watermark"

_NO_VALUES = (-1,) * limits.MAX_FEATURES


class Invalid(ValueError):
    """The line breaks a rule."""


class Cell(NamedTuple):
    generation: int
    arm: int
    context: int
    source: int


class Context(NamedTuple):
    position: int = 1
    eligible: int = 0
    values: tuple[int, ...] = _NO_VALUES


class Timings(NamedTuple):
    """In milliseconds."""

    window: int
    conversion_window: int
    life: int  # `window` + `keep`

    @classmethod
    def of(cls, settings: Campaign) -> "Timings":
        return cls(millis(settings.window), millis(settings.conversion_window), millis(settings.window + settings.keep))


_DEFAULTS = Campaign()
_DEFAULT_TIMINGS = Timings.of(_DEFAULTS)


@dataclass(slots=True)
class Generation:
    """A campaign since its start or its last reset."""

    number: int
    started: int = 0  # the log time of the impression that started it, if one did
    settings: Campaign = _DEFAULTS
    timings: Timings = _DEFAULT_TIMINGS
    revision: int = 0
    arms: dict[str, int] = field(default_factory=dict)
    arm_names: dict[int, str] = field(default_factory=dict)
    last_arm: int = 0
    values: dict[tuple[str, str], int] = field(default_factory=dict)  # by feature and value
    values_per_feature: dict[str, int] = field(default_factory=dict)
    contexts: dict[Context, int] = field(default_factory=lambda: {Context(): PLAIN_CONTEXT})
    cells: dict[Cell, Cell] = field(default_factory=dict)  # so that open impressions share one copy of each
    imports: set[str] = field(default_factory=set)
    counts: BucketTotals = field(default_factory=BucketTotals)
    conflicts: int = 0
    first: int = 0
    impression_clock: int = 0
    click_clock: int = 0
    conversion_clock: int = 0
    expired_watermark: int = 0

    def configure(self, settings: Campaign) -> None:
        self.settings, self.timings = settings, Timings.of(settings)

    def context_number(self, position: int, eligible: int, values: Sequence[str]) -> int:
        numbers = [self._value_number(*pair) for pair in zip(self.settings.features, values, strict=True)]
        context = Context(position, eligible, (*numbers, *_NO_VALUES[len(numbers) :]))
        if context not in self.contexts and eligible and len(self.contexts) >= limits.MAX_CONTEXTS // 2:
            context = context._replace(eligible=OTHER_SET)
        if context not in self.contexts and len(self.contexts) >= limits.MAX_CONTEXTS:
            context = Context(position)
        return self.contexts.setdefault(context, len(self.contexts))

    def _value_number(self, feature: str, value: str) -> int:
        if (feature, value) not in self.values:
            known = self.values_per_feature.get(feature, 0)
            if len(value) > limits.MAX_NAME_LENGTH or known >= limits.MAX_FEATURE_VALUES:
                return -1
            self.values[feature, value] = len(self.values)
            self.values_per_feature[feature] = known + 1
        return self.values[feature, value]


class Campaigns:
    """Those of one partition."""

    def __init__(self) -> None:
        self.by_name: dict[str, Generation] = {}
        self.by_number: dict[int, Generation] = {}  # the present generations
        self.deleted: dict[str, int] = {}  # the log time from which each name is free again
        self.generations = 0
        self.arms = 0

    def timings(self, name: str) -> Timings:
        campaign = self.by_name.get(name)
        return campaign.timings if campaign else _DEFAULT_TIMINGS

    def cell_of(self, event: Impression, log_time: int) -> Cell:
        """Register the impression's names and its context, if they are new."""
        campaign, is_fallback = self.by_name.get(event.campaign), bytes(event.fallback) == b"true"
        if not campaign and (is_fallback or self.deleted.get(event.campaign, 0) > log_time):
            return Cell(NO_GENERATION, NO_ARM, PLAIN_CONTEXT, Source.FALLBACK if is_fallback else Source.POLICY)
        if not campaign:
            self._check_room_for_campaign(declared=False)
            campaign = self._start(event.campaign)
            campaign.started = log_time
        if is_fallback:
            cell = Cell(campaign.number, NO_ARM, PLAIN_CONTEXT, Source.FALLBACK)
        else:
            if event.arm not in campaign.arms:
                self._check_room_for_arms(campaign, [event.arm], declared=False)
                self._add_arms(campaign, [event.arm])
            source = Source.HOLDOUT if event.holdout else Source.POLICY
            cell = Cell(campaign.number, campaign.arms[event.arm], _context_of(event, campaign), source)
        return campaign.cells.setdefault(cell, cell)

    def apply(self, control: Control, log_time: int) -> None:
        """Apply a control record whole, or raise Invalid and change nothing."""
        name, campaign = control.campaign, self.by_name.get(control.campaign)
        match control:
            case Configure():
                self._configure(control, campaign)
            case Totals() if not (campaign and campaign.imports & {control.id, control.receipt}):
                self._import(control, campaign, log_time)
            case Reset() if campaign:
                self._end(name)
                fresh = self._start(name)
                fresh.configure(campaign.settings)
                fresh.revision = campaign.revision + 1
                self._add_arms(fresh, campaign.settings.arms)
            case RemoveArms() if campaign:
                self._remove_arms(campaign, control.arms)
            case Delete() if campaign:
                self._end(name)
                self.deleted[name] = log_time + max(campaign.timings.life, self.timings("").life)

    def _add_arms(self, campaign: Generation, names: Iterable[str]) -> None:
        for name in names:
            if name not in campaign.arms:
                campaign.last_arm += 1
                campaign.arms[name], campaign.arm_names[campaign.last_arm] = campaign.last_arm, name
                self.arms += 1

    def _configure(self, change: Configure, campaign: Generation | None) -> None:
        before = campaign or Generation(NO_GENERATION)
        if change.if_revision not in (None, before.revision):
            raise Invalid
        try:
            settings = before.settings.changed(change, list(before.arms))
        except ArmwiseError:
            raise Invalid from None
        campaign = self._declare(change.campaign, settings.arms)
        campaign.revision += campaign.revision == 0 or settings != campaign.settings
        campaign.configure(settings)

    def _import(self, totals: Totals, campaign: Generation | None, log_time: int) -> None:
        if campaign and len(campaign.imports) >= limits.MAX_IMPORTS:
            raise Invalid
        rows = totals.all_rows()
        campaign = self._declare(totals.campaign, [row.arm for row in rows])
        campaign.imports.add(totals.receipt)
        campaign.revision += 1
        for row in rows:
            _add_imported(campaign, row, log_time)

    def _remove_arms(self, campaign: Generation, names: list[str]) -> None:
        removed = (campaign.arms.keys() & names) - set(campaign.settings.arms)
        for name in removed:
            del campaign.arm_names[campaign.arms.pop(name)]
        self.arms -= len(removed)
        campaign.revision += bool(removed)
        campaign.counts.keep_arms(lambda arm: arm == NO_ARM or arm in campaign.arm_names)

    def _declare(self, name: str, arms: Sequence[str]) -> Generation:
        """The campaign, started if need be, with these arms."""
        campaign = self.by_name.get(name)
        if not campaign:
            self._check_room_for_campaign(declared=True)
        self._check_room_for_arms(campaign or Generation(NO_GENERATION), arms, declared=True)
        campaign = campaign or self._start(name)
        self._add_arms(campaign, arms)
        return campaign

    def _start(self, name: str) -> Generation:
        self.deleted.pop(name, None)
        self.generations += 1
        campaign = self.by_name[name] = self.by_number[self.generations] = Generation(self.generations)
        return campaign

    def _end(self, name: str) -> None:
        campaign = self.by_number.pop(self.by_name.pop(name).number)
        self.arms -= len(campaign.arms)

    def _check_room_for_campaign(self, *, declared: bool) -> None:
        if len(self.by_name) >= limits.room(limits.MAX_PARTITION_CAMPAIGNS, declared=declared):
            raise Invalid

    def _check_room_for_arms(self, campaign: Generation, names: Sequence[str], *, declared: bool) -> None:
        new = len({name for name in names if name not in campaign.arms})
        if new and (
            len(campaign.arms) + new > limits.room(limits.MAX_ARMS, declared=declared)
            or self.arms + new > limits.room(limits.MAX_PARTITION_ARMS, declared=declared)
            or campaign.last_arm + new > LAST_ARM
        ):
            raise Invalid


def _context_of(event: Impression, campaign: Generation) -> int:
    if not (event.context or event.position or event.eligible):
        return PLAIN_CONTEXT
    values = read_values(bytes(event.context), campaign.settings.features)
    return campaign.context_number(
        read_position(bytes(event.position)), read_eligible_set(bytes(event.eligible)), values
    )


def _add_imported(campaign: Generation, row: ImportedRow, log_time: int) -> None:
    ts = log_time if row.ts is None else min(max(row.ts, limits.EARLIEST_TS), log_time)
    context = PLAIN_CONTEXT
    if row.context or row.position != 1:
        values = [row.context.get(feature, MISSING) for feature in campaign.settings.features]
        context = campaign.context_number(clip_position(row.position), 0, values)
    campaign.counts.clock = max(campaign.counts.clock, ts)
    for measure, count, value in (
        (Measure.IMPRESSIONS, row.impressions, 0),
        (Measure.CLICKS, row.clicks, 0),
        (Measure.CONVERSIONS, row.conversions, millionths(row.revenue)),
    ):
        if count:
            campaign.counts.add_timed(campaign.arms[row.arm], context, Source.IMPORT, measure, ts, count, value)
