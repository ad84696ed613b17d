"""Calls to the JSON services that stand beside Kafka: a schema registry, and an OAuth token endpoint."""

import ssl
from typing import Any, NamedTuple

import msgspec
import urllib3

from armwise.errors import ArmwiseError, Unavailable

_TIMEOUT_SECONDS = 4
_MAX_REPLY_BYTES = 16 << 20
_TRY_LATER = (408, 425, 429)


class Reply(NamedTuple):
    status: int
    body: dict[str, Any]  # empty unless the reply is a JSON object


class JsonService:
    """`name` says in errors which service this is, and where."""

    def __init__(self, name: str, tls: ssl.SSLContext, headers: dict[str, str]) -> None:
        self.name = name
        self._pool = urllib3.PoolManager(headers=headers, ssl_context=tls, timeout=_TIMEOUT_SECONDS, retries=False)

    def request(self, method: str, url: str, **options: Any) -> Reply:
        """Raises `Unavailable` where the same request may succeed later."""
        try:
            with self._pool.request(method, url, preload_content=False, **options) as response:
                status, text = response.status, response.read(_MAX_REPLY_BYTES)
        except urllib3.exceptions.HTTPError as error:
            if refusal := next(
                (cause for cause in error.args if isinstance(cause, ssl.SSLCertVerificationError)), None
            ):
                raise ArmwiseError(
                    f"the certificate of {self.name} was not accepted: {refusal.verify_message}"
                ) from None
            raise Unavailable(f"cannot reach {self.name} ({type(error).__name__})") from None
        if status >= 500 or status in _TRY_LATER:
            raise Unavailable(f"{self.name} answered with status {status}")
        try:
            return Reply(status, msgspec.json.decode(text, type=dict))
        except ValueError:
            return Reply(status, {})


def basic_auth(username: str, password: str) -> dict[str, str]:
    return urllib3.make_headers(basic_auth=f"{username}:{password}")
