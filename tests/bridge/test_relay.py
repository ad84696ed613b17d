"""The relay on the in-memory log, where each fault can be placed exactly."""

import json
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

from armwise.adapters.memory import MemoryLog
from armwise.errors import ArmwiseError, Gap, Unavailable
from armwise.schema.events import now_ms
from armwise_consumer.tools.resend import rejected_events
from armwise_producer.bridge.config import ClickSection, ImpressionSection
from armwise_producer.bridge.relay import Relay
from tests.bridge.registry import record_type
from tests.servers import wait_until

SECTION = ClickSection(topic="ads", campaign="c", id="id")


@pytest.fixture
def log():
    log = MemoryLog(partitions=3)
    log.grow("ads", 2)
    return log


def send(log, ids, **fields):
    for id in ids:
        log.publisher().send("ads", json.dumps({"c": "suv", "id": id} | fields).encode(), partition=id % 2)


def drain(log, section=SECTION, **options):
    relay = Relay(log, [section], **options)
    relay.run(threading.Event(), drain=True)
    return relay


def lines_in(log, kind):
    records = (records for partition in range(3) for records in log.scan(log.topics.events, partition, 0, 10**6))
    lines = (json.loads(line) for each in records for value in each.values for line in value.splitlines())
    return [line for line in lines if line["type"] in kind]


def relayed(log):
    return sorted(int(event["id"]) for event in lines_in(log, ("impression", "click")))


def refuse(log, monkeypatch, times, then=lambda: None):
    """Have the next sends fail as they do while the broker is away."""
    publisher, left = log.publisher(), iter(range(times))
    real = publisher.send

    def send(*arguments, **options):
        if next(left, None) is None:
            return real(*arguments, **options)
        then()
        failed = Future()
        failed.set_exception(Unavailable("no broker"))
        return failed

    monkeypatch.setattr(publisher, "send", send)
    monkeypatch.setattr(log, "publisher", lambda: publisher)


def test_a_restart_goes_on_where_it_left_off_unless_told_otherwise(log):
    send(log, range(5))
    drain(log)
    send(log, range(5, 8))
    drain(log)
    assert relayed(log) == list(range(8))
    drain(log, from_start=True)
    assert relayed(log) == sorted([*range(8)] * 2)


def test_what_cannot_be_mapped_is_rejected_with_its_origin(log):
    send(log, [0, 1])
    send(log, [3], c=None, ip="192.0.2.1")
    assert drain(log).counts == {"mapped": 2, "skipped": 0, "rejected": 1}
    (rejected,) = rejected_events(log)
    assert (rejected.origin.topic, rejected.origin.partition, rejected.origin.offset) == ("ads", 1, 1)
    assert (rejected.detail, json.loads(rejected.event)) == ("'c' is missing", {"id": 3})
    assert lines_in(log, ["armwise.bridge"]) == [{"type": "armwise.bridge", "mapped": 2, "rejected": 1}]


def test_a_record_of_many_bad_lines_is_counted_in_full_and_written_in_part(log):
    log.publisher().send("ads", b'{"id":1}\n' * 5000, partition=0)
    assert drain(log).counts["rejected"] == 5000
    assert len(list(rejected_events(log))) == 100


def test_bridges_that_select_different_records_keep_their_own_offsets(log):
    send(log, [0, 1], site="a")
    send(log, [2, 3], site="b")
    for site in "ab":
        assert drain(log, SECTION.model_copy(update={"when": {"site": site}})).counts["skipped"] == 2
    assert relayed(log) == [0, 1, 2, 3]


def test_a_failed_send_is_tried_again(log, monkeypatch):
    send(log, range(4))
    refuse(log, monkeypatch, times=1)
    drain(log)
    assert relayed(log) == [0, 1, 2, 3]


def test_nothing_is_marked_that_kafka_does_not_have(log, monkeypatch):
    send(log, range(4))
    stop = threading.Event()
    refuse(log, monkeypatch, times=1, then=stop.set)
    relay = Relay(log, [SECTION])
    relay.run(stop)
    assert (relayed(log), log.marks("ads", relay.group)) == ([], {0: 0, 1: 0})
    drain(log)
    assert relayed(log) == [0, 1, 2, 3]


def test_a_gap_stops_it_until_the_loss_is_accepted(log):
    drain(log)
    send(log, range(6))
    log.trim("ads", 0, 2)
    with pytest.raises(Gap, match=r"ads partition 0 holds offsets 2 to 3, and the next is 0.*--accept-loss"):
        drain(log)
    drain(log, accept_loss=True)
    drain(log)
    assert relayed(log) == [1, 3, 4, 5]


def test_a_topic_that_was_trimmed_before_the_first_run_is_no_gap(log):
    send(log, range(6))
    log.trim("ads", 0, 2)
    drain(log)
    assert relayed(log) == [1, 3, 4, 5]


def test_a_recreated_topic_stops_it_and_is_then_read_from_its_start(log):
    send(log, range(2))
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(Relay(log, [SECTION]).run, stop)
        try:
            wait_until(lambda: relayed(log) == [0, 1], "the first records")
            with log._changed:
                log.delete("ads")
                log.grow("ads", 2)
                send(log, range(10, 16))
            with pytest.raises(Gap, match="recreated"):
                running.result(10)
        finally:
            stop.set()
    drain(log)
    assert set(relayed(log)) == {0, 1, *range(10, 16)}


FULL = {"ad": "A", "at": "2020-01-01T00:00:00Z", "ctx": {"p": 0.5, "control": False, "menu": None, "bot": False}}


def impressions(**paths):
    return ImpressionSection(topic="ads", campaign="c", id="id", arm="ad", **paths)


@pytest.mark.parametrize(
    ("paths", "said"),
    [
        ({"ts": "time"}, "no recent record of ads has 'time'; correct the bridge file, or write 'time[?]'"),
        ({"propensity": "ctx.pp"}, "did you mean 'ctx.p'"),
        ({"holdout": "ctx.contrl"}, "did you mean 'ctx.control'"),
        ({"eligible": "cxt.menu"}, "did you mean 'ctx.menu'"),
        ({"when": {"ad": "A", "ctx.bott": False}}, "did you mean 'ctx.bot'"),
    ],
)
def test_a_path_that_no_record_has_stops_it_before_anything_is_sent(log, paths, said):
    send(log, range(4), **FULL)
    with pytest.raises(ArmwiseError, match=said):
        drain(log, impressions(**paths))
    assert relayed(log) == []
    drain(log, impressions(ts="at", propensity="ctx.p", holdout="ctx.control", eligible="ctx.menu"))
    assert relayed(log) == [0, 1, 2, 3]


def test_a_path_that_only_some_records_have_is_looked_for_again_after_a_restart(log):
    section = impressions(holdout="ctx.control")
    send(log, [0], ad="A")
    send(log, [1], **FULL)
    drain(log, section)
    send(log, [2], ad="A")
    drain(log, section)
    assert relayed(log) == [0, 1, 2]


def test_a_path_that_is_marked_rare_need_not_be_found(log):
    section = impressions(holdout="ctx.control?")
    send(log, [0], ad="A")
    drain(log, section)
    send(log, [1], ad="A", ctx={"control": True})
    drain(log, section)
    assert [event.get("holdout") for event in lines_in(log, ["impression"])] == [None, True]


def test_records_that_are_rejected_or_of_another_kind_cast_no_doubt_on_a_path(log):
    send(log, [0], kind="view", bot=False)  # it has no arm
    send(log, [1], kind="hover")
    section = impressions(ts="at", when={"kind": "view", "bot": False})
    assert drain(log, section).counts == {"mapped": 0, "skipped": 1, "rejected": 1}


@pytest.mark.parametrize(("topic", "problem"), [("adds", "no topic adds"), ("armwise.events", "armwise's own")])
def test_a_wrong_topic_is_refused(log, topic, problem):
    with pytest.raises(ArmwiseError, match=problem):
        Relay(log, [SECTION.model_copy(update={"topic": topic})])


def test_a_schema_that_the_registry_learns_late_is_waited_for(log, registry):
    value = registry.avro(record_type("Click", c="string", id="long"))({"c": "suv", "id": 7})
    schema = registry.schemas.pop()
    log.publisher().send("ads", value, partition=0)
    relay = Relay(log, [SECTION.model_copy(update={"format": "avro", "schema_registry": registry.url})])
    with ThreadPoolExecutor() as pool:
        running = pool.submit(relay.run, threading.Event(), drain=True)
        wait_until(lambda: relay.waiting or running.done(), "the first try")
        registry.schemas.append(schema)
        running.result(10)
    assert (relayed(log), relay.counts["rejected"]) == ([7], 0)


def test_a_schema_that_never_comes_does_not_hold_the_bridge_up(log, registry, monkeypatch):
    log.publisher().send("ads", b"\0junk and more", partition=0)
    monkeypatch.setattr("armwise_producer.bridge.relay.now_ms", lambda: now_ms() + 30_000)
    drain(log, SECTION.model_copy(update={"format": "avro", "schema_registry": registry.url}))
    (rejected,) = rejected_events(log)
    assert "has no schema" in rejected.detail
