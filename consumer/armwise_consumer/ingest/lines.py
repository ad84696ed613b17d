"""The lines of some records, and where and when each was found."""

from io import BytesIO

import numpy as np

from armwise.arrays import Ints
from armwise.schema.rejected import Origin
from armwise.storage.log import MAX_RECORD_LINES, Records, within_line_limit


class Lines:
    """A row is a line's index here. Blank lines have rows too."""

    def __init__(self, topic: str, records: Records, log_time: int) -> None:
        self._topic = topic
        self.partition = records.partition
        values = records.values
        if max(map(len, values)) >= MAX_RECORD_LINES:
            values = list(map(within_line_limit, values))
        self.text = BytesIO(b"\n".join([*values, b""])).readlines()  # each ends in its newline
        self.sizes: Ints = np.fromiter(map(len, self.text), np.int64, len(self.text))

        # The row at which each record starts, and one past the last.
        self.starts: Ints = np.arange(len(values) + 1)
        if len(self.text) > len(values):
            record_ends = np.cumsum(np.fromiter(map(len, values), np.int64) + 1)
            self.starts[1:] = np.searchsorted(np.cumsum(self.sizes), record_ends) + 1
        self.record: Ints = np.repeat(np.arange(len(values)), np.diff(self.starts))

        self._offsets = records.offsets
        self.stamps: Ints = records.stamps[self.record]
        self.log_times: Ints = np.maximum(np.maximum.accumulate(self.stamps), log_time)
        self.forwarded: dict[int, tuple[int, Ints]] = {}  # by record: the partition and origins in its header

    def __getitem__(self, row: int) -> bytes:
        return self.text[row][:-1]

    def places(self, rows: Ints) -> tuple[Ints, Ints]:
        """The offset and line number of each row in this partition."""
        record = self.record[rows]
        return self._offsets[record], rows - self.starts[record]

    def origin(self, row: int) -> Origin:
        """Where the line was first found: here, unless it was forwarded."""
        record = self.record.item(row)
        number = row - self.starts.item(record)
        if number and (header := self.forwarded.get(record)):
            partition, origins = header
            return Origin(self._topic, partition, *origins[number - 1, :2].tolist())
        return Origin(self._topic, self.partition, self._offsets.item(record), number)
