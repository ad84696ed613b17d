"""Reads a campaign's home partition, and writes the decisions whose clicks have had time to arrive."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from armwise.config.durations import millis
from armwise.errors import ArmwiseError
from armwise.files.output import replacing
from armwise.files.spreadsheet import FORMULA, as_text
from armwise.schema.campaign import Campaign
from armwise.schema.context import MISSING, read_values
from armwise.schema.events import now_ms
from armwise.storage.counts import Measure
from armwise.storage.homes import count_homes
from armwise.storage.layout import Head
from armwise.storage.log import Log, Span, home_of
from armwise.storage.store import Store
from armwise.storage.view import View, has_owner
from armwise_consumer.tools.export.decisions import DecisionTables
from armwise_consumer.tools.export.replay import Replay
from armwise_consumer.tools.export.windows import FeedHistory
from armwise_consumer.tools.progress import Progress, no_progress, reporting

_KEEPING_UP_MS = 60_000


@dataclass
class Exported:
    decisions: int = 0
    still_open: int = 0
    awaiting_clicks: int = 0  # their window has passed, but the click clock has not passed it
    click_clock: int = 0
    retracted: int = 0
    before_reset: int = 0
    without_propensity: int = 0  # these two are among `decisions`
    awaiting_conversions: int = 0
    sells: bool = False  # whether the campaign has had a conversion, or has them as its goal
    trimmed: bool = False
    unforwarded: int = 0  # records on other partitions that no consumer has read


def export(log: Log, store: Store, campaign: str, path: Path, progress: Progress = no_progress) -> Exported:
    """Write the decisions since the campaign's last reset whose window has closed. The file appears only when whole."""
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise ArmwiseError(f"{path}: end the file's name in .csv or .parquet")
    if not path.parent.is_dir():
        raise ArmwiseError(f"{path}: there is no folder {path.parent}; create it first")
    homes, view, topic = count_homes(log, store), View(store), log.topics.events
    home, now, heads, spans = home_of(campaign, homes), now_ms(), view.heads(), log.spans(topic)
    with replacing(path, pl.exceptions.ComputeError) as draft:
        replay = Replay(campaign, topic, Head(topic_id=log.topic_id(topic), homes=homes), draft.parent)
        trimmed = lacks_settings = spans[home].start > 0
        for records in reporting(log.scan(topic, home, *spans[home]), spans[home], "Reading the log", progress):
            if lacks_settings and records.values:
                replay.start_at(int(records.stamps[0]), view)
                lacks_settings = False
            replay.read(records)
        if lacks_settings:
            replay.start_at(now, view)
        if not replay.campaign:
            raise ArmwiseError(f"the log holds nothing of campaign {campaign!r}; see `armwise campaign list`")
        settings = replay.campaign.settings
        rows, exported = _finished(replay.decisions, settings, max(now, replay.head.log_time), progress)
        progress(f"Writing {exported.decisions:,} decisions")
        _write(rows, settings.features, draft)
    exported.before_reset, exported.trimmed = replay.before_reset, trimmed
    exported.unforwarded = sum(_unread(heads.get(n, Head()), span, now) for n, span in spans.items() if n != home)
    return exported


def _unread(head: Head, span: Span, now: int) -> int:
    """A partition's records that no consumer has read, unless one is just about to."""
    keeping_up = has_owner(head) and now - head.log_time < _KEEPING_UP_MS
    return 0 if keeping_up else max(span.end - max(head.offset, span.start), 0)


def _finished(
    decisions: DecisionTables, settings: Campaign, now: int, progress: Progress
) -> tuple[pl.LazyFrame, Exported]:
    """Only its time says whether a decision is finished. If a click or a sale could, the rates would read high."""
    clicks = FeedHistory(millis(settings.window + settings.click_lag))
    conversions = FeedHistory(millis(settings.conversion_window + settings.click_lag))
    rows = decisions.with_outcomes({Measure.CLICKS: clicks, Measure.CONVERSIONS: conversions}, progress)
    rows = rows.filter(~pl.col("retracted"))
    expiry = pl.max_horizontal("deadline", pl.col("time") + millis(settings.window + settings.keep))
    has_all_clicks = clicks.has_closed(rows, expiry, now)
    has_all_conversions = conversions.has_closed(rows, expiry + millis(settings.conversion_window), now)

    counts = rows.select(
        decisions=has_all_clicks.sum(),
        still_open=(~has_all_clicks & ~clicks.has_passed(now)).sum(),
        awaiting_clicks=(~has_all_clicks & clicks.has_passed(now)).sum(),
        retracted=decisions.count - pl.len().cast(pl.Int64),
        without_propensity=(has_all_clicks & pl.col("propensity").is_null()).sum(),
        awaiting_conversions=(has_all_clicks & ~has_all_conversions).sum(),
    )
    exported = Exported(**counts.collect(engine="streaming").row(0, named=True))
    exported.click_clock, exported.sells = clicks.clock, bool(conversions.clock) or settings.goal != "clicks"
    known = pl.when(has_all_conversions).then(pl.col("conversions", "revenue"))
    return rows.filter(has_all_clicks).with_columns(known), exported


def _write(rows: pl.LazyFrame, features: tuple[str, ...], path: Path) -> None:
    time = pl.col("time").cast(pl.Datetime("ms", "UTC"))
    columns = {
        "id": pl.col("id"),
        "time": time,
        "day": time.dt.date(),
        **{name: pl.col(name) for name in ("arm", "propensity", "eligible")},
        "holdout": pl.col("holdout").cast(pl.Int8),
        **{name: pl.col(name) for name in ("position", "bid")},
        "click": pl.col("click").cast(pl.Int8),
        "delay": pl.when(pl.col("click") == 1).then((pl.col("delay") / 1000).round(3)),
        "conversions": pl.col("conversions"),
        "revenue": (pl.col("revenue") / 1_000_000).round(6),
    }
    for feature in features:
        name = feature
        while name in columns or (name != feature and name in features):
            name = f"context.{name}"
        columns[name] = _values_of(feature)
    table = rows.select(**columns)
    if path.suffix.lower() == ".parquet":
        table.sink_parquet(path)
    else:
        guarded = table.with_columns(pl.col(pl.String).str.replace(FORMULA, "'$1")).rename(as_text)
        guarded.sink_csv(path, datetime_format="%Y-%m-%dT%H:%M:%S%.3fZ")


def _values_of(feature: str) -> pl.Expr:
    def read(contexts: pl.Series) -> pl.Series:
        distinct = contexts.unique()
        values = pl.Series([read_values(context, (feature,))[0] for context in distinct], dtype=pl.String)
        return contexts.replace_strict(distinct, values.replace(MISSING, None), return_dtype=pl.String)

    return pl.col("context").map_batches(read, pl.String, is_elementwise=True)
