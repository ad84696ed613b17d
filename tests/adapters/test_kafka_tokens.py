"""OAUTHBEARER on a real broker, which takes unsigned tokens of scope `ads` from an endpoint on loopback."""

import json
import os
import secrets
import time
from base64 import b64decode, urlsafe_b64decode, urlsafe_b64encode
from urllib.parse import parse_qs, urlsplit

import pytest

from armwise.adapters.kafka import KafkaLog
from armwise.adapters.kafka.tokens import tokens_for
from armwise.config.settings import Settings
from armwise.errors import Unavailable
from tests.adapters.failing import PASSWORD, refusal, retry
from tests.adapters.reading import Member, append, changed, scanned
from tests.servers.web import JsonServer


class TokenEndpoint(JsonServer):
    lifetime = 3600
    issued = 0

    def answer(self, method, path, headers, body):
        form = parse_qs(body.decode())
        if b64decode(headers["authorization"].removeprefix("Basic ")).decode() != f"owner:{PASSWORD}":
            return 401, {"error": "invalid_client"}
        if (method, form["grant_type"]) != ("POST", ["client_credentials"]):
            return 400, {"error": "unsupported_grant_type"}
        self.issued += 1
        claims = {"sub": "owner", "iat": time.time() - 1, "exp": time.time() + self.lifetime, "scope": form["scope"]}
        parts = (
            urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in ({"alg": "none"}, claims)
        )
        return 200, {"access_token": ".".join(parts) + ".", "expires_in": self.lifetime}


@pytest.fixture
def endpoint(certificates):
    with TokenEndpoint(certificates) as endpoint:
        yield endpoint


@pytest.fixture
def anonymous(secured_broker, certificates):
    address = secured_broker.addresses["SASL_SSL"]
    return Settings(kafka=address, namespace=secrets.token_hex(6), partitions=1, kafka_ca_file=certificates.ca)


@pytest.fixture
def settings(anonymous, endpoint, certificates):
    return changed(
        anonymous,
        kafka_oauth_token_url=f"{endpoint.url}/token",
        kafka_oauth_ca_file=certificates.ca,
        kafka_oauth_client_id="owner",
        kafka_oauth_client_secret=PASSWORD,
        kafka_oauth_scope="ads",
        kafka_oauth_extensions="logicalCluster=lkc-1,identityPoolId=pool-1",
    )


def test_one_token_serves_every_client(settings, endpoint, reader, opened):
    log = opened(KafkaLog(changed(settings, kafka_client=reader)))
    log.ensure_topics()
    append(log, [b"x"])
    assert scanned(log) == opened(Member(log)).read(1) == [b"x"]
    assert endpoint.issued == 1


def test_connections_outlive_their_tokens_and_an_outage_of_the_endpoint(settings, endpoint, reader, opened):
    endpoint.lifetime = 2
    log = opened(KafkaLog(changed(settings, kafka_client=reader)))
    log.ensure_topics()
    member, publisher = opened(Member(log)), opened(log.publisher())
    publisher.send(log.topics.events, b"first").result()
    member.read(1)
    endpoint.stop()
    expired_at = time.monotonic() + endpoint.lifetime
    member.until(lambda: time.monotonic() > expired_at)
    assert "cannot reach the token endpoint" in refusal(KafkaLog(settings).ensure_topics, kind=Unavailable)
    endpoint.start()
    retry(lambda: publisher.send(log.topics.events, b"second").result())
    member.until(lambda: b"second" in member.values)


def test_each_refusal_names_who_refused(settings, opened):
    for changes, message in [
        ({"kafka_oauth_client_secret": PASSWORD + "x"}, "gave no token (status 401, 'invalid_client')"),
        ({"kafka_oauth_ca_file": None}, "the certificate of the token endpoint"),
        ({"kafka_oauth_scope": "other"}, "refused the OAuth token"),
    ]:
        assert message in refusal(opened(KafkaLog(changed(settings, **changes))).ensure_topics)


def test_msk_gets_a_token_signed_with_the_aws_credentials(anonymous, opened, monkeypatch, tmp_path):
    """Signing is done offline, with made-up keys. This broker cannot check the token, so it refuses it."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG":
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUPKEYID")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", PASSWORD)
    settings = changed(anonymous, kafka_aws_region="eu-west-1")

    token = tokens_for(settings).current()
    signed = parse_qs(urlsplit(urlsafe_b64decode(token.value + "==").decode()).query)
    assert signed["Action"] == ["kafka-cluster:Connect"]
    assert signed["X-Amz-Credential"][0].startswith("MADEUPKEYID/") and "/eu-west-1/" in signed["X-Amz-Credential"][0]
    assert 0 < token.expires_at - time.time() <= 900
    assert "refused the AWS credentials" in refusal(opened(KafkaLog(settings)).ensure_topics)
