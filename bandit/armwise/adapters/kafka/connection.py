"""What every kafka-python client here has in common: its settings, its network layer, and what its errors mean."""

import logging
import socket
import ssl
from functools import partial
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

from armwise.adapters.tls import tls_context
from armwise.config.settings import Settings
from armwise.errors import ArmwiseError, Unavailable

PATIENCE = 5.0  # seconds without an answer before Kafka counts as unavailable
RETRY_MS = 20
RECONNECT_MAX_MS = 1000

_PASSING = (
    errors.RetriableError,
    errors.KafkaTimeoutError,
    errors.Cancelled,
    errors.UnknownBrokerIdError,
    errors.IllegalStateError,  # the producer was closed under a send
    errors.OutOfOrderSequenceNumberError,
    errors.UnknownProducerIdError,
    errors.InvalidProducerEpochError,
    RuntimeError,  # another thread closed the client
)

# The clients log every failed attempt. What matters among those is raised, and an application can lower this again.
if not (_library_log := logging.getLogger("kafka")).level:
    _library_log.setLevel(logging.CRITICAL)


def client_config(settings: Settings) -> dict[str, Any]:
    config = {
        "bootstrap_servers": settings.kafka.split(","),
        "client_id": "armwise",
        "kafka_client": _Network,
        "bootstrap_timeout_ms": 4000,
        "request_timeout_ms": int(PATIENCE * 1000),
        "retry_backoff_ms": RETRY_MS,
        "reconnect_backoff_max_ms": RECONNECT_MAX_MS,
        "security_protocol": settings.kafka_security_protocol,
    }
    if settings.kafka_security_protocol.endswith("SSL"):
        config["ssl_context"] = tls_context(
            settings.variable("kafka"),
            settings.kafka_ca_file,
            settings.kafka_cert_file,
            settings.kafka_key_file,
            settings.kafka_key_password,
        )
    if settings.kafka_password:
        config["sasl_mechanism"] = settings.kafka_sasl_mechanism
        config["sasl_plain_username"] = settings.kafka_username
        config["sasl_plain_password"] = settings.kafka_password.get_secret_value()
    return config


def unreachable(settings: Settings) -> Unavailable:
    return Unavailable(
        f"cannot reach Kafka at {settings.kafka} over {settings.kafka_security_protocol}; "
        f"start it, or check {settings.variable('kafka')}"
    )


def denied(settings: Settings, what: str) -> ArmwiseError:
    return ArmwiseError(f"Kafka at {settings.kafka} denied access to {what}; grant what docs/connecting.md lists")


def explain(error: Exception, settings: Settings, what: str) -> ArmwiseError:
    """What an error of kafka-python's means for armwise. `what` names the topic or group that was being used."""
    kafka, variable = f"Kafka at {settings.kafka}", settings.variable("kafka")
    if isinstance(error, errors.UnsupportedSaslMechanismError | errors.IllegalSaslStateError):
        return ArmwiseError(f"{kafka} does not offer {settings.kafka_sasl_mechanism}; check {variable}_SASL_MECHANISM")
    if isinstance(error, errors.SaslAuthenticationFailedError):
        return ArmwiseError(
            f"{kafka} refused the user name or password; check {variable}_USERNAME and {variable}_PASSWORD"
        )
    if _is_refusal(error):
        return ArmwiseError(
            f"{kafka}: a TLS certificate was not accepted; check the host name, {variable}_CA_FILE and "
            f"{variable}_CERT_FILE"
        )
    if _is_denial(error):
        return denied(settings, what)
    if isinstance(error, errors.BrokerResponseError) and is_passing(error):
        return Unavailable(f"{kafka} cannot serve {what} just now ({error.message}); check that its brokers are up")
    if is_passing(error):
        return unreachable(settings)
    reason = getattr(error, "message", None) or type(error).__name__
    return ArmwiseError(f"{kafka} refused a request about {what} ({reason}); see the broker's log")


def is_passing(error: Exception) -> bool:
    """Whether the same request may succeed later, if need be from a new client."""
    # The producer wraps in a bare KafkaError whatever kept it from getting an id.
    passing = isinstance(error, _PASSING) or (type(error) is errors.KafkaError and not _is_denial(error))
    return passing and not _is_refusal(error)


def _is_denial(error: Exception) -> bool:
    return isinstance(error, errors.AuthorizationError) or "AuthorizationFailedError" in str(error)


def _is_refusal(error: Exception) -> bool:
    """Whether a connection failed for its credentials or ours, so that trying again is no use."""
    sasl = errors.SaslAuthenticationFailedError | errors.UnsupportedSaslMechanismError | errors.IllegalSaslStateError
    return isinstance(error, sasl) or (isinstance(error, errors.KafkaConnectionError) and "CERTIFICATE" in str(error))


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


class _Connections(KafkaConnectionManager):  # type: ignore[misc]
    """Ends a bootstrap at the first refusal, which kafka-python would retry and then report as a timeout."""

    _refusal: Exception | None = None

    def get_connection(self, node_id: Any, **options: Any) -> Any:
        if self.bootstrapped:
            return super().get_connection(node_id, **options)
        if self._refusal:
            raise self._refusal
        if len(self.cluster.bootstrap_brokers()) > 1:
            options["timeout_ms"] = 1500  # one server that never answers must leave time to try the others
        connection = super().get_connection(node_id, **options)
        connection.init_future.add_errback(self._note)
        return connection

    def bootstrap(self, timeout_ms: int | None = None, refresh: bool = True) -> None:
        try:
            super().bootstrap(timeout_ms, refresh)
        except BaseException:
            self.close()
            self._net.close()  # or else each failure leaves a thread behind
            raise

    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        transport._sock_recv = partial(_receive, transport._sock)
        return transport

    def _note(self, error: Exception) -> None:
        if _is_refusal(error):
            self._refusal = error


class _Network(KafkaNetClient):  # type: ignore[misc]
    def __init__(self, **config: Any) -> None:
        config |= {"socket_connection_setup_timeout_ms": 4000, "socket_connection_setup_timeout_max_ms": 4000}
        selector = NetworkSelector(**config)
        super().__init__(selector, _Connections(selector, **config))
        # kafka-python accepts these two settings, but does not pass them on.
        self.cluster.config |= {"allow_auto_create_topics": False, "retry_backoff_ms": RETRY_MS}
