import json
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from armwise.adapters.kafka import KafkaLog
from armwise.config.settings import Settings
from armwise.schema.events import now_ms
from armwise_app.http.bodies import MAX_BODY_BYTES
from tests.sdk.world import logged
from tests.servers import free_port, wait_until
from tests.web.serving import ODD_NAMES, click, impression, serving

JSON = {"Content-Type": "application/json"}
NDJSON = {"Content-Type": "application/x-ndjson"}
RESET = {"type": "armwise.reset", "campaign": "kept"}


@pytest.fixture(scope="module", autouse=True)
def campaigns(server, commands):
    commands("campaign", "create", "three", "--arms", "A,B,C", "--features", "size,os", check=True)
    server.report(impression("kept", 1))


def totals(server, campaign):
    learned = server.status(campaign=campaign)["campaigns"][campaign]
    return learned["impressions"], learned["clicks"]


@pytest.mark.parametrize("name", ODD_NAMES)
def test_any_name_works_in_every_route(server, name):
    server.report(impression(name, name, name))
    wait_until(lambda: server.post("/v1/choose", json={"campaign": name, "log": False}).is_success, "its first model")
    decision = server.post("/v1/choose", json={"campaign": name, "eligible": [name]}).json()
    assert (decision["arm"], decision["propensity"], decision["fallback"]) == (name, 1, False)
    many = server.post("/v1/choose-many", json={"campaign": name, "count": 2}).json()["decisions"]
    assert [each["arm"] for each in many] == [name, name]
    for id in (name, decision["id"]):
        assert server.post("/v1/click", json={"campaign": name, "id": id}).json() == {"accepted": 1}
    wait_until(lambda: totals(server, name) == (4, 2))


def test_many_decisions_follow_their_propensities_and_take_the_callers_ids(server):
    ids = [f"many-{n}" for n in range(2000)]
    ask = {"campaign": "three", "count": 2000, "eligible": ["A", "C"], "ids": ids, "log": False}
    decisions = server.post("/v1/choose-many", json=ask).json()["decisions"]
    assert [decision["id"] for decision in decisions] == ids
    for (arm, propensity), times in Counter((d["arm"], d["propensity"]) for d in decisions).items():
        assert arm != "B" and times / 2000 == pytest.approx(propensity, abs=0.07)


def test_a_decision_that_was_not_logged_is_sent_back_as_its_impression(server):
    before, _ = totals(server, "three")
    ask = {"campaign": "three", "eligible": ["A", "B"], "log": False}
    _lost, won = (server.post("/v1/choose", json=ask).json() for _ in range(2))
    assert won["eligible"] == ["A", "B"]
    server.report(won | {"type": "impression"}, click("three", won["id"]))
    assert totals(server, "three") == (before + 1, 1)


def test_slates_with_context_and_bids_earn_conversions_that_can_be_retracted(server, commands):
    commands("campaign", "create", "shop", "--arms", "A,B,C", "--features", "device", check=True)
    context, bids = {"device": "tv", "email": "someone@example.com", "score": 0.5}, {"A": 100, "B": 0.01}
    ask = {"campaign": "shop", "count": 3, "context": context, "bids": bids, "log": False}
    top, second = server.post("/v1/rank", json=ask).json()["decisions"]
    assert (top["arm"], top["position"], top["bid"], top["context"]) == ("A", 1, 100, {"device": "tv"})
    assert (second["arm"], second["above"], second["eligible"]) == ("B", ["A"], ["A", "B"])

    sale = {"campaign": "shop", "id": top["id"], "order": 1, "value": 59.9}
    server.report(top | {"type": "impression"}, second | {"type": "impression", "context": context, "backfill": True})
    server.post("/v1/conversion", json=sale).raise_for_status()
    server.post("/v1/retraction", json={"campaign": "shop", "id": second["id"], "of": "impression"}).raise_for_status()
    refund = {"type": "retraction", "campaign": "shop", "id": top["id"], "of": "conversion", "order": "2"}
    server.report(sale | {"type": "conversion", "order": 2}, refund)

    def earned():
        arms = server.status(campaign="shop")["campaigns"]["shop"]["arms"]
        return [(arms[arm]["impressions"], arms[arm]["conversions"], arms[arm]["revenue"]) for arm in "AB"]

    wait_until(lambda: earned() == [(1, 1, 59.9), (0, 0, 0)])
    settings = Settings(kafka=commands.env["ARMWISE_KAFKA"], namespace=commands.env["ARMWISE_NAMESPACE"])
    with closing(KafkaLog(settings)) as log:
        impressions = [event for event in logged(log) if event["campaign"] == "shop" and "arm" in event]
    assert [(event["context"], event["position"]) for event in impressions] == [({"device": "tv"}, n) for n in (1, 2)]
    assert [event.get("backfill") for event in impressions] == [None, True]


def test_with_nothing_to_choose_the_answer_is_the_fallback_or_an_error(server):
    assert server.post("/v1/choose", json={"campaign": "nowhere"}).status_code == 404
    assert server.get("/v1/status", params={"campaign": "nowhere"}).status_code == 404
    ask = {"campaign": "three", "eligible": ["Z"], "log": False}
    assert server.post("/v1/choose", json=ask).status_code == 409
    decision = server.post("/v1/choose", json=ask | {"fallback": "house"}).json()
    assert (decision["arm"], decision["propensity"], decision["fallback"]) == ("house", None, True)


def test_clicks_reported_a_day_later_count_by_their_own_times(server):
    shown = datetime.now(UTC) - timedelta(days=1)
    server.report(*(impression("slow", n, ts=shown.isoformat()) for n in range(3)))
    clicked = shown + timedelta(minutes=5)
    for report in ({"id": "0", "ts": clicked.isoformat()}, {"id": "1", "ts": clicked.timestamp() * 1000}, {"id": "2"}):
        server.post("/v1/click", json={"campaign": "slow"} | report).raise_for_status()
    wait_until(lambda: server.status()["rejected"] == {"click without a ts is past the window": 1})
    assert totals(server, "slow") == (3, 2)
    assert "is timed by its arrival" in server.get("/").text


def test_concurrent_reports_are_all_counted(server):
    def report(n):
        lines = f"{json.dumps(impression('busy', n))}\r\n\n{json.dumps(click('busy', n))}\n"
        return server.post("/v1/events", content=lines, headers=NDJSON).json()

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(report, range(200))) == [{"accepted": 2}] * 200
    wait_until(lambda: server.status()["campaigns"].get("busy", {}).get("clicks") == 200)


@pytest.mark.parametrize(
    ("path", "body", "error"),
    [
        ("choose", {}, "body: Object missing required field `campaign`"),
        ("choose", {"campaign": "three", "elligible": []}, "unknown field `elligible`"),
        ("choose", {"campaign": "three", "eligible": ["A", 2]}, "body.eligible[1]: Expected `str`"),
        ("choose", {"campaign": "x" * 257}, "body.campaign: "),
        ("choose-many", {"campaign": "three", "count": 10_001}, "body.count: "),
        ("choose-many", {"campaign": "three", "count": 2, "ids": ["a"]}, "ids must be 2 different ids"),
        ("choose-many", {"campaign": "three", "count": 10_000, "eligible": ["x" * 200] * 20}, "body.count: "),
        ("click", {"campaign": "three", "id": "a", "ts": 1_700_000_000}, "ts is not a time after the year 2000"),
        ("click", {"campaign": "three", "id": "a", "ts": "2026-01-01T00:00:00"}, "body.ts: "),
        ("choose", {"campaign": "three", "bids": {"A": -1}}, "bids: the bid for 'A' must be a number from 0"),
        ("choose", {"campaign": "three", "context": {"size": 1.5}}, "context 'size' must be text or a whole number"),
        ("rank", {"campaign": "three", "count": 1, "context": {"os": {}}}, "context 'os' must be text"),
        ("choose-many", {"campaign": "three", "count": 2, "context": {"os": ["a"]}}, "'os' must be one value, or 2"),
        ("rank", {"campaign": "three", "count": 101}, "body.count: "),
        ("conversion", {"campaign": "three", "id": "a", "value": 1e10}, "body.value: "),
        ("conversion", {"campaign": "three", "id": "a", "valeu": 1}, "unknown field `valeu`"),
        ("retraction", {"campaign": "three", "id": "a", "of": "sale"}, "body.of: "),
        ("retraction", {"campaign": "three", "id": "a", "of": "click", "order": 1}, "order names a conversion"),
        ("events", [{"type": "conversion", "campaign": "kept", "id": "1", "value": -5}], "events[0].value: "),
        ("click", RESET | {"id": "a"}, "body.type: "),
        ("events", [impression("kept", 2), {"type": "impression", "campaign": "kept", "id": "3"}], "events[1]: "),
        ("events", [impression("kept", 2, ts=now_ms() + 10**8)], "events[0]: ts is over 5 minutes in the future"),
        ("events", [RESET], "events[0].type: "),
        ("events", [{"type": "armwise.configure", "campaign": "kept", "pause": ["A"]}], "events[0].type: "),
        ("events", [impression("kept", 2, eligible=[RESET])], "events[0].eligible[0]: "),
        ("events", impression("kept", 2), "body: Expected `array`"),
    ],
)
def test_an_error_names_the_field(server, path, body, error):
    response = server.post(f"/v1/{path}", json=body)
    assert response.status_code == 422 and error in response.json()["error"]


def test_a_reported_context_is_kept_before_its_campaign_has_a_model(armwise, log):
    context = {"device": "tv", "email": "someone@example.com"}
    events = [impression(name, 1, context=context) for name in ("suv", "never created")]
    with serving(armwise, until="/healthz") as server:
        armwise("campaign", "create", "suv", "--arms", "A", "--features", "device", check=True)  # no consumer runs
        server.post("/v1/events", json=events).raise_for_status()
    contexts = {event["campaign"]: event.get("context") for event in logged(log)}
    assert contexts == {"suv": {"device": "tv"}, "never created": None}


def test_a_context_that_cannot_be_filtered_without_redis_is_to_be_sent_again(armwise, log):
    with serving(armwise, until="/healthz", env={"ARMWISE_REDIS_URL": f"redis://127.0.0.1:{free_port()}"}) as server:
        refused = server.post("/v1/events", json=[impression("suv", 1, context={"device": "tv"})])
        assert refused.status_code == 503 and "safe to send again" in refused.text
        server.post("/v1/events", json=[impression("suv", 2)]).raise_for_status()
    assert [event["id"] for event in logged(log)] == ["2"]


def test_no_line_gets_into_the_log_inside_an_event(server):
    hidden = f'"eligible": [\n"A"\n], "extra":\n{json.dumps(RESET)}\n'
    for field in "context", "position", "bid", "fallback", "above":
        hidden += f', "{field}": [\n{json.dumps(RESET)}\n]'
    body = f'[{{"type": "impression", "campaign": "kept", "id": "inside", "arm": "A", {hidden}}}]'
    assert server.post("/v1/events", content=body, headers=JSON).json() == {"accepted": 1}
    wait_until(lambda: totals(server, "kept") == (2, 0))  # nor did any part of the refused batches above
    assert server.status()["events"]["invalid"] == 0


@pytest.mark.parametrize(
    "path", ["/v1/choose", "/v1/choose-many", "/v1/rank", "/v1/click", "/v1/conversion", "/v1/events"]
)
def test_bodies_are_limited(server, path):
    def refusal(content, headers=JSON):
        response = server.post(path, content=content, headers=headers)
        return response.status_code, response.json()["error"]

    assert refusal(b" " * (MAX_BODY_BYTES + 1))[0] == 413
    assert refusal(b" " * 100_000 for _ in range(MAX_BODY_BYTES // 100_000 + 1))[0] == 413
    for depth in (300, 200_000):
        status, error = refusal(b'[{"x":' + b"[" * depth + b"]" * depth + b"}]")
        assert status == 422 and "nested more than 256 levels" in error
    assert refusal(b'[{"campaign": "\xff"')[0] == 422
    assert refusal(b"{}", {"Content-Type": "text/plain"})[0] == 415


def test_headers_that_never_end_are_cut_off(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nX: ".ljust(100_001, b"x"))
        assert b"headers: the limit is" in connection.makefile("rb").read()


def test_a_decision_can_carry_its_own_time(server, commands):
    commands("campaign", "create", "timed", "--arms", "A,B", check=True)
    server.post("/v1/choose", json={"campaign": "timed", "ts": 1_700_000_000_000}).raise_for_status()
    server.post("/v1/rank", json={"campaign": "timed", "count": 2, "ts": "2023-11-14T22:13:21Z"}).raise_for_status()
    assert server.post("/v1/choose", json={"campaign": "timed", "ts": 1_700_000_000}).status_code == 422
    wait_until(lambda: totals(server, "timed") == (3, 0))
    settings = Settings(kafka=commands.env["ARMWISE_KAFKA"], namespace=commands.env["ARMWISE_NAMESPACE"])
    with closing(KafkaLog(settings)) as log:
        times = [event["ts"] for event in logged(log) if event["campaign"] == "timed" and "arm" in event]
    assert times == [1_700_000_000_000, 1_700_000_001_000, 1_700_000_001_000]
