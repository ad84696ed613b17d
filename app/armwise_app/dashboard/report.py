"""The report page: what a campaign delivered, for a range of days."""

from markupsafe import Markup

from armwise.errors import ArmwiseError
from armwise.storage.view import View
from armwise_app.charts import figure, stats, table, tag
from armwise_app.dashboard import widgets
from armwise_app.dashboard.forms import field, select, text_input
from armwise_app.dashboard.frame import campaign_heading
from armwise_app.dashboard.visit import Visit, address
from armwise_app.dashboard.widgets import badge, hidden, named, nothing
from armwise_app.reports.delivery import Delivery, delivery
from armwise_app.reports.periods import Periods

_ROWS = 100
_NOTE = (
    "Exact, net of retractions, and without imported history. A click or a conversion is counted with its impression."
)


def asked_for(visit: Visit) -> Periods:
    query = visit.query
    return Periods.parse(query.get("from"), query.get("to"), query.get("timezone"), query.get("by") or "day")


def report_page(visit: Visit, view: View) -> Markup:
    """A range that cannot be used is shown again in the form, with the reason as the visit's error."""
    try:
        found = delivery(view, visit.name, asked_for(visit))
    except ArmwiseError as error:
        visit.error = str(error)
        return campaign_heading(visit) + _range_form(visit, visit.query)
    asked, totals = found.asked, found.totals
    query = {"from": str(asked.first), "to": str(asked.last), "timezone": str(asked.zone), "by": asked.step}
    tiles = ("Impressions", totals.impressions), ("Clicks", totals.clicks), ("Conversions", totals.conversions)
    return Markup().join(
        [
            campaign_heading(visit),
            _range_form(visit, query),
            stats(*((*tile, None) for tile in tiles), ("Revenue", f"{totals.revenue:,.2f}", None)),
            figure("Delivery", *_rows(visit, found), note=_NOTE, id="delivery"),
        ]
    )


def _range_form(visit: Visit, query: dict[str, str]) -> Markup:
    fields = (
        field("From", "from", text_input("from", query.get("from", ""), type="date")),
        field("To", "to", text_input("to", query.get("to", ""), type="date")),
        field("Time zone", "timezone", text_input("timezone", query.get("timezone", ""), placeholder="Europe/Berlin")),
        field("By", "by", select("by", query.get("by", ""), ("day", "hour"))),
    )
    download = tag("button", "Download CSV", formaction=address("report.csv"))
    buttons = tag("p", tag("button", "Show", class_="primary"), download, class_="buttons")
    return figure("Range", tag("form", hidden(name=visit.name), tag("div", *fields, class_="fields range"), buttons))


def _rows(visit: Visit, found: Delivery) -> list[Markup]:
    shown, links = widgets.paged(visit, len(found), "delivery", _ROWS)
    rows = [
        (
            row.period.replace("T", " ") + Markup().join(map(badge, row.marks)),
            tag("i", "fallback") if row.arm is None else named(row.arm),
            *(row.impressions, row.clicks, row.conversions, f"{row.revenue:,.2f}"),
        )
        for row in found.rows(shown)
    ]
    header = [found.asked.step.title(), "Arm", "Impressions", "Clicks", "Conversions", "Revenue"]
    listing = tag("div", table(header, rows, text_columns=2), links, class_="wrapped delivery")
    notes = (tag("p", note, class_="hint") for note in found.notes)
    return [listing if rows else nothing("Nothing was delivered on these days."), *notes]
