"""`armwise audit`, `rejected` and `export` on the real servers."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from random import Random

import pytest
from kafka import TopicPartition
from kafka.admin import KafkaAdminClient
from msgspec.structs import astuple

from armwise.schema.events import encode, now_ms
from armwise.schema.rejected import Origin, Rejected
from armwise.storage.log import home_of
from armwise.storage.view import View, total_events
from tests.audit.logs import RESET, World, click, conversion, impression, retraction
from tests.audit.traffic import Traffic
from tests.servers import wait_until


@pytest.fixture
def send(log):
    log.ensure_topics()
    with closing(log.publisher()) as publisher:
        yield lambda *lines, topic=log.topics.events, partition=0: publisher.send(
            topic, b"\n".join(lines), partition=partition
        ).result()


def test_random_traffic_audits_clean_while_consumers_run_and_are_replaced(armwise, store, send):
    world = World(homes=4)
    world.send = lambda *lines, partition: send(*lines, partition=partition)
    traffic, stop = Traffic(world, Random(5)), threading.Event()

    def keep_sending():
        while not stop.wait(0.005):
            world.now = now_ms()
            traffic.send()

    traffic.send()
    failed = armwise("audit")
    assert (failed.returncode, "Redis has counted none" in failed.stdout) == (1, True)
    armwise("consume", "--drain", check=True)
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(keep_sending)
        try:
            consumer = armwise.start("consume")
            wait_until(lambda: total_events(View(store).heads()).received > 1000, "some traffic to be counted")
            assert json.loads(armwise("audit", "--json").stdout)["problems"] == []
            consumer.terminate()
        finally:
            stop.set()
        sending.result()
    armwise("consume", "--drain", check=True)
    report = json.loads(armwise("audit", "--json", check=True).stdout)
    assert (report["events"], report["unapplied"]) == (total_events(View(store).heads()).received, 0)

    store.commit(home_of("suv", 4), None, "tampered", [("HSET", "arms:suv", ["clicks:Z", 1])])
    failed = armwise("audit")
    assert (failed.returncode, "clicks:Z: Redis has 1, and the log gives 0" in failed.stdout) == (1, True)


def test_rejected_events_are_listed_mended_and_counted(armwise, log, store, send, tmp_path):
    seconds = now_ms() // 1000
    events = [kind("0", ts=seconds) for kind in (impression, click, conversion, partial(retraction, of="click"))]
    send(*events, impression("1", ts=seconds), b"\x1b[2J")
    armwise("consume", "--drain", check=True)
    copy = Rejected.of(b"\x1b[2J", "invalid", "not JSON", "", Origin(log.topics.events, 0, 0, 5))
    send(encode(copy), topic=log.topics.rejected)

    reasons = json.loads(armwise("rejected", "list", "--json", check=True).stdout)["reasons"]
    assert [(r["reason"], r["events"], len(r["examples"])) for r in reasons] == [
        ("ts is before the year 2000", 5, 3),
        ("not JSON", 1, 1),
    ]
    assert "\\x1b[2J" in armwise("rejected", "list", check=True).stdout
    assert "the reasons found are" in armwise("rejected", "list", "--events", "json").stderr

    events = armwise("rejected", "list", "--events", reasons[0]["reason"], check=True).stdout
    half_mended = events.replace(str(seconds), f"{seconds}000", 4)
    assert "line 5: `ts` is before the year 2000" in armwise("rejected", "resend", "-", input=half_mended).stderr
    (tmp_path / "control.jsonl").write_bytes(click("0") + b"\n" + RESET)
    assert "line 2: only impressions, clicks" in armwise("rejected", "resend", "control.jsonl").stderr
    assert sum(span.end for span in log.spans(log.topics.events).values()) == 1

    armwise("rejected", "resend", "-", input=events.replace(str(seconds), f"{seconds}000"), check=True)
    armwise("consume", "--drain", check=True)
    counters = total_events(View(store).heads())
    assert astuple(counters)[:5] == (11, 2, 1, 1, 1)


def test_export_and_audit_go_on_working_once_the_log_is_trimmed(armwise, settings, log, send, tmp_path):
    then, home = now_ms() - 7_200_000, home_of("suv", 4)
    send(impression("gone", ts=then), partition=home)
    armwise("consume", "--drain", check=True)
    with closing(KafkaAdminClient(bootstrap_servers=settings.kafka)) as admin:
        admin.delete_records({TopicPartition(log.topics.events, home): 1})
    send(*(impression(str(n), ts=then, propensity=0.5) for n in range(100)), impression("open"))
    send(*(click(str(n), ts=then + 1500) for n in range(10)), click("gone", ts=then), partition=1)
    armwise("consume", "--drain", check=True)
    said = armwise("export", "suv", "out.csv", check=True).stdout
    assert "out.csv: 100\nLeft out because their window is still open: 1\nKafka has dropped the start" in said
    rows = (tmp_path / "out.csv").read_text().splitlines()[1:]
    assert (len(rows), sum(",1,1.5," in row for row in rows)) == (100, 10)
    report = json.loads(armwise("audit", "--json", check=True).stdout)
    assert (report["events"], len(report["notes"])) == (112, 1)


def test_export_holds_back_decisions_until_their_batch_of_clicks_comes(armwise, send, tmp_path):
    hour, home = 3_600_000, home_of("suv", 4)
    times = range(start := now_ms() - 6 * hour, start + 4 * hour, 60_000)
    send(*(impression(str(ts), ts=ts) for ts in times), partition=home)

    def export():
        said = armwise("export", "suv", "out.csv", check=True).stdout
        return said, [row.endswith(",1,0.0,,") for row in (tmp_path / "out.csv").read_text().splitlines()[1:]]

    said, clicks = export()
    assert ("may still be on the way: 240. The campaign has had no click" in said, clicks) == (True, [])
    send(*(click(str(ts), ts=ts) for ts in times[:121]), partition=home)
    said, clicks = export()
    assert ("may still be on the way: 180. The latest click is from" in said, clicks) == (True, [True] * 60)
    send(*(click(str(ts), ts=ts) for ts in times[121:]), partition=home)
    said, clicks = export()
    assert ("on the way" in said, clicks) == (False, [True] * 240)
