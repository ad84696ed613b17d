"""Who may change campaigns: a program that presents the admin token, or a browser that has signed in with it.

A browser's session is a cookie that the server has signed, so servers share no state and the token is not stored.
A new admin token ends every session.
"""

import hmac
import time
from urllib.parse import quote, unquote

from starlette.exceptions import HTTPException
from starlette.requests import Request

from armwise.schema.limits import MAX_NAME_LENGTH
from armwise_app.http.guard import credentials

SESSION_SECONDS = 12 * 3600
HOW_TO_TURN_ON = "start `armwise serve` with `ARMWISE_ADMIN_TOKEN` set, or with `--admin-token-file PATH`"

_UNNAMED = "admin token"


class Admin:
    def __init__(self, token: str | None) -> None:
        self.enabled = bool(token)
        self._token = (token or "").encode()
        self.session_cookie = f"armwise-{self._signature('cookie', '')[:8]}"  # servers on one host share their cookies

    def accepts(self, token: bytes) -> bool:
        return self.enabled and hmac.compare_digest(token, self._token)

    def require_token(self, request: Request) -> str:
        """For programs. Returns the name that the history should give, unless the request has one."""
        if not self.enabled:
            raise HTTPException(403, f"steering over HTTP is off; {HOW_TO_TURN_ON}")
        if not (author := self._presenter(request)):
            raise HTTPException(403, "Authorization: changing a campaign needs `Bearer ADMIN_TOKEN`")
        return author

    def operator(self, request: Request) -> str | None:
        """The name under which a browser may steer, if it may."""
        return self.verified("session", request.cookies.get(self.session_cookie, "")) or self._presenter(request)

    def signed(self, purpose: str, text: str, seconds: int) -> str:
        """The text in a form that suits a cookie, and that only a holder of the token can make."""
        payload = f"{quote(text, safe='')}|{int(time.time()) + seconds}"
        return f"{payload}|{self._signature(purpose, payload)}"

    def verified(self, purpose: str, signed: str) -> str | None:
        """The text that was `signed` for this purpose, unless its time is up."""
        payload, _, signature = signed.rpartition("|")
        if not (self.enabled and hmac.compare_digest(signature.encode(), self._signature(purpose, payload).encode())):
            return None
        text, _, expiry = payload.partition("|")
        return unquote(text) if time.time() < int(expiry) else None

    def form_key(self, operator: str) -> str:
        """A value that our own forms carry, and that another website cannot know."""
        return self._signature("form", operator)

    def _presenter(self, request: Request) -> str | None:
        user, token = credentials(dict(request.scope["headers"]))
        return (user.decode(errors="replace")[:MAX_NAME_LENGTH] or _UNNAMED) if self.accepts(token) else None

    def _signature(self, purpose: str, text: str) -> str:
        return hmac.new(self._token, f"{purpose}:{text}".encode(), "sha256").hexdigest()
