"""One consumer counts many busy campaigns with three features each. How old does any campaign's model get?"""

import argparse
import time
from contextlib import closing

from msgspec import Raw

from armwise.adapters.kafka import KafkaLog
from armwise.adapters.redis import RedisStore
from armwise.schema.events import Impression, encode, now_ms, pack
from armwise.schema.model import read_model
from armwise.storage import layout
from armwise.storage.log import home_of
from armwise.storage.store import Store
from armwise.storage.view import View
from benchmarks.cold import consuming
from benchmarks.rig import rig

CONTEXT = '{"device":"device-%d","country":"country-%d","page":"page-%d"}'


def send_a_round(log: KafkaLog, campaigns: int, homes: int, turn: int) -> None:
    """An impression for every campaign."""
    context, now = (CONTEXT % (turn % 3, turn % 20, turn % 5)).encode(), now_ms()
    lines: list[list[bytes]] = [[] for _ in range(homes)]
    for name in map("campaign-{}".format, range(campaigns)):
        impression = Impression(name, f"live-{turn}", f"ad-{turn % 10}", now, context=Raw(context))
        lines[home_of(name, homes)].append(encode(impression))
    with closing(log.publisher()) as publisher:
        for home, some in enumerate(lines):
            for value in pack(some):
                publisher.send(log.topics.events, value, partition=home).result()


def oldest_model_seconds(store: Store, homes: int) -> float:
    stored = [store.read(home, [("HGETALL", layout.MODELS, ())])[0] for home in range(homes)]
    return (now_ms() - min(read_model(model).log_time for models in stored for model in models.values())) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--campaigns", type=int, default=10_000, help="each gets an impression a second")
    parser.add_argument("--history", type=int, default=3_000_000, help="impressions that are counted beforehand")
    parser.add_argument("--seconds", type=int, default=150)
    args = parser.parse_args()
    with rig() as servers, closing(KafkaLog(servers.settings)) as log, closing(RedisStore(servers.settings)) as store:
        servers.fill(args.history, campaigns=args.campaigns, per_record=100, everything=1)
        servers.drain("confluent", 2)
        homes, ages = log.ensure_topics(), []
        with consuming(servers, View(store)) as consumer:
            started = time.monotonic()
            for turn in range(args.seconds):
                send_a_round(log, args.campaigns, homes, turn)
                if turn >= 70 and turn % 5 == 0:  # until then, a model may be from before the consumer started
                    ages.append(oldest_model_seconds(store, homes))
                time.sleep(max(started + turn + 1 - time.monotonic(), 0))
            share = consumer.cpu_seconds() / (time.monotonic() - started)
    print(f"The oldest of {args.campaigns:,} models was {max(ages):.0f} s old. The consumer used {share:.0%} of a core")


if __name__ == "__main__":
    main()
