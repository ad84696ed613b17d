import ssl
from contextlib import ExitStack, closing

import pytest
from kafka import KafkaAdminClient

from tests.adapters.certificates import Certificates
from tests.adapters.failing import PASSWORD
from tests.adapters.reading import READERS
from tests.servers import Broker


@pytest.fixture
def opened():
    """Call it on anything with a `close` method, to have that called after the test."""
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture(params=READERS)
def reader(request):
    return request.param


@pytest.fixture(scope="session")
def admin(servers):
    with KafkaAdminClient(bootstrap_servers=servers.kafka) as admin:
        yield admin


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(autouse=True)
def strict_tls(monkeypatch):
    """Python's defaults from 3.13 on, whichever version runs the tests."""
    create = ssl.create_default_context

    def create_strict(*arguments, **options):
        context = create(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    monkeypatch.setattr(ssl, "create_default_context", create_strict)


@pytest.fixture(scope="package")
def secured_broker(certificates):
    """`owner` and the client certificate may do anything, as may the plain listener; `guest` only what is granted."""
    module = "org.apache.kafka.common.security"
    scram = f"{module}.scram.ScramLoginModule required;"
    plain = f'{module}.plain.PlainLoginModule required user_owner="{PASSWORD}" user_limited="{PASSWORD}";'
    oauth = (
        f"{module}.oauthbearer.OAuthBearerLoginModule required "
        'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="ads";'
    )
    config = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": certificates.key_and_cert,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificates.ca,
        "listener.name.ssl.ssl.client.auth": "required",
        "listener.name.sasl_ssl.sasl.enabled.mechanisms": "SCRAM-SHA-512,SCRAM-SHA-256,PLAIN,OAUTHBEARER",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
        "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": scram,
        "listener.name.sasl_ssl.plain.sasl.jaas.config": plain,
        "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": oauth,
        "listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms": 3_600_000,  # or when its token expires
        "listener.name.sasl_plaintext.sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.sasl_plaintext.scram-sha-512.sasl.jaas.config": scram,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:owner;User:limited;User:CN=cert",
    }
    accounts = [("owner", 512), ("owner", 256), ("guest", 512)]
    options = [f"--add-scram=SCRAM-SHA-{bits}=[name={name},password={PASSWORD}]" for name, bits in accounts]
    with Broker(config, listeners=["SASL_SSL", "SASL_PLAINTEXT", "SSL"], format_options=options) as broker:
        yield broker
