"""The servers and the consumers that faults are done to."""

import random
import select
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from armwise.adapters.kafka import KafkaLog
from armwise.adapters.redis import RedisStore
from armwise.config.settings import Settings
from armwise.errors import Unavailable
from armwise.storage.view import View
from tests.commands import Armwise
from tests.servers import Brokers, Sentinel, wait_until

READERS = ("kafka-python", "confluent")

_ROOT = Path(__file__).resolve().parents[2]
_PATIENCE_S = 180
_BROKER = {
    "group.min.session.timeout.ms": 1000,
    "broker.heartbeat.interval.ms": 300,
    "broker.session.timeout.ms": 3000,
    "replica.fetch.backoff.ms": 100,
    "log.segment.bytes": 32 << 20,  # a killed broker reads its last segments again
}


@contextmanager
def replicated_servers():
    """Three brokers, and a Redis that fails over only when it is told to."""
    with Brokers(3, _BROKER) as brokers, Sentinel(patience_ms=600_000) as sentinel:
        yield brokers, sentinel


class Rig:
    """Each consumer takes one of `readers`, and lacks the safeguards named in `without`."""

    def __init__(self, brokers, sentinel, namespace, seed, readers=READERS, without=()):
        self.brokers, self.sentinel = brokers, sentinel
        self.settings = Settings(kafka=brokers.address, redis_url=sentinel.url, namespace=namespace, partitions=4)
        self.rng = random.Random(seed)
        self.consumers = []
        self._readers, self._without = readers, without

    def __enter__(self):
        self._stack = ExitStack()
        self.log = self._stack.enter_context(closing(KafkaLog(self.settings)))
        self.store = self._stack.enter_context(closing(RedisStore(self.settings)))
        launcher = [sys.executable, "-m", "tests.faults.launcher"]
        self._launcher = self._stack.enter_context(Armwise(self.settings, _ROOT, launcher))
        self._segments_log = self._stack.enter_context(NamedTemporaryFile("r"))
        self._admin = AdminClient({"bootstrap.servers": self.settings.kafka, "log_level": 2})
        return self

    def __exit__(self, *_):
        del self._admin
        for consumer in self.consumers:
            consumer.kill()
        self._stack.close()

    def add_consumer(self):
        """Both servers must stay up until it first polls: before that, a consumer does not wait for them."""
        self.wait(
            lambda: (self.store.homes(), self._spans(), self.log.count_members(self.log.topics.group)), "the servers"
        )
        env = {"ARMWISE_KAFKA_CLIENT": self.rng.choice(self._readers), "SEGMENTS_LOG": self._segments_log.name}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.consumers.append(self._launcher.start(*self._without, env=env, **pipes))
        return self.consumers[-1]

    def stop_consumer(self, consumer):
        self.consumers.remove(consumer)
        consumer.terminate()
        assert consumer.wait(_PATIENCE_S) == 0, "a consumer did not leave cleanly"

    def spring(self, consumer, step, action):
        """Set a trap, and return once the consumer has walked into it."""
        print(step, action, file=consumer.stdin, flush=True)
        if action == "kill":
            self.consumers.remove(consumer)
        self.wait(lambda: select.select([consumer.stdout], [], [], 0)[0], f"a consumer to reach the step {step!r}")
        assert consumer.stdout.readline().strip() == step, "a consumer has died of something other than its trap"

    def segment_activity(self):
        """How often the consumers have "sealed" a segment, "fetched" from some, and "expired" some."""
        return Counter(Path(self._segments_log.name).read_text().split())

    def catch_up(self):
        """Wait until all that is in the log now has been committed."""
        spans = self.wait(self._spans, "Kafka")

        def reached():
            heads = map(View(self.store).head, spans)
            return all(head and head.offset >= span.end for head, span in zip(heads, spans.values(), strict=True))

        self.wait(reached, "the consumers to catch up")

    def advance(self):
        """Wait until every partition has committed something that is not in the log yet."""
        before = self.wait(self._spans, "Kafka")
        self.wait(lambda: all(s.end > before[n].end for n, s in self._spans().items()), "more traffic")
        self.catch_up()

    def leaders(self):
        """The node that leads each partition of the events topic, once every replica in the cluster is in step."""

        def in_step():
            topics = self._admin.list_topics(timeout=5).topics
            if all(len(part.isrs) == 3 for topic in topics.values() for part in topic.partitions.values()):
                return {number: part.leader for number, part in topics[self.log.topics.events].partitions.items()}
            return None

        return self.wait(in_step, "the replicas to be in step")

    def wait(self, condition, what):
        def check():
            assert all(consumer.poll() is None for consumer in self.consumers), "a consumer has exited by itself"
            with suppress(Unavailable, KafkaException):
                return condition()

        return wait_until(check, what, _PATIENCE_S)

    def _spans(self):
        return self.log.spans(self.log.topics.events)
