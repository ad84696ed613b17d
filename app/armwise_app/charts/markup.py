"""HTML that is escaped by construction, and the parts that pages are made of."""

from collections.abc import Iterable, Sequence
from importlib.resources import files
from itertools import zip_longest
from urllib.parse import quote

from markupsafe import Markup, escape

STYLESHEET = files("armwise_app.charts").joinpath("style.css").read_text(encoding="utf-8")

_VOID = {"br", "input", "link", "meta"}


def tag(element: str, /, *children: object, **attributes: object) -> Markup:
    """An element. Children and attribute values are escaped, unless they are `Markup`; None is left out.

    In an attribute's name a trailing underscore is dropped and the others become hyphens: `class_`, `aria_label`.
    """
    written = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{escape(value)}"'
        for name, value in attributes.items()
        if value is not None
    )
    inside = "".join(escape(child) for child in children if child is not None)
    return Markup(f"<{element}{written}>" + ("" if element in _VOID else f"{inside}</{element}>"))


def page(title: str, *body: object, head: Markup | None = None) -> Markup:
    """A whole document, with the stylesheet inside it."""
    return Markup("<!doctype html>\n") + tag(
        "html",
        tag(
            "head",
            tag("meta", charset="utf-8"),
            tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
            tag("link", rel="icon", href="data:,"),
            tag("title", title),
            tag("style", Markup(STYLESHEET)),
            head,
        ),
        tag("body", tag("main", *body)),
        lang="en",
    )


def figure(title: object, *body: object, note: object = None, id: str | None = None) -> Markup:
    """A card with a heading, and a line under it that says how to read it."""
    return tag("figure", tag("figcaption", tag("h3", title), tag("p", note) if note else None), *body, id=id)


def grid(*cards: Markup) -> Markup:
    """Cards two abreast, or one under another on a narrow screen."""
    return tag("div", *cards, class_="grid")


def stats(*items: tuple[object, object, object]) -> Markup:
    """Headline figures, each a label, a value and a remark."""
    tiles = (
        tag("div", tag("dt", label), tag("dd", _cell(value), tag("small", remark))) for label, value, remark in items
    )
    return tag("dl", *tiles, class_="stats")


def table(
    header: Sequence[object], rows: Iterable[Sequence[object]], text_columns: int = 1, keys: Sequence[str] = ()
) -> Markup:
    """Align the first `text_columns` left and the rest right. Whole numbers get thousands separators.

    `keys` name the rows, so that a script can follow each one when their order changes.
    """

    def row(element: str, cells: Sequence[object], key: str | None = None) -> Markup:
        kinds = ["text"] * text_columns + [None] * len(cells)
        written = (tag(element, _cell(cell), class_=kind) for cell, kind in zip(cells, kinds, strict=False))
        return tag("tr", *written, data_key=key and quote(key))

    body = (row("td", cells, key) for cells, key in zip_longest(rows, keys))
    whole = tag("table", tag("thead", row("th", header)), tag("tbody", *body))
    return tag("div", whole, class_="scroll")


def swatch(colour: int, label: object) -> Markup:
    """A name with its colour before it."""
    return tag("span", tag("i", class_=f"c{colour}"), label, class_="swatch")


def legend(entries: Iterable[Markup]) -> Markup:
    return tag("div", *entries, class_="legend")


def _cell(value: object) -> object:
    return f"{value:,}" if isinstance(value, int) else value
