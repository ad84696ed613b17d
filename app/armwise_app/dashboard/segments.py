"""Which arm wins for which audience, which features matter, and what each slot is worth."""

from collections.abc import Mapping

from markupsafe import Markup

from armwise.learning.beliefs import Beliefs
from armwise_app import charts, formats
from armwise_app.charts import GREY, Bar, figure, swatch, table, tag
from armwise_app.dashboard.visit import Visit
from armwise_app.dashboard.widgets import isolated, named, nothing
from armwise_app.status import wording
from armwise_app.status.campaigns import SegmentStatus
from armwise_app.status.segments import segments

_VALUES = 12
_MATTERS = 0.03  # of a feature's spread; less is not worth an operator's notice


def audience_cards(
    visit: Visit, beliefs: Beliefs, colours: Mapping[str, int], labels: Mapping[str, str]
) -> list[Markup]:
    """Those that the campaign has something to show on."""
    features, spreads = beliefs.evidence.campaigns[0].features, beliefs.feature_spreads(0)
    cards = []
    if features:
        chosen = visit.query.get("by", "")
        chosen = chosen if chosen in features else max(features, key=lambda feature: spreads.get(feature, 0))
        cards.append(_winners(visit, beliefs, chosen, colours, labels))
    if spreads:
        cards.append(_features(spreads))
    if effects := beliefs.position_effects(0):
        bars = charts.bars([Bar(f"Slot {slot}", effect) for slot, effect in effects.items()], "{:.0%}".format)
        cards.append(figure("Slots", bars, note="How often the same ad is clicked in each, against the top one."))
    return cards


def _winners(
    visit: Visit, beliefs: Beliefs, feature: str, colours: Mapping[str, int], labels: Mapping[str, str]
) -> Markup:
    settings = beliefs.evidence.campaigns[0]
    rate, write = wording.GOALS[settings.goal]

    def row(segment: SegmentStatus) -> tuple[object, ...]:
        name, arm = max(segment["arms"].items(), key=lambda item: item[1]["best"])
        figures = swatch(colours[name], labels.get(name) or named(name)), formats.chance(arm["best"])
        leader = (*figures, write(arm["goal_rate"])) if arm["live"] else ("-", "-", "-")
        return named(wording.segment_name(segment["value"])), *leader, segment["impressions"]

    tabs = (
        tag(
            "a",
            named(each),
            href=f"{visit.here(by=each)}#segments",
            aria_current="true" if each == feature else None,
            data_in_place="",
        )
        for each in settings.features
    )
    found = segments(beliefs, feature, _VALUES)
    header = [named(feature), "Likeliest best", "Chance", rate, "Impressions"]
    return figure(
        "Who wins where",
        tag("nav", *tabs, class_="tabs") if len(settings.features) > 1 else None,
        tag("div", table(header, map(row, found), text_columns=2), class_="wrapped segments")
        if found
        else nothing("No impressions yet."),
        note=f"For the {_VALUES} commonest values." if len(found) == _VALUES else None,
        id="segments",
    )


def _features(spreads: Mapping[str, float]) -> Markup:
    ranked = sorted(spreads.items(), key=lambda item: -item[1])
    bars = [Bar(isolated(feature), spread, 0 if spread >= _MATTERS else GREY) for feature, spread in ranked]
    chart = charts.bars(bars, lambda spread: f"±{spread:.0%}" if spread >= _MATTERS else "no sign yet")
    return figure("Which features matter", chart, note="How far a value typically moves one arm against the others.")
