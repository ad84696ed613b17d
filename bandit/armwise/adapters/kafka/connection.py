"""What every kafka-python client here has in common: its settings, and what its errors mean."""

import logging
from typing import Any

from kafka import errors
from kafka.net.sasl.oauth import AbstractTokenProvider

from armwise.adapters.kafka.network import Network, is_refusal
from armwise.adapters.kafka.tokens import tokens_for
from armwise.adapters.tls import openssl_reason, tls_context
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
        "kafka_client": Network,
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
    if settings.sasl_mechanism == "OAUTHBEARER":
        config |= {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": _TokenProvider(settings)}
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


def too_old(settings: Settings) -> ArmwiseError:
    return ArmwiseError(
        f"Kafka at {settings.kafka} has no topic ids; armwise needs Kafka 2.8 or later, "
        "with an inter.broker.protocol.version of 2.8 or later"
    )


def denied(settings: Settings, what: str) -> ArmwiseError:
    return ArmwiseError(f"Kafka at {settings.kafka} denied access to {what}; grant what docs/connecting.md lists")


def explain(error: Exception, settings: Settings, what: str) -> ArmwiseError:
    """What an error of kafka-python's means for armwise. `what` names the topic or group that was being used."""
    kafka, variable = f"Kafka at {settings.kafka}", settings.variable("kafka")
    if isinstance(error, errors.UnsupportedSaslMechanismError | errors.IllegalSaslStateError):
        return ArmwiseError(f"{kafka} does not offer {settings.sasl_mechanism}; check {variable}_SASL_MECHANISM")
    if isinstance(error, errors.SaslAuthenticationFailedError):
        if settings.kafka_aws_region:
            return ArmwiseError(
                f"{kafka} refused the AWS credentials; check their IAM policy, and {variable}_AWS_REGION"
            )
        if settings.kafka_oauth_token_url:
            return ArmwiseError(f"{kafka} refused the OAuth token; check {variable}_OAUTH_SCOPE and _EXTENSIONS")
        return ArmwiseError(
            f"{kafka} refused the user name or password; check {variable}_USERNAME and {variable}_PASSWORD"
        )
    if is_refusal(error):
        return ArmwiseError(
            f"{kafka}: a TLS certificate was not accepted{openssl_reason(error)}; check the host name, "
            f"{variable}_CA_FILE and {variable}_CERT_FILE"
        )
    if _is_denial(error):
        return denied(settings, what)
    if isinstance(error, errors.NotEnoughReplicasError | errors.NotEnoughReplicasAfterAppendError):
        return Unavailable(
            f"{kafka} has too few in-sync replicas of {what} to take writes; "
            "bring its brokers back, or lower the topic's min.insync.replicas"
        )
    if isinstance(error, errors.InvalidTimestampError):
        return Unavailable(
            f"{kafka} refuses this machine's time on {what}; "
            "correct the clock, or set the topic's message.timestamp.type to LogAppendTime"
        )
    if isinstance(error, errors.IncompatibleBrokerVersion):
        return too_old(settings)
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
    return passing and not is_refusal(error)


def _is_denial(error: Exception) -> bool:
    return isinstance(error, errors.AuthorizationError) or "AuthorizationFailedError" in str(error)


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        tokens_for(settings).current()  # here a failure reaches the caller; later it only fails a connection

    def token(self) -> str:
        try:
            return tokens_for(self._settings).current().value
        except ArmwiseError as error:
            raise errors.KafkaConnectionError(error) from None

    def extensions(self) -> dict[str, str]:
        return self._settings.oauth_extensions
