"""Records that Confluent's serializers wrote, and the registry that holds their schemas."""

import json
import random
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from confluent_kafka.schema_registry.confluent import meta_pb2
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from google.protobuf import descriptor_pb2, timestamp_pb2, wrappers_pb2
from google.type import money_pb2

from armwise.errors import ArmwiseError, Unavailable
from tests.adapters.certificates import Certificates
from tests.bridge.mapped import NOW, STAMP, mapper, outcome, outcomes
from tests.bridge.registry import Registry, record_type

AD = record_type("Ad", id="string", ad="string")
MILLIS = {"type": "long", "logicalType": "timestamp-millis"}

SLOT_PROTO = """name: "ads/slot.proto" package: "ads" syntax: "proto3"
enum_type { name: "Kind" value { name: "VIEW" number: 0 } value { name: "HOVER" number: 1 } }
message_type { name: "Slot" field { name: "ad" number: 1 type: TYPE_INT64 } }"""
SERVED_PROTO = """name: "served.proto" package: "ads" syntax: "proto3"
dependency: ["ads/slot.proto", "google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto",
             "google/type/money.proto", "confluent/type/decimal.proto", "confluent/meta.proto"]
message_type { name: "First" field { name: "id" number: 1 type: TYPE_STRING } }
message_type { name: "Outer" nested_type { name: "Other" } nested_type { name: "Served"
  field { name: "id" number: 1 type: TYPE_BYTES }
  field { name: "kind" number: 2 type: TYPE_ENUM type_name: ".ads.Kind" }
  field { name: "slots" number: 3 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: ".ads.Slot" }
  field { name: "at" number: 4 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
  field { name: "p" number: 5 type: TYPE_MESSAGE type_name: ".google.protobuf.FloatValue" }
  field { name: "tags" number: 6 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: ".ads.Outer.Served.TagsEntry" }
  field { name: "money" number: 7 type: TYPE_MESSAGE type_name: ".google.type.Money" }
  field { name: "exact" number: 8 type: TYPE_MESSAGE type_name: ".confluent.type.Decimal" }
  nested_type { name: "TagsEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING } field { name: "value" number: 2 type: TYPE_STRING } } } }"""
PROTO_FILES = descriptor_pb2, timestamp_pb2, wrappers_pb2, money_pb2, meta_pb2, decimal_pb2, SLOT_PROTO, SERVED_PROTO


def reading(registry, format="avro"):
    return {"format": format, "schema_registry": registry.url}


def test_json_behind_a_header_needs_no_registry(registry):
    assert outcome(registry.json()({"id": "a\nb", "ad": "A"}))["id"] == "a\nb"
    assert outcome(b'\0\0\0\0\n{"id":"a","ad":"A"}')["id"] == "a"  # schema 10 has a newline in its header


def test_avro_types(registry):
    decimal = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    fields = {"id": {"type": "string", "logicalType": "uuid"}, "at": ["null", MILLIS], "expires": ["null", MILLIS]}
    write = registry.avro(record_type("Sale", **fields, exact=decimal, rough="float", order=["null", "long"]))
    record = {"id": UUID(int=7), "at": datetime.fromtimestamp(NOW / 1000, UTC), "expires": 2**63 - 1, "order": 5}
    value = write(record | {"exact": Decimal("59.90"), "rough": 59.9})
    for field in "exact", "rough":
        event = outcome(value, "conversions", ts="at", value=field, order="order", **reading(registry))
        assert (event["id"], event["ts"], event["value"], event["order"]) == (str(UUID(int=7)), NOW, 59.9, "5")


def test_avro_schemas_evolve(registry):
    values = [
        registry.avro(AD)({"id": "1", "ad": "A"}),
        registry.avro(record_type("Ad", os="string", ad="string", id="long"))({"os": "ios", "id": 2, "ad": "B"}),
        registry.avro(record_type("Ad", id="long", creative={"type": "string", "aliases": ["ad"]}))(
            {"id": 3, "creative": "C"}
        ),
    ]
    reader = mapper(context={"os": "os"}, **reading(registry))
    events = [event for value in values for event in outcomes(reader, value)]
    assert [(e["id"], e["arm"], e.get("context")) for e in events] == [
        ("1", "A", None),
        ("2", "B", {"os": "ios"}),
        ("3", "C", None),
    ]


def test_avro_schemas_refer_to_others_and_to_one_by_two_ways(registry):
    creative = record_type("Creative", name="string")
    slot = record_type("Slot", creative="ads.Creative")
    page = record_type("Page", id="string", slots={"type": "array", "items": "ads.Slot"}, house="ads.Creative")
    record = {"id": "a", "slots": [{"creative": {"name": name}} for name in "AB"], "house": {"name": "H"}}
    reader = mapper(each="slots", id=["id", "slots.#"], arm="slots.creative.name", **reading(registry))
    for top in page, ["ads.Slot", "ads.Page"]:  # a union is how one topic holds several types
        value = registry.avro(top, refers_to=[creative, slot, *([] if top is page else [page])])(record)
        assert [(event["id"], event["arm"]) for event in outcomes(reader, value)] == [("a:1", "A"), ("a:2", "B")]


def test_protobuf_with_imports_nesting_defaults_and_well_known_types(registry):
    write = registry.protobuf("ads.Outer.Served", *PROTO_FILES)
    record = {"id": "q80=", "slots": [{"ad": 2**62}, {}], "at": "2027-01-02T06:42:17.250Z", "tags": {"os": "ios"}}
    paths = {"each": "slots", "arm": "slots.ad", "ts": "at", "propensity": "p", "context": {"os": "tags.os"}}
    reader = mapper(when={"kind": "VIEW"}, **paths, **reading(registry, "protobuf"))
    common = {"type": "impression", "campaign": "suv", "id": "abcd", "ts": NOW, "context": {"os": "ios"}}
    assert outcomes(reader, write(record)) == [common | {"arm": str(2**62)}, common | {"arm": "0"}]
    assert outcomes(reader, write(record | {"p": 0.1}))[0]["propensity"] == 0.1
    assert outcomes(reader, write(record | {"kind": "HOVER"})) == [None]

    sale = write({"id": "q80=", "money": {"units": 59, "nanos": 900_000_000}, "exact": {"value": "F2Y=", "scale": 2}})
    for field in "money", "exact":
        assert outcome(sale, "conversions", value=field, **reading(registry, "protobuf"))["value"] == 59.9
    first = registry.protobuf("ads.First", *PROTO_FILES)({"id": "a"})
    assert outcome(first, "clicks", **reading(registry, "protobuf"))["id"] == "a"


def test_a_record_of_another_format_is_rejected_whole_for_the_right_reason(registry):
    avro = registry.avro(AD)({"id": "12345", "ad": "two\nlines"})
    assert "set `format` to avro or protobuf" in outcome(avro)
    assert "schema 1 is avro, and `format` is protobuf" in outcome(avro, **reading(registry, "protobuf"))
    assert "does not start with a schema registry's header" in outcome({}, **reading(registry))
    assert "does not fit schema 1" in outcome(avro[:-3], **reading(registry))


def test_an_unknown_schema_is_asked_for_once_a_batch(registry):
    reader, value = mapper(**reading(registry)), b"\0\0\0\0\1\2a\2A"
    assert all("has no schema 1" in outcomes(reader, value)[0] for _ in range(50))
    assert registry.requests == 1
    registry.avro(AD)({"id": "", "ad": ""})
    reader.decoder.start_batch()
    assert outcomes(reader, value)[0]["arm"] == "A"


@pytest.mark.parametrize(
    ("status", "error", "said"),
    [
        (503, Unavailable, "status 503"),
        (429, Unavailable, "status 429"),
        (403, ArmwiseError, "refused access"),
        (404, ArmwiseError, "check `schema_registry`"),
        (200, ArmwiseError, "check `schema_registry`"),
    ],
)
def test_a_registry_that_fails_rejects_no_record(registry, status, error, said):
    value = registry.avro(AD)({"id": "a", "ad": "A"})
    registry.status = status
    with pytest.raises(ArmwiseError, match=said) as raised:
        outcome(value, **reading(registry))
    assert raised.type is error


def test_a_registry_that_does_not_compile_protobuf_is_named_as_the_cause(registry):
    value = registry.protobuf("ads.Slot", SLOT_PROTO)({"ad": 1})
    registry.compiles_protobuf = False
    with pytest.raises(ArmwiseError, match="format=serialized"):
        outcome(value, **reading(registry, "protobuf"))


def test_credentials_and_authorities_come_from_the_environment(tmp_path, monkeypatch):
    certificates, value = Certificates(tmp_path), b"\0\0\0\0\1\2a\2A"
    with Registry(certificates) as registry:
        registry.schemas.append({"schema": json.dumps(AD)})
        registry.authorization = "Bearer t0ken"
        with pytest.raises(ArmwiseError, match=r"certificate .* not accepted: unable to get local issuer"):
            outcome(value, **reading(registry))
        monkeypatch.setenv("ARMWISE_SCHEMA_REGISTRY_CA_FILE", str(certificates.ca))
        monkeypatch.setenv("ARMWISE_SCHEMA_REGISTRY_TOKEN", "t0ken")
        assert outcome(value, **reading(registry))["arm"] == "A"
        registry.require_password("key", "s3cret")
        with pytest.raises(ArmwiseError, match="ARMWISE_SCHEMA_REGISTRY_USERNAME"):
            outcome(value, **reading(registry))
        monkeypatch.setenv("ARMWISE_SCHEMA_REGISTRY_USERNAME", "key")
        monkeypatch.setenv("ARMWISE_SCHEMA_REGISTRY_PASSWORD", "s3cret")
        assert outcome(value, **reading(registry))["arm"] == "A"


@pytest.mark.parametrize("format", ["json", "avro", "protobuf"])
def test_damaged_records_are_mapped_or_rejected(registry, format):
    page = record_type("Page", id="string", slots={"type": "array", "items": record_type("Slot", ad="long")})
    writers = {
        "json": registry.json,
        "avro": lambda: registry.avro(page),
        "protobuf": lambda: registry.protobuf("ads.Outer.Served", *PROTO_FILES),
    }
    value = writers[format]()({"id": "q80=", "slots": [{"ad": 1}, {"ad": 2**40}]})
    reader, rng, kinds = mapper(each="slots", arm="slots.ad", **reading(registry, format)), random.Random(1), set()
    for _ in range(3000):
        damaged, at = bytearray(value), rng.randrange(5, len(value))
        damaged[at : at + rng.randrange(3)] = rng.randbytes(rng.randrange(4))
        kinds |= {type(result).__name__ for result in reader.map(bytes(damaged), STAMP, NOW)}
    assert kinds >= {"Mapped", "Unmapped"}
