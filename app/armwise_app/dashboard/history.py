"""A campaign's changes: as a table, as marks on its charts, and as notices while they are not yet applied."""

from collections.abc import Sequence

from markupsafe import Markup

from armwise_app import formats
from armwise_app.charts import Mark, figure, table, tag
from armwise_app.dashboard import widgets
from armwise_app.dashboard.frame import campaign_heading
from armwise_app.dashboard.visit import Visit, address
from armwise_app.dashboard.widgets import badge, legible, named, nothing
from armwise_app.steering.known import Known
from armwise_app.steering.state import HistoryEntry
from armwise_app.steering.wording import pending_notice

_LATEST = 8


def history_page(visit: Visit, entries: Sequence[HistoryEntry]) -> Markup:
    shown, links = widgets.paged(visit, len(entries), "history")
    return campaign_heading(visit) + figure("History", _table(entries, shown), links, id="history")


def latest_changes(visit: Visit, entries: Sequence[HistoryEntry]) -> Markup:
    more = tag("a", "All changes", href=address("history", name=visit.name)) if len(entries) > _LATEST else None
    return figure("Latest changes", _table(entries, slice(_LATEST)), tag("p", more))


def marks(entries: Sequence[HistoryEntry]) -> list[Mark]:
    numbered = list(enumerate(entries, 1))[-_LATEST:]
    return [Mark(entry.time, str(number), legible(entry.change)) for number, entry in numbered if entry.applied]


def pending_notices(known: Known) -> list[str]:
    return [legible(pending_notice(note)) for note in known.pending[-_LATEST:]]


def _table(entries: Sequence[HistoryEntry], shown: slice) -> Markup:
    """The newest first."""
    rows = [
        (
            number,
            formats.moment(entry.time),
            named(entry.by) if entry.by else "-",
            tag("bdi", legible(entry.change)) + ("" if entry.applied else badge("not applied yet")),
        )
        for number, entry in list(enumerate(entries, 1))[::-1][shown]
    ]
    if not rows:
        return nothing("Events started this campaign, and nobody has changed it.")
    return tag("div", table(["No.", "When", "By", "Change"], rows, text_columns=4), class_="wrapped changes")
