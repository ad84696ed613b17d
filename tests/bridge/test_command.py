"""`armwise bridge` on the real servers."""

import json
import signal
import subprocess
from contextlib import closing

import httpx
import pytest
from kafka import TopicPartition
from kafka.admin import KafkaAdminClient, NewTopic

from armwise.adapters.kafka import KafkaLog
from armwise.config.settings import Settings
from armwise.schema.events import now_ms
from armwise_consumer.tools.resend import rejected_events
from armwise_producer.bridge.config import read_config
from armwise_producer.bridge.relay import Relay
from tests.adapters.failing import PASSWORD
from tests.bridge.registry import record_type
from tests.servers import Broker, free_port, wait_until

CONFIG = """
impressions:
  topic: {0}.served
  campaign: line_item.name
  id: request.id
  arm: creative.id
  ts: at
  ts_unit: s
clicks:
  topic: {0}.clicked
  campaign: item
  id: request_id
"""


class Platform:
    """Somebody else's two topics. Request `n` shows ad `n % 3` of campaign `n % 2`, and every tenth is clicked."""

    def __init__(self, settings, log, folder):
        self.served, self.clicked = (f"{settings.namespace}.{name}" for name in ("served", "clicked"))
        self.config = folder / "bridge.yml"
        self.config.write_text(CONFIG.format(settings.namespace))
        self._log = log
        with closing(KafkaAdminClient(bootstrap_servers=settings.kafka)) as admin:
            topics = [NewTopic(topic, 2, 1) for topic in (self.served, self.clicked)]
            admin.create_topics(topics, wait_for_metadata=True)

    def serve(self, requests):
        at, records = now_ms() / 1000, []
        for n in requests:
            served = {"request": {"id": n}, "line_item": {"name": f"c{n % 2}"}, "creative": {"id": n % 3}, "at": at}
            records.append((self.served, served))
            if n % 10 == 0:
                records.append((self.clicked, {"request_id": str(n), "item": f"c{n % 2}"}))
        self.send(records)

    def send(self, records):
        with closing(self._log.publisher()) as publisher:
            values = [(topic, json.dumps(each).encode() if type(each) is dict else each) for topic, each in records]
            for sent in [publisher.send(topic, value) for topic, value in values]:
                sent.result()


@pytest.fixture
def platform(settings, log, tmp_path):
    log.ensure_topics()
    return Platform(settings, log, tmp_path)


def records_in(log):
    return sum(span.end for span in log.spans(log.topics.events).values())


def lines_in(log):
    topic = log.topics.events
    batches = (records for partition, span in log.spans(topic).items() for records in log.scan(topic, partition, *span))
    return [json.loads(line) for records in batches for value in records.values for line in value.splitlines()]


def ids_in(log):
    return {line["id"] for line in lines_in(log) if "id" in line}


def counted_status(armwise):
    armwise("consume", "--drain", check=True)
    return json.loads(armwise("status", "--json", check=True).stdout)


def test_two_topics_are_counted_exactly_through_a_kill(armwise, log, platform):
    platform.serve(range(30_000))
    bridge = armwise.start("bridge", platform.config)
    while not records_in(log):
        assert bridge.poll() is None
    bridge.kill()
    assert len(ids_in(log)) < 30_000, "the kill came too late to test anything"
    platform.serve(range(30_000, 36_000))
    armwise("bridge", platform.config, "--drain", check=True)

    status = counted_status(armwise)
    counted = {
        (name, arm): (counts["impressions"], counts["clicks"])
        for name, campaign in status["campaigns"].items()
        for arm, counts in campaign["arms"].items()
    }
    assert counted == {(f"c{c}", str(arm)): (6000, 0 if c else 1200) for c in range(2) for arm in range(3)}
    assert status["events"]["received"] == 39_600 + status["events"]["duplicate"]


def test_avro_is_bridged_exactly_through_a_kill_a_schema_change_and_a_registry_outage(armwise, log, platform, registry):
    platform.config.write_text(
        f"format: avro\nschema_registry: {registry.url}\n"
        f"impressions: {{topic: {platform.served}, each: ads, campaign: item, id: [id, ads.#], arm: ads}}"
    )
    fields = {"id": "long", "item": "string", "ads": {"type": "array", "items": "string"}}
    old, new = registry.avro(record_type("Page", **fields)), registry.avro(record_type("Page", os="string", **fields))
    pages = [(old if n < 6000 else new)({"id": n, "item": "suv", "ads": ["A", "B"], "os": "ios"}) for n in range(9000)]
    platform.send([(platform.served, page) for page in pages[:6000]])
    port = free_port()
    first = armwise.start("bridge", platform.config, "--metrics-port", port, stderr=subprocess.PIPE)
    wait_until(lambda: records_in(log), "the first events")
    registry.stop()
    platform.send([(platform.served, page) for page in pages[6000:]])
    assert "waiting (cannot reach the schema registry" in first.stderr.readline()
    waiting = f'armwise_bridge_waiting{{topic="{platform.served}"}} 1.0'
    wait_until(lambda: waiting in httpx.get(f"http://127.0.0.1:{port}/metrics").text, "the metric", timeout=10)
    first.kill()
    second = armwise.start("bridge", platform.config, "--drain", stderr=subprocess.PIPE)
    assert "waiting (cannot reach the schema registry" in second.stderr.readline()
    registry.start()
    assert second.wait(60) == 0
    assert ids_in(log) == {f"{n}:{slot}" for n in range(9000) for slot in (1, 2)}
    status = counted_status(armwise)
    assert {arm: counts["impressions"] for arm, counts in status["campaigns"]["suv"]["arms"].items()} == {
        "A": 9000,
        "B": 9000,
    }
    assert status["bridged"]["rejected"] == status["events"]["invalid"] == 0


def test_only_the_features_that_a_campaign_declares_reach_either_topic(armwise, log, platform):
    armwise("campaign", "create", "suv", "--features", "os", check=True)  # no consumer has applied it
    paths = "campaign: c, id: id, arm: ad, context: {os: os, city: city}"
    platform.config.write_text(f"impressions: {{topic: {platform.served}, {paths}}}")
    records = [{"c": "suv", "ad": "A"}, {"c": "van", "ad": "A"}, {"c": "suv"}]
    platform.send([(platform.served, record | {"id": 1, "os": "ios", "city": "Ulm"}) for record in records])
    assert armwise("bridge", platform.config, "--drain", check=True).stderr.count("'city' is left out") == 1
    contexts = {line["campaign"]: line.get("context") for line in lines_in(log) if "arm" in line}
    assert contexts == {"suv": {"os": "ios"}, "van": {"os": "ios", "city": "Ulm"}}  # Redis has no "van"
    assert [json.loads(rejected.event) for rejected in rejected_events(log)] == [{"c": "suv", "id": 1}]


def test_a_bridge_that_maps_no_context_needs_no_redis(armwise, log, platform):
    platform.serve(range(3))
    away = {"ARMWISE_REDIS_URL": f"redis://127.0.0.1:{free_port()}"}
    armwise("bridge", platform.config, "--drain", env=away, check=True)
    assert ids_in(log) == {"0", "1", "2"}


def test_bridges_with_one_file_share_the_partitions(armwise, log, platform):
    bridges = [armwise.start("bridge", platform.config, stdout=subprocess.PIPE) for _ in range(2)]
    group = Relay(log, read_config(platform.config).topics()[platform.served]).group
    with closing(KafkaAdminClient(bootstrap_servers=armwise.env["ARMWISE_KAFKA"])) as admin:

        def shares():
            members = admin.describe_groups([group])[group]["members"]
            return [
                member["member_assignment"] and member["member_assignment"]["assigned_partitions"] for member in members
            ]

        wait_until(lambda: sum(map(bool, shares())) == 2, "each bridge to own a partition")
    platform.serve(range(1, 1000, 2))
    wait_until(lambda: len(ids_in(log)) == 500, "the events")
    for bridge in bridges:
        bridge.terminate()
    mapped = [int(bridge.communicate()[0].split()[1]) for bridge in bridges]
    assert (sum(mapped), min(mapped) > 0) == (500, True)


def test_a_run_that_maps_nothing_fails_and_is_counted(armwise, platform):
    platform.send([(platform.served, {"ip": "192.0.2.1"})] * 3)
    for flag in "--preview", "--drain":
        failed = armwise("bridge", platform.config, flag)
        assert (failed.returncode, "was mapped" in failed.stderr) == (1, True)
    assert "192.0.2.1" not in armwise("rejected", "list", "--json", check=True).stdout
    assert counted_status(armwise)["bridged"] == {"mapped": 0, "skipped": 0, "rejected": 3}


def test_a_preview_shows_the_mapping_and_sends_nothing(armwise, log, platform):
    platform.serve([0])
    platform.send([(platform.clicked, {"item": "\x1b[2J"})])
    shown = armwise("bridge", platform.config, "--preview", check=True).stdout
    assert '{"type":"impression","campaign":"c0","id":"0","arm":"0","ts":' in shown
    assert "rejected  'request_id' is missing" in shown
    assert records_in(log) == 0

    assert "1 mapped, 0 skipped, 1 rejected" in armwise("bridge", platform.config, "--drain", check=True).stdout
    assert "'request_id' is missing" in armwise("rejected", "list", check=True).stdout


def test_a_misspelt_time_stops_it_and_loses_nothing(armwise, log, platform):
    platform.serve(range(1, 10))
    right = platform.config.read_text()
    platform.config.write_text(right.replace("ts: at", "ts: att"))
    for flags in ["--preview"], []:
        stopped = armwise("bridge", platform.config, *flags)
        assert (stopped.returncode, len(stopped.stderr.splitlines())) == (1, 1)
        assert f"no recent record of {platform.served} has 'att'; did you mean 'at'?" in stopped.stderr
    assert records_in(log) == 0
    platform.config.write_text(right)
    armwise("bridge", platform.config, "--drain", check=True)
    assert len(ids_in(log)) == 9


def test_records_that_kafka_dropped_unread_stop_it_until_the_loss_is_accepted(armwise, settings, log, platform):
    armwise("bridge", platform.config, "--drain", check=True)
    platform.serve(range(1, 5))
    ends = {
        TopicPartition(platform.served, partition): end for partition, (_, end) in log.spans(platform.served).items()
    }
    with closing(KafkaAdminClient(bootstrap_servers=settings.kafka)) as admin:
        admin.delete_records(ends)
    platform.serve([5])
    stopped = armwise("bridge", platform.config)
    assert (stopped.returncode, "--accept-loss" in stopped.stderr, "Traceback" in stopped.stderr) == (1, True, False)
    armwise("bridge", platform.config, "--drain", "--accept-loss", check=True)
    assert ids_in(log) == {"5"}


def test_it_reads_another_cluster_waits_out_its_broker_and_leaves_cleanly_on_sigterm(armwise, log, tmp_path):
    quick = {"broker.session.timeout.ms": 2000, "broker.heartbeat.interval.ms": 500}
    login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_reader="{PASSWORD}";'
    config = quick | {"sasl.enabled.mechanisms": "PLAIN", "listener.name.sasl_plaintext.plain.sasl.jaas.config": login}
    with (
        Broker(config, listeners=["SASL_PLAINTEXT"]) as broker,
        closing(KafkaLog(elsewhere := Settings(kafka=broker.address))) as source,
    ):
        armwise.env |= {
            "ARMWISE_SOURCE_KAFKA": broker.addresses["SASL_PLAINTEXT"],
            "ARMWISE_SOURCE_KAFKA_TLS": "false",
            "ARMWISE_SOURCE_KAFKA_SASL_MECHANISM": "PLAIN",
            "ARMWISE_SOURCE_KAFKA_USERNAME": "reader",
            "ARMWISE_SOURCE_KAFKA_PASSWORD": PASSWORD,
        }
        log.ensure_topics()
        platform = Platform(elsewhere, source, tmp_path)
        refused = armwise("bridge", platform.config, env={"ARMWISE_SOURCE_KAFKA_PASSWORD": "wrong"})
        assert "ARMWISE_SOURCE_KAFKA_PASSWORD" in refused.stderr
        platform.serve(range(100))
        bridge = armwise.start("bridge", platform.config, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        wait_until(lambda: len(ids_in(log)) == 100, "the first events")
        broker.kill()
        assert "waiting (cannot reach Kafka" in bridge.stderr.readline()
        broker.start()
        platform.serve(range(100, 200))
        wait_until(lambda: len(ids_in(log)) == 200, "the events after the outage")
        bridge.send_signal(signal.SIGTERM)
        assert bridge.wait(15) == 0
        again = armwise("bridge", platform.config, "--drain", check=True)
        assert f"{platform.served}: 0 mapped" in again.stdout
