"""What every page needs to know about the request that it answers."""

from dataclasses import dataclass, field
from urllib.parse import urlencode

from starlette.requests import Request

from armwise_app.http.admin import Admin
from armwise_app.monitoring.pipeline import Observation

MESSAGE_COOKIE = "armwise-message"


def address(page: str, /, **query: object) -> str:
    """Relative, so that a proxy may serve the dashboard under a prefix. A name travels in the query, where `a/b` and
    `..` are text like any other."""
    given = urlencode({key: value for key, value in query.items() if value not in (None, "")})
    return f"./{page}?{given}" if given else f"./{page}"


@dataclass
class Visit:
    request: Request
    namespace: str
    admin: Admin
    seen: Observation
    form: dict[str, str] = field(default_factory=dict)  # what was submitted, to be shown again after an error
    error: str | None = None

    @property
    def query(self) -> dict[str, str]:
        return dict(self.request.query_params)

    @property
    def name(self) -> str:
        """The campaign's name."""
        return self.query.get("name", "")

    @property
    def page(self) -> str:
        return self.request.url.path.rpartition("/")[2]

    @property
    def operator(self) -> str | None:
        return self.admin.operator(self.request)

    @property
    def message(self) -> str | None:
        """What the change that led here has done."""
        return self.admin.verified("message", self.request.cookies.get(MESSAGE_COOKIE, ""))

    @property
    def is_refresh(self) -> bool:
        """Whether a page's own script is asking."""
        return "armwise-refresh" in self.request.headers

    def here(self, **changes: object) -> str:
        """This page's address, with some of its query changed."""
        return address(self.page, **(self.query | changes))
