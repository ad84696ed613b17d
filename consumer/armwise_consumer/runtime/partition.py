"""One partition's state in memory: records go in, and writes for Redis and records for Kafka come out."""

from collections.abc import Collection
from typing import NamedTuple

from armwise.schema.rejected import Rejected
from armwise.storage.log import Records
from armwise.storage.store import Command
from armwise_consumer.cold.impressions import Read, read_nothing
from armwise_consumer.ingest.decode import LineDecoder
from armwise_consumer.ingest.lines import Lines
from armwise_consumer.ingest.rejects import Rejects
from armwise_consumer.ingest.routing import Bundle, route
from armwise_consumer.join.campaign_writes import all_readable_totals
from armwise_consumer.join.join import Join
from armwise_consumer.join.saved import SavedPartition
from armwise_consumer.publish.models import Models
from armwise_consumer.recovery.consistency import check_consistency
from armwise_consumer.recovery.gaps import identify


class Outgoing(NamedTuple):
    """What Kafka must have before the records that gave rise to it are committed."""

    bundles: list[Bundle]
    rejected: list[Rejected]


class Partition:
    def __init__(
        self, topic: str, saved: SavedPartition, modelled: Collection[str] = (), read: Read = read_nothing
    ) -> None:
        """`modelled` are the campaigns whose model Redis has. Raises ValueError if what was saved is damaged."""
        check_consistency(saved)
        self._topic = topic
        self.head = saved.head
        self._rejects = Rejects(self.head)
        self._decoder = LineDecoder(self.head, self._rejects)
        self.join = Join(saved, self._rejects, read)
        self.models = Models(self.head, self.join, modelled)

    def apply(self, records: Records) -> Outgoing:
        """Decode, route and join."""
        forwarded: list[Bundle] = []
        if records.values:
            lines = Lines(self._topic, records, self.head.log_time)
            batch = self._decoder.decode(lines)
            at_home, forwarded = route(batch, self.head)
            self.join.apply(at_home)
            self.head.log_time = int(lines.log_times[-1])
            self.head.last_record = identify(records, -1)
        self.head.offset = records.next_offset
        return Outgoing(forwarded, self._rejects.take())

    def unmatched(self) -> Outgoing:
        """Some of the events that expired while they waited. The next `writes` forgets them."""
        self.join.report_unmatched()
        return Outgoing([], self._rejects.take())

    def writes(self) -> list[Command]:
        """The writes that bring Redis up to date since this was last called, all but the head."""
        return self.join.writes() + self.models.writes()

    def readable_totals(self) -> list[Command]:
        """Writes every arm's totals for people to read, which a saved partition does not carry."""
        return [write for campaign in self.join.registry.by_name.values() for write in all_readable_totals(campaign)]
