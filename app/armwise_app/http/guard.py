"""Decides who may talk to the server. Plain ASGI, since every decision passes through it.

- Another website must not act through an operator's browser, so a request that a browser marks as foreign is refused.
- Without a token, the `Host` must be a loopback one. Otherwise a site could point its own name at 127.0.0.1 (DNS
  rebinding), and its requests would not look foreign.
- With a token, any `Host` will do: a browser gives the token only to the origin that it was typed for.
"""

from base64 import b64decode
from collections.abc import Mapping
from functools import lru_cache
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.responses import HTMLResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from armwise_app.charts import page, tag
from armwise_app.http.replies import problem

PROBES = ("/healthz", "/readyz")  # these need no token

Headers = Mapping[bytes, bytes]


class Guard:
    """The admin token lets a caller in wherever the token does. `admin.Admin` decides who may steer."""

    def __init__(self, app: ASGIApp, token: str | None, admin_token: str | None = None) -> None:
        self._app = app
        self._tokens = [each.encode() for each in (token, admin_token) if each] if token else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers: Headers = dict(scope["headers"])
        if _is_foreign(scope["method"], headers):
            return problem(403, "requests from other websites are refused; call armwise from your own servers")
        if self._tokens is None:
            if not _names_loopback(headers.get(b"host", b"localhost")):
                return problem(403, "Host: without a token, only localhost is served; set ARMWISE_TOKEN to use a name")
        elif scope["path"] not in PROBES and not _is_among(credentials(headers)[1], self._tokens):
            return _unauthorised(headers)
        return None


def _is_among(presented: bytes, tokens: list[bytes]) -> bool:
    return any(compare_digest(presented, token) for token in tokens)


def _unauthorised(headers: Headers) -> Response:
    # A dashboard page that is refreshing itself says why it is stale, where a challenge would open a dialog each time.
    challenge = {} if b"armwise-refresh" in headers else {"WWW-Authenticate": 'Basic realm="armwise", charset="UTF-8"'}
    if b"text/html" not in headers.get(b"accept", b""):
        return problem(401, "Authorization: the token is missing or wrong; send `Bearer TOKEN`", challenge)
    advice = "Reload this page. When the browser asks, give any user name, and the server's token as the password."
    return HTMLResponse(page("Not signed in - armwise", tag("h1", "Not signed in"), tag("p", advice)), 401, challenge)


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=16)
def _names_loopback(host_header: bytes) -> bool:
    try:
        return is_loopback(urlsplit("//" + host_header.decode()).hostname or "")
    except ValueError:
        return False


def _is_foreign(method: str, headers: Headers) -> bool:
    """Whether a page of another origin made the request. Following a link to the dashboard does not count."""
    if (site := headers.get(b"sec-fetch-site")) is not None:
        followed_link = method == "GET" and headers.get(b"sec-fetch-dest") == b"document"
        return site not in (b"same-origin", b"none") and not followed_link
    origin = headers.get(b"origin")  # all that a browser sends to a plain-HTTP host other than localhost
    return origin is not None and origin.partition(b"://")[2] != headers.get(b"host")


def credentials(headers: Headers) -> tuple[bytes, bytes]:
    """The user name and the token that a request presents. Either may be empty."""
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    try:
        match scheme.lower():
            case b"bearer":
                return b"", given.strip()
            case b"basic":
                user, _, token = b64decode(given).partition(b":")
                return user, token
    except ValueError:
        pass
    return b"", b""
