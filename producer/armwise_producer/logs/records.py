"""Turns one campaign's totals into the records that import them."""

from collections.abc import Sequence

import msgspec
import polars as pl
import xxhash

from armwise.errors import ArmwiseError
from armwise.schema.context import clip_position
from armwise.schema.events import ImportedRow, Totals, encode
from armwise.schema.limits import MAX_ARMS, MAX_LINE_BYTES
from armwise_producer.logs.layout import CONTEXT
from armwise_producer.logs.totals import MEASURES, by_arm

MAX_ROWS = 5_000_000

_RECORD_BYTES = MAX_LINE_BYTES - 10_000  # of rows, which leaves room for the record's other fields


def totals_id(totals: pl.DataFrame) -> str:
    """A hash of each arm's impressions and clicks. Campaigns remember these, so it must never be computed otherwise."""
    arms = {arm: (int(shown), int(clicks)) for arm, shown, clicks in by_arm(totals)["arm", *MEASURES[:2]].rows()}
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode(arms, order="sorted"))


def import_records(campaign: str, import_id: str, totals: pl.DataFrame, features: Sequence[str]) -> list[Totals]:
    """As many records as the limit on a line calls for."""
    if totals["arm"].n_unique() > MAX_ARMS or totals.height > MAX_ROWS:
        raise ArmwiseError(
            f"campaign {campaign!r} would get over {MAX_ARMS:,} arms, or over {MAX_ROWS:,} combinations of arm, hour "
            "and context; check --arm and --features, or import a month at a time"
        )
    try:
        parts: list[list[ImportedRow]] = [[]]
        size = 0
        for row in _rows(totals, features):
            row_size = len(encode(row)) + 1
            if (size := size + row_size) > _RECORD_BYTES:
                parts.append([])
                size = row_size
            parts[-1].append(row)
        records = (Totals(campaign, import_id, rows=rows, part=n, parts=len(parts)) for n, rows in enumerate(parts, 1))
        return [msgspec.json.decode(encode(record), type=Totals) for record in records]  # checked as a consumer will
    except (msgspec.ValidationError, UnicodeError) as error:
        raise ArmwiseError(f"campaign {campaign[:60]!r} cannot take this import: {error}") from None


def _rows(totals: pl.DataFrame, declared: Sequence[str]) -> list[ImportedRow]:
    """Oldest first, whatever the file's order, so that a second try is split in the same places."""
    features = {name: CONTEXT + name for name in sorted(declared) if CONTEXT + name in totals}
    absent = {"time": None, "position": 1, "conversions": 0.0, "revenue": 0.0}
    totals = totals.with_columns(pl.lit(value).alias(name) for name, value in absent.items() if name not in totals)
    totals = _with_whole_conversions(totals.sort("time", "arm", "position", *features.values()))
    return [
        ImportedRow(
            row["arm"],
            row["impressions"],
            row["clicks"],
            row["time"],
            {name: row[column] for name, column in features.items() if row[column]},
            clip_position(row["position"]),
            row["conversions"],
            row["revenue"],
        )
        for row in totals.filter(pl.any_horizontal(pl.col(MEASURES) > 0)).iter_rows(named=True)
    ]


def _with_whole_conversions(totals: pl.DataFrame) -> pl.DataFrame:
    """Ad platforms credit fractions of a conversion, but a campaign counts whole ones, each with its revenue.

    So each arm's running total is rounded, and a row that is left with none hands its revenue to the latest that has.
    """
    earned = (pl.col("revenue").cum_sum() > 0).cast(pl.Int64)
    totals = totals.with_columns(so_far=pl.col("conversions").cum_sum().round().cast(pl.Int64).clip(earned).over("arm"))
    so_far = pl.col("so_far")
    conversions = (so_far - so_far.shift(fill_value=0)).over("arm")
    revenue = pl.when(conversions > 0).then(pl.col("revenue").sum().over("arm", "so_far").round(6)).otherwise(0.0)
    return totals.with_columns(conversions=conversions, revenue=revenue)
