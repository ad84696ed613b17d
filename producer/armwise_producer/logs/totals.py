"""What a table of totals, or a log, adds up to for each campaign, arm, hour and context."""

from collections.abc import Sequence

import polars as pl

from armwise.errors import ArmwiseError
from armwise.schema.limits import MAX_TOTAL
from armwise_producer.logs.decisions import read_impressions
from armwise_producer.logs.details import CAMPAIGN, Details
from armwise_producer.logs.layout import LogTable, distinct_columns
from armwise_producer.logs.names import ArmNumbers
from armwise_producer.logs.summaries import SummaryRows, check_arms
from armwise_producer.tables import cells
from armwise_producer.tables.sheet import ROW
from armwise_producer.tables.table import Batch, Table

MEASURES = ("impressions", "clicks", "conversions", "revenue")

_HOUR_MS = 3_600_000
_STRAY_IMPRESSIONS = 10  # with fewer, an arm can really have more clicks than impressions
_LAST_ROW = "last row"


def read_totals(
    log: LogTable, *, add_up: bool, by_campaign: bool = False, features: Sequence[str] = ()
) -> pl.DataFrame:
    """A table with a column of impressions holds totals; any other is a log.

    The result has `arm`, `impressions` and `clicks`, and `campaign` if it is `by_campaign`. Where the file has them, it
    also has `time` (the start of the hour, or null), `position` (or 0), `context.NAME` for each feature,
    `conversions` and `revenue`.
    """
    if by_campaign and log.column(CAMPAIGN) is None:
        raise log.table.error("no column is named 'campaign'; give NAME before the file, or a column with --campaign")
    details = Details(log, [CAMPAIGN, "position", "conversions", "revenue"], features)
    names = ArmNumbers(log, campaigns=CAMPAIGN in details.columns)
    if (impressions := log.column("impressions")) is None:
        totals = _sum_log(log, names, details)
    else:
        totals = _sum_table(log, names, details, impressions)
    if not by_campaign and len(campaigns := [name for name in details.values.get(CAMPAIGN, ()) if name]) > 1:
        raise log.table.error(
            f"it has {len(campaigns):,} campaigns, such as {campaigns[0]!r} and {campaigns[1]!r}; leave out NAME to "
            'import each into its own, pick one with --where COLUMN=VALUE, or merge them with --campaign ""'
        )
    texts = {"arm": names.arms(), **details.values}
    totals = totals.with_columns(pl.Series(key, [*text], pl.String).gather(totals[key]) for key, text in texts.items())
    if not by_campaign:
        totals = totals.drop(CAMPAIGN, strict=False)
    elif "" in details.values[CAMPAIGN]:
        raise log.table.error(f"{log.table.label(details.columns[CAMPAIGN])} has empty cells; name each row's campaign")
    if impressions is not None:
        if not add_up:
            _refuse_repeats(log, totals)
        totals = _summed(_by_hour(totals.drop(ROW, _LAST_ROW)))
        check_arms(log.table, by_arm(totals))
    return _with_clicks_within_impressions(log.table, totals)


def by_arm(totals: pl.DataFrame) -> pl.DataFrame:
    """The measures of each campaign's arms, over all times and contexts."""
    return _summed(totals.select(name for name in totals.columns if name in (CAMPAIGN, "arm", *MEASURES)))


def _sum_log(log: LogTable, names: ArmNumbers, details: Details) -> pl.DataFrame:
    """Sums a log, and warns if it looks like a table of totals whose column of impressions has another name."""
    table, hint = log.table, "if this is a table of totals, name its column of impressions with --impressions"
    if log.layout.clicks is None and (reward := log.column("reward")) is not None:
        sample = table.sample_batch(reward)
        problem = f"is more than the one click that a row of a log may have; {hint}"
        sample.refuse(cells.as_numbers(sample[reward][:-1]) > 1, reward, problem)  # the last may hold a log's totals
    rows = read_impressions(log, names, details, weighed=False, timed=False).drop(ROW, "delay", strict=False)
    totals = _summed(_by_hour(rows).rename({"click": "clicks"}).with_columns(impressions=1))
    if log.layout.clicks is None and totals["arm"].n_unique() == rows.height:
        table.note(f"each row is read as one impression; {hint}")
    return totals


def _sum_table(log: LogTable, names: ArmNumbers, details: Details, impressions: int) -> pl.DataFrame:
    table, arm, clicks, time = log.table, log.required("arm"), log.required("reward"), log.date_column
    distinct_columns(table, arm=arm, impressions=impressions, reward=clicks)
    if log.layout.clicks or log.layout.window is not None:
        raise table.error(
            f"{table.label(impressions)} makes this a table of totals, which takes no --clicks or --window"
        )
    summaries = SummaryRows(table, arm, impressions, clicks, groups=[details.columns.get(CAMPAIGN), time])

    def summed(batch: Batch) -> pl.DataFrame:
        rows = batch.frame.select(ROW, pl.col(ROW).alias(_LAST_ROW), "impressions", "clicks").with_columns(
            arm=names.arm_codes(batch, arm),
            **details.read(batch),
            **({} if time is None else {"time": log.times(time).read(batch, optional=True)}),
        )
        return _summed(rows)

    batches = log.batches([*summaries.columns, *details.columns.values()], keep_total=True)
    totals = _summed(pl.concat(map(summed, summaries.left_out_of(batches))))
    if totals.is_empty():
        raise table.error("there are no rows with an arm's own figures")
    return totals


def _refuse_repeats(log: LogTable, totals: pl.DataFrame) -> None:
    """Rows of one arm, date and context may be parts of a whole, or unrelated tests. Only the user knows."""
    if (repeated := totals.filter(pl.col(ROW) != pl.col(_LAST_ROW))).height:
        arm, first, last = repeated["arm", ROW, _LAST_ROW].row(0)
        raise ArmwiseError(
            f"{log.table.sheet.name}, rows {first} and {last}, {log.table.label(log.required('arm'))}: {arm!r} is "
            "there more than once; sum its rows with --add-up, pick some with --where, or name their --features"
        )


def _by_hour(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(pl.col("time") // _HOUR_MS * _HOUR_MS) if "time" in rows else rows


def _summed(rows: pl.DataFrame) -> pl.DataFrame:
    """Merges rows that differ only in their measures and row numbers. Floats are exact up to the limit on totals."""
    merged = {name: pl.col(name).cast(pl.Float64).sum() for name in MEASURES}
    merged |= {ROW: pl.col(ROW).min(), _LAST_ROW: pl.col(_LAST_ROW).max()}
    keys = [name for name in rows.columns if name not in merged]
    return rows.group_by(keys, maintain_order=True).agg(merged[name] for name in merged if name in rows)


def _with_clicks_within_impressions(table: Table, totals: pl.DataFrame) -> pl.DataFrame:
    """Platforms book a click on the day that it came, so a row can have more clicks than impressions.

    Those clicks move to the arm's rows that have the most unclicked impressions.
    """
    shown, clicks = pl.col("impressions"), pl.col("clicks")
    for arm in by_arm(totals).filter((clicks > shown) | (shown > MAX_TOTAL)).iter_rows(named=True):
        if arm["impressions"] > MAX_TOTAL:
            raise table.error(f"arm {arm['arm']!r} has more than the limit of {MAX_TOTAL:,} impressions")
        problem = "arm {arm!r} has more clicks ({clicks:,.0f}) than impressions ({impressions:,.0f})".format_map(arm)
        if arm["impressions"] >= _STRAY_IMPRESSIONS:
            raise table.error(f"{problem}; check --impressions and --reward")
        table.note(f"{problem}, and counts one for each")
    if (totals["clicks"] > totals["impressions"]).any():
        room, surplus = (shown - clicks).clip(0), (clicks - shown).clip(0).sum()
        taken = (surplus - (room.cum_sum() - room)).clip(0, room)
        keys = [name for name in (CAMPAIGN, "arm") if name in totals]
        totals = totals.with_columns((clicks.clip(0, shown) + taken).over(keys, order_by=-room))
    return totals.cast({"impressions": pl.Int64, "clicks": pl.Int64})
