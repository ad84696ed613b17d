"""Charts with two axes. However long the data, each draws a few hundred points a series."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from armwise.arrays import Floats
from armwise_app.charts.axes import Axis, Scale, fit
from armwise_app.charts.colours import GREY
from armwise_app.charts.markup import legend, swatch, tag

_COLUMNS = 400
_MARK_WIDTH = 4  # percent


class Series(NamedTuple):
    """A line through points in ascending `x`, with a band from `low` to `high` if they are given."""

    label: str
    x: ArrayLike
    y: ArrayLike
    colour: int = 0
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    dashed: bool = False


class Mark(NamedTuple):
    """A place along the x axis, such as the time of a change. One outside the chart is left out."""

    x: float
    label: str
    title: str


def lines(series: Sequence[Series], x: Axis, y: Axis, marks: Sequence[Mark] = ()) -> Markup:
    """Lines, with a legend if there are several. Points that are not finite are left out."""
    across = fit(x, *(one.x for one in series))
    up = fit(y, *(part for one in series for part in (one.y, one.low, one.high) if part is not None), to_tick=True)
    bands, strokes = [], []
    for one in series:
        xs = across.place(one.x)
        if one.low is not None and one.high is not None:
            bands.append(_area(xs, up.place(one.low), up.place(one.high), one.label, f"band c{one.colour}"))
        kind = f"line c{one.colour}" + " dashed" * one.dashed
        strokes.append(tag("polyline", tag("title", one.label), points=_points(xs, up.place(one.y)), class_=kind))
    keys = [swatch(one.colour, one.label) for one in series]
    return _plot(keys if len(keys) > 1 else [], [*bands, *strokes], x, across, y, up, marks)


def stacked(
    labels: Sequence[str], colours: Sequence[int], at: ArrayLike, counts: ArrayLike, x: Axis, marks: Sequence[Mark] = ()
) -> Markup:
    """Each label's share at each of the ascending places `at`, from `counts` of labels by places.

    Labels coloured `GREY` are drawn as one. Places with no counts are passed over.
    """
    amounts = np.asarray(counts, float).reshape(len(labels), np.size(at))
    grey = np.equal(colours, GREY)
    layers = [(labels[i], colours[i], amounts[i]) for i in np.flatnonzero(~grey).tolist()]
    if grey.any():
        name = f"{grey.sum():,} others" if grey.sum() > 1 else labels[colours.index(GREY)]
        layers.append((name, GREY, amounts[grey].sum(axis=0)))

    y = Axis(unit="percent", low=0, high=1)
    total = amounts.sum(axis=0)
    busy = np.flatnonzero(total)
    across = fit(x, np.asarray(at)[busy])
    xs = across.place(at)[busy] if len(busy) != 1 else np.array([0.0, 100.0])
    areas, floor = [], np.zeros_like(xs)
    for label, colour, amount in layers:
        ceiling = floor + 100 * amount[busy] / total[busy]
        areas.append(_area(xs, floor, ceiling, label, f"layer c{colour}"))
        floor = ceiling
    return _plot([swatch(colour, label) for label, colour, _ in layers], areas, x, across, y, fit(y), marks)


def _plot(
    keys: Sequence[Markup], shapes: Sequence[Markup], x: Axis, across: Scale, y: Axis, up: Scale, marks: Sequence[Mark]
) -> Markup:
    rules = []
    for tick, text in up.ticks.items():
        height = f"{100 - up.place(tick):.2f}%"
        rules += [
            tag("line", x2="100%", y1=height, y2=height, class_="rule"),
            tag("text", text, x=-8, y=height, class_="y"),
        ]
    ticks = (
        tag("text", text, x=f"{across.place(tick):.2f}%", y="100%", dy=17, class_="x")
        for tick, text in across.ticks.items()
    )
    data = tag("svg", *shapes, viewBox="0 0 100 100", preserveAspectRatio="none")
    described = " by ".join(filter(None, (y.label, x.label))) or "Chart"
    return Markup().join(
        [
            legend(keys) if keys else "",
            tag("p", y.label, class_="y-label") if y.label else "",
            tag("svg", *rules, data, *ticks, *_marks(marks, across), class_="plot", role="img", aria_label=described),
            tag("p", x.label, class_="x-label") if x.label else "",
        ]
    )


def _marks(marks: Sequence[Mark], across: Scale) -> Iterator[Markup]:
    """Marks that would overlap share a line."""
    reach = across.high + (across.high - across.low) * _MARK_WIDTH / 100  # a stop comes just after the last point
    inside = sorted(mark for mark in marks if across.low <= mark.x <= reach)
    for _, group in groupby(inside, key=lambda mark: across.place(mark.x) // _MARK_WIDTH):
        first, *rest = together = list(group)
        at = f"{across.place(first.x):.2f}%"
        title = tag("title", "\n".join(f"{mark.label}: {mark.title}" for mark in together))
        label = tag("text", first.label + (f"-{rest[-1].label}" if rest else ""), x=at, y=-4, class_="x")
        yield tag("g", title, tag("line", x1=at, x2=at, y2="100%"), label, class_="mark")


def _area(xs: Floats, low: Floats, high: Floats, label: str, kind: str) -> Markup:
    outline = f"{_points(xs, high)} {_points(xs[::-1], low[::-1])}"
    return tag("polygon", tag("title", label), points=outline, class_=kind)


def _points(xs: Floats, ys: Floats) -> str:
    """SVG points, thinned to the first and last in each column."""
    finite = np.isfinite(xs + ys)
    xs, ys = xs[finite], ys[finite]
    edge = np.diff(np.floor(xs * _COLUMNS / 100), prepend=-1, append=-2) != 0
    kept = edge[:-1] | edge[1:]
    return " ".join(f"{x:.2f},{100 - y:.2f}" for x, y in zip(xs[kept].tolist(), ys[kept].tolist(), strict=True))
