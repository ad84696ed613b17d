"""What every page has: the bar, what is wrong with the servers, the script, and a content security policy."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files

from markupsafe import Markup
from starlette.responses import HTMLResponse

from armwise_app.charts import STYLESHEET, page, tag
from armwise_app.dashboard.visit import MESSAGE_COOKIE, Visit, address
from armwise_app.dashboard.widgets import hidden, isolated, legible, named, notices, prose
from armwise_app.formats import counted
from armwise_app.monitoring.problems import STOPPAGES, Problem, problems

_STYLE = files("armwise_app.dashboard").joinpath("dashboard.css").read_text(encoding="utf-8")
_SCRIPT = files("armwise_app.dashboard").joinpath("live.js").read_text(encoding="utf-8")
_TABS = {"campaign": "Results", "report": "Report", "history": "History", "settings": "Settings"}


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


def framed(visit: Visit, title: str, content: Markup, *, live: bool, status: int = 200) -> HTMLResponse:
    """A whole page. The script keeps its top current, and also its content if that is `live`."""
    message = None if visit.is_refresh else visit.message
    stoppages = [problem for problem in problems(visit.seen) if problem.kind in STOPPAGES]
    body = (
        tag("header", _bar(visit, stoppages), notices(prose(problem.message) for problem in stoppages), id="health"),
        tag("p", id="stale", class_="notice", role="status", hidden=""),
        tag("p", legible(visit.error), class_="notice error", role="alert") if visit.error else None,
        tag("div", content, id="content", data_live="" if live else None),
        tag("p", legible(message), class_="toast", role="status") if message else None,
        tag("script", Markup(_SCRIPT), type="module"),
    )
    document = page(f"{isolated(title)} - armwise", *body, head=tag("style", Markup(_STYLE)))
    response = HTMLResponse(document, status, _HEADERS)
    if message:
        response.delete_cookie(MESSAGE_COOKIE)
    return response


def campaign_heading(visit: Visit, *beside: object) -> Markup:
    """The top of each of a campaign's pages."""
    tabs = (
        tag("a", text, href=address(tab, name=visit.name), aria_current="page" if tab == visit.page else None)
        for tab, text in _TABS.items()
    )
    title = tag("div", tag("h1", named(visit.name)), *beside, class_="title")
    return tag("a", "All campaigns", href="./", class_="back") + title + tag("nav", *tabs, class_="tabs")


def _bar(visit: Visit, stoppages: list[Problem]) -> Markup:
    lag, kinds = visit.seen.lag, {problem.kind for problem in stoppages}
    state = "Behind" if kinds == {"lag"} else "Not counting" if kinds else "Live"
    return tag(
        "nav",
        tag("a", "armwise", href="./", class_="brand"),
        tag("span", visit.namespace, class_="namespace"),
        tag("span", f"Lag: {'unknown' if lag is None else counted(lag, 'record')}", id="lag"),
        tag("span", state, id="pulse", class_="bad" if kinds else "good"),
        _account(visit),
        class_="bar",
    )


def _account(visit: Visit) -> Markup:
    if not (operator := visit.operator):
        back = None if visit.page == "sign-in" else visit.here()
        return tag("a", "Sign in" if visit.admin.enabled else "Read-only", href=address("sign-in", back=back))
    if visit.admin.session_cookie not in visit.request.cookies:
        return tag("span", named(operator))
    button = tag("button", "Sign out", class_="link")
    key = hidden(key=visit.admin.form_key(operator))
    return tag("form", named(operator), " ", key, button, method="post", action=address("sign-out"))
