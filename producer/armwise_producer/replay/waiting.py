"""Waits for a consumer in another process."""

import math
import time
from collections.abc import Callable, Sequence

from armwise.errors import ArmwiseError
from armwise.schema.events import now_ms
from armwise.storage.control import wait_until_applied
from armwise.storage.layout import HEARTBEAT_MS
from armwise.storage.log import Log, Position
from armwise.storage.view import View

Wait = Callable[[Sequence[Position]], None]  # returns once the records at those positions are counted

_STARTING_SECONDS = 6  # enough for a consumer that was started with the replay to join its group
_RETURNING_SECONDS = 60  # enough for a group to give up on a member that has died
_QUIET_SECONDS = 2


class RunningConsumer:
    def __init__(self, log: Log, view: View, warn: Callable[[str], None]) -> None:
        self._log, self._view, self._warn = log, view, warn

    def catch_up(self) -> None:
        """Wait until a consumer is at work and has counted all that the log holds now, or raise `ArmwiseError`."""
        self._log.ensure_topics()
        if not self._turns_up(self._ends(), _STARTING_SECONDS):
            raise ArmwiseError(
                f"no consumer is running in namespace {self._log.topics.group!r}, so nothing was played; "
                "start `armwise consume`, or try `armwise demo`, which needs no servers"
            )
        if not wait_until_applied(self._view, ends := self._ends(), _QUIET_SECONDS):
            self._warn("Waiting for the consumer to count what the log already holds.")
            self.wait(ends)
        self.wait(self._ends())  # events that it has forwarded to their home meanwhile

    def wait(self, positions: Sequence[Position]) -> None:
        """Wait until the records are counted. A consumer that stops meanwhile has a minute to come back."""
        while not wait_until_applied(self._view, positions, math.inf):
            self._warn(f"No consumer is running. Waiting up to {_RETURNING_SECONDS} s for `armwise consume`.")
            if not self._turns_up(positions, _RETURNING_SECONDS):
                raise ArmwiseError(
                    "the consumer stopped before the replay was counted; "
                    "start `armwise consume`, and replay again with --reset"
                )

    def _ends(self) -> list[Position]:
        return [Position(number, span.end - 1) for number, span in self._log.spans(self._log.topics.events).items()]

    def _turns_up(self, positions: Sequence[Position], seconds: float) -> bool:
        """Whether each of the partitions has just had a heartbeat, or has one in time."""
        since, deadline = now_ms() - HEARTBEAT_MS, time.monotonic() + seconds
        for partition, _ in positions:
            while not (head := self._view.head(partition)) or head.heartbeat < since:
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.05)
        return True
