"""Turns a platform's record into events, or says why it cannot."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

from msgspec import Struct

from armwise.config.settings import RegistrySettings
from armwise.schema.events import LONG_LINE, UNREADABLE, check_size, decode, encode
from armwise.storage.log import OVERSIZED
from armwise_producer.bridge.config import Section
from armwise_producer.bridge.formats.decoder import Decoder, WantedKeys
from armwise_producer.bridge.formats.json import JsonDecoder
from armwise_producer.bridge.paths import paths_in
from armwise_producer.bridge.registry import Registry, UnknownSchema
from armwise_producer.bridge.rules import Rule, rule_for

MAX_EXPANDED_BYTES = 16 << 20  # of the events that `each` makes of one document


class Mapped(Struct, gc=False):
    campaign: str
    line: bytes


class Unmapped(Struct, gc=False):
    number: int  # of the document in its record, from 0
    problem: str
    fields: bytes = b"{}"  # those that the bridge file maps, as JSON; the others may be personal, and go nowhere
    unknown_schema: bool = False


Result = Mapped | Unmapped | None  # None stands for a document that no section selects


class Mapper:
    """Maps the records of one topic."""

    def __init__(self, sections: Sequence[Section]) -> None:
        self._rules = [rule_for(section) for section in sections]
        self.decoder = decoder_for(sections[0], frozenset(name for rule in self._rules for name in rule.names))
        self._whole = decoder_for(sections[0], None)

    def map(self, value: bytes, stamp: int, now: int) -> list[Result]:
        """Raises `Unavailable` if the record's schema cannot be fetched just now."""
        if value == OVERSIZED:
            return [Unmapped(0, OVERSIZED.decode())]
        try:
            documents = self.decoder.decode(value) if value else ()
        except ValueError as error:
            return [Unmapped(0, str(error), unknown_schema=isinstance(error, UnknownSchema))]
        results: list[Result] = []
        for number, document in enumerate(documents):
            if type(document) is not dict:
                problem = str(document) if isinstance(document, ValueError) else "the record is not a JSON object"
                results.append(Unmapped(number, problem))
                continue
            before = len(results)
            for rule in self._rules:
                if rule.section.each:
                    results += _map_items(rule, document, value, number, stamp, now)
                elif result := _map(rule, document, value, number, stamp, now):
                    results.append(result)
            if len(results) == before:
                results.append(self._unselected(document, number))
        return results or [None]

    def missed(self) -> dict[str, bytes]:
        """The optional paths that no record has had, each with a record that was mapped or skipped without it."""
        unseen = (each for rule in self._rules for each in (rule.unseen_conditions, rule.unseen_fields))
        return {path: record for each in unseen for path, record in each.missed.items()}

    def documents(self, value: bytes) -> Sequence[Any]:
        """A record with all its fields, for showing to the user. Raises ValueError if it cannot be decoded."""
        return self._whole.decode(value)

    def paths_in(self, value: bytes) -> Iterator[str]:
        """The paths that the bridge file could name in a record."""
        with suppress(*UNREADABLE):
            for document, rule in product(self.documents(value), self._rules):
                for item in rule.items(document, None) if rule.section.each and type(document) is dict else [document]:
                    yield from paths_in(item)

    def _unselected(self, document: Any, number: int) -> Unmapped | None:
        """A document is skipped if it is of another kind, and rejected if it lacks what would tell."""
        for rule in self._rules:
            if rule.lacks_list(document):
                return Unmapped(number, f"{rule.section.each!r} is missing", rule.mapped_fields(document))
        if all(rule.lacks_conditions(document) for rule in self._rules):
            rule = self._rules[0]
            problem = f"the record lacks {next(iter(rule.section.when))!r}, which `when` tests"
            return Unmapped(number, problem, rule.mapped_fields(document))
        return None


def _map(rule: Rule, document: Any, record: bytes, number: int, stamp: int, now: int, copies: int = 1) -> Result:
    if rule.conditions:
        if rule.unseen_conditions.paths:
            rule.unseen_conditions.note(document, record, matters=rule.might_select(document))
        if not rule.selects(document):
            return None
    try:
        event = rule.event(document, stamp, now)
        line = encode(event)
        if len(line) > LONG_LINE:
            check_size(line)
            if len(line) * copies > MAX_EXPANDED_BYTES:
                raise ValueError(f"the list's events would take more than {MAX_EXPANDED_BYTES:,} bytes")
        decode(line)  # holds the event to the limits that the consumer will
    except UnicodeEncodeError:
        return Unmapped(number, "a mapped field holds a broken character", rule.mapped_fields(document))
    except (*UNREADABLE, ArithmeticError) as error:
        return Unmapped(number, str(error), rule.mapped_fields(document))
    if rule.unseen_fields.paths:
        rule.unseen_fields.note(document, record, matters=True)
    return Mapped(event.campaign, line)


def _map_items(rule: Rule, document: Any, record: bytes, number: int, stamp: int, now: int) -> list[Result]:
    try:
        items = rule.items(document, rule.names)
    except UNREADABLE as error:
        return [Unmapped(number, str(error), rule.mapped_fields(document))]
    return [result for item in items if (result := _map(rule, item, record, number, stamp, now, len(items)))]


def decoder_for(section: Section, names: WantedKeys) -> Decoder:
    """Avro's and Protobuf's libraries are imported only where they are used."""
    if section.format == "json":
        return JsonDecoder(names)
    registry = Registry(section.schema_registry or "", RegistrySettings.load())
    if section.format == "avro":
        from armwise_producer.bridge.formats.avro import AvroDecoder

        return AvroDecoder(registry, names)
    from armwise_producer.bridge.formats.protobuf import ProtobufDecoder

    return ProtobufDecoder(registry, names)
