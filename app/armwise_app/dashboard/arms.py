"""The table of a campaign's arms, with the buttons that pause, resume and pin them."""

from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

from markupsafe import Markup

from armwise_app import formats
from armwise_app.charts import GREY, figure, swatch, table, tag
from armwise_app.dashboard import widgets
from armwise_app.dashboard.forms import arms_field, control
from armwise_app.dashboard.visit import Visit
from armwise_app.dashboard.widgets import badge, hidden, named, nothing, visible
from armwise_app.status import wording
from armwise_app.status.campaigns import ArmStatus, CampaignStatus, delivered, leaders
from armwise_app.steering.known import Known

_NOTE = f"Share is of the impressions so far. {wording.WITHOUT_BIDS}"


def arms_card(visit: Visit, learned: CampaignStatus, known: Known, colours: Mapping[str, int]) -> Markup:
    adding = _add_form(visit) if visit.operator or "arms" in visit.form else None
    if not learned["arms"]:
        return figure("Arms", nothing("None are declared, and none have been counted."), adding, id="arms")
    keys = _sort_keys(learned)
    found = widgets.sorted_by_query(visit, widgets.matching(visit, leaders(learned["arms"])), keys)
    shown, links = widgets.paged(visit, len(found), "arms")
    listed = dict(found[shown])
    rows = [_cells(visit, name, arm, learned, known, colours.get(name, GREY)) for name, arm in listed.items()]
    listing = nothing("No arm has that in its name.")
    if rows:
        header = widgets.sort_links(visit, list(rows[0]), keys, "arms")
        listing = table(header, [list(row.values()) for row in rows], keys=list(listed))
    if visit.operator:
        listing = control(visit, hidden(revision=known.revision), listing)
    return figure(
        f"Arms ({len(learned['arms']):,})",
        widgets.search_box(visit, "Search arms") if len(learned["arms"]) > 10 else None,
        tag("div", listing, links, class_="arms"),
        adding,
        note=f"{_NOTE} {learned['note'] or ''}",
        id="arms",
    )


def _cells(
    visit: Visit, name: str, arm: ArmStatus, learned: CampaignStatus, known: Known, colour: int
) -> dict[str, Any]:
    settings, goal, counts = known.settings, learned["goal"], delivered(arm)
    state = None
    if name == settings.pin or name in settings.paused:
        state = "pinned" if name == settings.pin else "paused"
    elif settings.arms and name not in settings.arms:
        state = "undeclared"
    estimates = wording.estimate_cells(arm, goal)
    cells: dict[str, Any] = {
        "Arm": swatch(colour, named(name)) + (badge(state) if state else ""),
        "Chance best": estimates["Chance best"],
        "Share now": estimates["Share now"],
    }
    cells |= estimates | wording.count_cells(counts, wording.sells(learned))
    if goal == "clicks":
        cells["Raw rate"] = formats.raw_rate(counts["clicks"], counts["impressions"])
    if learned["imported"]["impressions"]:
        cells["Imported"] = arm["impressions"] - counts["impressions"]
    if visit.operator:
        verbs = {"pinned": ["unpin"], "paused": ["resume"], "undeclared": ["add"], None: ["pause", "pin"]}[state]
        cells["Steer"] = tag("span", *(_button(verb, name) for verb in verbs), class_="steer")
    return cells


def _button(verb: str, arm: str) -> Markup:
    """The arm is percent-encoded, as a browser would change the line breaks in its name."""
    label = f"{verb.title()} {visible(arm)}"
    return tag("button", verb.title(), name="do", value=f"{verb}:{quote(arm)}", aria_label=label)


def _add_form(visit: Visit) -> Markup:
    form = control(visit, arms_field(visit, "New arms"), tag("button", "Add", name="do", value="add"), class_="narrow")
    return tag("details", tag("summary", "Add arms"), form, open="" if "arms" in visit.form else None, data_keep="")


def _sort_keys(learned: CampaignStatus) -> dict[str, Callable[[tuple[str, ArmStatus]], Any]]:
    return {
        "Arm": lambda item: item[0].casefold(),
        "Chance best": lambda item: item[1]["best"],
        "Share now": lambda item: item[1]["probability"],
        wording.GOALS[learned["goal"]].rate: lambda item: item[1]["goal_rate"],
        "Share": lambda item: item[1]["share"],
        "Impressions": lambda item: delivered(item[1])["impressions"],
        "Clicks": lambda item: delivered(item[1])["clicks"],
        "Conversions": lambda item: delivered(item[1])["conversions"],
        "Revenue": lambda item: delivered(item[1])["revenue"],
    }
