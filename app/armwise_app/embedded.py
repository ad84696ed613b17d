"""The whole loop in one process, with no servers and no threads. The demo runs on it, and so can users' tests."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from armwise import Client
from armwise.adapters.memory import MemoryLog, MemoryStore
from armwise.config.validation import validated
from armwise.schema.campaign import Campaign
from armwise.schema.events import Configure, now_ms
from armwise.sdk.checks import checked_name
from armwise.sdk.errors import Closed
from armwise.storage.control import publish
from armwise.storage.view import View
from armwise_app.status import Status, status
from armwise_consumer.runtime.consumer import Consumer


class Embedded:
    """The real client and the real consumer, on in-memory twins of Kafka and Redis.

    Nothing is counted or learned until `settle` is called, so a test with a seed always goes the same way. `clock`
    stands in for the broker's, in epoch milliseconds.
    """

    def __init__(self, clock: Callable[[], int] = now_ms) -> None:
        self.log, self.store = MemoryLog(clock=clock), MemoryStore()
        self.view = View(self.store)
        self._consumer = Consumer(self.log, self.store)
        self._clients: list[Client] = []
        self.consume()

    def configure(self, campaign: str, **settings: Any) -> None:
        """Create a campaign or change its settings, with effect at once. They are the fields of `Campaign`."""
        campaign = checked_name(campaign, "campaign")
        current = self.view.snapshot([campaign]).evidence.campaigns
        new = validated(Campaign, (dict(current[0]) if current else {}) | settings, f"campaign {campaign!r}")
        publish(self.log, self.store, [Configure(campaign, set=new.model_dump(mode="json"))])
        self.settle()

    def client(self, seed: int | None = None) -> Client:
        """A new client, which is closed with the rest."""
        self._clients.append(Client(log=self.log, store=self.store, seed=seed, background=False))
        return self._clients[-1]

    def consume(self) -> None:
        """Count what the log holds. Clients neither send what they have logged nor see the result."""
        end = self.log.spans(self.log.topics.events)[0].end
        while not (head := self.view.head(0)) or head.offset < end:
            self._consumer.step()

    def settle(self) -> None:
        """Count every event that the clients have logged, and have them choose from the result."""
        for client in self._clients:
            client.flush()
        self.consume()
        campaigns = list(self.view.summaries())
        for client in self._clients:
            with suppress(Closed):  # by the code under test
                client.load(campaigns)

    def status(self) -> Status:
        """Settle, and return what `armwise status --json` would print."""
        self.settle()
        return status(self.view)

    def close(self) -> None:
        for client in self._clients:
            client.close()
        self._consumer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
