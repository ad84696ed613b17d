"""Lets a tool follow the join event by event, where the consumer keeps only the totals."""

from armwise.arrays import Ints
from armwise.storage.counts import Measure
from armwise_consumer.ingest.batch import Batch


class Observer:
    """This one does nothing. `impressions` have a row for each event, which starts with the KEY, TS and CELL."""

    def steered(self, log_time: int) -> None:
        """A control record has been applied."""

    def opened(self, batch: Batch, which: Ints, impressions: Ints, log_times: Ints, deadlines: Ints) -> None:
        """The batch's events at the indices `which` have counted as impressions."""

    def arrived(self, measure: Measure, impressions: Ints, delays: Ints, log_times: Ints) -> None:
        """Clicks or conversions have come for the first time, retracted or not."""

    def counted(self, measure: Measure, impressions: Ints, changes: Ints, amounts: Ints) -> None:
        """Net counts have changed by 1, 0 or -1. An amount is a click's delay, or an order's value (-1 for none)."""
