"""Real Kafka and Redis servers for tests and benchmarks.

`Broker`, `Brokers`, `Redis` and `Sentinel` are private ones, on loopback: each starts in a `with` block, and is killed
and has its data removed at the end of it.
"""

from tests.servers.kafka import Broker, Brokers, ZooKeeperBroker
from tests.servers.process import free_port, wait_until
from tests.servers.redis import Redis, Sentinel

__all__ = ["Broker", "Brokers", "Redis", "Sentinel", "ZooKeeperBroker", "free_port", "wait_until"]
