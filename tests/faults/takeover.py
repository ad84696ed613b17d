"""Times how long a partition with a million open impressions goes uncounted after its consumer is killed."""

import sys
import time
from contextlib import closing

from kafka import KafkaAdminClient

from armwise.adapters.kafka import KafkaLog
from armwise.adapters.redis import RedisStore
from armwise.config.settings import Settings
from armwise.schema.events import Impression, encode, pack
from armwise.storage.view import View
from tests.commands import Armwise
from tests.faults.rig import READERS
from tests.servers import Broker, Redis, wait_until

IMPRESSIONS = 1_000_000
LIMIT_S = 15


def takeover_seconds(settings):
    """With the command as it is shipped: none of its timeouts is shortened."""
    with (
        closing(KafkaLog(settings)) as log,
        closing(RedisStore(settings)) as store,
        closing(log.publisher()) as publisher,
        closing(KafkaAdminClient(bootstrap_servers=settings.kafka)) as admin,
        Armwise(settings) as armwise,
    ):

        def count(start, end):
            lines = (encode(Impression("big", str(id), "ad")) for id in range(start, end))
            for value in pack(lines):
                publisher.send(log.topics.events, value, partition=0).result()
            wait_until(lambda: (head := View(store).head(0)) and head.open_impressions == end, "the count")

        def has_two_members():
            group = admin.describe_groups([log.topics.group])[log.topics.group]
            return group["group_state"] == "Stable" and len(group["members"]) == 2

        log.ensure_topics()
        owner = armwise.start("consume")
        count(0, IMPRESSIONS)
        armwise.start("consume")  # assignment is sticky, so this one stands by
        wait_until(has_two_members, "the second consumer to join")

        owner.kill()
        killed = time.monotonic()
        count(IMPRESSIONS, IMPRESSIONS + 1)
        return time.monotonic() - killed


def main():
    slowest = 0
    with Broker() as broker, Redis() as redis:
        for reader in READERS:
            settings = Settings(
                kafka=broker.address, redis_url=redis.url, namespace=reader, partitions=1, kafka_client=reader
            )
            seconds = takeover_seconds(settings)
            slowest = max(slowest, seconds)
            print(f"{reader}: counting again {seconds:.1f} s after kill -9, with {IMPRESSIONS:,} impressions open")
    if slowest > LIMIT_S:
        sys.exit(f"That is over the limit of {LIMIT_S} s.")


if __name__ == "__main__":
    main()
