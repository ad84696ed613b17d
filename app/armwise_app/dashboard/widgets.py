"""The small parts that several pages share."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from markupsafe import Markup

from armwise.schema.events import now_ms
from armwise_app import formats
from armwise_app.charts import duration, tag
from armwise_app.dashboard.visit import Visit

PAGE_ROWS = 25

Item = TypeVar("Item")

_UNITS_MS = (86_400_000, 3_600_000, 60_000, 1000)
_DIRECTION_CONTROLS = re.compile("[\u202a-\u202e\u2066-\u2069]")


def legible(text: str) -> str:
    """Text that may hold users' names. A character that would turn the words after it around is spelled out."""
    return _DIRECTION_CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)


def visible(name: str) -> str:
    """A name, in quotes if there would be nothing to see."""
    return legible(name) if any(c.isprintable() and not c.isspace() for c in name) else ascii(name)


def isolated(name: str) -> str:
    """A name for use in plain text, where a right-to-left one must not reorder the words around it."""
    return visible(name) if name.isascii() else f"\u2068{visible(name)}\u2069"


def named(name: str) -> Markup:
    """The same in HTML."""
    return tag("bdi", visible(name))


def prose(text: str) -> Markup:
    """Our own text, in which backticks mark commands as they do in the terminal."""
    return Markup().join(tag("code", part) if i % 2 else part for i, part in enumerate(text.split("`")))


def notices(messages: Iterable[object]) -> Markup:
    return tag("div", *(tag("p", message, class_="notice") for message in messages))


def nothing(why: object) -> Markup:
    return tag("p", why, class_="empty")


def badge(text: str, *, warn: bool = False) -> Markup:
    return tag("span", text, class_="badge warn" if warn else "badge")


def ago(ts: int) -> Markup:
    """How long since a time, where 0 is never. On a page that has gone stale, the script shows the title instead."""
    if not ts:
        return Markup("never")
    age = now_ms() - ts
    unit = next((unit for unit in _UNITS_MS if age >= unit), 1)
    return tag("time", "just now" if age < 2000 else f"{duration(age // unit * unit)} ago", title=formats.moment(ts))


def search_box(visit: Visit, label: str) -> Markup:
    """The form's other fields keep the page's query, for a browser without scripts."""
    others = {key: value for key, value in visit.query.items() if key not in ("q", "page")}
    box = tag("input", type="search", name="q", value=visit.query.get("q", ""), placeholder=label, aria_label=label)
    return tag("form", hidden(**others), box, role="search", autocomplete="off")


def matching(visit: Visit, items: Iterable[tuple[str, Item]]) -> list[tuple[str, Item]]:
    wanted = visit.query.get("q", "").strip().casefold()
    return [(name, item) for name, item in items if wanted in name.casefold()]


def hidden(**fields: object) -> Markup:
    return Markup().join(tag("input", type="hidden", name=name, value=value) for name, value in fields.items())


def sorted_by_query(visit: Visit, items: list[Item], keys: Mapping[str, Callable[[Item], Any]]) -> list[Item]:
    """Sorted by the heading that the query names, from the top if it has a minus sign. Otherwise as they are."""
    order = visit.query.get("sort", "")
    key = keys.get(order.removeprefix("-"))
    return sorted(items, key=key, reverse=order.startswith("-")) if key else items


def sort_links(visit: Visit, headings: Sequence[str], sortable: Iterable[str], section: str) -> list[object]:
    """Headings that sort when followed. The first starts from A, and the others from their largest figure."""
    order, sortable = visit.query.get("sort"), set(sortable)

    def link(heading: str) -> Markup:
        up, down = heading, f"-{heading}"
        wanted = down if order == up else up if order == down or heading == headings[0] else down
        arrow = {up: " ↑", down: " ↓"}.get(order or "")
        return tag("a", heading, arrow, href=f"{visit.here(sort=wanted, page=None)}#{section}", data_in_place="")

    return [link(heading) if heading in sortable else heading for heading in headings]


def paged(visit: Visit, total: int, section: str, size: int = PAGE_ROWS) -> tuple[slice, Markup]:
    """The rows on the page that the query asks for, or on the nearest that there is, and links to those beside it."""
    last = max((total - 1) // size + 1, 1)
    asked = visit.query.get("page", "")[:9]
    number = min(max(int(asked), 1), last) if asked.isdecimal() else 1
    rows = slice((number - 1) * size, min(number * size, total))

    def link(text: str, to: int) -> Markup:
        href = f"{visit.here(page=min(max(to, 1), last))}#{section}"
        return tag("a", text, href=href, data_in_place="", aria_disabled=None if 1 <= to <= last else "true")

    where = f"{rows.start + 1:,} to {rows.stop:,} of {total:,}"
    links = tag("p", link("Previous", number - 1), where, link("Next", number + 1), class_="pages")
    return rows, links if last > 1 else Markup()
