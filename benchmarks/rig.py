"""A private Kafka and Redis, the workload in them, and what a command costs on them."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from confluent_kafka.admin import AdminClient

from armwise.adapters.redis import RedisStore
from armwise.config.settings import Settings
from armwise.storage.view import View
from armwise_app.status import status
from tests.commands import environment_of
from tests.servers import Broker, Redis
from tests.servers.kafka import FULL_SPEED

PEERS = Path(__file__).parent / "peers"


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float  # the command's, with Kafka's and Redis's meanwhile
    own_cpu_seconds: float
    output: str


class Rig:
    def __init__(self, broker: Broker, redis: Redis) -> None:
        self.broker, self.redis = broker, redis
        self.admin = AdminClient({"bootstrap.servers": broker.address, "log_level": 2})
        self.settings = Settings(kafka=broker.address, redis_url=redis.url)
        self.env = environment_of(self.settings)
        self.truth: dict[str, Any] = {}

    def fill(self, impressions: int, **options: object) -> None:
        """Replace the log with the workload."""
        self.forget(keep_events=False)
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        self.truth = json.loads(
            self.run(sys.executable, PEERS / "workload.py", f"--impressions={impressions}", *flags).output
        )

    def forget(self, *, keep_events: bool = True) -> None:
        """Remove what consumers have made, checkpoints too, so that the next one starts from nothing."""
        self.redis.call("FLUSHALL")
        topics = [name for name in self.admin.list_topics(timeout=30).topics if not name.startswith("__")]
        if doomed := [name for name in topics if not (keep_events and name == "armwise.events")]:
            for deletion in self.admin.delete_topics(doomed, operation_timeout=60).values():
                deletion.result()
        time.sleep(1)

    def run(self, *command: object) -> Run:
        """Time a whole process."""
        with tempfile.TemporaryFile("w+") as errors:
            servers, before, started = self._server_cpu(), os.times(), time.perf_counter()
            done = subprocess.run(
                list(map(str, command)), env=self.env, stdout=subprocess.PIPE, stderr=errors, text=True
            )
            seconds, after = time.perf_counter() - started, os.times()
            if done.returncode:
                errors.seek(0)
                sys.exit(f"{command} failed:\n{errors.read()[-2000:]}")
        own = after.children_user + after.children_system - before.children_user - before.children_system
        return Run(seconds, own + self._server_cpu() - servers, own, done.stdout)

    def drain(self, client: str, workers: int) -> Run:
        """Count the workload from nothing, and check every counter and arm."""
        self.forget()
        run = self.run("armwise", "consume", "--drain", "--workers", workers, "--kafka-client", client)
        with closing(RedisStore(self.settings)) as store:
            report = status(View(store))
        arms = {
            f"{name}/{arm}": [counts["impressions"], counts["clicks"]]
            for name, campaign in report["campaigns"].items()
            for arm, counts in campaign["arms"].items()
        }
        if {key: count for key, count in report["events"].items() if count} | {"arms": arms} != self.truth:
            sys.exit(f"armwise's totals are wrong: {report['events']}")
        return run

    def peer(self, *command: object) -> Run:
        """Run a peer from nothing, and check its totals."""
        self.forget()
        run = self.run(*command)
        if not run.output.startswith("impressions {impressions} clicks {clicks} ".format(**self.truth)):
            sys.exit(f"{command} has the wrong totals: {run.output}")
        return run

    def redis_bytes(self) -> int:
        memory = self.redis.call("INFO", "memory")
        return int(memory["used_memory"] - memory["mem_not_counted_for_evict"] - memory["mem_clients_normal"])

    def redis_cpu_seconds(self) -> float:
        used = self.redis.call("INFO", "cpu")
        return float(used["used_cpu_sys"] + used["used_cpu_user"])

    def _server_cpu(self) -> float:
        """With Redis's finished children, which rewrite its append-only file."""
        stats = (
            Path(f"/proc/{server.pid}/stat").read_text().rpartition(")")[2].split()
            for server in (self.broker, self.redis)
        )
        return sum(int(ticks) for fields in stats for ticks in fields[11:15]) / os.sysconf("SC_CLK_TCK")


@contextmanager
def rig() -> Iterator[Rig]:
    with Broker({"log.segment.delete.delay.ms": 0}, jvm=FULL_SPEED) as broker, Redis() as redis:
        yield Rig(broker, redis)


def resident_bytes(pid: int, field: str = "VmRSS") -> int:
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0])


def spread(values: Sequence[float], scale: float = 1, digits: int = 0) -> str:
    """The median, and the range."""
    low, middle, high = (
        f"{value / scale:,.{digits}f}" for value in (min(values), statistics.median(values), max(values))
    )
    return f"{middle} ({low} to {high})"
