"""The first page: how counting is going, and the list of campaigns."""

from collections.abc import Callable, Mapping
from typing import Any

from markupsafe import Markup

from armwise.storage.layout import Summary
from armwise.storage.view import View
from armwise_app import formats
from armwise_app.charts import figure, grid, stats, table, tag
from armwise_app.dashboard import widgets
from armwise_app.dashboard.forms import why_read_only
from armwise_app.dashboard.visit import Visit, address
from armwise_app.dashboard.widgets import ago, badge, named, nothing, notices, prose
from armwise_app.monitoring.pipeline import Pipeline
from armwise_app.monitoring.problems import STOPPAGES, campaign_problems, problems
from armwise_app.monitoring.remedies import REMEDIES
from armwise_app.status.namespace import busiest_first, without_imports
from armwise_app.steering.pending import pending_notes, with_stops

_OUTCOMES = {
    "impressions": "Impressions counted",
    "clicks": "Clicks counted",
    "conversions": "Conversions counted",
    "retractions": "Retractions counted",
    "waiting": "Waiting for their impression",
    "duplicate": "Duplicates, ignored",
    "late": "Late, rejected",
    "unmatched": "Unmatched, rejected",
    "invalid": "Invalid, rejected",
}
_BRIDGED = {"mapped": "Events mapped", "skipped": "Records skipped by a rule", "rejected": "Records rejected"}
_FIRST_STEPS = (
    "Count events: `armwise consume`",
    "Try it on generated traffic: `armwise replay --campaign first`",
    "Or start a campaign of your own: `armwise campaign create suv --arms A,B`",
)
_SORT_KEYS: Mapping[str, Callable[[tuple[str, Summary]], Any]] = {
    "Campaign": lambda item: item[0].casefold(),
    "Arms": lambda item: item[1].arms,
    "Impressions": lambda item: item[1].impressions,
    "Clicks": lambda item: item[1].clicks,
    "Revenue": lambda item: item[1].revenue,
    "Last click": lambda item: item[1].click_clock,
}


def overview(visit: Visit, view: View) -> Markup:
    pipeline, campaigns = visit.seen.pipeline or Pipeline({}), view.summaries()
    found = problems(visit.seen)
    troubled = {name for name, campaign in campaigns.items() if any(campaign_problems(campaign))}
    new = tag("a", "New campaign", href=address("new"), class_="button") if visit.operator else None
    return Markup().join(
        [
            tag("div", tag("h1", "Overview"), new, class_="title"),
            tag("p", _first_line(len(campaigns), len(troubled), len(found)), class_="verdict"),
            notices(prose(problem.message) for problem in found if problem.kind not in STOPPAGES),
            _headlines(pipeline, campaigns),
            _list(visit, view, campaigns, troubled) if campaigns else _first_steps(),
            grid(_outcomes(pipeline), _rejects(pipeline)) if pipeline.events.received or pipeline.any_bridged else "",
            why_read_only(visit) or "",
        ]
    )


def _first_line(campaigns: int, troubled: int, faults: int) -> str:
    counting = f"Counting has {formats.counted(faults, 'problem')}." if faults else "Counting is in order."
    if not troubled:
        return f"{counting} No campaign needs attention." if campaigns and not faults else counting
    return f"{counting} Campaigns that need attention, listed first: {troubled:,} of {campaigns:,}."


def _headlines(pipeline: Pipeline, campaigns: Mapping[str, Summary]) -> Markup:
    impression = max((campaign.impression_clock for campaign in campaigns.values()), default=0)
    click = max((campaign.click_clock for campaign in campaigns.values()), default=0)
    return stats(
        ("Events", pipeline.events.received, "received in all"),
        ("Last click", ago(click), "impression: " + ago(impression)),
        ("Open impressions", pipeline.open_impressions, "held for their clicks"),
        ("Ids with two arms", pipeline.conflicts, "the first arm counted"),
    )


def _list(visit: Visit, view: View, campaigns: Mapping[str, Summary], troubled: set[str]) -> Markup:
    found = sorted(widgets.matching(visit, busiest_first(campaigns)), key=lambda item: item[0] not in troubled)
    shown, links = widgets.paged(visit, len(found), "campaigns")
    listed = without_imports(view, dict(widgets.sorted_by_query(visit, found, _SORT_KEYS)[shown]))
    pending = pending_notes(view, listed)
    rows = [
        (
            tag("a", named(name), href=address("campaign", name=name))
            + (badge("stopped") if campaign.stopped else "")
            + (badge("change pending") if name in pending else "")
            + (badge("needs attention", warn=True) if name in troubled else ""),
            campaign.goal,
            campaign.arms,
            campaign.impressions,
            campaign.clicks,
            formats.raw_rate(campaign.clicks, campaign.impressions),
            formats.money(campaign.revenue / 1e6) if campaign.conversions else "-",
            ago(campaign.click_clock),
        )
        for name, campaign in with_stops(listed, pending).items()
    ]
    headings = ["Campaign", "Goal", "Arms", "Impressions", "Clicks", "Raw rate", "Revenue", "Last click"]
    header = widgets.sort_links(visit, headings, _SORT_KEYS, "campaigns")
    listing = tag("div", table(header, rows, text_columns=2, keys=list(listed)), links, class_="campaigns")
    return figure(
        f"Campaigns ({len(campaigns):,})",
        widgets.search_box(visit, "Search by name"),
        listing if rows else nothing("No campaign has that in its name."),
        id="campaigns",
    )


def _first_steps() -> Markup:
    steps = tag("ol", *(tag("li", prose(step)) for step in _FIRST_STEPS), class_="steps")
    return figure("No campaigns yet", steps, note="A campaign appears here as soon as its first event is counted.")


def _outcomes(pipeline: Pipeline) -> Markup:
    counts = table(["Outcome", "Events"], [(text, getattr(pipeline.events, key)) for key, text in _OUTCOMES.items()])
    if pipeline.any_bridged:
        counts += table(["Before that, in the bridge", ""], [(_BRIDGED[k], n) for k, n in pipeline.bridged.items()])
    return figure("Where events went", tag("div", counts, class_="wrapped"), note="Each event is in exactly one row.")


def _rejects(pipeline: Pipeline) -> Markup:
    remedies = {reason.phrase: remedy for reason, remedy in REMEDIES.items()}
    rejected = dict(pipeline.rejected)
    if count := pipeline.bridged["rejected"]:
        rejected["not mapped by the bridge"] = count
    rows = [
        (
            reason
            + tag("small", prose(remedies.get(reason, "Each one names the field at fault. Correct the bridge file."))),
            count,
        )
        for reason, count in rejected.items()
    ]
    reasons = tag("div", table(["Reason", "Events"], rows), class_="wrapped")
    note = prose("`armwise rejected list` shows the events themselves.")
    return figure("Rejects by reason", reasons if rows else nothing("Nothing has been rejected."), note=note)
