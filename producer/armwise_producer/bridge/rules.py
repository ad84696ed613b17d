"""The sections of a bridge file, compiled. Each rule selects documents, and builds one kind of event from them."""

import json
import logging
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from itertools import islice
from typing import Any, get_args

from msgspec import Raw

from armwise.schema.events import Click, Conversion, Event, Impression, Retractable, Retraction, encode
from armwise.schema.limits import EARLIEST_TS, MAX_SKEW_MS
from armwise_producer.bridge import values
from armwise_producer.bridge.config import (
    UNITS_PER_SECOND,
    ConversionSection,
    ImpressionSection,
    PathOrConstant,
    RetractionSection,
    Section,
)
from armwise_producer.bridge.formats.decoder import WantedKeys
from armwise_producer.bridge.paths import RARE, Getter, Unseen, getter, has_list, opened, steps_of, unnested

MAX_ITEMS = 10_000  # in the list that `each` names

_SHOWN_CHARACTERS = 300

logger = logging.getLogger(__name__)


class Rule:
    """The rule for clicks, which have only the fields that all events have."""

    def __init__(self, section: Section) -> None:
        self.section = section
        self.fields: dict[str, Getter] = {}  # every path that an event is built from
        self._unshown: set[str | None] = set()  # the paths of features, which the campaign may not have declared
        self.unseen_fields, self.unseen_conditions = Unseen(()), Unseen(section.when)
        self.conditions = [(getter(path), values.matcher(wanted)) for path, wanted in section.when.items()]
        self._campaign, self._id = self._name(section.campaign), self._name(section.id)
        self._ts, self._per_second = self._optional(section.ts), UNITS_PER_SECOND[section.ts_unit]

    @cached_property
    def names(self) -> frozenset[str]:
        """The keys that the rule may read, at any depth."""
        paths = filter(None, (*self.fields, *self.section.when, self.section.each))
        return values.PART_NAMES | {name for path in paths for name in (path.removesuffix(RARE), *steps_of(path))}

    def items(self, document: dict[str, Any], names: WantedKeys) -> list[dict[str, Any]]:
        """For a section with `each`, the documents that it makes of this one."""
        each = self.section.each or ""
        items = list(islice(unnested(document, each, names), MAX_ITEMS + 1))
        if len(items) > MAX_ITEMS:
            raise ValueError(f"{each!r} has more than {MAX_ITEMS:,} items")
        return items

    def lacks_list(self, document: dict[str, Any]) -> bool:
        """Whether a document that the section may be meant for has no trace of the list that `each` names."""
        each = self.section.each
        return bool(each and not each.endswith(RARE) and self.might_select(document) and not has_list(document, each))

    def lacks_conditions(self, document: dict[str, Any]) -> bool:
        return not self.section.each and all(get(document) is None for get, _ in self.conditions)

    def selects(self, document: Any) -> bool:
        for get, matches in self.conditions:  # noqa: SIM110, as a generator here would cost more than the tests
            if not matches(get(document)):
                return False
        return True

    def might_select(self, document: Any) -> bool:
        """Whether the document meets every condition that it has a field for."""
        return all((value := get(document)) is None or matches(value) for get, matches in self.conditions)

    def event(self, document: Any, stamp: int, now: int) -> Event:
        return Click(self._campaign(document), self._id(document), self._time(document, stamp, now))

    def mapped_fields(self, document: Any) -> bytes:
        """What a rejection shows of a document. Objects are left out, as they hold fields that nobody mapped."""
        found = {
            path.removesuffix(RARE): get(document) for path, get in self.fields.items() if path not in self._unshown
        }
        return json.dumps({path: _shown(value) for path, value in found.items() if value is not None}).encode()

    def _time(self, document: Any, stamp: int, now: int) -> int:
        given, section = self._ts(document), self.section
        if given is None:
            if stamp < 0:
                lack = f"it lacks {section.ts!r}" if section.ts else "the bridge file gives no `ts`"
                raise ValueError(f"the record has no time: {lack}, and its producer set no Kafka timestamp")
            ts: float = stamp
        elif type(given) is int:
            ts = given * 1000 // self._per_second
        else:
            ts = values.epoch_millis(given, repr(section.ts), self._per_second, section.timezone)
        if not EARLIEST_TS <= ts <= now + MAX_SKEW_MS:
            what = "the record's timestamp" if given is None else repr(section.ts)
            when = "before the year 2000" if ts < EARLIEST_TS else "in the future"
            raise ValueError(f"{what} is {when}; check `ts`, `ts_unit` (now {section.ts_unit}) and `timezone`")
        return int(ts)

    def _required(self, source: PathOrConstant | str | None) -> Getter:
        path, constant = (source.field, source.value) if isinstance(source, PathOrConstant) else (source, None)
        return self.fields.setdefault(path, getter(path)) if path else lambda _: constant

    def _optional(self, source: PathOrConstant | str | None) -> Getter:
        """For a field that a record may lack, as long as some record has it."""
        if path := source.field if isinstance(source, PathOrConstant) else source:
            self.unseen_fields.paths |= Unseen([path]).paths
        return self._required(source)

    def _name(self, parts: Sequence[PathOrConstant]) -> Callable[[Any], str]:
        if len(parts) > 1:
            readers = [self._name([part]) for part in parts]
            return lambda document: values.joined([read(document) for read in readers])
        get, what = self._required(parts[0]), repr(parts[0].field)
        return lambda document: value if type(value := get(document)) is str else values.text(value, what)


class ImpressionRule(Rule):
    def __init__(self, section: ImpressionSection) -> None:
        super().__init__(section)
        self._arm = self._name(section.arm)
        self._context = [(name, self._optional(source)) for name, source in section.context.items()]
        self._unshown = {source.field for source in section.context.values()}
        readers: dict[str, tuple[PathOrConstant | str | None, Callable[[Any], Any]]] = {
            "propensity": (section.propensity, lambda value: values.number(value, "the propensity")),
            "holdout": (section.holdout, lambda value: values.converted(value, bool, "the holdout flag")),
            "eligible": (section.eligible, _eligible),
            "position": (section.position, _position),
        }
        self._extras = [(name, self._optional(source), read) for name, (source, read) in readers.items() if source]

    def event(self, document: Any, stamp: int, now: int) -> Event:
        event = Impression(
            self._campaign(document), self._id(document), self._arm(document), self._time(document, stamp, now)
        )
        for name, get, read in self._extras:
            if (given := get(document)) is not None and (value := read(given)) is not None:
                setattr(event, name, value)
        if self._context and (context := self._features(document)):
            event.context = Raw(encode(context))
        return event

    def _features(self, document: Any) -> dict[str, str]:
        context = {}
        for name, get in self._context:
            if (given := get(document)) is not None:
                if (value := values.feature(given)) is None:
                    _warn_once(f"feature {name!r} is left out where it is neither text nor a whole number")
                else:
                    context[name] = value
        return context


class ConversionRule(Rule):
    def __init__(self, section: ConversionSection) -> None:
        super().__init__(section)
        self._order, self._value = self._optional(section.order), self._optional(section.value)

    def event(self, document: Any, stamp: int, now: int) -> Event:
        value = self._value(document)
        return Conversion(
            self._campaign(document),
            self._id(document),
            self._time(document, stamp, now),
            _order(self._order(document)),
            None if value in (None, "") else values.number(value, "the value"),
        )


class RetractionRule(Rule):
    def __init__(self, section: RetractionSection) -> None:
        super().__init__(section)
        self._of, self._order = self._name([section.of]), self._optional(section.order)

    def event(self, document: Any, stamp: int, now: int) -> Event:
        of: Any = self._of(document).lower()
        if of not in get_args(Retractable):
            raise ValueError("`of` is none of impression, click and conversion")
        order = _order(self._order(document)) if of == "conversion" else None
        return Retraction(self._campaign(document), self._id(document), of, self._time(document, stamp, now), order)


def rule_for(section: Section) -> Rule:
    match section:
        case ImpressionSection():
            return ImpressionRule(section)
        case ConversionSection():
            return ConversionRule(section)
        case RetractionSection():
            return RetractionRule(section)
    return Rule(section)


def _eligible(value: Any) -> Raw | None:
    arms = [values.text(arm, "an eligible arm") for arm in values.converted(opened(value), list, "the eligible arms")]
    return Raw(encode(arms)) if arms else None  # Protobuf has no way to leave a list out


def _position(value: Any) -> Raw | None:
    digits = values.feature(value) or ""
    if digits.isascii() and digits.isdecimal() and (digits := digits.lstrip("0")):
        return Raw(digits)
    _warn_once("a position is left out where it is not a whole number from 1; the impression counts as slot 1")
    return None


def _order(value: Any) -> str | None:
    return None if value in (None, "") else values.text(value, "the order")


def _shown(value: Any) -> Any:
    value = opened(value)
    if type(value) in (dict, list):
        return "{...}" if type(value) is dict else "[...]"
    return value if type(value) in (int, float, bool) else str(value)[:_SHOWN_CHARACTERS]


@cache
def _warn_once(message: str) -> None:
    logger.warning("%s", message)
