"""What `campaign import` makes of ad platforms' reports and of logs."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from armwise.errors import ArmwiseError
from armwise.schema.events import ImportedRow, encode
from armwise.schema.limits import MAX_LINE_BYTES
from armwise_app.commands.campaign_import import import_totals
from armwise_producer.logs.layout import Layout, LogTable
from armwise_producer.logs.records import import_records, totals_id
from armwise_producer.logs.totals import by_arm, read_totals
from armwise_producer.tables import text
from tests.files.reports import RED_AND_BLUE, REPORTS

MARCH = int(datetime(2026, 3, 1, tzinfo=UTC).timestamp() * 1000)
HOUR, DAY = 3_600_000, 86_400_000
TOTALS = "Status,Ad,Device,Impressions,Clicks\non,Red,tv,900,30\non,Blue,tv,800,41\n"


def read(path, add_up=False, by_campaign=False, **layout):
    notes = []
    return read_totals(LogTable(path, Layout(**layout), notes), add_up=add_up, by_campaign=by_campaign), " ".join(notes)


def counts(totals):
    return {arm: tuple(found) for arm, *found in by_arm(totals)["arm", "impressions", "clicks"].rows()}


def imported(path, **layout):
    records = import_records("c", "id", read(path, **layout)[0], list(layout.get("features", ())))
    return [row for record in records for row in record.rows]


@pytest.mark.parametrize("block", [text.BLOCK, 1])
@pytest.mark.parametrize("report", REPORTS)
def test_a_report_loads_as_it_is_downloaded(write, monkeypatch, report, block):
    monkeypatch.setattr(text, "BLOCK", block)
    totals, _ = read(write(REPORTS[report]))
    assert counts(totals) == RED_AND_BLUE
    assert (totals["time"].min(), totals["conversions"].sum(), totals["revenue"].sum()) == (MARCH, 4, 1310.4)


@pytest.mark.parametrize(
    "summary",
    [
        "Total - filtered, --,,1701,73\nTotal - all experiments, --,,0,0\nTotal, --,,1701,73",
        ", --,Total: Account,5000,90",
        ",,Total,9,1",
        ",,,1700,71",
        ",,,1750,75",
        " --, --, --,1700,71",
        "on,Red,Total,900,30",
        "All,Red,All,900,30\nAll,All,All,1700,71",
        ",Total: Filtered ads,,1700,71\n,Total: Video,,0,0",
        "on,Green,tv,,",
        "on,Green,tv, --, --",
        "All rights reserved,,,,",
    ],
)
def test_a_row_that_is_no_arms_own_is_left_out_and_noted(write, summary):
    totals, notes = read(write(f"{TOTALS}{summary}\n"), add_up=True)
    assert counts(totals) == {"Red": (900, 30), "Blue": (800, 41)}
    assert "left out" in notes


@pytest.mark.parametrize("row", ["on,Total - Care,tv,5,1", "on,Green,Total,5,1", "on,Overall,tv,5,1"])
def test_a_name_may_look_like_a_total(write, row):
    assert counts(read(write(f"{TOTALS}{row}\n"))[0])[row.split(",")[1]] == (5, 1)


@pytest.mark.parametrize(
    "content",
    [TOTALS.replace("Red", " --").replace("Blue", " --"), TOTALS + "on, --,tv,9000,5\n", TOTALS + "on,,tv,9,1\n"],
)
def test_ads_without_a_name_are_neither_merged_nor_dropped(write, content):
    with pytest.raises(ArmwiseError, match=r"column 'Ad': .* names no arm; pick a column"):
        read(write(content), add_up=True)


@pytest.mark.parametrize("empty", ["", " --", "-"])
def test_an_empty_count_of_clicks_is_none(write, empty):
    totals, notes = read(write(f"{TOTALS}on,Green,tv,12,{empty}\n"))
    assert counts(totals)["Green"] == (12, 0) and "'Clicks' has empty cells" in notes


def test_totals_may_stand_above_the_rows_but_not_among_them(write):
    total = "\n,Total: Account,,5000,90\non,"
    assert counts(read(write(TOTALS.replace("\non,", total, 1)))[0]).keys() == {"Red", "Blue"}
    with pytest.raises(ArmwiseError, match="'Total: Account' is not the sum"):
        read(write(TOTALS.replace("\non,Blue", total + "Blue")))


def test_a_row_for_all_devices_counts_in_the_total(write):
    totals, _ = read(write(f"{TOTALS}on,Green,All,5,1\n,Total,,1705,72\n"))
    assert counts(totals) == {"Red": (900, 30), "Blue": (800, 41), "Green": (5, 1)}


def test_clicks_booked_on_a_later_day_count(write):
    path = write("Ad,Day,Impressions,Clicks\nRed,2026-03-01,900,30\nRed,2026-03-02,1,2\nBlue,2026-03-02,1,2\n")
    assert imported(path) == [
        ImportedRow("Red", 900, 31, MARCH),
        ImportedRow("Blue", 1, 1, MARCH + DAY),
        ImportedRow("Red", 1, 1, MARCH + DAY),
    ]
    assert "'Blue' has more clicks (2) than impressions (1)" in read(path)[1]


def test_a_log_keeps_its_hours_features_positions_and_earnings(write):
    path = write(
        "time,arm,Device type,position,click,conversions,revenue\n"
        "2026-03-01T00:10:00Z,A,tv,1,1,2,59.9\n2026-03-01T00:50:00Z,A,tv,1,0,,\n"
        "2026-03-01T01:00:00Z,A,,2,1,0,0\n,A,tv,1,0,,\n"
    )
    assert imported(path, features={"device": "Device type"}) == [
        ImportedRow("A", 1, 0, None, {"device": "tv"}),
        ImportedRow("A", 2, 1, MARCH, {"device": "tv"}, 1, 2, 59.9),
        ImportedRow("A", 1, 1, MARCH + HOUR, {}, 2),
    ]


def test_fractions_of_conversions_add_up_and_lose_no_revenue(write):
    days = "".join(f"2026-03-{day:02},A,100,5,0.3,10\n" for day in range(1, 11))
    rows = imported(write("day,arm,impressions,clicks,conversions,revenue\n" + days))
    assert sum(row.conversions for row in rows) == 3
    assert sum(row.revenue for row in rows if row.conversions) == 100


def test_revenue_alone_stands_for_a_conversion(write):
    assert imported(write("arm,click,revenue\nA,1,5\nA,1,\nA,0,2\n")) == [ImportedRow("A", 3, 2, None, {}, 1, 2, 7)]


def test_the_id_is_the_one_that_the_first_release_gave(write):
    days = "Red,2026-03-01,900,31\nRed,2026-03-02,1,1\nBlue,2026-03-01,800,41\nNew,2026-03-01,0,0\n"
    path = write("Ad,Day,Impressions,Clicks\n" + days)
    assert totals_id(read(path)[0]) == "ee4c2cb017a54effe956360cf9b767d1"


def test_a_large_import_is_cut_at_the_same_places_whatever_its_order():
    hours = np.arange(9000)
    totals = pl.DataFrame({"arm": "é" * 100, "time": MARCH - HOUR * hours, "impressions": hours + 1, "clicks": 1})
    records = import_records("c", "id", totals, [])
    assert [record.receipt for record in records] == ["id/1", "id/2", "id"]
    assert max(len(encode(record)) for record in records) <= MAX_LINE_BYTES
    assert sum(row.impressions for record in records for row in record.rows) == (hours + 1).sum()
    assert records == import_records("c", "id", totals.reverse(), [])


CAMPAIGNS = "Campaign,Ad,Impr.,Clicks\nSpring,Red,900,30\nSpring,Blue,800,41\nSpring,,1700,71\nTotal,Red,50,2\n"


def test_each_campaign_of_a_report_has_its_own_totals(write):
    totals, _ = read(write(CAMPAIGNS), by_campaign=True)
    assert totals.rows() == [("Red", "Spring", 900, 30), ("Blue", "Spring", 800, 41), ("Red", "Total", 50, 2)]


def test_an_id_repeats_only_within_its_campaign(write):
    totals, _ = read(write("campaign,impression_id,arm,click\nx,1,A,1\ny,1,A,0\ny,1,A,1\n"), by_campaign=True)
    assert totals["campaign", "impressions", "clicks"].rows() == [("x", 1, 1), ("y", 1, 0)]


def test_campaigns_are_merged_only_on_request(write):
    path = write("Campaign,Ad,Impr.,Clicks\nSpring,Red,900,30\nAutumn,Red,50,2\n")
    with pytest.raises(ArmwiseError, match="it has 2 campaigns, such as 'Spring' and 'Autumn'; leave out NAME"):
        read(path, add_up=True)
    arguments = ["c", str(path), "--campaign", "", "--add-up", "--dry-run"]
    assert "Red          950      32" in CliRunner().invoke(import_totals, arguments, catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("content", "message"), [(TOTALS, "give NAME before the file"), (CAMPAIGNS + ",Red,1,1\n", "has empty cells")]
)
def test_every_row_needs_a_campaign_where_none_is_named(write, content, message):
    with pytest.raises(ArmwiseError, match=message):
        read(write(content), by_campaign=True)
