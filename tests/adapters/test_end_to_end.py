"""The whole consumer, under load, on a secured Kafka and a Redis Cluster whose slots move."""

import json
import secrets
import time

import pytest

from armwise.adapters.kafka import KafkaLog
from armwise.adapters.redis import RedisStore
from armwise.config.settings import Settings
from armwise.storage import layout
from armwise.storage.control import publish
from armwise.storage.view import View, total_events
from tests.adapters.cluster import USERS, Cluster
from tests.adapters.failing import PASSWORD, retry
from tests.adapters.reading import changed
from tests.commands import Armwise
from tests.faults.run import wrong_counts
from tests.faults.traffic import SETTINGS, Traffic
from tests.servers import wait_until


@pytest.fixture(scope="module")
def cluster(certificates):
    with Cluster(USERS, certificates) as cluster:
        yield cluster


def test_totals_are_exact_over_tls_with_scram_while_slots_move(
    secured_broker, cluster, certificates, reader, opened, tmp_path
):
    settings = Settings(
        kafka=secured_broker.addresses["SASL_SSL"],
        kafka_client=reader,
        kafka_ca_file=certificates.ca,
        kafka_username="owner",
        kafka_password=PASSWORD,
        redis_url=f"rediss+cluster://writer:{PASSWORD}@{cluster.hosts}?ssl_ca_certs={certificates.ca}",
        namespace=f"armwise-{secrets.token_hex(4)}",
        partitions=4,
    )
    store = opened(RedisStore(settings))
    publish(opened(KafkaLog(settings)), store, SETTINGS)

    def await_counted(events):
        wait_until(lambda: total_events(retry(View(store).heads)).received >= events, f"{events} events")

    def waits():
        return (tmp_path / "output").read_text().count("moving a slot")

    secret = {"ARMWISE_KAFKA_PASSWORD": PASSWORD}
    with Armwise(settings) as armwise, (tmp_path / "output").open("w") as output:
        consumer = armwise.start("consume", env=secret, stderr=output)
        with Traffic(changed(settings, kafka=secured_broker.address), seed=1) as traffic:
            for partition in (0, 1):
                await_counted(traffic.sent + 1)
                traffic.top_up(traffic.sent + 20_000)
                before, moving = waits(), cluster.move(cluster.slot_of(f"{{{partition}}}"))
                next(key for key in moving if key.endswith((layout.TOKEN, layout.HEAD)))  # every commit needs both
                wait_until(lambda before=before: waits() > before, "the consumer to find the slot half moved")
                for _ in moving:
                    time.sleep(0.05)
        await_counted(traffic.sent)
        status = armwise("status", "--json", env=secret, check=True)
        assert consumer.poll() is None

    assert list(wrong_counts(json.loads(status.stdout), store, traffic)) == []
    assert PASSWORD not in (tmp_path / "output").read_text() + status.stdout + status.stderr
