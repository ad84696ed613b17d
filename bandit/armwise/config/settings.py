"""Where the servers are and how to reach them. Each field is also an `ARMWISE_*` variable and a flag."""

import os
import re
from datetime import timedelta
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, FilePath, SecretStr, field_validator, model_validator

from armwise.config.durations import Duration
from armwise.config.urls import plain_http_url
from armwise.config.validation import validated
from armwise.errors import ArmwiseError

_SERVER = re.compile(
    r"(?:\w+://)?(?P<address>(?:\[[0-9A-Fa-f:.]+\]|[\w-]{1,63}(?:\.[\w-]{1,63})*\.?)(?::(?P<port>\d{1,5}))?)"
)
_EXTENSION = re.compile(r"([A-Za-z]+)=([^,\s]+)")


class _FromEnvironment(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    PREFIX: ClassVar[str] = "ARMWISE"
    TITLE: ClassVar[str] = "settings"

    @classmethod
    def load(cls, **given: Any) -> Self:
        """Take each setting from `given` unless it is None there, then from the environment, then its default."""
        environment = {name: value for name in cls.model_fields if (value := os.getenv(cls.variable(name)))}
        return validated(cls, environment | {k: v for k, v in given.items() if v is not None}, cls.TITLE)

    @classmethod
    def variable(cls, name: str) -> str:
        return f"{cls.PREFIX}_{name.upper()}"

    def _both_or_neither(self, first: str, second: str) -> None:
        if bool(getattr(self, first)) != bool(getattr(self, second)):
            raise ValueError(f"set both {first} and {second}, or neither")


class Settings(_FromEnvironment):
    kafka: str = Field("localhost:9092", description="Kafka's bootstrap servers, separated by commas.")
    redis_url: str = Field("redis://localhost:6379/0", repr=False, description="Redis's URL.")
    namespace: str = Field(
        "armwise",
        pattern=r"^[A-Za-z0-9._-]{1,200}$",
        description="Prefix of the topics, the consumer group and every Redis key.",
    )
    kafka_client: Literal["auto", "kafka-python", "confluent"] = Field(
        "auto", description="The consumer's reader: kafka-python, confluent, or auto for confluent when installed."
    )
    partitions: int = Field(12, ge=1, le=10_000, description="Partitions of a topic that armwise creates.")
    retention: Duration = Field(
        timedelta(days=7), gt=timedelta(0), description="Retention of a topic that armwise creates."
    )
    replicas: int = Field(3, ge=1, description="Most replicas of a topic that armwise creates.")

    kafka_tls: bool | None = Field(
        None, description="Use TLS for Kafka: true or false. True by default with any credentials or certificate."
    )
    kafka_ca_file: FilePath | None = Field(None, description="PEM authorities to trust, in place of the system's.")
    kafka_cert_file: FilePath | None = Field(None, description="PEM client certificate, for mutual TLS.")
    kafka_key_file: FilePath | None = Field(None, description="PEM key of the client certificate.")
    kafka_key_password: SecretStr | None = Field(None, description="Password of that key.")
    kafka_username: str | None = Field(None, description="SASL user name.")
    kafka_password: SecretStr | None = Field(None, description="SASL password; safer as a variable than as a flag.")
    kafka_sasl_mechanism: Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"] = Field(
        "SCRAM-SHA-512", description="SCRAM-SHA-512, SCRAM-SHA-256 or PLAIN."
    )
    kafka_oauth_token_url: Annotated[str, AfterValidator(plain_http_url)] | None = Field(
        None, description="OAuth token endpoint. Setting it signs in with OAUTHBEARER."
    )
    kafka_oauth_client_id: str | None = Field(None, description="OAuth client id.")
    kafka_oauth_client_secret: SecretStr | None = Field(None, description="OAuth client secret.")
    kafka_oauth_scope: str | None = Field(None, description="OAuth scope to ask for.")
    kafka_oauth_extensions: str | None = Field(None, description="SASL extensions, as key=value,key=value.")
    kafka_oauth_ca_file: FilePath | None = Field(None, description="PEM authorities for the token endpoint.")
    kafka_aws_region: str | None = Field(
        None, pattern=r"^[a-z0-9-]+$", description="Region of an Amazon MSK cluster. Setting it signs in with IAM."
    )

    @property
    def sasl_mechanism(self) -> str | None:
        if self.kafka_oauth_token_url or self.kafka_aws_region:
            return "OAUTHBEARER"
        return self.kafka_sasl_mechanism if self.kafka_username else None

    @property
    def oauth_extensions(self) -> dict[str, str]:
        return dict(_EXTENSION.findall(self.kafka_oauth_extensions or ""))

    @property
    def kafka_security_protocol(self) -> str:
        """Kafka's name for what the settings ask for."""
        implied = self.sasl_mechanism or self.kafka_ca_file or self.kafka_cert_file
        transport = "SSL" if (implied if self.kafka_tls is None else self.kafka_tls) else "PLAINTEXT"
        return f"SASL_{transport}" if self.sasl_mechanism else transport

    @field_validator("kafka")
    @classmethod
    def _only_addresses(cls, servers: str) -> str:
        """Errors show this setting, so it must not hold a password."""
        addresses = []
        for server in servers.split(","):
            if not (parts := _SERVER.fullmatch(server.strip())) or int(parts["port"] or 0) > 65535:
                raise ValueError("write the servers as HOST:PORT, separated by commas")
            addresses.append(parts["address"])
        return ",".join(addresses)

    @model_validator(mode="after")
    def _whole_credentials(self) -> Self:
        self._both_or_neither("kafka_username", "kafka_password")
        self._both_or_neither("kafka_cert_file", "kafka_key_file")
        self._both_or_neither("kafka_oauth_token_url", "kafka_oauth_client_id")
        self._both_or_neither("kafka_oauth_client_id", "kafka_oauth_client_secret")
        if sum(map(bool, (self.kafka_username, self.kafka_oauth_token_url, self.kafka_aws_region))) > 1:
            raise ValueError("set only one of kafka_username, kafka_oauth_token_url and kafka_aws_region")
        if _EXTENSION.sub("", self.kafka_oauth_extensions or "").strip(", "):
            raise ValueError("write kafka_oauth_extensions as key=value,key=value")
        if self.kafka_tls is False and (self.kafka_ca_file or self.kafka_cert_file):
            raise ValueError("kafka_tls is false, so the certificates would not be used; drop one or the other")
        return self


class SourceSettings(Settings):
    """Another cluster that the bridge reads from. It inherits no credentials, so that none goes to the wrong place."""

    PREFIX = "ARMWISE_SOURCE"
    TITLE = "ARMWISE_SOURCE_* settings"

    @classmethod
    def beside(cls, own: Settings, kafka: str | None = None) -> Settings:
        """The settings for the bridge's source topics: `own`, unless others are given."""
        source = cls.load(kafka=kafka, namespace=own.namespace, kafka_client=own.kafka_client)
        if "kafka" in source.model_fields_set:
            return source
        if stray := source.model_fields_set - {"namespace", "kafka_client"}:
            raise ArmwiseError(f"{cls.variable(min(stray))} is set, so set {cls.variable('kafka')} too")
        return own


class RegistrySettings(_FromEnvironment):
    """The credentials for the schema registry that a bridge file names."""

    PREFIX = "ARMWISE_SCHEMA_REGISTRY"
    TITLE = "ARMWISE_SCHEMA_REGISTRY_* settings"

    username: str | None = None
    password: SecretStr | None = None
    token: SecretStr | None = None
    ca_file: FilePath | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None
    key_password: SecretStr | None = None

    @model_validator(mode="after")
    def _whole_credentials(self) -> Self:
        self._both_or_neither("username", "password")
        self._both_or_neither("cert_file", "key_file")
        return self
