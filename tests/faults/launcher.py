"""`armwise consume`, with traps at the steps of its commit: python -m tests.faults.launcher [SAFEGUARD]

A line `STEP ACTION` on standard input sets a trap, which springs once and says so on standard output. The traps are in
wrappers around the log and the store, as the product has no hooks for them. A SAFEGUARD is taken out of the consumer.
Each time that it seals, fetches from or expires a segment, it adds a line to the file that SEGMENTS_LOG names.
"""

import os
import random
import signal
import sys
import threading
from pathlib import Path
from unittest.mock import patch

from armwise.adapters.kafka import KafkaLog, reader
from armwise.adapters.redis import RedisStore
from armwise.errors import Unavailable
from armwise.storage import layout
from armwise_app.commands import consume
from armwise_consumer.join import open as open_impressions
from armwise_consumer.runtime import checkpointer
from tests.faults.safeguards import REMOVALS

SESSION_MS = 3000

traps = {}


def lose_reply():
    raise Unavailable("the reply was lost")


ACTIONS = {
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "freeze": lambda: os.kill(os.getpid(), signal.SIGSTOP),
    "lose-reply": lose_reply,
    "nothing": lambda: None,
}


def passing(step):
    if action := traps.pop(step, None):
        print(step, flush=True)
        ACTIONS[action]()


class Wrapper:
    def __init__(self, inner):
        self._inner = inner

    def __getattr__(self, name):
        return getattr(self._inner, name)


class TrappedSubscription(Wrapper):
    def poll(self, timeout):
        passing("polling")
        if polled := self._inner.poll(timeout):
            passing("polled")
        return polled

    def mark(self, offsets):
        self._inner.mark(offsets)
        passing("marked")


class TrappedPublisher(Wrapper):
    def send(self, topic, value, **options):
        delivery = self._inner.send(topic, value, **options)
        step = topic.rpartition(".")[2]
        step = {"events": "forwarded" if value and b"\n" in value else "ticked", "checkpoints": "checkpointing"}.get(
            step, step
        )
        if step in traps and not delivery.exception():  # so Kafka has this record, and none after it
            passing(step)
        return delivery


class TrappedLog(KafkaLog):
    def subscribe(self, topic, group):
        return TrappedSubscription(super().subscribe(topic, group))

    def publisher(self):
        return TrappedPublisher(super().publisher())


def note(what):
    with Path(os.environ["SEGMENTS_LOG"]).open("a") as file:
        print(what, file=file)


class TrappedStore(RedisStore):
    def read(self, partition, commands):
        if any(verb == "GETRANGE" and arguments[0] for verb, _, arguments in commands):  # loading starts at byte 0
            note("fetched")
            passing("fetching")
        return super().read(partition, commands)

    def commit(self, partition, token, new_token, commands):
        counts_events = any(verb == "RPUSH" for verb, _, _ in commands)
        if counts_events:
            passing("committing")
        if committed := super().commit(partition, token, new_token, commands):
            if token is None:
                passing("claimed")
            elif counts_events:
                passing("committed")
            on_segments = {verb for verb, key, _ in commands if key.startswith(layout.COLD)}
            if on_segments == {"SET"}:  # Redis has a segment's parts, and its list of segments does not name them yet
                note("sealed")
                passing("sealing")
            elif on_segments == {"UNLINK"} and any(key == layout.HEAD for _, key, _ in commands):
                note("expired")
        return committed


def seal_first_or_last(self):
    """The consumer would pick a deadline that has many impressions, and none of those expires within a run."""
    deadline = random.choice([min, max])(self.hot.deadlines())
    return self.cold.add(deadline, self.hot.sizes()[deadline], self.hot.expire(deadline))


def take_orders():
    for line in sys.stdin.buffer.raw:  # unbuffered, or this thread would hold a lock that exiting needs
        step, action = line.decode().split()
        traps[step] = action
    os.kill(os.getpid(), signal.SIGKILL)  # the run has died, so nobody else will end this process


def main(*safeguards):
    for safeguard in safeguards:
        REMOVALS[safeguard]()
    is_due = checkpointer.Checkpointer.is_due
    threading.Thread(target=take_orders, daemon=True).start()
    with (
        patch.multiple(consume, KafkaLog=TrappedLog, RedisStore=TrappedStore),
        # These only bring events closer together, to keep the run short.
        patch.object(reader, "SESSION_MS", SESSION_MS),
        patch.object(open_impressions, "MOST_HOT", 2000),
        patch.object(open_impressions.OpenImpressions, "seal", seal_first_or_last),
        patch.multiple(checkpointer, _SOONEST_S=10, _BYTES_PER_S=80_000),
        patch.object(checkpointer.Checkpointer, "is_due", lambda self: "checkpointing" in traps or is_due(self)),
    ):
        consume.consume([])


if __name__ == "__main__":
    main(*sys.argv[1:])
