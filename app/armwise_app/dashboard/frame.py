"""What every page has: the bar, the stylesheets, the script that keeps it live, and the policy that allows no more."""

from base64 import b64encode
from collections.abc import Iterable
from hashlib import sha256
from importlib.resources import files
from urllib.parse import urlencode

from markupsafe import Markup
from starlette.responses import HTMLResponse

from armwise.schema.events import now_ms
from armwise_app.charts import STYLESHEET, duration, page, tag

PAGE_ROWS = 25
_UNITS_MS = (86_400_000, 3_600_000, 60_000, 1000)

_STYLE = files("armwise_app.dashboard").joinpath("dashboard.css").read_text(encoding="utf-8")
_SCRIPT = files("armwise_app.dashboard").joinpath("live.js").read_text(encoding="utf-8")


def _source(inline: str) -> str:
    return f"'sha256-{b64encode(sha256(inline.encode()).digest()).decode()}'"


_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src {_source(_SCRIPT)}; style-src {_source(STYLESHEET)} {_source(_STYLE)}; "
        "img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def framed(title: str, namespace: str, content: Markup, status: int = 200) -> HTMLResponse:
    """A whole page. Its links are relative, so a proxy may serve it under a prefix."""
    bar = tag("nav", tag("a", "armwise", href="./"), tag("span", namespace), tag("span", id="pulse", role="status"))
    body = bar, tag("div", content, id="live"), tag("script", Markup(_SCRIPT), type="module")
    return HTMLResponse(page(f"{title} - armwise", *body, head=tag("style", Markup(_STYLE))), status, _HEADERS)


def prose(text: str) -> Markup:
    """Text in which backticks mark commands, as they do in the terminal's messages."""
    return Markup().join(tag("code", part) if i % 2 else part for i, part in enumerate(text.split("`")))


def notices(warnings: Iterable[str]) -> Markup:
    return Markup().join(tag("p", prose(warning), class_="notice") for warning in warnings)


def ago(ts: int) -> str:
    """How long since a time in a summary, where 0 is never."""
    if not ts:
        return "never"
    age = now_ms() - ts
    if age < 2000:
        return "just now"
    unit = next(unit for unit in _UNITS_MS if age >= unit)
    return f"{duration(age // unit * unit)} ago"


def paged(total: int, number: int, **query: str) -> tuple[slice, Markup]:
    """The rows that are on a page, and links to the pages beside it. A number past the end is the last page."""
    last = max((total - 1) // PAGE_ROWS + 1, 1)
    number = min(number, last)
    rows = slice((number - 1) * PAGE_ROWS, min(number * PAGE_ROWS, total))

    def link(text: str, to: int) -> Markup:
        return tag("a", text, href="?" + urlencode(query | {"page": to})) if 1 <= to <= last else tag("span", text)

    where = f"{rows.start + 1:,} to {rows.stop:,} of {total:,}"
    links = tag("p", link("Previous", number - 1), where, link("Next", number + 1), class_="pages")
    return rows, links if last > 1 else Markup()
