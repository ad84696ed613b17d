"""Keeps a consumer out of a group whose members count into another Redis. It would take partitions from them."""

import threading
import time

from armwise.errors import ArmwiseError
from armwise.storage import layout
from armwise.storage.log import Log
from armwise.storage.store import Store

_LONGEST_WAIT_S = 20.0  # a member that has died leaves the group well within this


def check_group(log: Log, store: Store, stop: threading.Event) -> None:
    """Return once the group is empty, or a member is seen to commit to this Redis, as each does every second."""
    deadline, before = time.monotonic() + _LONGEST_WAIT_S, _tokens(store)
    while log.count_members(log.topics.group) and _tokens(store) == before and not stop.wait(0.2):
        if time.monotonic() > deadline:
            raise ArmwiseError(
                f"group {log.topics.group} has consumers, and none has committed to this Redis for "
                f"{_LONGEST_WAIT_S:g} s, so they use another or cannot write; check ARMWISE_REDIS_URL and their logs, "
                "or use another namespace"
            )


def _tokens(store: Store) -> list[list[bytes | None]]:
    return [store.read(partition, [("GET", layout.TOKEN, ())]) for partition in range(store.homes() or 0)]
