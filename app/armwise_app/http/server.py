"""Runs an application on uvicorn."""

import gc
import socket
from functools import partial

import uvicorn
from starlette.types import ASGIApp

from armwise.errors import ArmwiseError
from armwise_app.http.connections import BoundedProtocol, ConnectionLimits


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ArmwiseError(f"cannot listen on {host}:{port}: {error.strerror}; try another --host or --port") from None


def run(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until SIGINT or SIGTERM, finish the requests under way, and raise that signal again."""
    config = uvicorn.Config(
        app,
        http=partial(BoundedProtocol, ConnectionLimits()),  # type: ignore[arg-type]
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than a load balancer's, which would otherwise reuse a closed connection
        timeout_graceful_shutdown=10,
    )
    gc.freeze()  # or a full collection would walk every imported module while decisions wait
    uvicorn.Server(config).run([listener])
