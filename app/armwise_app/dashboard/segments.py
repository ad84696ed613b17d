"""Which arm wins for which audience, which features matter, and what each slot is worth."""

from collections.abc import Iterator, Mapping

from markupsafe import Markup

from armwise.learning.beliefs import Beliefs
from armwise_app import charts, formats
from armwise_app.charts import Bar, figure, swatch, table, tag
from armwise_app.dashboard.visit import Visit
from armwise_app.dashboard.widgets import isolated, named, nothing
from armwise_app.status import wording
from armwise_app.status.campaigns import ArmFigures, SegmentStatus
from armwise_app.status.segments import segments

_VALUES = 12
_MATTERS = 0.03  # of a feature's spread; less is not worth an operator's notice
_LIKELY = 0.8  # a chance of being best


class Audiences:
    """The segments of one feature: the one that the visit asks for, or else the one that matters most."""

    def __init__(self, visit: Visit, beliefs: Beliefs) -> None:
        self._visit, self._settings = visit, beliefs.evidence.campaigns[0]
        self._spreads, self._slots = beliefs.feature_spreads(0), beliefs.position_effects(0)
        ranked = sorted(self._settings.features, key=lambda f: (f != visit.query.get("by"), -self._spreads.get(f, 0)))
        self._feature = ranked[0] if ranked else None
        self._segments = segments(beliefs, self._feature, _VALUES) if self._feature else []

    def remark(self) -> str | None:
        """For the first line, where no one arm is best for everybody."""
        winners = {name for name, arm in map(_leader, self._segments) if arm["best"] >= _LIKELY}
        return f"Which is best depends on {isolated(self._feature)}." if self._feature and len(winners) > 1 else None

    def cards(self, colours: Mapping[str, int], labels: Mapping[str, str]) -> Iterator[Markup]:
        if self._feature:
            yield self._winners(self._feature, colours, labels)
        if parts := [*self._feature_bars(), *self._slot_bars()]:
            yield figure("What matters", *parts)

    def _winners(self, feature: str, colours: Mapping[str, int], labels: Mapping[str, str]) -> Markup:
        rate, write = wording.GOALS[self._settings.goal]

        def row(segment: SegmentStatus) -> tuple[object, ...]:
            name, arm = _leader(segment)
            figures = swatch(colours[name], labels.get(name) or named(name)), formats.chance(arm["best"])
            leader = (*figures, write(arm["goal_rate"])) if arm["live"] else ("-", "-", "-")
            return named(wording.segment_name(segment["value"])), *leader, segment["impressions"]

        def tab(other: str) -> Markup:
            href, current = f"{self._visit.here(by=other)}#segments", "true" if other == feature else None
            return tag("a", named(other), href=href, aria_current=current, data_in_place="")

        header = [named(feature), "Likeliest best", "Chance", rate, "Impressions"]
        listing = tag("div", table(header, map(row, self._segments), text_columns=2), class_="wrapped segments")
        return figure(
            "Who wins where",
            tag("nav", *map(tab, self._settings.features), class_="tabs") if len(self._settings.features) > 1 else None,
            listing if self._segments else nothing("No impressions yet."),
            note=f"For the {_VALUES} commonest values." if len(self._segments) == _VALUES else None,
            id="segments",
        )

    def _feature_bars(self) -> Iterator[Markup]:
        if ranked := sorted(self._spreads.items(), key=lambda item: -item[1]):
            yield tag("p", "How far a feature's value typically moves one arm against the others", class_="muted")
            bars = [Bar(isolated(feature), spread * (spread >= _MATTERS)) for feature, spread in ranked]
            yield charts.bars(bars, lambda spread: f"±{spread:.0%}" if spread else "no sign yet")

    def _slot_bars(self) -> Iterator[Markup]:
        if self._slots:
            yield tag("p", "How often the same ad is clicked in each slot, against the top one", class_="muted")
            yield charts.bars([Bar(f"Slot {slot}", effect) for slot, effect in self._slots.items()], "{:.0%}".format)


def _leader(segment: SegmentStatus) -> tuple[str, ArmFigures]:
    return max(segment["arms"].items(), key=lambda item: item[1]["best"])
