"""Apache Kafka in KRaft mode, as one broker or a cluster; or one old broker with ZooKeeper."""

import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from confluent_kafka.admin import AdminClient

from tests.servers.jars import OLDEST, VERSION, kafka_jars
from tests.servers.process import HOST, Server, free_port, program, wait_until

QUICK_START = ("-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData")
FULL_SPEED = ("-Xmx1g",)

_CLUSTER_ID = "q1Sh-9_ISia_zwGINzRvyQ"


def node_config(replicas=1):
    """What a node that is both broker and controller needs, apart from its addresses."""
    return {
        "process.roles": "broker,controller",
        "controller.listener.names": "CONTROLLER",
        "offsets.topic.replication.factor": replicas,
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.replication.factor": replicas,
        "transaction.state.log.min.isr": 1,
        "transaction.state.log.num.partitions": 1,
        "share.coordinator.state.topic.replication.factor": replicas,
        "group.initial.rebalance.delay.ms": 0,
        "log.cleaner.dedupe.buffer.size": 8 << 20,
    }


class Broker(Server):
    """`config` overrides its properties.

    `listeners` names further security protocols to serve, such as "SASL_SSL", at `addresses[protocol]`.
    `format_options` go to `kafka-storage format`, for example to add SCRAM users. Benchmarks pass `jvm=FULL_SPEED`.
    """

    READY = "Kafka Server started"

    def __init__(self, config=None, *, listeners=(), format_options=(), jvm=QUICK_START, node=1):
        super().__init__(node_config())
        self.node = node
        self.addresses = {name: f"{HOST}:{free_port()}" for name in ("PLAINTEXT", "CONTROLLER", *listeners)}
        self.address = self.addresses["PLAINTEXT"]
        self.voter = f"{node}@{self.addresses['CONTROLLER']}"
        self.config |= {
            "node.id": node,
            "controller.quorum.voters": self.voter,
            "listeners": ",".join(f"{name}://{address}" for name, address in self.addresses.items()),
            "listener.security.protocol.map": ",".join(
                ["CONTROLLER:PLAINTEXT", *(f"{name}:{name}" for name in ("PLAINTEXT", *listeners))]
            ),
            "log.dirs": self.folder / "data",
            **(config or {}),
        }
        self._format_options = format_options
        self._jvm = jvm

    def command(self):
        properties = _write_properties(self.folder, self.config)
        if not (self.folder / "data").exists():
            options = ["--cluster-id", _CLUSTER_ID, "--config", properties, *self._format_options]
            run_java("kafka.tools.StorageTool", "format", *options)
        return _java(self._jvm, "kafka.Kafka", properties)

    def wait_for_peers(self, count):
        """Until it lists that many brokers, itself among them. Each hears of the others in its own time."""

        def listed():
            admin = AdminClient({"bootstrap.servers": self.address})  # a new one has nobody else to ask
            return len(admin.list_topics(timeout=30).brokers)

        wait_until(lambda: listed() == count, f"broker {self.node} to hear of the others")


class ZooKeeper(Server):
    """Only ever launched: its broker waits for it."""

    def __init__(self, version):
        super().__init__({"clientPortAddress": HOST, "clientPort": free_port(), "admin.enableServer": "false"})
        self.address, self._version = f"{HOST}:{self.config['clientPort']}", version

    def command(self):
        properties = _write_properties(self.folder, self.config | {"dataDir": self.folder, "forceSync": "no"})
        return _java(QUICK_START, "org.apache.zookeeper.server.ZooKeeperServerMain", properties, version=self._version)


class ZooKeeperBroker(Server):
    """A broker of a release before 4.0, with a ZooKeeper of its own that outlives its restarts."""

    READY = "[KafkaServer id=1] started"

    def __init__(self, config=None, version=OLDEST):
        kraft = ("process.roles", "controller.listener.names")
        super().__init__({key: value for key, value in node_config().items() if key not in kraft})
        self.address, self._version, self._zookeeper = f"{HOST}:{free_port()}", version, ZooKeeper(version)
        self.config |= {
            "broker.id": 1,
            "listeners": f"PLAINTEXT://{self.address}",
            "zookeeper.connect": self._zookeeper.address,
            "log.dirs": self.folder / "data",
            **(config or {}),
        }

    def command(self):
        return _java(QUICK_START, "kafka.Kafka", _write_properties(self.folder, self.config), version=self._version)

    def __enter__(self):
        self._zookeeper.launch()
        return super().__enter__()

    def close(self):
        super().close()
        self._zookeeper.close()


class Brokers(Sequence):
    """A cluster whose nodes are numbered from 1. Of three, it outlives any one."""

    def __init__(self, count=3, config=None, **options):
        self._brokers = [Broker(node=node, **options) for node in range(1, count + 1)]
        voters = ",".join(broker.voter for broker in self)
        for broker in self:
            broker.config |= node_config(count) | {"controller.quorum.voters": voters} | (config or {})
        self.address = ",".join(broker.address for broker in self)

    def __getitem__(self, index):
        return self._brokers[index]

    def __len__(self):
        return len(self._brokers)

    def __enter__(self):
        with ExitStack() as stack, ThreadPoolExecutor() as pool:
            for broker in self:
                stack.callback(broker.close)
            list(pool.map(Broker.start, self))
            for broker in self:
                broker.wait_for_peers(len(self))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()


def run_java(main, *arguments):
    """Run one of Kafka's tools, and return what it printed."""
    done = subprocess.run(_java(QUICK_START, main, *arguments), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{main} failed:\n{done.stdout[-1500:]}{done.stderr[-1500:]}")
    return done.stdout


def _write_properties(folder, config):
    (properties := folder / "server.properties").write_text(
        "".join(f"{key}={value}\n" for key, value in config.items())
    )
    return properties


def _java(jvm, main, *arguments, version=VERSION):
    jars = kafka_jars(version)
    logger = next(jars.glob("slf4j-simple*"))  # first, since old releases bring one that prints nothing unless set up
    return [program("java"), *jvm, "-cp", f"{logger}:{jars}/*", main, *arguments]
