import secrets
import shutil

import pytest
from playwright.sync_api import sync_playwright

from armwise.config.settings import Settings
from tests.commands import Armwise
from tests.servers import wait_until
from tests.web.serving import serving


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
    with serving(commands) as server:
        wait_until(lambda: (status := server.status())["partitions"] and not status["idle_partitions"], "a consumer")
        yield server


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))
