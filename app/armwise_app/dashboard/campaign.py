"""A campaign's results: who is winning, what needs attention, and the figures behind that."""

from collections.abc import Iterator, Mapping

import numpy as np
from markupsafe import Markup

from armwise.config.durations import format_duration
from armwise.learning.beliefs import Beliefs, learn
from armwise.schema.campaign import Campaign
from armwise.storage.layout import Summary
from armwise.storage.view import View
from armwise_app import charts, formats
from armwise_app.charts import GREY, Axis, duration, figure, tag
from armwise_app.dashboard import history as changes
from armwise_app.dashboard.arms import arms_card
from armwise_app.dashboard.forms import control, why_read_only
from armwise_app.dashboard.frame import campaign_heading
from armwise_app.dashboard.segments import Audiences
from armwise_app.dashboard.timeline import TimeCharts
from armwise_app.dashboard.visit import Visit
from armwise_app.dashboard.widgets import ago, hidden, isolated, nothing, notices, prose
from armwise_app.monitoring.problems import STOPPAGES, campaign_problems, problems
from armwise_app.status import wording
from armwise_app.status.campaigns import CampaignStatus, CountFigures, delivered, describe, leaders
from armwise_app.steering.known import Known
from armwise_app.steering.pending import with_takedowns
from armwise_app.steering.state import history

Tile = tuple[object, object, object]

_CHARTED_ARMS = 12


def campaign_page(visit: Visit, view: View, known: Known) -> Markup:
    entries = history(view, visit.name, known)
    snapshot = with_takedowns(view.snapshot([visit.name]), {visit.name: known.pending})
    heading = campaign_heading(visit, _switch(visit, known))
    pending = changes.pending_notices(known)
    if not snapshot.names:
        return heading + notices(pending) + nothing("Its figures appear here once a consumer has applied it.")

    (summary,), evidence = snapshot.summaries, snapshot.evidence
    beliefs = learn(evidence)
    (learned,) = describe(beliefs, snapshot.summaries)
    prominence = [arm["share"] + arm["best"] for arm in learned["arms"].values()]
    colours = dict(zip(evidence.arms, charts.arm_colours(prominence), strict=True))
    charted = [name for name, arm in leaders(learned["arms"]) if arm["impressions"]][:_CHARTED_ARMS]
    coloured = {colour: name for name, colour in colours.items() if colour != GREY}
    labels = {name: isolated(short) for name, short in charts.short_names({*charted, *coloured.values()}).items()}
    by_colour = {colour: labels[name] for colour, name in coloured.items()}
    timeline = TimeCharts(evidence, list(colours.values()), by_colour, changes.marks(entries))
    audiences = Audiences(visit, beliefs)
    warnings = [problem.message for problem in campaign_problems(summary)]
    return Markup().join(
        [
            heading,
            tag("p", _first_line(visit, learned, known.settings, audiences.remark(), len(warnings)), class_="verdict"),
            tag("p", _settings(known.settings), class_="muted"),
            notices([*pending, *map(prose, warnings)]),
            charts.stats(*_headlines(learned, summary), *_lift(learned, known.settings)),
            charts.grid(_rates(learned, charted, colours, labels), timeline.shares()),
            arms_card(visit, learned, known, colours),
            charts.grid(
                *audiences.cards(colours, labels),
                timeline.rates(),
                _delays(beliefs, learned),
                _apart(learned, view.retracted(visit.name)),
                changes.latest_changes(visit, entries),
            ),
            why_read_only(visit) or "",
        ]
    )


def _switch(visit: Visit, known: Known) -> Markup | None:
    verb = "start" if known.settings.stopped else "stop"
    button = tag("button", f"{verb.title()} campaign", name="do", value=verb)
    return control(visit, hidden(revision=known.revision), button) if visit.operator else None


def _first_line(visit: Visit, learned: CampaignStatus, settings: Campaign, remark: str | None, warnings: int) -> str:
    parts = [wording.verdict(learned, isolated), remark]
    if settings.stopped:
        parts.insert(0, "This campaign is stopped.")
    elif settings.pin is not None:
        parts.append(f"All traffic is pinned to {isolated(settings.pin)}.")
    if any(problem.kind in STOPPAGES for problem in problems(visit.seen)):
        parts.append("These figures may be out of date: see above.")
    else:
        parts.append("Its events need attention: see below." if warnings else "Nothing needs attention.")
    return " ".join(filter(None, parts))


def _settings(settings: Campaign) -> str:
    parts = [
        f"goal: {settings.goal}",
        settings.policy,
        f"window {format_duration(settings.window)}",
        settings.features and f"by {', '.join(map(isolated, settings.features))}",
        settings.holdout and f"holdout {charts.percent(settings.holdout)}",
        settings.min_share and f"at least {charts.percent(settings.min_share)} for each arm",
        settings.half_life and f"half-life {format_duration(settings.half_life)}",
    ]
    return " · ".join(str(part) for part in parts if part)


def _headlines(learned: CampaignStatus, summary: Summary) -> Iterator[Tile]:
    counts, delay = delivered(learned), learned["delay"]
    yield "Impressions", counts["impressions"], "last: " + ago(summary.impression_clock)
    yield "Clicks", counts["clicks"], "last: " + ago(summary.click_clock)
    if wording.sells(learned):
        yield "Conversions", counts["conversions"], f"about {round(learned['expected_conversions']):,} still to come"
        yield "Revenue", formats.money(counts["revenue"]), "last sale: " + ago(summary.conversion_clock)
        return
    yield "Clicks still expected", round(learned["expected_clicks"]) if delay else "unknown", "on ads shown so far"
    if delay:
        yield "Median delay", duration(delay["median_ms"]), f"90% {wording.within(delay['p90_ms'])}"
    else:
        yield "Median delay", "unknown", "learned from clicks"


def _lift(learned: CampaignStatus, settings: Campaign) -> Iterator[Tile]:
    if (lift := learned["lift"]) and settings.holdout:
        low, high = lift["interval"]
        estimate = tag("span", f"{lift['estimate']:+.1%}", class_="good" if low > 0 else "bad" if high < 0 else None)
        yield "Lift over holdout", estimate, f"{settings.goal}, before bids; {wording.lift_interval(lift)}"
    elif lift:
        estimate = tag("span", f"{lift['estimate']:+.1%}", class_="muted")
        yield "Past lift", estimate, f"{wording.lift_interval(lift)}; the holdout ended " + ago(lift["until"])
    elif settings.holdout:
        yield "Lift over holdout", "unknown", f"too few {'clicks' if settings.goal == 'clicks' else 'sales'} so far"


def _rates(learned: CampaignStatus, arms: list[str], colours: Mapping[str, int], labels: Mapping[str, str]) -> Markup:
    goal, rows = learned["goal"], []
    scale, axis = (1000, Axis()) if goal == "revenue" else (1, Axis(unit="percent"))
    for name in arms:
        arm = learned["arms"][name]
        mean, low, high = (scale * value for value in (arm["goal_rate"], *arm["goal_interval"]))
        rows.append(
            charts.Interval(labels[name], mean, low, high, colours[name], scale * arm[goal] / arm["impressions"])
        )
    note = "Raw is the plain average so far. " + (
        "The estimate is for the present mix of traffic, and allows for what is still to come."
        if learned["policy"] == "delayed-thompson"
        else "This campaign's policy, like it, counts what is still to come as a miss."
    )
    title = wording.GOALS[goal].rate + (" of the leading arms" if len(learned["arms"]) > _CHARTED_ARMS else "")
    chart = charts.intervals(rows, axis, "Estimate, with its 95% interval", "Raw")
    return figure(title, chart if rows else nothing("No impressions yet."), note=note)


def _delays(beliefs: Beliefs, learned: CampaignStatus) -> Markup:
    title, note = "Learned delay", "The share that has come by each time after its impression."
    delays = {"Clicks": beliefs.delay} if learned["delay"] else {}
    if learned["conversion_delay"]:
        delays["Conversions"] = beliefs.conversion_delay
    if not delays:
        return figure(title, nothing("No clicks yet."), note=note)
    times = [float(delay.quantile(0, share)) for delay in delays.values() for share in (0.02, 0.999)]
    ages = np.geomspace(max(min(times) / 2, max(times) / 1e6, 1), max(max(times) * 1.5, 10), 200)
    curves = [charts.Series(name, ages, d.cdf(0, ages), i) for i, (name, d) in enumerate(delays.items())]
    axes = Axis("Time since the impression", "duration", log=True), Axis(unit="percent", low=0, high=1)
    return figure(title, charts.lines(curves, *axes), note=note)


def _apart(learned: CampaignStatus, retracted: tuple[int, int, int]) -> Markup:
    def three(counts: CountFigures) -> tuple[int, ...]:
        return counts["impressions"], counts["clicks"], counts["conversions"]

    parts = [
        ("Holdout, included above", *three(learned["holdout"])),
        ("Retracted", *retracted),
        ("Imported history", *three(learned["imported"])),
        ("Fallbacks", learned["fallbacks"], "", ""),
    ]
    events = [
        ("Waiting for their impression", learned["waiting"]),
        ("Rejected as late or unmatched", learned["rejected"]),
        ("Ids that came with two arms", learned["conflicts"]),
    ]
    tables = charts.table(["", "Impressions", "Clicks", "Conversions"], parts), charts.table(["", "Events"], events)
    return figure("Counted apart", tag("div", *tables, class_="wrapped"), id="apart")
