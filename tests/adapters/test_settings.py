import pytest

from armwise.config.settings import Settings
from tests.adapters.failing import PASSWORD, refusal

LOGIN = {"kafka_username": "user", "kafka_password": PASSWORD}


@pytest.mark.parametrize(
    ("given", "protocol"),
    [
        ({}, "PLAINTEXT"),
        ({"kafka_tls": "true"}, "SSL"),
        ({"kafka_ca_file": __file__}, "SSL"),
        (LOGIN, "SASL_SSL"),
        (LOGIN | {"kafka_tls": "false"}, "SASL_PLAINTEXT"),
    ],
)
def test_a_password_travels_over_tls_unless_that_is_turned_off(given, protocol):
    assert Settings(**given).kafka_security_protocol == protocol


def test_flags_come_before_the_environment(monkeypatch):
    monkeypatch.setenv("ARMWISE_KAFKA", "SSL://one:1, [::1]:2,three")
    monkeypatch.setenv("ARMWISE_NAMESPACE", "from-environment")
    settings = Settings.load(kafka=None, namespace="from-flag")
    assert (settings.kafka, settings.namespace) == ("one:1,[::1]:2,three", "from-flag")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"kafka": f"user:{PASSWORD}@host:9092"}, "HOST:PORT"),
        ({"kafka": "host:99999"}, "HOST:PORT"),
        ({"kafka": "a,,b"}, "HOST:PORT"),
        ({"kafka_password": PASSWORD}, "both kafka_username and kafka_password"),
        ({"kafka_cert_file": __file__}, "both kafka_cert_file and kafka_key_file"),
        ({"kafka_ca_file": "absent.pem"}, "kafka_ca_file"),
        ({"kafka_ca_file": __file__, "kafka_tls": False}, "would not be used"),
        ({"kafka_pasword": PASSWORD}, "did you mean 'kafka_password'"),
        ({"retention": "0s"}, "retention"),
    ],
)
def test_a_mistake_is_named_without_its_value(given, message):
    assert message in refusal(lambda: Settings.load(**given))


def test_no_password_shows():
    settings = Settings(redis_url=f"redis://:{PASSWORD}@host", kafka_key_password=PASSWORD, **LOGIN)
    assert PASSWORD not in f"{settings} {settings!r}"
