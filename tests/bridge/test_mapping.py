import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from armwise.errors import ArmwiseError
from armwise.schema.events import decode
from armwise_producer.bridge.config import Config, read_config
from armwise_producer.bridge.mapping import Mapped, Mapper, Unmapped

NOW = 1_798_872_137_250  # 2027-01-02T06:42:17.250Z
STAMP = NOW - 5000
PLAIN = {"topic": "ads", "campaign": {"value": "suv"}, "id": "id", "arm": "ad"}


def mapper(**section):
    return Mapper(Config(impressions=PLAIN | section).topics()["ads"])


def outcome(record, **section):
    """The event as a dict, or what is wrong."""
    value = record if isinstance(record, bytes) else json.dumps({"id": "a", "ad": "A"} | record).encode()
    (result,) = mapper(**section).map(value, STAMP, NOW)
    return json.loads(result.line) if isinstance(result, Mapped) else result.problem


def test_nested_fields_lists_dotted_keys_and_constants():
    record = {"req": {"id": 2**70}, "slots": [{"ad": 7.0}], "x.p": "0.25", "control": 1, "ok": [7, "B"]}
    fields = {"id": "req.id", "arm": "slots.0.ad", "propensity": "x.p", "holdout": "control", "eligible": "ok"}
    assert outcome(record, **fields) == {
        "type": "impression",
        "campaign": "suv",
        "id": str(2**70),
        "arm": "7",
        "ts": STAMP,
        "propensity": 0.25,
        "holdout": True,
        "eligible": ["7", "B"],
    }


@pytest.mark.parametrize(
    ("given", "options", "ts"),
    [
        (NOW, {}, NOW),
        (str(NOW), {}, NOW),
        (1_798_872_137, {"ts_unit": "s"}, NOW - 250),
        (1_798_872_137.251, {"ts_unit": "s"}, NOW + 1),
        ("1798872137.25", {"ts_unit": "s"}, NOW),
        (NOW * 1000 + 999, {"ts_unit": "us"}, NOW),
        (NOW * 10**6 + 999_999, {"ts_unit": "ns"}, NOW),
        ("2027-01-02T06:42:17.250Z", {}, NOW),
        ("2027-01-02T07:42:17.250+01:00", {"timezone": "Asia/Tokyo"}, NOW),
        ("2027-01-02 07:42:17.250", {"timezone": "Europe/Berlin"}, NOW),
        (None, {}, STAMP),
    ],
)
def test_times(given, options, ts):
    assert outcome({"t": given}, ts="t", **options)["ts"] == ts


@pytest.mark.parametrize(
    ("record", "section", "problem"),
    [
        ({"t": 1_798_872_137}, {"ts": "t"}, "before the year 2000; check `ts`, `ts_unit` (now ms)"),
        ({"t": NOW}, {"ts": "t", "ts_unit": "s"}, "in the future"),
        ({"t": 1e308}, {"ts": "t", "ts_unit": "s"}, "in the future"),
        ({"t": "2027-01-02 06:42:17"}, {"ts": "t"}, "has no time zone"),
        ({"t": "yesterday"}, {"ts": "t"}, "'t' cannot be read"),
        ({"t": True}, {"ts": "t"}, "'t' cannot be read"),
        ({}, {"arm": "ad.name"}, "'ad.name' is missing"),
        ({"id": 1e20}, {}, "exact whole number"),
        ({"id": True}, {}, "exact whole number"),
        ({"id": ""}, {}, "$.id"),
        ({"ad": "x" * 300}, {}, "$.arm"),
        ({"p": 62}, {"propensity": "p"}, "$.propensity"),
        ({"p": "nan"}, {"propensity": "p"}, "propensity"),
        ({"ok": "A"}, {"eligible": "ok"}, "eligible arms"),
        ({}, {"when": {"kind": "view"}}, "lacks 'kind'"),
        (b"[1]", {}, "not a JSON object"),
        (b"\x00\x00\x00\x00\x01avro", {}, "malformed"),
        (b"[" * 100_000, {}, "nested"),
    ],
)
def test_what_cannot_be_mapped_says_why(record, section, problem):
    assert problem in outcome(record, **section)


def test_a_record_is_one_object_however_it_is_indented_or_one_a_line():
    assert outcome(json.dumps({"id": "a", "ad": "A"}, indent=2).encode())["id"] == "a"
    first, second, third = mapper().map(b'{"id":1,"ad":"A"}\n\n{"id":\n{"id":3,"ad":"A"}\n', STAMP, NOW)
    assert (decode(first.line).id, second.number, second.text, decode(third.line).id) == ("1", 2, b'{"id":', "3")


def test_one_topic_is_told_apart_by_when(tmp_path):
    path = tmp_path / "bridge.yml"
    path.write_text(
        "impressions: {topic: ads, when: {e.kind: 1, bot: false}, campaign: c, id: id, arm: ad}\n"
        "clicks: {topic: ads, when: {e.kind: click}, campaign: c, id: id}\n"
    )
    mapper = Mapper(read_config(path).topics()["ads"])

    def kind_of(kind, bot=False):
        record = {"e": {"kind": kind}, "bot": bot, "c": "suv", "id": 1, "ad": "A"}
        (result,) = mapper.map(json.dumps(record).encode(), STAMP, NOW)
        return result and json.loads(result.line)["type"]

    assert [kind_of(1), kind_of("click"), kind_of("hover"), kind_of(1, bot=True)] == ["impression", "click", None, None]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("clicks: {topic: t, campain: c, id: i}", "unknown key 'clicks.campain'; did you mean 'campaign'"),
        ("clicks: {topic: t, campaign: c}", "clicks.id: a value is needed here"),
        ("clicks: {topic: t, campaign: {}, id: i}", "give a field's path"),
        ("clicks: {topic: t, campaign: c, id: i, ts_unit: days}", "clicks.ts_unit"),
        ("clicks: {topic: t, campaign: c, id: i, timezone: Mars/Olympus}", "clicks.timezone"),
        ("clicks: {topic: t, campaign: c, id: i}\nimpressions: {topic: t, campaign: c, id: i, arm: a}", "`when`"),
        ("clicks:", "give `impressions`, `clicks` or both"),
        ("- clicks", "write keys with their values"),
    ],
)
def test_a_bad_file_gets_one_line(tmp_path, text, problem):
    (path := tmp_path / "bridge.yml").write_text(text)
    with pytest.raises(ArmwiseError, match=r"^\S*bridge.yml[^\n]*$") as raised:
        read_config(path)
    assert problem in str(raised.value)


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.datetimes().map(str),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab0"), inner, max_size=2),
    max_leaves=4,
)


@given(anything, st.sampled_from(["id", "arm", "ts", "propensity", "holdout", "eligible"]), st.sampled_from(["", ".0"]))
def test_any_value_in_any_field_maps_to_a_valid_event_or_is_rejected(value, field, step):
    record = json.dumps({"id": "a", "ad": "A", "x": value}).encode()
    (result,) = mapper(timezone="Asia/Tokyo", **{field: "x" + step}).map(record, STAMP, NOW)
    assert isinstance(result, Unmapped) or decode(result.line).campaign == "suv"


def test_a_record_that_both_sections_select_gives_both_events():
    clicks = {"topic": "ads", "campaign": {"value": "suv"}, "id": "id", "when": {"env": "live", "clicked": True}}
    both = Mapper(Config(impressions=PLAIN | {"when": {"env": "live"}}, clicks=clicks).topics()["ads"])

    def kinds(**record):
        results = both.map(json.dumps({"id": "a", "env": "live"} | record).encode(), STAMP, NOW)
        return [json.loads(result.line)["type"] if isinstance(result, Mapped) else "rejected" for result in results]

    assert kinds(ad="A", clicked=False) == ["impression"]
    assert kinds(ad="A", clicked=True) == ["impression", "click"]
    assert kinds(clicked=True) == ["rejected", "click"]


@pytest.mark.parametrize(
    ("wanted", "found"), [("False", False), ("TRUE", True), ("True", "True"), (7, 7.0), ("7.0", 7)]
)
def test_when_knows_a_value_however_it_is_spelt(wanted, found):
    assert outcome({"x": found}, when={"x": wanted})["arm"] == "A"
