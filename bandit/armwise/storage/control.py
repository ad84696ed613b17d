"""Sends the records that steer a campaign, and waits for them to take effect."""

import time
from collections.abc import Iterable, Sequence
from contextlib import closing

from armwise.errors import ArmwiseError
from armwise.schema.events import Control, encode, pack
from armwise.schema.limits import MAX_LINE_BYTES
from armwise.storage.homes import fix_homes
from armwise.storage.log import Log, Position, home_of
from armwise.storage.store import Store
from armwise.storage.view import View, has_owner


def publish(log: Log, store: Store, changes: Sequence[Control]) -> list[Position]:
    """Append the changes to their campaigns' home partitions, and return once Kafka has them."""
    homes = fix_homes(log, store)
    lines: dict[int, list[bytes]] = {}
    for change in changes:
        if len(line := encode(change)) > MAX_LINE_BYTES:
            raise ArmwiseError(
                f"campaign {change.campaign!r}: the change takes {len(line):,} bytes, and the limit is "
                f"{MAX_LINE_BYTES:,}; send its arms in several steps"
            )
        lines.setdefault(home_of(change.campaign, homes), []).append(line)
    with closing(log.publisher()) as publisher:
        sent = [
            publisher.send(log.topics.events, value, partition=home) for home in lines for value in pack(lines[home])
        ]
        return [delivery.result() for delivery in sent]


def wait_until_applied(view: View, positions: Iterable[Position], timeout: float) -> bool:
    """Whether the records were counted within `timeout` seconds. False at once where no consumer is at work."""
    started = time.monotonic()
    for partition, offset in positions:
        while not (head := view.head(partition)) or head.offset <= offset:
            waited = time.monotonic() - started
            if not has_owner(head) or waited > timeout:
                return False
            time.sleep(min(0.0002 + waited / 10, 0.02))
    return True
