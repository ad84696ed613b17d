"""`armwise consume`, with traps at the steps of its commit: python -m tests.faults.launcher [SAFEGUARD]

A line `STEP ACTION` on standard input sets a trap, which springs once and says so on standard output. The traps are in
wrappers around the log and the store, as the product has no hooks for them. A SAFEGUARD is taken out of the consumer.
"""

import os
import signal
import sys
import threading
from unittest.mock import patch

from armwise.adapters.kafka import KafkaLog, reader
from armwise.adapters.redis import RedisStore
from armwise.errors import Unavailable
from armwise_app.commands import consume
from armwise_consumer.runtime import lease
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
        step = {"events": "forwarded" if b"\n" in value else "ticked", "checkpoints": "checkpointing"}.get(step, step)
        if step in traps and not delivery.exception():  # so Kafka has this record, and none after it
            passing(step)
        return delivery


class TrappedLog(KafkaLog):
    def subscribe(self, topic, group):
        return TrappedSubscription(super().subscribe(topic, group))

    def publisher(self):
        return TrappedPublisher(super().publisher())


class TrappedStore(RedisStore):
    def commit(self, partition, token, new_token, commands):
        counts_events = any(verb == "RPUSH" for verb, _, _ in commands)
        if counts_events:
            passing("committing")
        if committed := super().commit(partition, token, new_token, commands):
            if token is None:
                passing("claimed")
            elif counts_events:
                passing("committed")
        return committed


def take_orders():
    for line in sys.stdin.buffer.raw:  # unbuffered, or this thread would hold a lock that exiting needs
        step, action = line.decode().split()
        traps[step] = action
    os.kill(os.getpid(), signal.SIGKILL)  # the run has died, so nobody else will end this process


def main(*safeguards):
    for safeguard in safeguards:
        REMOVALS[safeguard]()
    is_due = lease.Lease.checkpoint_is_due
    threading.Thread(target=take_orders, daemon=True).start()
    with (
        patch.multiple(consume, KafkaLog=TrappedLog, RedisStore=TrappedStore),
        # These three only bring events closer together, to keep the run short.
        patch.object(reader, "SESSION_MS", SESSION_MS),
        patch.multiple(lease, _CHECKPOINT_SOONEST_S=10, _CHECKPOINT_BYTES_PER_S=80_000),
        patch.object(lease.Lease, "checkpoint_is_due", lambda self: "checkpointing" in traps or is_due(self)),
    ):
        consume.consume([])


if __name__ == "__main__":
    main(*sys.argv[1:])
