"""The whole loop in one process, with no servers and no threads. The demo runs on it, and so can users' tests."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from armwise import Client
from armwise.adapters.memory import MemoryLog, MemoryStore
from armwise.config.validation import validated
from armwise.schema.campaign import Campaign
from armwise.schema.events import Configure, Tick, encode, now_ms
from armwise.sdk.checks import checked_name
from armwise.sdk.errors import Closed
from armwise.storage.control import publish
from armwise.storage.layout import read_settings
from armwise.storage.view import View
from armwise_app.status import Status, status
from armwise_consumer.runtime.consumer import Consumer

RETAINED_BYTES = 64 * 2**20  # of each topic; older records are dropped once they are counted, as Kafka drops them


class Embedded:
    """The real client and the real consumer, on in-memory twins of Kafka and Redis.

    Nothing is counted or learned until `settle` is called, so a test with a seed always goes the same way. `clock`
    stands in for the broker's, in epoch milliseconds.
    """

    def __init__(self, clock: Callable[[], int] = now_ms) -> None:
        self._clock = clock
        self.log, self.store = MemoryLog(clock=clock), MemoryStore()
        self.view = View(self.store)
        self._consumer: Consumer | None = Consumer(self.log, self.store)
        self._clients: list[Client] = []
        self._catch_up()

    def configure(self, campaign: str, **settings: Any) -> None:
        """Create a campaign or change its settings, with effect at once. They are the fields of `Campaign`."""
        campaign = checked_name(campaign, "campaign")
        about = self.view.about([campaign]).get(campaign)
        current = dict(read_settings(bytes(about.settings))) if about else {}
        new = validated(Campaign, current | settings, f"campaign {campaign!r}")
        publish(self.log, self.store, [Configure(campaign, set=new.model_dump(mode="json"))])
        self.settle()

    def client(self, seed: int | None = None) -> Client:
        """A new client, which is closed with the rest."""
        self._running()
        self._clients.append(Client(log=self.log, store=self.store, seed=seed, background=False))
        return self._clients[-1]

    def consume(self) -> None:
        """Count what the log holds, and publish the models. Clients neither send their events nor see the result."""
        head = self.view.head(0)
        if head and head.log_time < self._clock():  # so that what expires follows the clock, with or without traffic
            self.log.publisher().send(self.log.topics.events, encode(Tick()), partition=0)
        counted = self._catch_up()
        self._running().publish_models()
        topics = self.log.topics
        self.log.trim_to_size(topics.events, 0, RETAINED_BYTES, counted)
        for topic in topics.rejected, topics.checkpoints:
            self.log.trim_to_size(topic, 0, RETAINED_BYTES, self.log.spans(topic)[0].end)

    def settle(self) -> None:
        """Count every event that the clients have logged, and have them choose from the result."""
        for client in self._clients:
            client.flush()
        self.consume()
        for client in self._clients:
            with suppress(Closed):  # by the code under test
                client.load()

    def status(self) -> Status:
        """Settle, and return what `armwise status --json` would print."""
        self.settle()
        return status(self.view)

    def close(self) -> None:
        """Close the clients and the consumer, and let go of every event and count."""
        while self._clients:
            self._clients.pop().close()
        if self._consumer:
            self._consumer.close()
        self._consumer, self._clock = None, now_ms
        self.log, self.store = MemoryLog(), MemoryStore()
        self.view = View(self.store)

    def _running(self) -> Consumer:
        if self._consumer is None:
            raise Closed("this Embedded has been closed; make a new one")
        return self._consumer

    def _catch_up(self) -> int:
        """Returns the offset that has been reached."""
        end = self.log.spans(self.log.topics.events)[0].end
        while not (head := self.view.head(0)) or head.offset < end:
            self._running().step(fit=False)  # when fits are due depends on the wall clock
        return end

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
