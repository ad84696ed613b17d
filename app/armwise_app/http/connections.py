"""Bounds what callers can make the server hold: connections, unfinished requests, and time.

At a limit, the connection that has kept the server waiting longest is dropped, not the newest. So silent and stalled
callers push out one another, and decisions go on.
"""

import asyncio
import os
import time
from collections import OrderedDict
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEADER_BYTES = 100_000
REQUEST_TIMEOUT = 20.0  # seconds for a caller to send a whole request, or to take an answer that is waiting
MAX_UNFINISHED_BYTES = 128_000_000  # over all requests that have not arrived whole
MAX_CONNECTIONS = 10_000


class ConnectionLimits:
    """Tracks one server's connections. Use it from its event loop."""

    def __init__(self) -> None:
        open_files = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
        self.most = min(MAX_CONNECTIONS, open_files * 3 // 4) if open_files > 0 else MAX_CONNECTIONS
        self.count = self.unfinished_bytes = 0
        self.waited_for: OrderedDict[BoundedProtocol, float] = OrderedDict()  # since when, oldest first
        self.idle: OrderedDict[BoundedProtocol, float] = OrderedDict()  # between requests; uvicorn times these out
        self._timer: asyncio.TimerHandle | None = None

    def wait_for(self, connection: "BoundedProtocol") -> None:
        if connection not in self.waited_for:
            self.idle.pop(connection, None)
            self.waited_for[connection] = time.monotonic()
            self._timer = self._timer or connection.loop.call_later(REQUEST_TIMEOUT, self._drop_overdue)

    def make_room(self) -> None:
        if self.count > self.most:
            oldest = [next(iter(kind.items())) for kind in (self.waited_for, self.idle) if kind]
            min(oldest, key=lambda item: item[1])[0].drop()  # the new connection itself, if all others are busy
        if self.unfinished_bytes > MAX_UNFINISHED_BYTES:
            for connection in [each for each in self.waited_for if each.unfinished_bytes]:
                if self.unfinished_bytes > MAX_UNFINISHED_BYTES:
                    connection.drop()

    def _drop_overdue(self) -> None:
        self._timer = None
        while self.waited_for:
            connection, since = next(iter(self.waited_for.items()))
            if (left := since + REQUEST_TIMEOUT - time.monotonic()) > 0:
                self._timer = connection.loop.call_later(left, self._drop_overdue)
                return
            connection.drop()


class BoundedProtocol(HttpToolsProtocol):
    """Adds limits to uvicorn's protocol, which would wait for a request for ever and keep headers of any length."""

    def __init__(self, limits: ConnectionLimits, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.unfinished_bytes = 0
        self._limits = limits
        self._header_bytes = 0
        self._counted = False

    def drop(self) -> None:
        self._forget()
        self.transport.abort()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._counted = True
        self._limits.count += 1
        self._limits.wait_for(self)
        self._limits.make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._limits.wait_for(self)
        self._header_bytes += len(data)
        self.unfinished_bytes += len(data)
        self._limits.unfinished_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"headers: the limit is {MAX_HEADER_BYTES:,} bytes")
        if self.unfinished_bytes:
            self._limits.make_room()

    def on_message_begin(self) -> None:
        self._limits.wait_for(self)  # where it follows another request in the same data
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._stop_waiting()
        super().on_message_complete()

    def on_response_complete(self) -> None:
        if self._counted and not self.pipeline and self not in self._limits.waited_for:
            self._limits.idle[self] = time.monotonic()
        super().on_response_complete()

    def pause_writing(self) -> None:
        self._limits.wait_for(self)
        super().pause_writing()

    def resume_writing(self) -> None:
        if not self.unfinished_bytes:
            self._stop_waiting()
        super().resume_writing()

    def _stop_waiting(self) -> None:
        self._limits.waited_for.pop(self, None)
        self._limits.unfinished_bytes -= self.unfinished_bytes
        self.unfinished_bytes = 0

    def _forget(self) -> None:
        self._stop_waiting()
        self._limits.idle.pop(self, None)
        self._limits.count -= self._counted
        self._counted = False
