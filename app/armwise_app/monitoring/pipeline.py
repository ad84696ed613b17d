"""How counting is going, over all partitions. `status`, the dashboard and the metrics all tell it from here."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from armwise.storage.layout import Counters, Head
from armwise.storage.log import Log
from armwise.storage.view import has_owner, total_events
from armwise_consumer.ingest.rejects import Reason

TS_ADVICE = "A click without a `ts` is timed by its arrival. Send its own time, and a slow report will count."


@dataclass(frozen=True)
class Pipeline:
    events: Counters
    rejected: dict[str, int]  # by reason, the commonest first
    open_impressions: int
    partitions: int
    idle_partitions: int  # those that no consumer is at work on

    @classmethod
    def of(cls, heads: Mapping[int, Head]) -> "Pipeline":
        reasons = sum((Counter(head.reasons) for head in heads.values()), Counter[str]())
        return cls(
            events=total_events(heads),
            rejected=dict(reasons.most_common()),
            open_impressions=sum(head.open_impressions for head in heads.values()),
            partitions=len(heads),
            idle_partitions=sum(not has_owner(head) for head in heads.values()),
        )

    @property
    def late_without_ts(self) -> int:
        return self.rejected.get(Reason.PAST_WINDOW_WITHOUT_TS.phrase, 0)

    def stoppages(self) -> list[str]:
        """Why the counts may be out of date, if they may."""
        if self.idle_partitions == self.partitions:
            return ["No consumer is running, so new events are not being counted. Start `armwise consume`."]
        if self.idle_partitions:
            return [f"{self.idle_partitions} of {self.partitions} partitions have no consumer at work."]
        return []

    def warnings(self) -> list[str]:
        """All that an operator should look into, a sentence or two each."""
        found = self.stoppages()
        if self.events.invalid * 100 > self.events.received:
            share = self.events.invalid / self.events.received
            found.append(f"{share:.0%} of all events were invalid. `armwise rejected` shows them.")
        if self.late_without_ts * 100 > self.events.clicks:
            found.append(f"Late clicks that came without a `ts`: {self.late_without_ts:,}. {TS_ADVICE}")
        return found


def lag(log: Log, heads: Mapping[int, Head]) -> dict[int, int]:
    """The records that each partition holds and has not counted yet. Raises `ArmwiseError` without Kafka."""
    return {
        partition: max(span.end - max(span.start, heads.get(partition, Head()).offset), 0)
        for partition, span in log.spans(log.topics.events).items()
    }
