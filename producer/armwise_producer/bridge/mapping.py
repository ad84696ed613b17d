"""Turns a foreign record into events, or says why it cannot. No I/O."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from armwise.schema.events import LONG_LINE, UNREADABLE, Click, Event, Impression, check_size, decode, encode
from armwise.schema.limits import EARLIEST_TS, MAX_SKEW_MS
from armwise_producer.bridge.config import UNITS_PER_SECOND, Clicks, Impressions, Source
from armwise_producer.bridge.paths import Getter, Unseen, getter

_NUMBER = re.compile(r"\d{1,30}(\.\d+)?")
_parse = msgspec.json.Decoder().decode


class Mapped(NamedTuple):
    campaign: str
    line: bytes


class Unmapped(NamedTuple):
    number: int  # of the line in its record
    text: bytes
    problem: str


class Mapper:
    """Maps the records of one topic."""

    def __init__(self, sections: Sequence[Clicks]) -> None:
        self._rules = [_Rule(section) for section in sections]

    def map(self, value: bytes, stamp: int, now: int) -> Iterator[Mapped | Unmapped | None]:
        """A record is one JSON object, or one a line. Each gives a result for each section that selects it, or None."""
        texts = value.split(b"\n") if b"\n" in value and not _is_json(value) else [value]
        for number, text in enumerate(texts):
            if not text.strip():
                continue
            try:
                rules = self._selecting(document := _read(text))
            except UNREADABLE as error:
                yield Unmapped(number, text, str(error))
                continue
            if not rules:
                yield None
            for rule in rules:
                try:
                    mapped = _checked(rule.event(document, stamp, now))
                except UNREADABLE as error:
                    yield Unmapped(number, text, str(error))
                    continue
                if rule.unseen_fields.paths:
                    rule.unseen_fields.note(document, matters=True)
                yield mapped

    def missed(self) -> dict[str, Any]:
        """The optional paths that no record has had, each with a record that was mapped or skipped without it."""
        unseen = (each for rule in self._rules for each in (rule.unseen_conditions, rule.unseen_fields))
        return {path: document for each in unseen for path, document in each.missed.items()}

    def _selecting(self, document: Any) -> list["_Rule"]:
        if not isinstance(document, dict):
            raise ValueError("the record is not a JSON object")
        rules = [rule for rule in self._rules if rule.selects(document)]
        if not rules and all(get(document) is None for rule in self._rules for get, _ in rule.conditions):
            raise ValueError(f"the record lacks {next(iter(self._rules[0].section.when))!r}, which `when` tests")
        for rule in self._rules:
            if rule.unseen_conditions.paths:
                rule.unseen_conditions.note(document, matters=rule.might_select(document))
        return rules


class _Rule:
    """A section of the bridge file, compiled."""

    def __init__(self, section: Clicks) -> None:
        self.section = section
        self.conditions = [(_getter(path), _spelled(wanted)) for path, wanted in section.when.items()]
        self._campaign, self._id, self._ts = _name(section.campaign), _name(section.id), _getter(section.ts)
        self._per_second = UNITS_PER_SECOND[section.ts_unit]
        self._is_click = not isinstance(section, Impressions)
        optional = [section.ts]
        if isinstance(section, Impressions):
            optional += _path(section.propensity), section.holdout, section.eligible
            self._arm, self._propensity = _name(section.arm), _getter(section.propensity)
            self._holdout, self._eligible = _getter(section.holdout), _getter(section.eligible)
        self.unseen_fields, self.unseen_conditions = Unseen(optional), Unseen(section.when)

    def selects(self, document: Any) -> bool:
        return not self.conditions or all(_spelled(get(document)) == wanted for get, wanted in self.conditions)

    def might_select(self, document: Any) -> bool:
        """Whether the record meets every condition that it has a field for."""
        return all(_spelled(get(document)) in (wanted, None) for get, wanted in self.conditions)

    def event(self, document: Any, stamp: int, now: int) -> Event:
        campaign, id = self._campaign(document), self._id(document)
        given = self._ts(document)
        ts = stamp if given is None else self._millis(given)
        if not EARLIEST_TS <= ts <= now + MAX_SKEW_MS:
            what = "the record's timestamp" if given is None else f"{self.section.ts!r}"
            when = "before the year 2000" if ts < EARLIEST_TS else "in the future"
            raise ValueError(f"{what} is {when}; check `ts`, `ts_unit` (now {self.section.ts_unit}) and `timezone`")
        if self._is_click:
            return Click(campaign, id, int(ts))
        event = Impression(campaign, id, self._arm(document), int(ts))
        if (propensity := self._propensity(document)) is not None:
            event.propensity = _converted(propensity, float, "the propensity")
        if (holdout := self._holdout(document)) is not None:
            event.holdout = _converted(holdout, bool, "the holdout flag")
        if (eligible := self._eligible(document)) is not None:
            arms = [_text(arm, "an eligible arm") for arm in _converted(eligible, list, "the eligible arms")]
            event.eligible = msgspec.Raw(encode(arms))
        return event

    def _millis(self, given: Any) -> float:
        if type(given) is str and (number := _NUMBER.fullmatch(given)):
            given = float(given) if number[1] else int(given)
        if type(given) is int:
            return given * 1000 // self._per_second
        if type(given) is float:
            return round(given * 1000 / self._per_second, 3)
        moment: datetime = _converted(given, datetime, repr(self.section.ts))
        if not (zone := moment.tzinfo or self.section.timezone):
            raise ValueError(f"{self.section.ts!r} has no time zone; set `timezone`, for example to UTC")
        return round(moment.replace(tzinfo=zone).timestamp() * 1000, 3)


def _checked(event: Event) -> Mapped:
    """Holds the event to the limits that the consumer will."""
    line = encode(event)
    if len(line) > LONG_LINE:
        check_size(line)
    decode(line)
    return Mapped(event.campaign, line)


def _read(text: bytes) -> Any:
    if len(text) > LONG_LINE:
        check_size(text)
    return _parse(text)


def _is_json(text: bytes) -> bool:
    try:
        _read(text)
    except UNREADABLE:
        return False
    return True


def _path(source: Source | str | None) -> str | None:
    return source.field if isinstance(source, Source) else source


def _getter(source: Source | str | None) -> Getter:
    constant = source.value if isinstance(source, Source) else None
    return getter(path) if (path := _path(source)) else lambda _: constant


def _name(source: Source | str) -> Callable[[Any], str]:
    get, what = _getter(source), repr(_path(source))
    return lambda document: value if type(value := get(document)) is str else _text(value, what)


def _text(value: Any, what: str) -> str:
    """A name or an id. The number 7, however it is spelled, is the text "7"."""
    if type(value) in (str, int):
        return str(value)
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    raise ValueError(f"{what} is missing" if value is None else f"{what} is neither text nor an exact whole number")


def _spelled(value: Any) -> str | None:
    """A value as `when` compares it: text as it is and the rest as JSON, but with one spelling of 7 and of true."""
    if value is None:
        return None
    text = value if type(value) is str else encode(value).decode()
    if text.endswith(".0") and text[:-2].isdecimal():
        return text[:-2]
    return text.lower() if text in ("True", "TRUE", "False", "FALSE") else text


def _converted(value: Any, kind: type, what: str) -> Any:
    try:
        return msgspec.convert(value, kind, strict=False)
    except ValueError as error:
        raise ValueError(f"{what} cannot be read: {error}") from None
