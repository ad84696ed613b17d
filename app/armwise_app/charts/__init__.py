"""Charts and page parts for the reports and the dashboard, as HTML and inline SVG.

Nothing here needs a script, an outside asset or a `style` attribute. Every function escapes the text that it is given
and returns `Markup`. Marks are placed in percentages and text keeps its size, so one chart suits any width.
"""

from armwise_app.charts.axes import Axis, duration, number, percent
from armwise_app.charts.colours import GREY, arm_colours
from armwise_app.charts.labels import short_names
from armwise_app.charts.markup import STYLESHEET, figure, grid, page, stats, swatch, table, tag
from armwise_app.charts.plots import Mark, Series, lines, stacked
from armwise_app.charts.rows import Bar, Interval, bars, dots, intervals

__all__ = [
    "GREY",
    "STYLESHEET",
    "Axis",
    "Bar",
    "Interval",
    "Mark",
    "Series",
    "arm_colours",
    "bars",
    "dots",
    "duration",
    "figure",
    "grid",
    "intervals",
    "lines",
    "number",
    "page",
    "percent",
    "short_names",
    "stacked",
    "stats",
    "swatch",
    "table",
    "tag",
]
