"""Bearer tokens for SASL/OAUTHBEARER: from an OAuth token endpoint, or signed with AWS credentials for MSK."""

import time
from collections.abc import Callable
from functools import cache, partial
from typing import Annotated, NamedTuple
from urllib.parse import quote_plus

import msgspec

from armwise.adapters.tls import tls_context
from armwise.config.settings import Settings
from armwise.errors import ArmwiseError, Unavailable

_RENEW_AFTER = 0.5  # of a token's life; before librdkafka asks for the next one, at 0.8


class Token(NamedTuple):
    value: str
    expires_at: float  # epoch seconds


class Tokens:
    """Keeps a token for all of a process's clients. Without a lock, which `fork` could leave held."""

    def __init__(self, fetch: Callable[[], Token]) -> None:
        self._fetch = fetch
        self._token, self._renew_at = Token("", 0), 0.0

    def current(self) -> Token:
        """While the issuer is away, the last token serves for as long as it is valid."""
        if (now := time.time()) >= self._renew_at:
            try:
                self._token = self._fetch()
            except Unavailable:
                if time.time() >= self._token.expires_at:
                    raise
            self._renew_at = now + (self._token.expires_at - now) * _RENEW_AFTER
        return self._token


@cache
def tokens_for(settings: Settings) -> Tokens:
    return Tokens(partial(_from_aws if settings.kafka_aws_region else _from_endpoint, settings))


class _Grant(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(min_length=1)]
    expires_in: Annotated[float, msgspec.Meta(gt=0)] = 300


def _from_endpoint(settings: Settings) -> Token:
    """OAuth's client credentials grant."""
    from armwise.adapters.http import JsonService, basic_auth  # urllib3 would slow every other start

    url, variables = settings.kafka_oauth_token_url or "", settings.variable("kafka_oauth")
    secret = settings.kafka_oauth_client_secret.get_secret_value() if settings.kafka_oauth_client_secret else ""
    login = basic_auth(quote_plus(settings.kafka_oauth_client_id or ""), quote_plus(secret))
    service = JsonService(f"the token endpoint at {url}", tls_context(variables, settings.kafka_oauth_ca_file), login)
    form = {"grant_type": "client_credentials"}
    if settings.kafka_oauth_scope:
        form["scope"] = settings.kafka_oauth_scope
    asked_at = time.time()
    status, body = service.request("POST", url, fields=form, encode_multipart=False)
    try:
        grant = msgspec.convert(body, _Grant, strict=False)
    except ValueError:
        raise ArmwiseError(
            f"{service.name} gave no token (status {status}, {str(body.get('error', 'no reason given'))[:80]!r}); "
            f"check {variables}_TOKEN_URL, _CLIENT_ID, _CLIENT_SECRET and _SCOPE"
        ) from None
    return Token(grant.access_token, asked_at + grant.expires_in)


def _from_aws(settings: Settings) -> Token:
    try:
        from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
    except ImportError:
        raise ArmwiseError("signing in to MSK takes AWS's signer; install armwise with its `aws` extra") from None
    try:
        token, expires_at_ms = generate_auth_token(settings.kafka_aws_region)
    except AttributeError:  # how the signer fails when it finds no credentials
        raise Unavailable(
            "found no AWS credentials; give this process an IAM role, or set AWS_PROFILE or AWS_ACCESS_KEY_ID"
        ) from None
    except Exception as error:  # each of botocore's sources of credentials fails in its own way
        raise Unavailable(f"cannot load the AWS credentials ({type(error).__name__})") from None
    return Token(token, expires_at_ms / 1000)
