"""Appends the events that callers report, and returns only once Kafka has them.

Unlike the SDK's outbox, this keeps nothing that Kafka has not taken: the caller is told, and sends it again.
"""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from armwise.errors import ArmwiseError, Unavailable
from armwise.schema.events import pack
from armwise.storage.log import Log, Position, home_of

_TIMEOUT = 8.0
_MAX_WAITING_BYTES = 64_000_000


class Intake:
    """Use it from one event loop."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._publisher = log.publisher()
        self._sender = ThreadPoolExecutor(1, "armwise-intake")  # a send waits while it connects; the loop must not
        self._homes: int | None = None
        self._turn = asyncio.Lock()
        self._gathered: list[tuple[str, bytes]] = []
        self._next_delivery: asyncio.Task[None] | None = None
        self._waiting_bytes = 0

    async def append(self, lines: Sequence[tuple[str, bytes]]) -> None:
        """Append each campaign's lines, in order, or raise `Unavailable`. Some may have been appended even then."""
        size = sum(len(line) for _, line in lines)
        if self._waiting_bytes + size > _MAX_WAITING_BYTES:
            raise unconfirmed("too many are waiting for Kafka")
        self._gathered += lines
        self._next_delivery = self._next_delivery or asyncio.create_task(self._deliver())
        self._waiting_bytes += size
        try:
            await asyncio.shield(self._next_delivery)
        finally:
            self._waiting_bytes -= size

    def close(self) -> None:
        self._sender.shutdown(wait=False, cancel_futures=True)
        self._publisher.close()

    async def _deliver(self) -> None:
        """Send all that gathers while the delivery before is under way, so that many requests share a record."""
        deadline = asyncio.get_running_loop().time() + _TIMEOUT
        async with self._turn:
            lines, self._gathered, self._next_delivery = self._gathered, [], None
            try:
                async with asyncio.timeout_at(deadline):
                    records = await asyncio.wrap_future(self._sender.submit(self._send, lines))
                    await asyncio.gather(*map(asyncio.wrap_future, records))
            except (ArmwiseError, TimeoutError) as error:
                self._homes = None
                raise unconfirmed(str(error) or "Kafka does not answer; check the brokers") from None

    def _send(self, lines: Sequence[tuple[str, bytes]]) -> list[Future[Position]]:
        homes = self._homes = self._homes or self._log.ensure_topics()
        by_home = defaultdict(list)
        for campaign, line in lines:
            by_home[home_of(campaign, homes)].append(line)
        topic = self._log.topics.events
        return [self._publisher.send(topic, value, partition=home) for home in by_home for value in pack(by_home[home])]


def unconfirmed(cause: str) -> Unavailable:
    return Unavailable(f"the events are not confirmed, and are safe to send again: {cause}")
