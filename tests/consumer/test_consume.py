"""`armwise consume`, on the real servers."""

import json
import os
import signal
import subprocess
import threading
from contextlib import closing

import pytest
import redis
from confluent_kafka import Producer

from armwise.adapters.redis import RedisStore
from armwise.storage.view import View, has_owner
from armwise_app.status import status
from armwise_consumer.runtime.consumer import Consumer
from tests.consumer.pipeline import Pipeline, click, impression
from tests.servers import Redis, free_port, wait_until


def totals(armwise):
    report = json.loads(armwise("status", "--json", check=True).stdout)
    arms = {
        f"{name}/{arm}": [counts["impressions"], counts["clicks"]]
        for name, campaign in report["campaigns"].items()
        for arm, counts in campaign["arms"].items()
    }
    return {counter: count for counter, count in report["events"].items() if count} | {"arms": arms}


@pytest.mark.parametrize(
    ("per_record", "partitioner", "client", "workers"),
    [
        (1, "murmur2_random", "kafka-python", 1),
        (100, "murmur2_random", "confluent", 2),
        (1, "consistent_random", "confluent", 1),
        (100, "consistent_random", "kafka-python", 2),
    ],
)
def test_the_workload_is_counted_exactly(armwise, workload, per_record, partitioner, client, workers):
    truth = workload("--impressions=40000", f"--per-record={per_record}", f"--partitioner={partitioner}")
    armwise("consume", "--drain", "--workers", workers, "--kafka-client", client, check=True)
    assert totals(armwise) == truth


@pytest.mark.parametrize("per_record", [1, 100])
def test_stopping_half_way_gives_the_state_of_an_unbroken_run(
    armwise, workload, log, store, settings, admin, per_record
):
    truth = workload("--impressions=150000", f"--per-record={per_record}")
    with closing(Pipeline(log, store)) as pipeline:
        with closing(Consumer(log, store)) as consumer:
            while not pipeline.counters():
                if not consumer.step(0.1):
                    consumer.leave()
        assert 0 < pipeline.counters()["received"] < truth["received"]
        armwise("consume", "--drain", check=True)
        assert totals(armwise) == truth
        broken = status(View(store))["campaigns"]

        admin.delete_topics([log.topics.checkpoints])
        with redis.Redis.from_url(settings.redis_url) as client:
            client.delete(*client.scan_iter(f"{settings.namespace}:*"))
        armwise("consume", "--drain", check=True)
        for name, campaign in status(View(store))["campaigns"].items():
            for arm, numbers in campaign["arms"].items():
                for key in ("impressions", "clicks", "exposure", "alpha", "beta"):
                    assert numbers[key] == pytest.approx(broken[name]["arms"][arm][key])


def test_sigterm_commits_and_leaves(armwise, pipeline, log, store):
    process = armwise.start("consume", "--workers", 2, stderr=subprocess.PIPE)
    pipeline.send(impression("1"), *[b"junk"] * 500)
    wait_until(lambda: log.marks(log.topics.events, log.topics.group).get(pipeline.home) == 1, "the offset's mark")
    process.send_signal(signal.SIGTERM)
    said = process.communicate(timeout=20)[1]
    assert process.returncode == 0
    assert said.count("WARNING") == 1
    assert "500 invalid: not JSON" in said
    assert not has_owner(View(store).head(pipeline.home))
    assert len(pipeline.rejected()) == 500


def test_counts_and_posteriors_can_be_read_with_redis_cli(pipeline, settings):
    pipeline.configure(policy="thompson")
    pipeline.send(*(impression(str(i)) for i in range(10)), *(click(str(i)) for i in range(8)))
    pipeline.drain()
    with redis.Redis.from_url(settings.redis_url, decode_responses=True) as client:
        arms = client.hgetall(f"{settings.namespace}:{{{pipeline.home}}}:arms:suv")
    assert arms == {"impressions:A": "10", "clicks:A": "8", "alpha:A": "9", "beta:A": "3"}


def test_a_waiting_click_expires_on_an_idle_partition(pipeline, consumer):
    pipeline.configure(window="500ms", keep="0s")
    pipeline.send(click("1"))
    wait_until(lambda: pipeline.counters() == {"received": 1, "unmatched": 1}, "the click to expire")


def test_added_partitions_change_nothing(pipeline, consumer, admin, armwise):
    pipeline.send(impression("1"))
    admin.create_partitions({pipeline.log.topics.events: 6})
    wait_until(lambda: len(pipeline.log.spans(pipeline.log.topics.events)) == 6, "the new partitions")
    with closing(Pipeline(pipeline.log, pipeline.store)) as after:
        assert after.homes == 4
        after.send(impression("1"), click("1"), b"junk", partition=5)
    expected = {"received": 4, "impressions": 1, "clicks": 1, "duplicate": 1, "invalid": 1}
    wait_until(lambda: pipeline.counters() == expected, "the new partition to be read")
    armwise("audit", check=True)


def test_a_full_redis_pauses_the_consumer_and_loses_nothing(settings, log, caplog):
    with Redis() as server, closing(RedisStore(settings.model_copy(update={"redis_url": server.url}))) as store:
        stop = threading.Event()
        with closing(Pipeline(log, store)) as pipeline, closing(Consumer(log, store, stop)) as consumer:
            running = threading.Thread(target=consumer.run)
            running.start()
            try:
                pipeline.send(impression("1"))
                wait_until(pipeline.counters, "the first event")
                server.call("CONFIG", "SET", "maxmemory", "1")
                pipeline.send(click("1"))
                wait_until(lambda: "out of memory" in caplog.text, "the consumer to say why it waits")
                assert pipeline.counters() == {"received": 1, "impressions": 1}
                server.call("CONFIG", "SET", "maxmemory", "0")
                wait_until(lambda: pipeline.counters() == {"received": 2, "impressions": 1, "clicks": 1}, "the click")
            finally:
                stop.set()
                running.join()


def test_a_redis_that_evicts_is_refused(armwise):
    with Redis({"maxmemory": "1gb", "maxmemory-policy": "allkeys-lru"}) as server:
        done = armwise("consume", "--redis-url", server.url)
    assert done.returncode == 1
    assert "noeviction" in done.stderr


@pytest.mark.parametrize("flag", ["--kafka={}", "--redis-url=redis://{}"])
def test_an_unreachable_server_gets_one_line(armwise, flag):
    address = f"127.0.0.1:{free_port()}"
    done = armwise("consume", "--workers", 2, flag.format(address))
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert address in line


@pytest.mark.parametrize("victim", ["parent", "child"])
def test_workers_end_together(armwise, pipeline, victim):
    parent = armwise.start("consume", "--workers", 2, stderr=subprocess.PIPE)
    pipeline.send(impression("1"))
    wait_until(pipeline.counters, "the workers to start")
    child = int(subprocess.check_output(["pgrep", "-P", str(parent.pid)]))
    os.kill(parent.pid if victim == "parent" else child, signal.SIGKILL)
    said = parent.communicate(timeout=30)[1]  # the pipe closes once both have gone
    assert (parent.returncode, f"worker {child} died" in said) == ((1, True) if victim == "child" else (-9, False))


def test_a_drain_waits_for_a_transaction_and_never_counts_an_aborted_one(armwise, pipeline, settings):
    producer = Producer({"bootstrap.servers": settings.kafka, "transactional.id": settings.namespace})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(pipeline.log.topics.events, json.dumps(impression("aborted")), partition=pipeline.home)
    producer.flush(30)
    pipeline.send(impression("behind it"))
    drain = armwise.start("consume", "--drain")
    wait_until(lambda: has_owner(View(pipeline.store).head(pipeline.home)), "the consumer to start")
    with pytest.raises(subprocess.TimeoutExpired):
        drain.wait(1)
    producer.abort_transaction(30)
    assert drain.wait(30) == 0
    assert pipeline.counters() == {"received": 1, "impressions": 1}
