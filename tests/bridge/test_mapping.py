import json
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from armwise.errors import ArmwiseError
from armwise.schema.events import decode
from armwise_producer.bridge.config import Config, read_config
from armwise_producer.bridge.mapping import Mapped, Mapper, Unmapped
from tests.bridge.mapped import NOW, PLAIN, STAMP, mapper, outcome, outcomes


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
        ({"seconds": "1798872137", "nanos": 250_999_999}, {}, NOW),
        ({"seconds": 1_798_872_137}, {}, NOW - 250),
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
        (b"\x01bin\nary\n\xff", {}, "not JSON"),
        ({"ad": "cut \ud83d"}, {}, "broken character"),
        ({}, {"each": "imp"}, "'imp' is missing"),
        ({"imp": [0] * 10_001}, {"each": "imp"}, "more than 10,000 items"),
        (b'{"a":1}\n' * 100_001, {}, "more than 100,000 objects"),
        (b"[" * 100_000, {}, "nested"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_be_mapped_says_why(record, section, problem):
    assert problem in outcome(record, **section)


def test_a_record_is_one_object_however_it_is_indented_or_one_a_line():
    assert outcome(json.dumps({"id": "a", "ad": "A"}, indent=2).encode())["id"] == "a"
    first, second, third = mapper().map(b'{"id":1,"ad":"A"}\n\n{"id":\n{"id":3,"ad":"A"}\n', STAMP, NOW)
    assert (decode(first.line).id, second.number, decode(third.line).id) == ("1", 1, "3")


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
        ("clicks:", "give at least one of `impressions`"),
        ("clicks: {topic: t, campaign: c, id: []}", "clicks.id"),
        ("clicks: {topic: t, campaign: c, id: i, format: avro}", "reading avro takes a `schema_registry`"),
        ("schema_registry: https://me:secret@registry", "leave credentials out of the URL"),
        ("retractions: {topic: t, campaign: c, id: i}", "retractions.of"),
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


@given(
    anything,
    st.sampled_from(["id", "arm", "ts", "propensity", "holdout", "eligible", "position"]),
    st.sampled_from(["", ".0"]),
)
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
    ("wanted", "found"),
    [
        ("False", False),
        ("TRUE", True),
        ("True", "True"),
        (7, 7.0),
        ("7.0", 7),
        (-1, -1.0),
        ("0.10", 0.1),
        ("1e3", 1000),
        (-1, "-1.0"),
    ],
)
def test_when_knows_a_value_however_it_is_spelt(wanted, found):
    assert outcome({"x": found}, when={"x": wanted})["arm"] == "A"


@pytest.mark.parametrize(
    ("wanted", "found"), [(1, True), (True, 1), ("007", 7), (7, "007"), (2**53 + 1, 2**53), (1, [1])]
)
def test_when_tells_different_values_apart(wanted, found):
    assert outcome({"x": found}, when={"x": wanted}) is None


def test_a_record_with_no_time_at_all_says_what_is_missing():
    (problem,) = outcomes(mapper(ts="at"), {"id": "a", "ad": "A"}, stamp=-1)
    assert problem == "the record has no time: it lacks 'at', and its producer set no Kafka timestamp"


def test_keys_may_hold_any_character():
    event = outcome({"réf": {'a "b"\\': 7}}, id='réf.a "b"\\')
    assert event["id"] == "7"


def test_arrays_of_events_and_json_inside_strings():
    events = [{"id": "a", "ad": "A"}, {"id": "b", "ad": "B"}]
    for record in events, json.dumps(events):
        assert [event["id"] for event in outcomes(mapper(), record)] == ["a", "b"]
    assert outcome(json.dumps(json.dumps(events[1])).encode())["id"] == "b"
    wrapped = {"body": json.dumps({"rows": events, "ok": json.dumps(["A", "B"])})}
    inside = mapper(each="body.rows", id="body.rows.id", arm="body.rows.ad", eligible="body.ok")
    assert [(e["arm"], e["eligible"]) for e in outcomes(inside, wrapped)] == [("A", ["A", "B"]), ("B", ["A", "B"])]


def test_half_an_emoji_fails_no_event_that_does_not_depend_on_it():
    event = outcome({"title": "cut \ud83d", "os": "\udc00x"}, context={"os": "os"})
    assert (event["arm"], event["context"]) == ("A", {"os": "?x"})


def test_each_gives_an_event_for_each_item_that_when_selects():
    slots = mapper(each="imp", when={"imp.seen": True}, id=["id", "imp.id"], arm="imp.ad", position="imp.#")
    imp = [{"id": 1, "ad": "A", "seen": True}, {"id": 2, "ad": "B", "seen": False}, {"id": 3, "ad": "C", "seen": True}]
    first, third, broken = outcomes(slots, {"id": "r", "imp": [*imp, {"id": 4, "seen": True}]})
    assert [(e["id"], e["arm"], e["position"]) for e in (first, third)] == [("r:1", "A", 1), ("r:3", "C", 3)]
    assert broken == "'imp.ad' is missing"
    assert outcomes(slots, {"id": "r", "imp": []}) == outcomes(slots, {"id": "r", "imp": None}) == [None]


def test_each_takes_lists_of_plain_values_and_lists_inside_lists():
    plain = outcomes(mapper(each="ads", arm="ads", id=["id", "ads.#"]), {"id": "r", "ads": ["A", 7]})
    assert [(event["id"], event["arm"]) for event in plain] == [("r:1", "A"), ("r:2", "7")]
    nested = mapper(each="seats.bids", campaign="seats.name", arm="seats.bids.ad")
    seats = [{"name": "x", "bids": [{"ad": "A"}, {"ad": "B"}]}, {"name": "y"}, {"name": "z", "bids": [{"ad": "C"}]}]
    assert [e["campaign"] + e["arm"] for e in outcomes(nested, {"id": "r", "seats": seats})] == ["xA", "xB", "zC"]
    assert outcomes(nested, {"id": "r", "seats": [{"bids": []}]}) == [None]
    assert outcomes(nested, {"id": "r", "seats": [{"bid": []}]}) == ["'seats.bids' is missing"]


def test_lists_nested_to_any_depth_on_the_way_to_each_stop_nothing():
    nested = mapper(each="seats.bids", arm="seats.bids.ad")
    for depth in range(100, 1200, 100):
        (result,) = outcomes(nested, b'{"id": "r", "seats": %s}' % (b"[" * depth + b"1" + b"]" * depth))
        assert type(result) is str


def test_a_list_cannot_multiply_a_large_field_without_bound():
    record = {"id": "r", "ad": "A", "imp": [0] * 100, "ok": [f"arm {n:020}" for n in range(10_000)]}
    assert all("would take more than" in problem for problem in outcomes(mapper(each="imp", eligible="ok"), record))


def test_a_list_does_not_multiply_the_fields_that_nobody_maps():
    wide = {"id": "r", "imp": list(range(1000))} | {f"other {n}": n for n in range(2000)}
    slots = mapper(each="body.imp", id=["body.id", "body.imp"])
    tracemalloc.start()
    try:
        events = outcomes(slots, {"ad": "A", "body": json.dumps(wide)})
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()
    assert [event["id"] for event in events] == [f"r:{n}" for n in range(1000)]


def test_different_lists_never_give_one_id():
    parts = ["", ":", "%", "%3A", "a", "a:", ":a", "%25"]
    lists = [[a, b] for a in parts for b in parts] + [[a, b, c] for a in parts for b in parts for c in parts]
    mappers = {size: mapper(id=[f"x.{n}" for n in range(size)]) for size in (2, 3)}
    assert len({outcomes(mappers[len(x)], {"ad": "A", "x": x})[0]["id"] for x in lists}) == len(lists)


def test_context_and_position_that_cannot_be_used_are_left_out():
    section = {"context": {"os": "d.os", "app": "d.app", "size": "d.w", "site": {"value": "news"}}, "position": "pos"}
    event = outcome({"d": {"os": "ios", "app": True, "w": 320.0}, "pos": "2"}, **section)
    assert (event["context"], event["position"]) == ({"os": "ios", "app": "true", "size": "320", "site": "news"}, 2)
    event = outcome({"d": {"os": {"ip": "192.0.2.1"}}, "pos": 0}, **section)
    assert (event["context"], "position" in event) == ({"site": "news"}, False)


def test_conversions_and_retractions():
    common = {"campaign": "suv", "id": "a", "ts": STAMP}
    sale = outcome({"o": 77, "v": "59.90"}, "conversions", order="o", value="v")
    assert sale == common | {"type": "conversion", "order": "77", "value": 59.9}
    assert "$.value" in outcome({"v": -1}, "conversions", value="v")
    assert outcome({}, "retractions", of="click") == common | {"type": "retraction", "of": "click"}
    refund = outcome({"kind": "CONVERSION", "o": "o-1"}, "retractions", of="kind", order="o")
    assert refund == common | {"type": "retraction", "of": "conversion", "order": "o-1"}
    assert "`of` is none of" in outcome({"kind": "view"}, "retractions", of="kind")


@pytest.mark.parametrize(
    "record",
    [
        b'{"id":"a","ip":"192.0.2.1","user_id":"u-42"}',
        b'{"id":"a","ad":{"id":"u-42","ip":"192.0.2.1"}}',
        b'{"id":"a","ad":"A","at":"{\\"ip\\":\\"192.0.2.1\\"}"}',
        b'{"id":"a","ip":"192.0.2.1","user_id":"u-42"',
        b'["192.0.2.1"]',
    ],
)
def test_a_rejection_holds_no_field_that_is_not_mapped(record):
    (result,) = mapper(ts="at").map(record, STAMP, NOW)
    assert isinstance(result, Unmapped)
    assert not any(private in repr(result) for private in ("192.0.2.1", "u-42"))


def test_the_openrtb_file_joins_clicks_and_sales_to_each_winning_bid():
    topics = read_config(Path(__file__).parents[2] / "deploy" / "bridge-openrtb.yml").topics()
    device = {"ip": "192.0.2.1", "devicetype": 4, "geo": {"country": "DEU"}}
    bids = [{"id": f"b{n}", "impid": str(n), "price": 1.5, "cid": "suv", "crid": f"ad-{n}"} for n in (1, 2)]
    won = {
        "request": {"id": "r-1", "imp": [{"id": "1"}, {"id": "2"}], "device": device},
        "response": {"id": "r-1", "seatbid": [{"seat": "a", "bid": bids[:1]}, {"seat": "b", "bid": bids[1:]}]},
    }
    first, second = outcomes(Mapper(topics["rtb.won"]), won)
    assert (first["arm"], second["arm"], second["context"]) == ("ad-1", "ad-2", {"device": "4", "country": "DEU"})
    tracked = {"auction_id": "r-1", "imp_id": 2, "cid": "suv", "value": 20}
    (click,), (sale,) = (outcomes(Mapper(topics[topic]), tracked) for topic in ("rtb.clicks", "rtb.conversions"))
    assert first["id"] != second["id"] == click["id"] == sale["id"]
