"""kafka-python's network layer, changed through its private parts so that failures show their cause."""

import socket
import ssl
import time
from functools import partial
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.protocol.producer import ProduceResponse


def is_refusal(error: Exception) -> bool:
    """Whether a connection failed for its credentials or ours, so that trying again is no use."""
    sasl = errors.SaslAuthenticationFailedError | errors.UnsupportedSaslMechanismError | errors.IllegalSaslStateError
    return isinstance(error, sasl) or (isinstance(error, errors.KafkaConnectionError) and "CERTIFICATE" in str(error))


class Connections(KafkaConnectionManager):  # type: ignore[misc]
    """One client's connections. They end a bootstrap at the first refusal, and remember what the client keeps quiet."""

    lost_at = -float("inf")  # when a connection that had worked last broke, on the monotonic clock
    throttled_until = 0.0  # when a quota's delay ends, on the same clock
    write_error: Exception | None = None  # why the latest write was refused, if it was; the producer just retries

    _refusal: Exception | None = None

    def get_connection(self, node_id: Any, **options: Any) -> Any:
        if self.bootstrapped:
            return super().get_connection(node_id, **options)
        if self._refusal:
            raise self._refusal  # kafka-python would retry it, and then report a timeout
        if len(self.cluster.bootstrap_brokers()) > 1:
            options["timeout_ms"] = 1500  # one server that never answers must leave time to try the others
        connection = super().get_connection(node_id, **options)
        connection.init_future.add_errback(self._note_failure)
        return connection

    def bootstrap(self, timeout_ms: int | None = None, refresh: bool = True) -> None:
        try:
            super().bootstrap(timeout_ms, refresh)
        except BaseException:
            self.close()
            self._net.close()  # or else each failure leaves a thread behind
            raise

    async def _connect(self, node: Any, connection: Any, **options: Any) -> None:
        connection._maybe_throttle = partial(self._note_response, connection._maybe_throttle)
        connection.init_future.add_callback(lambda _: connection.close_future.add_errback(self._note_loss))
        await super()._connect(node, connection, **options)

    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        transport._sock_recv = partial(_receive, transport._sock)
        return transport

    def _note_failure(self, error: Exception) -> None:
        if is_refusal(error):
            self._refusal = error

    def _note_loss(self, error: Exception) -> None:
        self.lost_at = time.monotonic()

    def _note_response(self, throttle: Any, response: Any) -> None:
        throttle(response)
        if delay_ms := getattr(response, "throttle_time_ms", 0):
            self.throttled_until = max(self.throttled_until, time.monotonic() + delay_ms / 1000)
        if isinstance(response, ProduceResponse):
            code = max(
                (each.error_code for topic in response.responses for each in topic.partition_responses), default=0
            )
            self.write_error = errors.for_code(code)() if code else None


class Network(KafkaNetClient):  # type: ignore[misc]
    def __init__(self, **config: Any) -> None:
        config |= {"socket_connection_setup_timeout_ms": 4000, "socket_connection_setup_timeout_max_ms": 4000}
        selector = NetworkSelector(**config)
        super().__init__(selector, Connections(selector, **config))
        # kafka-python accepts these two settings, but does not pass them on.
        self.cluster.config |= {"allow_auto_create_topics": False, "retry_backoff_ms": config["retry_backoff_ms"]}

    def connection_delay(self, node_id: Any) -> float:
        """Milliseconds until it may send. Without the throttle's, a producer spins for as long as that lasts."""
        return float(max(super().connection_delay(node_id), self.throttle_delay(node_id)))


def _receive(connection: socket.socket) -> tuple[bytes, Exception | None]:
    """One large read, in place of kafka-python's loop of 4 KB ones.

    That loop must win the GIL back after each read, and drops a reply, such as a refused password, if the broker
    hangs up right after it.
    """
    try:
        received = connection.recv(1 << 20)
    except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
        return b"", None
    except OSError as error:
        return b"", errors.KafkaConnectionError(error)
    return received, None if received else errors.KafkaConnectionError("socket disconnected")
