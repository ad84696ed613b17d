"""The whole `armwise status` report. It needs only Redis."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from operator import itemgetter
from typing import TypedDict

from msgspec.structs import asdict, replace

from armwise.learning.beliefs import learn
from armwise.learning.counts import Totals
from armwise.storage.cells import Source
from armwise.storage.layout import Summary
from armwise.storage.view import View
from armwise_app.monitoring.pipeline import Pipeline
from armwise_app.status.campaigns import CampaignStatus, describe
from armwise_app.status.segments import segments
from armwise_app.steering.known import unknown_campaign
from armwise_app.steering.pending import pending_changes, pending_notes, with_takedowns

_CAMPAIGNS_AT_ONCE = 1000  # so that memory does not grow with their number


class Status(TypedDict):
    events: dict[str, int]  # `received`, and the nine counters that add up to it
    rejected: dict[str, int]
    conflicts: int  # how often one id came with two arms
    bridged: dict[str, int]  # `mapped` events, and `skipped` and `rejected` source records
    open_impressions: int
    partitions: int
    idle_partitions: int
    campaigns: dict[str, CampaignStatus]


def status(view: View, names: Iterable[str] | None = None) -> Status:
    """The pipeline, and the named campaigns or all of them. Raises `UnknownCampaign` for a name that is not there."""
    view.require_format()
    wanted = list(view.summaries() if names is None else names)
    campaigns: dict[str, CampaignStatus] = {}
    for start in range(0, len(wanted), _CAMPAIGNS_AT_ONCE):
        campaigns |= _described(view, wanted[start : start + _CAMPAIGNS_AT_ONCE])
    if names is not None and (missing := set(wanted).difference(campaigns)):
        raise unknown_campaign(view, min(missing))
    return _with_pipeline(view, campaigns)


def status_by(view: View, name: str, by: str) -> Status:
    """The same for one campaign, with its segments by a feature or by position."""
    view.require_format()
    if not (campaigns := _described(view, [name], by)):
        raise unknown_campaign(view, name)
    return _with_pipeline(view, campaigns)


def busiest_first(summaries: Mapping[str, Summary]) -> list[tuple[str, Summary]]:
    return sorted(summaries.items(), key=lambda item: (-item[1].impressions, item[0]))


def without_imports(view: View, summaries: Mapping[str, Summary]) -> dict[str, Summary]:
    """The summaries less their imported history. This reads whole campaigns, so give it few."""
    changed = view.about(name for name, summary in summaries.items() if summary.revision)
    snapshot = view.snapshot(name for name, about in changed.items() if about.imports)
    imported, delivered = Totals.from_source(snapshot.evidence, Source.IMPORT), dict(summaries)
    for name, summary, ends in zip(snapshot.names, snapshot.summaries, pairwise(snapshot.evidence.bounds), strict=True):
        parts = {key: int(sum(column[slice(*ends)])) for key, column in imported._asdict().items()}
        delivered[name] = replace(summary, **{key: getattr(summary, key) - part for key, part in parts.items()})
    return delivered


def _described(view: View, names: Sequence[str], by: str | None = None) -> dict[str, CampaignStatus]:
    """Those of the named campaigns that exist. `by` goes with a single name."""
    pending = pending_notes(view, names)  # read first, so that a change applied meanwhile is in one or the other
    if not (snapshot := with_takedowns(view.snapshot(names), pending)).names:
        return {}
    beliefs = learn(snapshot.evidence)
    campaigns = dict(zip(snapshot.names, describe(beliefs, snapshot.summaries), strict=True))
    for name in pending.keys() & campaigns:
        campaigns[name]["pending"] = pending_changes(pending[name])
    if by is not None:
        campaigns[names[0]]["segments"] = segments(beliefs, by)
    return campaigns


def _with_pipeline(view: View, campaigns: Mapping[str, CampaignStatus]) -> Status:
    pipeline = Pipeline(view.heads())
    return {
        "events": asdict(pipeline.events),
        "rejected": pipeline.rejected,
        "conflicts": pipeline.conflicts,
        "bridged": pipeline.bridged,
        "open_impressions": pipeline.open_impressions,
        "partitions": len(pipeline.heads),
        "idle_partitions": len(pipeline.idle),
        "campaigns": dict(sorted(campaigns.items(), key=itemgetter(0))),
    }
