"""One partition's state in memory: records go in, and writes for Redis and records for Kafka come out."""

from typing import NamedTuple

import numpy as np
from xxhash import xxh32_intdigest

from armwise.schema.rejected import Rejected
from armwise.storage import layout
from armwise.storage.log import Records
from armwise.storage.store import Command
from armwise_consumer.ingest.decode import decode
from armwise_consumer.ingest.lines import Lines
from armwise_consumer.ingest.rejects import Rejects
from armwise_consumer.ingest.routing import Bundle, route
from armwise_consumer.join.join import Join
from armwise_consumer.join.waiting import WaitingClicks
from armwise_consumer.recovery.consistency import check_image
from armwise_consumer.recovery.saved import SavedPartition
from armwise_consumer.runtime.models import Posteriors


class Outgoing(NamedTuple):
    """What Kafka must have before the records that gave rise to it are committed."""

    bundles: list[Bundle]
    rejected: list[Rejected]


class Partition:
    def __init__(self, topic: str, image: SavedPartition) -> None:
        """The image is used up. Raises ValueError if it is damaged."""
        check_image(image)
        self._topic = topic
        self.head = image.head
        self._rejects = Rejects(self.head)
        self._join = Join(self.head, self._rejects)
        self._join.tally.load(image.campaigns)
        self._join.open.load(image.open)
        self._join.waiting = WaitingClicks(image.waiting)
        if len(self._join.open) != self.head.open_impressions or len(image.waiting) != self.head.events.waiting:
            raise ValueError("open impressions or waiting clicks are missing")
        self.posteriors = Posteriors(self._join.tally)
        self.posteriors.outdate(range(len(image.campaigns)))

    def apply(self, records: Records) -> Outgoing:
        bundles: list[Bundle] = []
        if records.values:
            lines = Lines(self._topic, records, self.head.log_time)
            batch, bundles = route(decode(lines, self.head, self._rejects), self.head)
            self._join.apply(batch)
            self.head.log_time = int(lines.log_times[-1])
            self.head.last_record = identify(records, -1)
        self.head.offset = records.next_offset
        return Outgoing(bundles, self._rejects.take())

    def changes(self) -> list[Command]:
        """The writes that bring Redis up to date since this was last called, all but the head."""
        join = self._join
        writes, touched = join.tally.changes()
        self.posteriors.outdate(touched)
        self.head.open_impressions = len(join.open)
        self.head.deadlines = join.open.deadlines()
        self.head.next_deadline = join.next_deadline()
        return writes + join.open.changes() + join.waiting.changes()

    def readable_counts(self) -> list[Command]:
        """Writes every arm's totals, which an image does not carry."""
        return self._join.tally.readable_counts(np.fromiter(self._join.roster.arm_names, np.int64))

    def image(self) -> SavedPartition:
        """The state as of the last `changes`, provided that nothing has been applied since."""
        head = layout.read_head(layout.write(self.head))
        return SavedPartition(head, self._join.tally.saved(), list(self._join.waiting), self._join.open.saved())


def identify(records: Records, index: int) -> tuple[int, int]:
    """A record's offset, and a digest that tells it from another written at that offset."""
    return int(records.offsets[index]), xxh32_intdigest(records.values[index])
