"""`KafkaLog` on a broker of its own, which is frozen, restarted and damaged."""

import secrets
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource

from armwise.adapters.kafka import KafkaLog
from armwise.config.settings import Settings
from armwise.errors import ArmwiseError, Unavailable
from tests.adapters.failing import refusal, retry
from tests.adapters.reading import READERS, Member, append, changed, scanned
from tests.servers import Broker, Brokers, wait_until

SHORT_SESSION_MS = 1500
# A member in a process of its own, which prints each partition that it is given anew.
MEMBER = f"""
import sys
from armwise.adapters.kafka import KafkaLog, reader
from armwise.config.settings import Settings
reader.SESSION_MS = {SHORT_SESSION_MS}
log = KafkaLog(Settings(kafka=sys.argv[1], namespace=sys.argv[2], kafka_client=sys.argv[3]))
member = log.subscribe(log.topics.events, log.topics.group)
while True:
    member.poll(0.1)
    for partition in member.unpositioned():
        member.seek(partition, 0)
        print(partition, flush=True)
"""


@pytest.fixture(scope="module")
def broker():
    with Broker({"group.min.session.timeout.ms": SHORT_SESSION_MS}) as broker:
        yield broker


@pytest.fixture
def connect(broker, opened):
    def connect(reader="auto", partitions=1):
        namespace = secrets.token_hex(6)
        log = opened(
            KafkaLog(Settings(kafka=broker.address, namespace=namespace, kafka_client=reader, partitions=partitions))
        )
        log.ensure_topics()
        return log

    return connect


def test_a_damaged_batch_is_an_error_every_time_and_is_never_skipped(broker, connect, reader, opened):
    log = connect(reader)
    for value in (b"good", b"spoilt", b"after"):
        append(log, [value])
    (segment,) = (broker.folder / "data" / f"{log.topics.events}-0").glob("*.log")
    with segment.open("r+b") as file:
        file.seek(segment.read_bytes().index(b"spoilt"))
        file.write(b"S")
    member = opened(Member(log))
    for _ in range(2):
        with pytest.raises(ArmwiseError, match="cannot read a batch"):
            member.read(2)
    assert member.values in ([], [b"good"])


def test_a_record_over_the_topics_own_limit_fails_for_good(broker, connect):
    log = connect()
    with KafkaAdminClient(bootstrap_servers=broker.address) as admin:
        admin.create_topics({"small": {"configs": {"max.message.bytes": "1000"}}}, wait_for_metadata=True)
    assert "too large" in refusal(append, log, [secrets.token_bytes(2000)], 0, "small")


def test_a_frozen_member_loses_its_partitions_and_gets_some_anew_when_it_thaws(broker, connect, reader, opened):
    log = connect(reader, partitions=2)
    command = [sys.executable, "-c", MEMBER, broker.address, log.topics.group, reader]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as other:
        try:
            assert {int(other.stdout.readline()) for _ in range(2)} == {0, 1}
            member = opened(Member(log))
            member.until(lambda: len(member.partitions) == 1)
            other.send_signal(signal.SIGSTOP)
            member.until(lambda: len(member.partitions) == 2)
            other.send_signal(signal.SIGCONT)
            with ThreadPoolExecutor(1) as pool:
                given = pool.submit(other.stdout.readline)
                member.until(given.done)
            assert member.partitions == {1 - int(given.result())}
            other.kill()
            member.until(lambda: len(member.partitions) == 2)
        finally:
            other.kill()


def test_everything_ends_while_the_broker_is_frozen_and_resumes_after_a_restart(broker, connect, opened):
    logs = [connect(reader) for reader in READERS]
    members, leavers = ([opened(Member(log)) for log in some] for some in (logs, map(connect, READERS)))
    log, publisher, closed = logs[0], opened(logs[0].publisher()), logs[1].publisher()
    events = log.topics.events
    publisher.send(events, b"before").result()
    closed.send(logs[1].topics.events, b"before").result()
    members[0].until(
        lambda: all(each.values for each in members) and all(each.partitions for each in leavers),
        *members[1:],
        *leavers,
    )

    broker.freeze()
    try:
        stuck, dropped = publisher.send(events, b"stuck"), closed.send(logs[1].topics.events, b"stuck")
        closed.close()
        assert isinstance(dropped.exception(0), Unavailable)
        with ThreadPoolExecutor(3) as pool:
            asking = pool.submit(refusal, log.spans, events, kind=Unavailable)
            for leaver in leavers:
                leaver.subscription.mark({0: 0})
            closings = [pool.submit(leaver.close) for leaver in leavers]
            assert [member.subscription.poll(0.3) for member in members] == [[], []]
            assert isinstance(stuck.exception(30), Unavailable)
            assert broker.address in asking.result(30)
            assert [closing.result(30) for closing in closings] == [None, None]
    finally:
        broker.kill()
        broker.start()

    retry(lambda: publisher.send(events, b"after").result())
    retry(append, logs[1], [b"after"])
    members[0].until(lambda: all(b"after" in member.values for member in members), members[1], timeout=60)
    assert scanned(log) == [b"before", b"after"]


def test_three_brokers_hold_three_replicas_and_outlive_a_leader(opened):
    with Brokers(3) as brokers, KafkaAdminClient(bootstrap_servers=brokers.address) as admin:
        settings = Settings(kafka=brokers.address, partitions=1)
        log = opened(KafkaLog(settings))
        log.ensure_topics()
        events = log.topics.events
        (partition,) = wait_until(lambda: admin.describe_topics([events])[0]["partitions"], "the topic to be known")
        config = admin.describe_configs([ConfigResource("topic", events)])["topic"][events]
        assert (len(partition["replica_nodes"]), config["min.insync.replicas"]["value"]) == (3, "2")

        readers = [opened(KafkaLog(changed(settings, kafka_client=reader))) for reader in READERS]
        members = [opened(Member(each, group=reader)) for each, reader in zip(readers, READERS, strict=True)]
        publisher = opened(log.publisher())
        publisher.send(events, b"before").result()
        members[0].until(lambda: all(member.values for member in members), members[1], timeout=60)
        brokers[partition["leader_id"] - 1].stop()
        retry(lambda: publisher.send(events, b"after").result())
        members[0].until(lambda: all(b"after" in member.values for member in members), members[1], timeout=60)
        assert retry(log.spans, events)[0].end >= 2
