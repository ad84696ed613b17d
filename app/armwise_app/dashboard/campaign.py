"""One campaign's page: its arms, its traffic, its delay and its lift."""

import numpy as np
from markupsafe import Markup

from armwise.config.durations import format_duration
from armwise.learning.beliefs import Beliefs, learn
from armwise.learning.evidence import Evidence
from armwise.schema.campaign import Campaign
from armwise.storage.layout import Summary
from armwise.storage.snapshot import Snapshot
from armwise_app import charts, formats
from armwise_app.charts import GREY, Axis, duration, figure, tag
from armwise_app.dashboard.frame import ago, notices, paged
from armwise_app.dashboard.traffic import traffic
from armwise_app.monitoring.feeds import silence
from armwise_app.status.campaigns import ESTIMATES, ArmStatus, CampaignStatus, describe, estimates, leaders, within
from armwise_app.status.lift import lift

Tile = tuple[object, object, object]

_CHARTED_ARMS = 12


def campaign_page(snapshot: Snapshot, warnings: list[str], page: int) -> Markup:
    """The page of the only campaign in `snapshot`."""
    (name,), (summary,), evidence = snapshot.names, snapshot.summaries, snapshot.evidence
    beliefs = learn(evidence)
    (learned,), (settings,) = describe(beliefs), evidence.campaigns
    prominence = [arm["share"] + arm["best"] for arm in learned["arms"].values()]
    colours = dict(zip(evidence.arms, charts.arm_colours(prominence), strict=True))
    if quiet := silence(summary):
        warnings = [*warnings, f"Impressions have gone on for {duration(quiet)} with no click. Check the click feed."]
    return Markup().join(
        [
            tag("a", "All campaigns", href="./", class_="back"),
            tag("h1", name),
            tag("p", _settings(settings), class_="muted"),
            tag("div", notices(warnings)),
            charts.stats(*_headlines(learned, summary), *_lift(evidence)),
            charts.grid(_rates(learned, colours), _shares(evidence, colours)),
            _arms(name, learned, settings, colours, page),
            _delay(beliefs, learned),
        ]
    )


def _settings(settings: Campaign) -> str:
    parts = [
        settings.policy,
        f"window {format_duration(settings.window)}",
        settings.holdout and f"holdout {charts.percent(settings.holdout)}",
        settings.min_share and f"at least {charts.percent(settings.min_share)} for each arm",
        settings.half_life and f"half-life {format_duration(settings.half_life)}",
        settings.pin and f"pinned to {settings.pin}",
    ]
    return " · ".join(str(part) for part in parts if part)


def _headlines(learned: CampaignStatus, summary: Summary) -> list[Tile]:
    delay = learned["delay"]
    return [
        ("Impressions", learned["impressions"], f"last: {ago(summary.impression_clock)}"),
        ("Clicks", learned["clicks"], f"last: {ago(summary.click_clock)}"),
        ("Clicks still expected", round(learned["expected_clicks"]) if delay else "unknown", "on ads shown so far"),
        ("Median delay", duration(delay["median_ms"]), f"90% {within(delay['p90_ms'])}")
        if delay
        else ("Median delay", "unknown", "learned from clicks"),
    ]


def _lift(evidence: Evidence) -> list[Tile]:
    if not (evidence.campaigns[0].holdout or evidence.holdout_shown.counts.any()):
        return []
    if (found := lift(evidence)) is None:
        return [("Lift over holdout", "unknown", "too few clicks so far")]
    verdict = "good" if found.low > 0 else "bad" if found.high < 0 else None
    estimate = tag("span", f"{found.estimate:+.1%}", class_=verdict)
    return [("Lift over holdout", estimate, f"95%: {found.low:+.1%} to {found.high:+.1%}")]


def _rates(learned: CampaignStatus, colours: dict[str, int]) -> Markup:
    rows = [
        charts.Interval(name, arm["rate"], *arm["interval"], colours[name], raw=arm["clicks"] / arm["impressions"])
        for name, arm in leaders(learned)
        if arm["impressions"]
    ][:_CHARTED_ARMS]
    corrected = learned["policy"] == "delayed-thompson"
    chart = charts.intervals(rows, Axis(unit="percent"), f"{_rate_name(learned)}, with its 95% interval", "Raw")
    return figure(
        "Click rates" if len(learned["arms"]) <= _CHARTED_ARMS else "Click rates of the leading arms",
        chart if rows else _nothing("No impressions yet."),
        note="Raw counts a click that is still to come as a miss"
        + (". Corrected allows for it." if corrected else ", and so does this campaign's policy."),
    )


def _rate_name(learned: CampaignStatus) -> str:
    return "Corrected rate" if learned["policy"] == "delayed-thompson" else "Estimated rate"


def _shares(evidence: Evidence, colours: dict[str, int]) -> Markup:
    title, note = "Share of traffic", "Older traffic is kept in less detail."
    if not len(evidence.shown.arm):
        return figure(title, _nothing("No impressions yet."), note=note)
    used, groups = np.unique(list(colours.values()), return_inverse=True)
    names = {colour: arm for arm, colour in colours.items()} | {GREY: "All others"}
    at, counts = traffic(evidence.shown, groups, int(evidence.impression_clock[0]))
    chart = charts.stacked([names[colour] for colour in used], used.tolist(), at, counts, Axis("Time (UTC)", "time"))
    return figure(title, chart, note=note)


def _arms(name: str, learned: CampaignStatus, settings: Campaign, colours: dict[str, int], page: int) -> Markup:
    if not learned["arms"]:
        return figure("Arms", _nothing("None are declared, and none have been seen in an impression."))
    paused = set(settings.paused)

    def row(label: str, arm: ArmStatus) -> tuple[object, ...]:
        state = "pinned" if label == settings.pin else "paused" if label in paused else "undeclared"
        badge = tag("span", state, class_="badge") if label == settings.pin or not arm["live"] else None
        return (
            tag("span", charts.swatch(colours[label], Markup().join([badge or "", label])), title=label),
            arm["impressions"],
            arm["clicks"],
            formats.raw_rate(arm["clicks"], arm["impressions"]),
            *estimates(arm),
        )

    shown, links = paged(len(learned["arms"]), page, name=name)
    header = ["Arm", "Impressions", "Clicks", "Raw rate", _rate_name(learned), *ESTIMATES[1:]]
    rows = [row(label, arm) for label, arm in leaders(learned)[shown]]
    note = "Share is of the impressions so far. Share now is the policy's probability of choosing the arm."
    return figure("Arms", tag("div", charts.table(header, rows), links, class_="arms"), note=note)


def _delay(beliefs: Beliefs, learned: CampaignStatus) -> Markup:
    title, note = "Learned delay", "The share of clicks that have come by each time after their impression."
    if not learned["delay"]:
        return figure(title, _nothing("No clicks yet."), note=note)
    soonest, latest = (float(beliefs.delay.quantile(0, share)) for share in (0.02, 0.999))
    ages = np.geomspace(max(soonest / 2, latest / 1e5, 1), max(latest * 1.5, 10), 200)
    curve = charts.Series("Clicks come", ages, beliefs.delay.cdf(0, ages))
    axes = Axis("Time since the impression", "duration", log=True), Axis(unit="percent", low=0, high=1)
    return figure(title, charts.lines([curve], *axes), note=note)


def _nothing(why: str) -> Markup:
    return tag("p", why, class_="empty")
