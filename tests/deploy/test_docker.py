"""The compose cluster and testcontainers, on a Docker engine: `pytest -m docker`."""

import json
import os
import secrets
import subprocess
import time

import httpx
import pytest

from armwise.config.settings import Settings
from tests.commands import Armwise
from tests.servers import free_port, wait_until

pytestmark = [pytest.mark.docker, pytest.mark.timeout(1200)]

ROUNDS = 300


class Cluster:
    """A compose project with a name and ports of its own, so that it cannot touch the user's."""

    def __init__(self, root, data):
        self._root = root
        self._project = f"armwise-test-{secrets.token_hex(4)}"
        kafka, redis, serve = free_port(), free_port(), free_port()
        ours = {"KAFKA_PORT": kafka, "REDIS_PORT": redis, "SERVE_PORT": serve, "DATA_DIR": data, "ARMWISE_TOKEN": ""}
        self._env = os.environ | {name: str(value) for name, value in ours.items()} | {"ARMWISE_ADMIN_TOKEN": ""}
        self.settings = Settings(kafka=f"localhost:{kafka}", redis_url=f"redis://localhost:{redis}/0")
        self.url = f"http://localhost:{serve}"

    def __call__(self, *arguments):
        command = ["docker", "compose", "--project-name", self._project, *arguments]
        done = subprocess.run(
            command, cwd=self._root, env=self._env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
        return done.stdout

    def armwise(self, *arguments):
        return self("run", "--rm", "-T", "armwise", *arguments)

    def token(self, file="token"):
        return self("exec", "-T", "serve", "cat", file).strip()


def counts(status, campaign):
    arms = json.loads(status)["campaigns"].get(campaign, {"arms": {}})["arms"]
    return {name: (arm["impressions"], arm["clicks"]) for name, arm in arms.items()}


@pytest.fixture(scope="module")
def cluster(root, tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    (data / "ads.csv").write_text("always,never\n" + "1,0\n" * ROUNDS)
    (data / "ads.csv").chmod(0o644)
    data.chmod(0o755)
    cluster = Cluster(root, data)
    try:
        cluster("build", "consumer")  # the other services then find their layers cached
        cluster("--profile", "command", "build", "armwise")
        cluster("up", "--wait")
        yield cluster
    finally:
        print(cluster("--profile", "*", "logs", "--tail", "40"))
        cluster("--profile", "*", "down", "--volumes", "--rmi", "local")


def test_counts_and_the_log_outlive_the_containers(cluster):
    cluster.armwise("replay", "ads.csv", "--campaign", "ads", "--policy", "ucb", "--lockstep")
    before = counts(cluster.armwise("status", "--json"), "ads")
    shown = before["always"][0]
    assert before == {"always": (shown, shown), "never": (ROUNDS - shown, 0)}
    assert shown > 0.9 * ROUNDS
    token = cluster.token()

    cluster("down")
    cluster("up", "--wait", "redis")  # alone, so that nothing can have rebuilt it from the log
    assert counts(cluster("run", "--rm", "-T", "--no-deps", "armwise", "status", "--json"), "ads") == before

    cluster("up", "--wait")
    cluster.armwise("replay", "ads.csv", "--campaign", "more")
    assert counts(cluster.armwise("status", "--json"), "ads") == before
    cluster.armwise("audit")
    assert cluster.token() == token


def test_a_client_on_the_host_reaches_the_servers(cluster):
    with Armwise(cluster.settings) as armwise:
        armwise("replay", "--campaign", "host", "--rounds", ROUNDS, check=True)
    assert sum(shown for shown, _ in counts(cluster.armwise("status", "--json"), "host").values()) == ROUNDS


def test_the_dashboard_takes_only_the_generated_token(cluster):
    assert httpx.get(cluster.url).status_code == 401
    assert httpx.get(cluster.url, auth=("", "")).status_code == 401
    assert httpx.get(cluster.url, auth=("", cluster.token())).status_code == 200


def test_only_the_generated_admin_token_steers(cluster):
    def create(token):
        return httpx.post(
            f"{cluster.url}/v1/campaign", json={"action": "create", "campaign": "new"}, auth=("", token), timeout=30
        )

    assert [create(cluster.token(file)).status_code for file in ("token", "admin-token")] == [403, 200]


def test_ports_are_published_on_loopback_only(cluster):
    containers = map(json.loads, cluster("ps", "--format", "json").splitlines())
    published = [port["URL"] for container in containers for port in container["Publishers"] if port["PublishedPort"]]
    assert published == ["127.0.0.1"] * 3


def test_the_image_has_the_fast_reader_and_does_not_run_as_root(cluster):
    user = cluster("exec", "-T", "consumer", "python", "-c", "import confluent_kafka, os; print(os.getuid())")
    assert int(user) != 0


def test_the_live_profile_shows_a_campaign_learning(cluster):
    cluster("--profile", "live", "up", "--wait")

    token = cluster.token()

    def has_learned():
        time.sleep(1)
        answer = httpx.get(f"{cluster.url}/v1/status?campaign=live&by=device", auth=("", token), timeout=30)
        segments = answer.json()["campaigns"]["live"]["segments"] if answer.is_success else []
        sure = {(s["value"], name) for s in segments for name, arm in s["arms"].items() if arm["best"] > 0.8}
        return {("mobile", "City nights"), ("desktop", "Family trip")} <= sure

    try:
        wait_until(has_learned, "each device to have its own winner", timeout=400)
    finally:
        cluster("stop", "traffic")


def test_the_other_tests_get_their_servers_from_testcontainers(servers):
    assert servers.source == "testcontainers"
