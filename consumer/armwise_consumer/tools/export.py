"""A campaign's decisions, joined to their clicks by the recount, in a CSV or Parquet file."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from armwise.errors import ArmwiseError
from armwise.files.output import writing
from armwise.files.spreadsheet import FORMULA
from armwise.schema.campaign import Campaign
from armwise.schema.events import Click, Control, Impression, Reset, now_ms
from armwise.storage.homes import count_homes
from armwise.storage.layout import Head
from armwise.storage.log import Log, Span, home_of
from armwise.storage.store import Store
from armwise.storage.view import View, has_owner
from armwise_consumer.tools.audit.recount import Recount, Shown, Tally
from armwise_consumer.tools.windows import Windows

_ROWS_IN_MEMORY = 50_000
_KEEPING_UP_MS = 60_000
_SCHEMA = {
    "number": pl.Int64,
    "id": pl.String,
    "time": pl.Int64,
    "arm": pl.String,
    "propensity": pl.Float64,
    "eligible": pl.String,
    "holdout": pl.Int8,
}

Row = tuple[int, str, int, str, float | None, str | None, int]


@dataclass
class Exported:
    decisions: int = 0
    still_open: int = 0
    awaiting_clicks: int = 0  # their window has passed, but the click clock has not passed it
    click_clock: int = 0
    before_reset: int = 0
    without_propensity: int = 0
    trimmed: bool = False
    unforwarded: int = 0  # records on other partitions that no consumer has read


def export(log: Log, store: Store, campaign: str, path: Path) -> Exported:
    """Write the decisions since the campaign's last reset whose window has closed. The file appears only when whole."""
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise ArmwiseError(f"{path}: end the file's name in .csv or .parquet")
    if not path.parent.is_dir():
        raise ArmwiseError(f"{path}: there is no folder {path.parent}; create it first")
    homes, view = count_homes(log, store), View(store)
    home, now, heads, spans = home_of(campaign, homes), now_ms(), view.heads(), log.spans(log.topics.events)
    with writing(path, pl.exceptions.ComputeError), TemporaryDirectory(prefix=".armwise-", dir=path.parent) as folder:
        decisions = _Decisions(campaign, home, homes, log.topic_id(log.topics.events), Path(folder))
        exported = decisions.exported
        exported.trimmed = spans[home].start > 0
        if exported.trimmed:
            decisions.assume(view)
        for records in log.scan(log.topics.events, home, *spans[home]):
            decisions.read(records)
        if campaign not in decisions.campaigns:
            raise ArmwiseError(f"the log holds nothing of campaign {campaign!r}; see `armwise campaign list`")
        exported.unforwarded = sum(_unread(heads.get(n, Head()), span, now) for n, span in spans.items() if n != home)
        _write(decisions.finish(max(now, decisions.log_time)), whole := Path(folder, f"whole{path.suffix.lower()}"))
        whole.replace(path)
    return exported


def _unread(head: Head, span: Span, now: int) -> int:
    """A partition's records that no consumer has read, unless one is just about to."""
    keeping_up = has_owner(head) and now - head.log_time < _KEEPING_UP_MS
    return 0 if keeping_up else max(span.end - max(head.offset, span.start), 0)


class _Decisions(Recount):
    """Recounts one campaign. Its decisions are numbered and go to disk, and only times and clicks stay in memory."""

    def __init__(self, campaign: str, home: int, homes: int, topic_id: str, folder: Path) -> None:
        super().__init__(home, homes, topic_id)
        self.exported = Exported()
        self._campaign = campaign
        self._folder = folder
        self._rows: list[Row] = []
        self._parts: list[Path] = []
        self._windows = Windows()

    def assume(self, view: View) -> None:
        """Start from today's timings, since the records that set them may be gone."""
        for now in view.snapshot([self._campaign]).evidence.campaigns:
            self.campaigns[self._campaign] = Tally(Campaign(window=now.window, keep=now.keep, click_lag=now.click_lag))

    def count(self, line: Impression | Click | Control, ts: int) -> None:
        if line.campaign == self._campaign:
            super().count(line, ts)
            if isinstance(line, Reset):
                self.exported.before_reset = self.events.impressions
                self._rows, self._parts, self._windows = [], [], Windows()

    def opened(self, shown: Shown, event: Impression) -> None:
        shown.number = self._windows.add(shown.ts, self.log_time, self.deadline(shown.ts, shown.tally))
        eligible = str(event.eligible, errors="replace")
        restricted = None if eligible in ("", "null") else eligible
        self._rows.append(
            (shown.number, event.id, shown.ts, event.arm, event.propensity, restricted, int(shown.holdout))
        )
        if len(self._rows) == _ROWS_IN_MEMORY:
            self._set_aside()

    def clicked(self, shown: Shown, delay: int) -> None:
        if shown.tally is self.campaigns[self._campaign]:  # or it is from before a reset
            self._windows.add_click(shown.number, delay, self.log_time)

    def finish(self, now: int) -> pl.LazyFrame:
        """A decision whose window is open is left out even if it has its click, or the rates would read high."""
        self._set_aside()
        self.open.clear()
        windows, exported = self._windows, self.exported
        closed, exported.awaiting_clicks = windows.closed(self.campaigns[self._campaign].settings, now)
        exported.decisions, exported.click_clock = int(closed.sum()), windows.click_clock
        exported.still_open = len(windows) - exported.decisions - exported.awaiting_clicks
        rows = pl.scan_parquet(self._parts, glob=False, hive_partitioning=False)
        rows = rows.join(pl.LazyFrame({"number": np.flatnonzero(~closed)}), "number", "anti", maintain_order="left")
        exported.without_propensity = rows.select(pl.col("propensity").null_count()).collect(engine="streaming").item()
        clicks = {"number": np.array(windows.clicked, np.int64), "delay": np.array(windows.delays, np.int64)}
        return rows.join(pl.LazyFrame(clicks), on="number", how="left", maintain_order="left")

    def _set_aside(self) -> None:
        self._parts.append(self._folder / f"{len(self._parts)}.parquet")
        pl.DataFrame(self._rows, _SCHEMA, orient="row").write_parquet(self._parts[-1], compression="lz4")
        self._rows = []


def _write(rows: pl.LazyFrame, path: Path) -> None:
    table = rows.select(
        "id",
        pl.col("time").cast(pl.Datetime("ms", "UTC")),
        *("arm", "propensity", "eligible", "holdout"),
        click=pl.col("delay").is_not_null().cast(pl.Int8),
        delay=(pl.col("delay") / 1000).round(3),
    )
    if path.suffix == ".parquet":
        table.sink_parquet(path)
    else:
        guarded = table.with_columns(pl.col("id", "arm").str.replace(FORMULA, "'$1"))
        guarded.sink_csv(path, datetime_format="%Y-%m-%dT%H:%M:%S%.3fZ")
