"""Takes one safeguard out of the consumer in this process, to show that the fault run notices."""

import numpy as np
from msgspec.structs import replace

from armwise.adapters.redis import RedisStore
from armwise_consumer.ingest import decode
from armwise_consumer.join.join import Join


def remove_fence():
    """A commit goes through whichever token Redis holds."""
    commit = RedisStore.commit
    RedisStore.commit = lambda self, partition, _, *rest: commit(self, partition, None, *rest)


def remove_forwarding_check():
    """Home forgets what has been forwarded to it."""
    receive = decode.receive
    decode.receive = lambda lines, row, header, head: receive(lines, row, header, replace(head, origins={}))


def remove_dedupe():
    """An impression that is open already is taken for a new one. Clicks still find theirs."""
    run = Join._run

    def run_blindly(self, columns, batch):
        repeats = (self.open.find(columns.key).deadlines != 0) & (columns.cell >= 0)
        run(self, columns._replace(key=np.where(repeats, columns.key ^ columns.log_time, columns.key)), batch)

    Join._run = run_blindly


REMOVALS = {"fence": remove_fence, "forwarding-check": remove_forwarding_check, "dedupe": remove_dedupe}
