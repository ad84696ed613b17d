"""The client on real Kafka and Redis."""

import subprocess
import sys
import textwrap
import time
from contextlib import closing

import pytest

from armwise import Client
from armwise.adapters.redis import RedisStore
from armwise.config.settings import Settings
from armwise.storage.view import View, total_events
from tests.commands import Armwise
from tests.sdk.world import logged
from tests.servers import Broker, Redis, free_port


def python(code, env):
    return subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)], env=env, capture_output=True, text=True, timeout=60
    )


@pytest.fixture
def suv(armwise, consumer):
    armwise("campaign", "create", "suv", "--arms", "Ad 1,Ad 2,Ad 5", check=True)


def test_a_pause_reaches_a_client_within_two_seconds(armwise, settings, suv):
    with Client(settings) as client:
        assert "Ad 1" in client.choose_many("suv", 100, log=False).arms
        armwise("campaign", "pause", "suv", "Ad 1", check=True)
        time.sleep(2)
        assert "Ad 1" not in client.choose_many("suv", 100, log=False).arms


def test_topics_are_created_and_events_are_flushed_at_exit(armwise, log):
    done = python(
        """
        import atexit, armwise
        client = armwise.Client()
        atexit.register(client.click, "suv", "in an exit handler")
        client.click("suv", "just before exit")
        """,
        armwise.env,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert [event["id"] for event in logged(log)] == ["just before exit", "in an exit handler"]


def test_what_cannot_be_flushed_at_exit_is_reported(armwise):
    code = (
        "import armwise.sdk.outbox as o; o.FLUSH_TIMEOUT = 0.3; import armwise; c = armwise.Client(); c.click('a', 'b')"
    )
    done = python(code, armwise.env | {"ARMWISE_KAFKA": f"127.0.0.1:{free_port()}"})
    assert "1 events were dropped" in done.stderr
    assert "Traceback" not in done.stderr


def test_forked_workers_repeat_no_id_no_event_and_no_random_stream(armwise, log, suv):
    done = python(
        """
        import multiprocessing, armwise
        client = armwise.Client(seed=1)
        client.load(["suv"])
        client.choose("suv")
        client.flush()

        def serve():
            one_by_one = [client.choose("suv").arm[-1] for _ in range(50)]
            together = [arm[-1] for arm in client.choose_many("suv", 50).arms]
            print("".join(one_by_one) + " " + "".join(together) + "\\n", end="", flush=True)

        workers = [multiprocessing.get_context("fork").Process(target=serve) for _ in range(3)]
        for worker in workers:
            client.choose("suv")
            worker.start()
        serve()
        for worker in workers:
            worker.join()
        """,
        armwise.env,
    )
    assert done.returncode == 0, done.stderr
    assert len(set(done.stdout.split())) == 8, done.stderr
    ids = [event["id"] for event in logged(log)]
    assert len(ids) == len(set(ids)) == 404


def test_decisions_outlive_frozen_servers_and_all_are_counted(caplog):
    with Broker() as broker, Redis() as redis:
        settings = Settings(kafka=broker.address, redis_url=redis.url, partitions=1)
        with Armwise(settings) as armwise, Client(settings) as client, closing(RedisStore(settings)) as store:
            armwise("campaign", "create", "suv", "--arms", "a,b", check=True)
            armwise("consume", "--drain", check=True)
            client.load(["suv"])
            client.choose("suv")
            client.flush()
            broker.freeze()
            redis.freeze()
            made = 1
            while not ("are buffered" in caplog.text and "not being refreshed" in caplog.text):  # both have timed out
                client.click("suv", client.choose_many("suv", 100).ids[0])
                made += 100
                time.sleep(0.01)
            assert client.buffered == made - 1 + made // 100
            broker.thaw()
            redis.thaw()
            client.flush(60)
            armwise("consume", "--drain", check=True)
            events = total_events(View(store).heads())
            assert (events.impressions, events.clicks, client.dropped) == (made, made // 100, 0)
