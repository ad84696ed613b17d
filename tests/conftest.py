"""Fixtures for every test. Those that stand for Kafka and Redis are the real servers."""

import secrets
from contextlib import closing

import hypothesis
import pytest

from armwise.config.settings import Settings
from armwise.storage.view import View, has_owner
from tests.commands import Armwise
from tests.servers import wait_until
from tests.servers.common import common_servers, namespaces

untimed = hypothesis.settings(deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow])
hypothesis.settings.register_profile("quick", untimed, derandomize=True, max_examples=50, database=None)
hypothesis.settings.register_profile("thorough", untimed, max_examples=2000, derandomize=False)
hypothesis.settings.load_profile("quick")


def pytest_make_parametrize_id(val, argname):
    """Every worker must give a test the same name, and a compressed file holds the time at which it was made."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session")
def servers():
    with common_servers() as servers:
        yield servers


@pytest.fixture(scope="session")
def delete_namespace(servers):
    with namespaces(servers) as delete:
        yield delete


@pytest.fixture
def settings(servers, delete_namespace):
    """A fresh namespace. Every topic and key that starts with its name is deleted afterwards."""
    namespace = f"test-{secrets.token_hex(6)}"
    yield Settings(kafka=servers.kafka, redis_url=servers.redis_url, namespace=namespace, partitions=4)
    delete_namespace(namespace)


@pytest.fixture
def log(settings):
    from armwise.adapters.kafka import KafkaLog

    with closing(KafkaLog(settings)) as log:
        yield log


@pytest.fixture
def store(settings):
    from armwise.adapters.redis import RedisStore

    with closing(RedisStore(settings)) as store:
        yield store


@pytest.fixture
def armwise(settings, tmp_path):
    """Runs commands in the test's namespace and temporary folder."""
    with Armwise(settings, cwd=tmp_path) as armwise:
        yield armwise


@pytest.fixture
def consumer(armwise, store):
    """A running `armwise consume` that has taken every partition."""
    process = armwise.start("consume")
    view = View(store)

    def at_work():
        assert process.poll() is None, "the consumer has exited"
        return view.homes and all(map(has_owner, view.heads().values()))

    wait_until(at_work, "the consumer to take its partitions")
    return process
