"""TLS, SASL and ACLs on a broker that demands them, from one set of settings for every client."""

import logging
import secrets
from contextlib import closing

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ACLResourcePatternType, ResourcePattern, ResourceType

from armwise.adapters.kafka import KafkaLog
from armwise.config.settings import Settings
from armwise.errors import ArmwiseError
from tests.adapters.failing import PASSWORD, refusal, retry
from tests.adapters.reading import Member, append, changed, scanned
from tests.servers import wait_until
from tests.servers.kafka import run_java


@pytest.fixture
def settings(secured_broker, certificates):
    return Settings(
        kafka=secured_broker.addresses["SASL_SSL"],
        namespace=secrets.token_hex(6),
        partitions=1,
        kafka_ca_file=certificates.ca,
        kafka_username="owner",
        kafka_password=PASSWORD,
    )


@pytest.fixture
def mutual(secured_broker, certificates):
    return {
        "kafka": secured_broker.addresses["SSL"],
        "kafka_username": None,
        "kafka_password": None,
        "kafka_cert_file": certificates.cert,
        "kafka_key_file": certificates.locked_key,
        "kafka_key_password": certificates.KEY_PASSWORD,
    }


@pytest.fixture
def admin(secured_broker):
    with KafkaAdminClient(bootstrap_servers=secured_broker.address) as admin:
        yield admin


@pytest.fixture
def grant(admin, settings):
    def grant(kind, *operations):
        pattern = ResourcePattern(kind, settings.namespace, ACLResourcePatternType.PREFIXED)
        admin.create_acls([ACL("User:guest", "*", each, ACLPermissionType.ALLOW, pattern) for each in operations])

    return grant


def works(call):
    """Wait for a grant to reach the broker."""
    return retry(call, despite=ArmwiseError)


@pytest.mark.parametrize("way", ["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN", "without TLS", "mutual TLS"])
def test_each_way_in_serves_every_client(settings, secured_broker, mutual, reader, opened, caplog, way):
    caplog.set_level(logging.INFO, "kafka")
    plain = {"kafka": secured_broker.addresses["SASL_PLAINTEXT"], "kafka_tls": False, "kafka_ca_file": None}
    changes = {"mutual TLS": mutual, "without TLS": plain}.get(way, {"kafka_sasl_mechanism": way})
    settings = changed(settings, kafka_client=reader, **changes)
    log = opened(KafkaLog(settings))
    log.ensure_topics()
    value = secrets.token_bytes(300_000)
    append(log, [value])
    assert opened(Member(log)).read(1) == [value]
    assert PASSWORD not in caplog.text + repr(settings) + str(settings) + settings.model_dump_json()


def test_wrong_credentials_say_so_and_are_not_waited_for(settings, secured_broker, certificates, mutual, opened):
    plain = {"kafka": secured_broker.addresses["SASL_PLAINTEXT"], "kafka_tls": False, "kafka_ca_file": None}
    for changes, message in [
        ({"kafka_password": PASSWORD + "x"}, "user name or password"),
        ({"kafka_username": "nobody", "kafka_sasl_mechanism": "PLAIN"}, "user name or password"),
        (plain | {"kafka_sasl_mechanism": "PLAIN"}, "does not offer PLAIN"),
        ({"kafka_ca_file": None}, "certificate was not accepted"),
        ({"kafka_ca_file": certificates.stranger}, "certificate was not accepted (unable to get local issuer"),
        ({"kafka": settings.kafka.replace("127.0.0.1", "localhost")}, "was not accepted (Hostname mismatch"),
        (mutual | {"kafka_cert_file": None, "kafka_key_file": None}, "certificate was not accepted"),
        (mutual | {"kafka_key_password": None}, "cannot load"),
        ({"kafka_ca_file": certificates.key}, "cannot load"),
    ]:
        log = opened(KafkaLog(changed(settings, **changes)))
        assert message in refusal(log.ensure_topics), changes
        assert message in refusal(append, log, [b"x"]), changes


def test_an_account_that_may_not_create_or_alter_works_with_topics_that_exist(
    settings, reader, admin, grant, opened, caplog
):
    log = opened(KafkaLog(changed(settings, kafka_username="guest", kafka_client=reader)))
    assert "denied access" in refusal(log.ensure_topics)

    grant(ResourceType.TOPIC, ACLOperation.DESCRIBE)
    wait_until(lambda: "would not create" in refusal(log.ensure_topics), timeout=20)
    admin.create_topics(list(log.topics[:3]), wait_for_metadata=True)
    assert log.ensure_topics() == 1
    assert f"could not check that {log.topics.events} has cleanup.policy=delete" in caplog.text
    assert "denied access" in refusal(append, log, [b"x"])

    grant(ResourceType.TOPIC, ACLOperation.DESCRIBE_CONFIGS, ACLOperation.WRITE)
    works(lambda: append(log, [b"x"]))
    assert log.ensure_topics() == 1
    assert "may not set message.timestamp.type" in caplog.text
    with closing(Member(log)) as member:
        assert f"denied access to group {log.topics.group}" in refusal(member.read, 1)

    grant(ResourceType.GROUP, ACLOperation.READ)
    works(lambda: log.marks(log.topics.events, log.topics.group))
    assert f"denied access to {log.topics.events}" in refusal(scanned, log)

    grant(ResourceType.TOPIC, ACLOperation.READ)
    assert works(lambda: scanned(log)) == opened(Member(log)).read(1) == [b"x"]


def test_reading_outside_a_group_takes_no_permission_on_groups(settings, reader, grant, opened):
    owner = opened(KafkaLog(settings))
    owner.ensure_topics()
    append(owner, [b"x"])
    grant(ResourceType.TOPIC, ACLOperation.READ)
    guest = opened(KafkaLog(changed(settings, kafka_username="guest", kafka_client=reader)))
    works(lambda: guest.spans(guest.topics.events))
    assert scanned(guest) == [b"x"]


def test_quotas_are_waited_for(settings, secured_broker, opened, monkeypatch):
    """Over Kafka's window of ten seconds, a megabyte at this rate earns a delay of about two more."""
    quotas = "producer_byte_rate=80000,consumer_byte_rate=80000"
    limit = ["--alter", "--add-config", quotas, "--entity-type", "users", "--entity-name", "limited"]
    run_java("org.apache.kafka.tools.ConfigCommand", "--bootstrap-server", secured_broker.address, *limit)
    for module in "publisher", "log":
        monkeypatch.setattr(f"armwise.adapters.kafka.{module}.PATIENCE", 1)
    log = opened(KafkaLog(changed(settings, kafka_username="limited", kafka_sasl_mechanism="PLAIN")))
    log.ensure_topics()
    values = [secrets.token_bytes(size) for size in (330_000, 330_000, 330_000, 1000)]
    publisher = opened(log.publisher())
    for value in values:
        publisher.send(log.topics.events, value).result()
    assert publisher._producer._client._sender._client._manager.throttled_until, "no quota was met"
    assert scanned(log) == values
