"""Runs a buffer's sender, from its first event until the client or the process ends, and reports losses."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from armwise.errors import ArmwiseError, Unavailable
from armwise.schema.limits import MAX_LINE_BYTES
from armwise.sdk.buffer import Buffer
from armwise.sdk.errors import Closed
from armwise.sdk.sender import Sender
from armwise.storage.log import Log, Position

FLUSH_TIMEOUT = 10.0  # seconds that a flush, or the end of the process, waits for Kafka
_TICK = 0.02  # seconds between rounds, unless somebody is waiting
_REPORT = 10.0  # seconds between warnings

_logger = logging.getLogger("armwise")


class Outbox:
    """Safe across threads. Without `background`, only `flush` sends."""

    def __init__(self, log: Log, homes: Callable[[], int | None], capacity: int, background: bool) -> None:
        self.buffer = Buffer(capacity, self._start_thread)
        self._wake = threading.Event()
        self._sender = Sender(log, homes, self.buffer, self._wake)
        self._sending = threading.Lock()
        self._background = background
        self._thread: threading.Thread | None = None
        self._give_up_at = math.inf  # on the monotonic clock; once it is set, the thread ends as soon as it is done
        self._report_at = 0.0
        self._reported_drops = 0

    def flush(self, timeout: float) -> list[Position]:
        """Wait until Kafka has everything logged so far, and return the last position on each partition."""
        deadline = time.monotonic() + timeout
        deliveries = self.buffer.deliveries()
        self._wake.set()
        try:
            for delivery in deliveries:
                while not self._background and not delivery.done():
                    self._send_due()
                    if delivery.done() or time.monotonic() > deadline:
                        break
                    self._sleep()
                delivery.result(max(deadline - time.monotonic(), 0))
        except TimeoutError:
            raise Unavailable(
                f"Kafka has not taken {self.buffer.count():,} events within {timeout:g} s, "
                f"and they stay buffered: {self._cause}"
            ) from None
        return self.buffer.positions()

    def close(self, timeout: float) -> None:
        """Flush, report what is lost, and stop."""
        deadline = time.monotonic() + timeout
        self.buffer.closed = True
        while not self.buffer.is_empty:
            with suppress(ArmwiseError):  # one refused event ends a flush, and must not take the others with it
                self.flush(max(deadline - time.monotonic(), 0))
            if time.monotonic() >= deadline:
                break
        self._give_up_at = 0
        self._wake.set()
        self._abandon()
        if thread := self._thread:
            thread.join(1)  # it may be in a call to a broker that does not answer
        else:
            self._sender.disconnect()

    def wind_down(self) -> None:
        """Have the thread end once it has sent what is left. Takes no lock of ours."""
        self._give_up_at = min(self._give_up_at, time.monotonic() + FLUSH_TIMEOUT)
        if not self._background and not self.buffer.is_empty:
            _logger.warning("armwise: events were dropped: their client was never flushed or closed")

    def _start_thread(self) -> None:
        if self.buffer.closed:
            raise Closed
        if self._background and self._thread is None:
            # Not a daemon, so that a process waits for it even where `atexit` does not run, as in `multiprocessing`.
            self._thread = _SenderThread(target=self._run, name="armwise-outbox", daemon=False)
            self._thread.start()

    def _run(self) -> None:
        # Until glibc has freed a large block, it maps fresh pages for each copy of a record, which doubles our cost.
        bytes(16 * MAX_LINE_BYTES)
        while time.monotonic() < self._give_up_at:
            self._sleep()
            self._send_due()
            if self._give_up_at == math.inf and _process_is_ending():
                self.wind_down()
            if self._give_up_at < math.inf and self.buffer.is_empty:
                break
        self._abandon()
        self._sender.disconnect()
        self._background, self._thread = False, None  # what an exit handler still logs is sent by `close`

    def _sleep(self) -> None:
        if self._wake.wait(_TICK):
            self._wake.clear()

    def _send_due(self) -> None:
        with self._sending:
            self._sender.send_due()
            if time.monotonic() > self._report_at:
                self._report()

    def _abandon(self) -> None:
        self.buffer.abandon(Unavailable(f"events were dropped: {self._cause}"))
        self._report()

    def _report(self) -> None:
        drops = self.buffer.dropped - self._reported_drops
        if drops or (self._sender.problem and not self.buffer.is_empty):
            self._reported_drops += drops
            self._report_at = time.monotonic() + _REPORT
            _logger.warning(
                f"armwise: {drops:,} events were dropped and {self.buffer.count():,} are buffered: %s", self._cause
            )

    @property
    def _cause(self) -> str:
        return str(self._sender.problem or "Kafka is slow or silent; check the brokers")


class _SenderThread(threading.Thread):
    """A thread that does not count as a reason for the process to go on."""


def _process_is_ending() -> bool:
    # In a child that a daemon thread forked, as a `multiprocessing.Pool` does, the main thread is marked as a daemon.
    return not threading.main_thread().is_alive() and not any(
        thread.is_alive() and not thread.daemon and not isinstance(thread, _SenderThread)
        for thread in threading.enumerate()
    )
