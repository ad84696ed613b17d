"""A real server on loopback, with its limits made small."""

import socket
import sys
from contextlib import ExitStack, contextmanager, suppress
from subprocess import Popen

import pytest

from tests.servers import wait_until

SERVER = """
import socket, sys
from starlette.responses import Response
from armwise_app.http import connections, server

async def app(scope, receive, send):
    while (message := await receive()).get("more_body"):
        pass
    await Response(b"x" * (20_000_000 if scope["path"] == "/large" else 2))(scope, receive, send)

setattr(connections, sys.argv[2], int(sys.argv[3]))
server.run(app, socket.socket(fileno=int(sys.argv[1])))
"""

GET = b"GET / HTTP/1.1\r\n\r\n"
STALLED_UPLOAD = b"POST / HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n" + b"x" * 30_000


@contextmanager
def serving(limit, value):
    """Gives a function that connects, and sends some bytes."""
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        command = [sys.executable, "-c", SERVER, str(listener.fileno()), limit, str(value)]
        stack.callback(stack.enter_context(Popen(command, pass_fds=[listener.fileno()])).kill)

        def connect(data=b""):
            connection = stack.enter_context(socket.create_connection(listener.getsockname(), timeout=30))
            connection.sendall(data)
            return connection

        yield connect


def is_answered(connection):
    connection.sendall(GET)
    answer = b""
    while not answer.endswith(b"xx") and (more := connection.recv(1000)):
        answer += more
    return answer.startswith(b"HTTP/1.1 200")


def is_closed(connection):
    connection.setblocking(False)
    try:
        return connection.recv(1000) == b""
    except OSError as error:
        return isinstance(error, ConnectionResetError)


def received_until_closed(connection):
    size = 0
    with suppress(ConnectionResetError):
        while more := connection.recv(1 << 20):
            size += len(more)
    return size


def test_silent_and_stalled_callers_time_out_and_idle_ones_do_not():
    with serving("REQUEST_TIMEOUT", 1) as connect:
        idle, junk_after_a_request = connect(), connect()
        assert is_answered(idle) and is_answered(junk_after_a_request)
        junk_after_a_request.sendall(b"\r\n")
        never_reads = connect(b"GET /large HTTP/1.1\r\n\r\n")
        never_reads.recv(1)
        for stalled in junk_after_a_request, connect(), connect(GET[:5]), connect(STALLED_UPLOAD):
            assert received_until_closed(stalled) == 0
        assert received_until_closed(never_reads) < 20_000_000
        assert is_answered(idle)


@pytest.mark.parametrize(
    ("limit", "value", "data"),
    [("MAX_CONNECTIONS", 11, b""), ("MAX_UNFINISHED_BYTES", 320_000, STALLED_UPLOAD)],
    ids=["connections", "bytes"],
)
def test_at_a_limit_the_oldest_are_dropped_and_requests_go_on(limit, value, data):
    with serving(limit, value) as connect:
        working, stalled = connect(), []
        for _ in range(30):
            assert is_answered(working) and is_answered(working)
            stalled.append(connect(data))
        wait_until(lambda: all(map(is_closed, stalled[:20])), "the oldest to be dropped")
        assert not any(map(is_closed, stalled[20:]))
        assert is_answered(connect())
