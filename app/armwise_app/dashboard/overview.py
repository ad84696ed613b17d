"""The first page: how the pipeline is doing, and the list of campaigns."""

from collections.abc import Mapping
from urllib.parse import urlencode

from markupsafe import Markup

from armwise.storage.layout import Summary
from armwise_app import formats
from armwise_app.charts import figure, grid, stats, table, tag
from armwise_app.dashboard.frame import ago, notices, paged, prose
from armwise_app.monitoring.feeds import silence
from armwise_app.monitoring.pipeline import TS_ADVICE, Pipeline
from armwise_app.status.namespace import busiest_first

_OUTCOMES = {
    "impressions": "Impressions counted",
    "clicks": "Clicks counted",
    "waiting": "Clicks waiting for their impression",
    "duplicate": "Duplicates, ignored",
    "late": "Late, rejected",
    "unmatched": "Unmatched clicks, rejected",
    "invalid": "Invalid, rejected",
}
_FIRST_STEPS = (
    "Count events: `armwise consume`",
    "Try it on generated traffic: `armwise replay --campaign first`",
    "Or start a campaign of your own: `armwise campaign create suv --arms A,B`",
)


def overview(pipeline: Pipeline, lag: int | None, campaigns: Mapping[str, Summary], search: str, page: int) -> Markup:
    """`lag` is None while Kafka cannot be reached."""
    warnings = pipeline.warnings()
    if lag is None:
        warnings.insert(0, "Kafka cannot be reached. Decisions go on from what was learned before.")
    if silent := sum(silence(campaign) > 0 for campaign in campaigns.values()):
        warnings.append(f"Campaigns that have had impressions but no clicks for hours: {silent:,}. Check their feeds.")
    return Markup().join(
        [
            tag("h1", "Overview"),
            tag("div", notices(warnings)),
            _headlines(pipeline, lag, campaigns),
            _list(campaigns, search, page) if campaigns else _first_steps(),
            grid(_outcomes(pipeline), _rejects(pipeline)) if pipeline.events.received else "",
        ]
    )


def _headlines(pipeline: Pipeline, lag: int | None, campaigns: Mapping[str, Summary]) -> Markup:
    impression = max((campaign.impression_clock for campaign in campaigns.values()), default=0)
    click = max((campaign.click_clock for campaign in campaigns.values()), default=0)
    return stats(
        ("Events", pipeline.events.received, "received in all"),
        ("Lag", "unknown" if lag is None else lag, "records to count"),
        ("Last click", ago(click), f"impression: {ago(impression)}"),
        ("Open impressions", pipeline.open_impressions, "held for their clicks"),
    )


def _list(campaigns: Mapping[str, Summary], search: str, page: int) -> Markup:
    wanted = search.strip().casefold()
    found = busiest_first({name: campaign for name, campaign in campaigns.items() if wanted in name.casefold()})
    shown, links = paged(len(found), page, q=search)
    rows = [
        (
            tag("a", name, href="campaign?" + urlencode({"name": name}), title=name),
            campaign.policy,
            campaign.arms,
            campaign.impressions,
            campaign.clicks,
            formats.raw_rate(campaign.clicks, campaign.impressions),
            tag("span", ago(campaign.click_clock), class_="bad" if silence(campaign) else None),
        )
        for name, campaign in found[shown]
    ]
    header = ["Campaign", "Policy", "Arms", "Impressions", "Clicks", "Raw rate", "Last click"]
    box = tag("input", type="search", name="q", value=search, placeholder="Search by name", aria_label="Search by name")
    return figure(
        f"Campaigns ({len(campaigns):,})",
        tag("form", box, role="search", autocomplete="off"),
        tag("div", table(header, rows, text_columns=2), links, class_="campaigns")
        if rows
        else tag("p", f"No campaign has “{search}” in its name.", class_="empty"),
    )


def _first_steps() -> Markup:
    steps = tag("ol", *(tag("li", prose(step)) for step in _FIRST_STEPS), class_="steps")
    return figure("No campaigns yet", steps, note="A campaign appears here as soon as its first event is counted.")


def _outcomes(pipeline: Pipeline) -> Markup:
    rows = [(meaning, getattr(pipeline.events, counter)) for counter, meaning in _OUTCOMES.items()]
    counts = tag("div", table(["Outcome", "Events"], rows), class_="wrapped")
    return figure("Where events went", counts, note="Each event received is in exactly one row.")


def _rejects(pipeline: Pipeline) -> Markup:
    reasons = (
        tag("div", table(["Reason", "Events"], pipeline.rejected.items()), class_="wrapped")
        if pipeline.rejected
        else tag("p", "Nothing has been rejected.", class_="empty")
    )
    advice = tag("p", prose(TS_ADVICE), class_="warn") if pipeline.late_without_ts else None
    return figure("Rejects by reason", reasons, advice, note=prose("`armwise rejected` shows the events themselves."))
