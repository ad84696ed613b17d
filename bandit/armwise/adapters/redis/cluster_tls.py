"""TLS to a Cluster whose nodes announce addresses that are not in their certificates, as Azure's do."""

import ssl
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from redis.connection import SSLConnection


def checked_against(url_hosts: Sequence[str]) -> type[SSLConnection]:
    """A kind of connection that accepts a certificate for the node's own address, or else for a host in the URL."""

    class NodeConnection(SSLConnection):
        _name = ""  # that the certificate must have

        def _connect(self) -> Any:
            *others, last = dict.fromkeys([self.host, *url_hosts])
            for name in others:
                self._name = name
                with suppress(ssl.SSLCertVerificationError):
                    return super()._connect()  # type: ignore[no-untyped-call]
            self._name = last
            return super()._connect()  # type: ignore[no-untyped-call]

        def _wrap_socket_with_ssl(self, sock: Any) -> Any:
            address, self.host = self.host, self._name  # redis-py checks the certificate against `host`
            try:
                return super()._wrap_socket_with_ssl(sock)  # type: ignore[no-untyped-call]
            finally:
                self.host = address

    return NodeConnection
