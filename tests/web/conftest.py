import secrets
import shutil
from contextlib import closing

import pytest
from playwright.sync_api import sync_playwright

from armwise.config.settings import Settings
from armwise_app.embedded import Embedded
from tests.commands import Armwise
from tests.consumer.pipeline import Pipeline
from tests.servers import wait_until
from tests.web.serving import ADMIN_TOKEN, serving


@pytest.fixture(scope="module")
def commands(servers, delete_namespace):
    """Runs commands in a namespace that a module's tests share, each with campaigns of its own."""
    namespace = f"test-{secrets.token_hex(6)}"
    with Armwise(Settings(kafka=servers.kafka, redis_url=servers.redis_url, namespace=namespace, partitions=2)) as run:
        yield run
    delete_namespace(namespace)


@pytest.fixture(scope="module")
def server(commands):
    """`armwise serve` in that namespace, with a consumer at work."""
    commands.start("consume")
    with serving(commands, env={"ARMWISE_ADMIN_TOKEN": ADMIN_TOKEN}) as server:
        wait_until(lambda: (status := server.status())["partitions"] and not status["idle_partitions"], "a consumer")
        yield server


@pytest.fixture
def pipeline(log, store):
    """The real servers, in the test's own namespace."""
    with closing(Pipeline(log, store)) as pipeline:
        yield pipeline


@pytest.fixture
def embedded():
    with Embedded() as embedded:
        yield embedded


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))
