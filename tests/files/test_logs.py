import gzip
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from armwise.errors import ArmwiseError
from armwise_producer.logs.decisions import read_decisions
from armwise_producer.logs.layout import Layout, LogTable
from armwise_producer.logs.totals import by_arm, read_totals
from armwise_producer.tables import text

CLEAN = "arm,click,propensity\nCafé,1,0.25\n007,0,0.029411764705882353\nCafé,0,1\n"
ROWS = [("Café", True, 0.25), ("007", False, 1 / 34), ("Café", False, 1.0)]
NOON = int(datetime(2024, 1, 31, 12, 30, tzinfo=UTC).timestamp() * 1000)
HOUR = timedelta(hours=1)


@pytest.fixture(autouse=True, params=["whole", "line by line"])
def blocks(request, monkeypatch):
    if request.param != "whole":
        monkeypatch.setattr(text, "BLOCK", 1)


def read(path, timed=False, **layout):
    notes = []
    log = read_decisions(LogTable(path, Layout(**layout), notes), timed=timed)
    return log, " ".join(notes)


def rows(log):
    arms = [log.arms[arm] for arm in log.eligible.arms[log.choice]]
    return list(zip(arms, log.click.tolist(), log.propensity.tolist(), strict=True))


def totals(path, add_up=False, **layout):
    notes = []
    found = by_arm(read_totals(LogTable(path, Layout(**layout), notes), add_up=add_up))
    return {arm: tuple(counts) for arm, *counts in found["arm", "impressions", "clicks"].rows()}, " ".join(notes)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        gzip.compress(CLEAN.replace(",", "\t").encode()),
        "\ufeff" + CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        CLEAN.replace("arm,click,propensity", " ARM , Click,Propensity Score "),
        CLEAN.replace("0.25", "25%").replace("0,1\n", "0,100 %\n"),
        CLEAN.replace("Café", " Cafe\u0301 ", 1),
        "Arms, March\nBy Ann, sales\n" + CLEAN.replace(",", ";").replace(".", ",").replace(";1\n", ";1,0\n"),
        CLEAN.replace(",", "|"),
        CLEAN.replace("\n007", "\n\ufeffarm,click,propensity\n007"),
        "Arm report,March\n\n" + CLEAN + "\n,,\nTotal,1,\n",
        ',note,propensity,arm,click\n0,5" screen,0.25,Café,TRUE\n1,"a,\nb",0.029411764705882353,007,0.0\n2,,1,Café,no',
    ],
)
def test_a_saved_form_equals_the_clean_log(write, content):
    assert rows(read(write(content))[0]) == ROWS


@pytest.mark.parametrize("form", ["parquet", "excel"])
def test_typed_files_lose_no_digit_and_no_zero(tmp_path, form):
    frame = pl.DataFrame(ROWS, ["arm", "click", "propensity"], orient="row")
    getattr(frame.with_columns(time=datetime(2024, 1, 31, 12, 30)), f"write_{form}")(tmp_path / "log.xlsx")
    log, _ = read(tmp_path / "log.xlsx", timed=True)
    assert rows(log) == [(arm, click, pytest.approx(chance, rel=1e-15)) for arm, click, chance in ROWS]
    assert log.time.tolist() == [NOON] * 3


def test_options_name_the_columns_and_pick_rows(write):
    path = write("Créatif,arm,y,p,slot\nA,x,1,0.5,1.0\nB,x,0,0.5,2.0\n")
    log, _ = read(path, columns={"arm": "creatif", "reward": "Y", "propensity": "p"}, where=[("slot", "1")])
    assert rows(log) == [("A", True, 0.5)]


def test_only_an_impressions_own_id_makes_rows_repeats(write):
    body = ",arm,click,propensity\n1,A,1,1\n1,A,1,1\n"
    assert len(read(write("id" + body))[0]) == 2
    assert len(read(write("id" + body), columns={"id": "id"})[0]) == 1
    assert len(read(write("Impression ID" + body))[0]) == 1


def test_a_choice_between_columns_is_noted(write):
    log, notes = read(write("ad,creative,click,propensity\nA,x,1,1\n"))
    assert log.arms == ["A"] and "could be --arm, 'ad' is used" in notes


def test_rows_without_a_propensity_are_left_out_and_counted(write):
    log, notes = read(write(CLEAN + "default,1,\ndefault,0,NA\n"))
    assert (rows(log), log.arms) == (ROWS, ["Café", "007"])
    assert "empty in 2 of the rows, from row 5" in notes


def test_exported_names_come_back_as_they_were_served(write):
    header = "id,time,arm,propensity,eligible,holdout,click,delay\n"
    log, _ = read(write(header + "".join(f"1,,{arm},1,,0,0,\n" for arm in [" A", "A", "'=1", "''=1", "'x", '"a\nb"'])))
    assert log.arms == [" A", "A", "=1", "'=1", "'x", "a\nb"]


def test_names_that_look_alike_stay_apart_and_are_pointed_out(write):
    log, notes = read(write(CLEAN + "7,0,0.5\n"))
    assert log.arms == ["Café", "007", "7"]
    assert "'007' and '7' look alike" in notes


@pytest.mark.parametrize(
    ("content", "layout", "message"),
    [
        (CLEAN + "A,2,0.5\n", {}, "row 5, column 'click': '2' is not a click"),
        (CLEAN + "A,,0.5\n", {}, "row 5, column 'click': an empty cell"),
        (CLEAN + ",1,0.5\n", {}, "row 5, column 'arm': an empty cell names no arm"),
        (CLEAN + "A,1,0\n", {}, "row 5, column 'propensity': '0' is not the probability"),
        (CLEAN + "A,1,25\n", {}, "row 5, column 'propensity': '25' is not the probability"),
        (CLEAN + 'A,1,"1,234"\n', {}, "row 5, column 'propensity': '1,234'"),
        (CLEAN + "A,1,high\n", {}, "row 5, column 'propensity': 'high'"),
        (CLEAN + "A,1,0,5\n", {}, "row 5: 'A,1,0,5' has 4 of the table's 3 columns"),
        (CLEAN + '"A\nB",1,0.5\nA,1\n', {}, "row 7: 'A,1' has 2"),
        ("arm,click,propensity\nA,1,\n", {}, "'propensity' is empty"),
        ("arm,click,click,propensity\nA,1,0,1\n", {}, "columns 2 and 3 are both named 'click'"),
        ("arm,click\nA,1\n", {}, "pick one with --propensity, from 'arm', 'click'"),
        ("A,1,0.5\nB,0,0.5\n", {}, "no column is named 'arm'"),
        (CLEAN, {"columns": {"reward": "clik"}}, "did you mean 'click'"),
        (CLEAN, {"columns": {"arm": "click"}}, "cannot be both --arm and --reward"),
        (CLEAN, {"where": [("propensity", "2")]}, "no row has propensity=2"),
        ("time,arm,click,propensity\n2024-01-31,A,1,1\n", {"window": HOUR}, "--window needs the clicks' times"),
        ("arm,click,propensity,eligible\nA,1,1,A|B\n", {}, "row 2, column 'eligible': 'A|B' is not a list"),
        ('arm,click,propensity,eligible\nB,0,1,\nA,1,1,"[""B""]"\n', {}, "row 3: arm 'A' is not among"),
    ],
)
def test_refusals_say_where_and_what(write, content, layout, message):
    with pytest.raises(ArmwiseError) as refusal:
        read(write(content), **layout)
    assert message in str(refusal.value)


def times(write, *written, **layout):
    path = write("time;arm;click;propensity\n" + "".join(f"{time};A;0;1\n" for time in written))
    return read(path, timed=True, **layout)[0].time.tolist()


@pytest.mark.parametrize(
    "written",
    [
        "2024-01-31T12:30:00Z",
        "2024-01-31T14:30:00.000+02:00",
        "2024-01-31 12:30:00.000123+00:00",
        "2024-01-31 07:30:00-05",
        "2024-01-31 13:30:00 +0100",
        "2024-01-31 12:30:00 UTC",
        "2024-01-31 12:30:00,000",
        "2024-01-31T12:30",
        "2024/1/31 12:30",
        "2024/01/31 12:30:00",
        "31.01.24 12:30:00",
        "1/31/24 12:30:00 PM",
        "31/01/2024 12:30",
        "1/31/2024 12:30:00 PM",
        "1/31/24 12:30 pm",
        "31.01.2024 12:30:00",
        "31.01.24, 12:30",
        "31 January 2024 12:30",
        "Jan 31, 2024 12:30",
        "Wed, 31 Jan 2024 12:30:00 GMT",
        "31/Jan/2024:12:30:00 +0000",
        "2024-01-31 13:30:00 +0100 CET",
        "20240131T123000Z",
        "20240131 12:30:00",
        "2024-01-31 13:30:00 GMT+01:00",
        "1/31/2024 1:30:00 PM +01:00",
        "2401311230",
        "202401311230",
        "240131123000",
        "20240131123000",
        "1.7067042e+12",
        "1706704200",
        "1706704200,0",
        "1706704200000",
        "1706704200000000",
        "1706704200000000000",
        "45322.5208333333",
    ],
)
def test_timestamps_in_their_usual_spellings(write, written):
    assert times(write, written, "2024-01-31T12:30:00Z", written) == [NOON] * 3


def utc(*parts):
    return int(datetime(*parts, tzinfo=UTC).timestamp() * 1000)


@pytest.mark.parametrize(
    ("written", "parts", "form"),
    [
        (2024013112, (2024, 1, 31, 12), "YYYYMMDDHH"),
        (14102100, (2014, 10, 21), "YYMMDDHH"),
        (20240131, (2024, 1, 31), "YYYYMMDD"),
        (20240131123059, (2024, 1, 31, 12, 30, 59), "YYYYMMDDHHMMSS"),
    ],
)
@pytest.mark.parametrize("form_of_file", ["csv", "parquet", "excel"])
def test_digits_that_spell_a_date_are_no_epoch_time(tmp_path, written, parts, form, form_of_file):
    frame = pl.DataFrame({"time": [written] * 2, "arm": "A", "click": 0, "propensity": 1})
    getattr(frame, f"write_{form_of_file}")(tmp_path / "log.xlsx")
    log, notes = read(tmp_path / "log.xlsx", timed=True)
    assert log.time.tolist() == [utc(*parts)] * 2
    assert f"is read as {form}, in UTC" in notes


def test_digits_with_two_readings_are_settled_by_any_row_or_else_refused(write):
    assert times(write, 20101112, 20101300) == [utc(2020, 10, 11, 12), utc(2020, 10, 13)]
    assert times(write, 20101112, 20101130) == [utc(2010, 11, 12), utc(2010, 11, 30)]
    assert times(write, 1701011200, 1701011260) == [1_701_011_200_000, 1_701_011_260_000]
    with pytest.raises(ArmwiseError, match=r"row 2, column 'time': '20101112' could be YYYYMMDD or YYMMDDHH"):
        times(write, 20101112, 20101113)
    with pytest.raises(ArmwiseError, match=r"row 3, column 'time': '1706704200' is not a time"):
        times(write, 2024013112, 1706704200)


def test_day_or_month_first_is_settled_by_any_row_or_else_asked(write):
    day = 86_400_000
    assert times(write, "01/02/2024 12:30", "31/01/2024 12:30") == [NOON + day, NOON]
    assert times(write, "01/02/2024 12:30", "01/31/2024 12:30") == [NOON - 29 * day, NOON]
    assert times(write, "01/02/2024 12:30", day_first=True) == [NOON + day]
    with pytest.raises(ArmwiseError, match=r"row 3, column 'time': '01/02/2024'.*--day-first"):
        times(write, "01/01/2024", "01/02/2024")
    with pytest.raises(ArmwiseError, match="row 3, column 'time': '01/31/2024' is not a time"):
        times(write, "31/01/2024", "01/31/2024")


@pytest.mark.parametrize(
    "written",
    [
        "2024-02-30",
        "01.13.2024",
        "31 Jan",
        "yesterday",
        "2024023012",
        "2069-01-01",
        "30:00.0",
        "2024-01-31 12:30:00 EST",
        "",
    ],
)
def test_what_is_no_time_is_refused(write, written):
    with pytest.raises(ArmwiseError, match=r"row 3, column 'time': .* is not a time"):
        times(write, "2024-01-31", written)


IMPRESSIONS = "id,time,arm,propensity\n" + "".join(f"{id},{NOON},A,1\n" for id in ["007", "7", "8", "9", "007", "10"])


def test_a_join_counts_one_click_for_each_impression_within_the_window(write):
    seconds = [("007", 9000), ("007", 5), ("8", 3601), ("9", 3600), ("10", -2), ("gone", 1)]
    lines = [f"{number},{id},{NOON // 1000 + after}\n" for number, (id, after) in enumerate(seconds, 5)]
    clicks = write("id,impression_id,timestamp\n" + "".join(lines), "clicks.csv")
    log, notes = read(write(IMPRESSIONS), clicks=clicks, window=HOUR, columns={"id": "id"})
    assert log.click.tolist() == [True, False, False, True, True]
    assert log.delay[log.click].tolist() == [5000, 3_600_000, 0]
    for note in ["clicks repeat an id", "rows repeat an id", "clicks came after 1h", "clicks match no impression"]:
        assert f"1 of the {note}" in notes
    assert read(write(IMPRESSIONS), clicks=clicks)[0].click.sum() == 4


@pytest.mark.parametrize("clicks", ["id\n8\n", "Clicks\n\nID\n8.0\n", "Impression ID\n8\n", "id,clicked\n7,0\n8,1\n"])
def test_forms_of_a_table_of_clicks(write, clicks):
    log, _ = read(write(IMPRESSIONS), clicks=write(clicks, "clicks.csv"))
    assert log.click.tolist() == [False, False, True, False, False]


@pytest.mark.parametrize(
    ("clicks", "message"),
    [
        ("id\n8\n009\n", "row 5, column 'id': '9' is in .*clicks.csv with other leading zeros"),
        ("id\n8\n1.23457E+15\n", "row 3, column 'id': .* rounded as a number"),
        ("id\nx8\n", "no click has an impression's id"),
    ],
)
def test_ids_that_a_spreadsheet_changed_are_refused(write, clicks, message):
    with pytest.raises(ArmwiseError, match=message):
        read(write(IMPRESSIONS), clicks=write(clicks, "clicks.csv"))


def test_a_column_of_click_times_stands_for_the_clicks(write):
    path = write(f"time,arm,click_time\n{NOON},A,\n{NOON},A,{NOON + 1}\n{NOON},B,{NOON + 3_600_001}\n")
    assert totals(path)[0] == {"A": (2, 1), "B": (1, 1)}
    assert totals(path, window=HOUR)[0] == {"A": (2, 1), "B": (1, 0)}


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("arm,impressions,clicks\nA,1234000,1000\nB,50,0\n", ""),
        ('Arm,Impressions,Clicks,CTR\nA,"1,234,000","1,000",0.08%\nB,50.0,0,0%\n', "thousands marked"),
        ("arm;impressions;clicks\nA;1.234.000;1.000\nB;50,0;0\n", "thousands marked"),
        ("arm\timpressions\tclicks\nA\t1\u202f234\u202f000\t1 000\nB\t50\t0\n", "thousands marked"),
        ("arm,impressions,clicks\nA,1234000,1000\nB,50,0\nGrand Total,1234050,1000\n", "row 4 holds totals"),
        *(
            (f"arm,impressions,clicks\nA,1234000,1000\nB,50,0\n{label},1234050,1000\n", "row 4 holds totals")
            for label in ["", "NULL", "All", "Total Result", "Total of 2 results"]
        ),
        (
            'Ad report\n"May 1, 2024 - May 31, 2024"\nAd status,Ad name,Impr.,Clicks\nEnabled,A,"1,234,000","1,000"\n'
            'Paused,B,50,0\nTotal: Ads, --,"1,234,050","1,000"\nTotal: Account, --,"9,000,000", --\n',
            "row 7 holds totals",
        ),
    ],
)
def test_forms_of_a_table_of_totals(write, content, note):
    found, notes = totals(write(content))
    assert found == {"A": (1_234_000, 1000), "B": (50, 0)}
    assert note in notes


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("B,1.000,5", "row 3, column 'impressions': '1.000' could be thousands or decimals"),
        ("B,10.5,5", "row 3, column 'impressions': '10.5' is not a count"),
        ("B,-1,0", "'-1' is not a count"),
        ("B,10,2%", "row 3, column 'clicks': '2%' is not a count"),
        ("1.20201E+17,10,1", "row 3, column 'arm': .* rounded as a number"),
        ("B,10,11", r"arm 'B' has more clicks \(11\) than impressions \(10\)"),
        ("Total,500,7", "row 3, column 'arm': 'Total' is not the sum"),
        ("A,10,1", "rows 2 and 3, column 'arm': 'A' is there more than once"),
    ],
)
def test_doubtful_totals_are_refused(write, row, message):
    with pytest.raises(ArmwiseError, match=message):
        totals(write(f"arm,impressions,clicks\nA,100,5\n{row}\n"))


def test_rows_of_totals_add_up_on_request(write):
    path = write("day,arm,impressions,clicks\n1,A,100,5\n1,B,7,0\n2,A,10,1\n")
    assert totals(path, add_up=True)[0] == {"A": (110, 6), "B": (7, 0)}
    assert totals(path, where=[("day", "2")])[0] == {"A": (10, 1)}


@pytest.mark.parametrize(
    ("shown", "clicked", "message"),
    [
        ("x,1,A\nx,2,B\ny,1,C\n", "1", "row 4, column 'id': '1' is the id both of this row and of one that --where"),
        ("x,1,A\nx,NULL,B\n", "1", "row 3, column 'id': 'NULL' is no id"),
        ("x,1,A\nx,2,B\n", "1\n\\N", "row 3, column 'id': .* is no id"),
        ("x,1,A\nx,12345678901234567.0,B\n", "1", "row 3, column 'id': .* rounded as a number"),
    ],
)
def test_a_click_that_could_be_another_rows_is_refused(write, shown, clicked, message):
    with pytest.raises(ArmwiseError, match=message):
        totals(write(f"site,id,arm\n{shown}"), clicks=write(f"id\n{clicked}\n", "c.csv"), where=[("site", "x")])


def test_where_and_a_join_work_together_while_ids_are_distinct(write):
    path, clicks = write("site,id,arm\nx,1,A\nx,2,B\ny,3,C\ny,,C\n"), write("id\n1\n3\n", "c.csv")
    assert totals(path, clicks=clicks, where=[("site", "x")])[0] == {"A": (1, 1), "B": (1, 0)}


def test_a_log_is_not_its_own_table_of_clicks(write):
    path = write("id,event,arm\n1,view,A\n2,view,B\n2,click,B\n")
    with pytest.raises(ArmwiseError, match="--clicks names the log itself"):
        totals(path, clicks=path)


def test_a_join_points_out_an_unread_click_column_and_clicks_from_another_zone(write):
    path = write(f"id,time,arm,click\n1,{NOON},A,0\n2,{NOON},A,0\n")
    clicks = write(f"id,time\n1,{NOON - 3_600_000}\n2,{NOON - 2000}\n", "c.csv")
    found, notes = totals(path, clicks=clicks, window=HOUR)
    assert found == {"A": (2, 2)}
    assert "column 'click' is not read" in notes and "1 of the clicks are stamped well before" in notes


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"columns": {"time": "tiem"}}, "no column is named 'tiem'"),
        ({"columns": {"click-id": "id"}}, "give that table with --clicks"),
        ({"where": [("holdout", "1")]}, "--where on column 'holdout' would bias"),
        ({"where": [("arm", "A")]}, "--where on column 'arm' would bias"),
        ({"where": [("Click", "1")]}, "--where on column 'click' would bias"),
    ],
)
def test_options_that_would_do_nothing_or_harm_are_refused(write, layout, message):
    with pytest.raises(ArmwiseError, match=message):
        read(write("id,arm,click,propensity,eligible,holdout\n1,A,1,0.5,,1\n"), **layout)


def test_a_named_delay_comes_before_a_column_of_click_times(write):
    path = write(f"time,arm,click,click_time,lag\n{NOON},A,1,{NOON},3601\n")
    assert totals(path, window=HOUR, columns={"delay": "lag"})[0] == {"A": (1, 0)}


def test_where_ignores_how_accents_are_composed(write):
    path = write("test,arm,impressions,clicks\nCafe\u0301,A,10,1\nCafé,B,10,1\nCafe,C,10,1\n")
    assert list(totals(path, where=[("test", "Café")])[0]) == ["A", "B"]


def test_a_missing_arm_does_not_pass_silently(write, tmp_path):
    assert "'#N/A' is read as an arm's name" in read(write(CLEAN + "#N/A,0,0.5\n"))[1]
    pl.DataFrame({"arm": [1.0, float("nan")], "click": 0, "propensity": 0.5}).write_parquet(tmp_path / "log.parquet")
    with pytest.raises(ArmwiseError, match=r"row 2, column 'arm': .* names no arm"):
        read(tmp_path / "log.parquet")


def test_totals_do_not_pass_for_arms(write):
    report = "Ad,Impr.,Clicks\nRed,10,1\nBlue,20,2\nTotal: Ads,30,3\n"
    assert totals(write(report))[0] == {"Red": (10, 1), "Blue": (20, 2)}
    assert totals(write(report + "Total: Account,50,4\n"))[0] == {"Red": (10, 1), "Blue": (20, 2)}
    with pytest.raises(ArmwiseError, match="'Red Total' is the subtotal of 'Red'"):
        totals(write("arm,impressions,clicks\nRed,10,1\nRed,10,1\nRed Total,20,2\n"), add_up=True)
    assert len(totals(write("arm,impressions,clicks\nColgate,10,1\nColgate Total,20,2\n"))[0]) == 2


def test_totals_do_not_pass_for_a_log(write):
    with pytest.raises(ArmwiseError, match=r"row 2, column 'clicks': '39' .* with --impressions"):
        totals(write("arm,views,clicks\nA,2551,39\nB,2629,68\n"))
    assert "with --impressions" in totals(write("arm,views,clicks\nA,100,1\nB,100,0\n"))[1]
    assert "whatever column 'impressions' says" in read(write("arm,impressions,clicks,propensity\nA,9,1,1\n"))[1]


@pytest.mark.parametrize("written", ["1.70670E+12", "1,71E+12"])
def test_a_time_that_a_spreadsheet_rounded_is_refused(write, written):
    with pytest.raises(ArmwiseError, match=r"row 3, column 'time': .* a spreadsheet rounded"):
        times(write, NOON, written)


def test_an_arm_may_be_called_all(write):
    assert list(totals(write("arm,impressions,clicks\nA,10,1\nB,10,1\nAll,10,1\n"))[0]) == ["A", "B", "All"]


def test_unquoted_thousands_do_not_pass_for_rs_row_numbers(write):
    with pytest.raises(ArmwiseError, match="quote any value that holds ','"):
        totals(write("ad_id,impressions,clicks\n101,2,551,39\n102,3,629,68\n"))


def test_a_repeated_header_is_no_arm(write):
    found, notes = totals(write("id,arm\n1,A\nid,arm\n2,A\n"), clicks=write("id\n2\n", "c.csv"))
    assert found == {"A": (2, 1)} and "the header is repeated" in notes


def test_a_workbooks_long_ids_are_read_only_as_text(tmp_path):
    frame, path = pl.DataFrame({"ad_id": [120201234567890123], "click": 1}), tmp_path / "log.xlsx"
    frame.cast(pl.String).write_excel(path)
    assert totals(path)[0] == {"120201234567890123": (1, 1)}
    frame.write_excel(path)
    with pytest.raises(ArmwiseError, match=r"row 2, column 'ad_id': .* rounded as a number"):
        totals(path)


def test_where_picks_a_workbooks_day_and_shows_a_value_when_nothing_matches(tmp_path):
    days = [datetime(2024, 1, 31).date(), datetime(2024, 2, 1).date()]
    pl.DataFrame({"day": days, "arm": ["A", "B"], "click": 1}).write_excel(path := tmp_path / "log.xlsx")
    assert totals(path, where=[("day", "2024-01-31")])[0] == {"A": (1, 1)}
    with pytest.raises(ArmwiseError, match="whose first row has '2024-01-31"):
        totals(path, where=[("day", "31/01/2024")])


@pytest.mark.parametrize(
    ("name", "written"), [("delay", 90), ("delay_ms", 90_000), ("Lag (minutes)", 1.5), ("lag_days", 90 / 86_400)]
)
def test_a_delay_is_in_the_unit_that_its_name_states(write, name, written):
    path = write(f"arm,click,propensity,{name}\nA,1,1,{written}\nA,0,1,\n")
    assert read(path, timed=True, columns={"delay": name})[0].delay.tolist() == [90_000, 0]


def test_a_spreadsheets_days_do_not_pass_for_seconds(write):
    with pytest.raises(ArmwiseError, match="could be seconds or a spreadsheet's days"):
        totals(write(f"arm,click,delay\nA,1,{2 / 24}\n"), window=HOUR)
    assert totals(write("arm,click,delay\nA,1,0.25\n"), window=HOUR)[0] == {"A": (1, 1)}


@pytest.mark.parametrize("written", ["0.5", "50%", "1/2"])
def test_one_propensity_for_every_row(write, written):
    log, _ = read(write("user,variant,clicked\nu0,A,1\nu1,B,0\n"), columns={"propensity": written})
    assert rows(log) == [("A", True, 0.5), ("B", False, 0.5)]


@pytest.mark.parametrize("written", ["0.0", "1.5", "1/0", "0.5.1"])
def test_one_propensity_must_be_a_probability(write, written):
    with pytest.raises(ArmwiseError, match="is not a probability"):
        read(write(CLEAN), columns={"propensity": written})


@pytest.mark.parametrize(
    "content",
    [
        "r1\tRed\t1\nr2\tBlue\t0\nr3\tRed\t0\nr4\tBlue\t1\n",
        "1,Red,1\n2,Blue,0\n3,Red,0\n4,Blue,1\n",
        "2,Red,yes\n1,Blue,no\n3,Red,no\n4,Blue,yes\n",
        "request,banner,hit\n1,Red,1\n2,Blue,0\n3,Red,0\n4,Blue,1\n",
    ],
)
def test_columns_by_number_lose_no_row_and_add_none(write, content):
    assert totals(write(content), columns={"arm": "2", "reward": "3"})[0] == {"Red": (2, 1), "Blue": (2, 1)}


@pytest.mark.parametrize("columns", [{}, {"arm": "Red", "reward": "1"}, {"arm": "Green", "reward": "1"}])
def test_a_first_row_of_data_does_not_pass_for_a_header(write, columns):
    with pytest.raises(ArmwiseError, match=r"no header: 1 \('r1'\), 2 \('Red'\), 3 \('1'\)"):
        totals(write("r1\tRed\t1\nr2\tGreen\t0\nr3\tBlue\t0\n"), columns=columns)


@pytest.mark.parametrize("save", [str.encode, lambda text: gzip.compress(text.encode("utf-8-sig"))])
def test_json_lines(write, save):
    plain = '{"arm":120201234567890123456,"click":0,"propensity":0.5,"title":"cut \\ud83d"}\n'
    last = '{"propensity":1,"click":true,"arm":"B","eligible":["B"],"revenue":9.5,"context":{"device":"tv"}}'
    log, _ = read(write(save(plain * 250 + "\n" + last)), features={"device": "device"})
    assert rows(log) == [("120201234567890123456", False, 0.5)] * 250 + [("B", True, 1)]
    assert (log.revenue.sum(), log.features["device"].values, log.eligible.owner[log.choice[-1]]) == (
        9.5,
        ["", "tv"],
        1,
    )
    with pytest.raises(ArmwiseError, match=r"row 3: .* is not a JSON object"):
        read(write(save(plain * 2 + last[:20])))


@pytest.mark.parametrize("written", ["2024-01-31 12:30:00", "31 Jan 2024 12:30"])
def test_a_time_without_a_zone_is_noted(write, written):
    assert "without a zone" in read(write(f"time,arm,click,propensity\n{written},A,1,1\n"), timed=True)[1]


def test_digits_down_to_the_millisecond(write):
    assert times(write, 20240131123000123, 20240131123000124) == [NOON + 123, NOON + 124]


@pytest.mark.parametrize(("separator", "written"), [(",", '"1,500.5"'), (";", "1.500,5"), ("\t", "1 500,5")])
def test_a_delay_may_have_its_thousands_marked(write, separator, written):
    path = write(f"arm|click|propensity|delay\nA|1|1|{written}\nA|0|1|\n".replace("|", separator))
    assert read(path, timed=True)[0].delay.tolist() == [1_500_500, 0]


EXPORT = """id,time,day,arm,propensity,eligible,holdout,position,bid,click,delay,conversions,revenue,country,context.day
a,2026-03-01T23:59:59.000Z,2026-03-01,A,0.5,"[""A"",""B""]",0,1,1.2,1,3,2,59.9,NA,Sunday
b,2026-03-02T00:00:00.000Z,2026-03-02,B,1,"[""B""]",0,2,,0,,,,'-1,Monday
c,2026-03-02T10:00:00.000Z,2026-03-02,B,0.5,"[""A"",""B""]",0,1,0.3,0,,0,0,,Monday
"""


def test_an_export_gives_its_features_positions_bids_and_earnings(write):
    log, notes = read(write(EXPORT), timed=True)
    features = {name: [values[code] for code in codes] for name, (values, codes) in log.features.items()}
    assert features == {"country": ["NA", "-1", ""], "day": ["Sunday", "Monday", "Monday"]}
    np.testing.assert_equal(
        [log.position, log.bid, log.conversions, log.revenue],
        [[1, 2, 1], [1.2, np.nan, 0.3], [2, np.nan, 0], [59.9, np.nan, 0]],
    )
    assert not notes


@pytest.mark.parametrize(("where", "count"), [("day=2026-03-02", 2), ("country=NA", 1), ("country=-1", 1)])
def test_where_picks_a_day_or_a_feature_of_an_export(write, where, count):
    assert len(read(write(EXPORT), where=[where.split("=")])[0]) == count


@pytest.mark.parametrize("column", ["time", "Day"])
def test_where_picks_a_day_however_the_times_are_spelt(write, column):
    path = write(f"{column},arm,click\n31.01.2024 23:59,A,1\n{NOON + 86_400_000},B,1\n")
    assert totals(path, where=[("day", "2024-02-01")])[0] == {"B": (1, 1)}


def test_a_column_that_only_has_the_usual_name_is_left_out_unless_named(write):
    path = write("arm,click,propensity,position,revenue\nA,1,1,0,high\nA,1,1,1,low\n")
    log, notes = read(path)
    assert (log.position, log.revenue) == (None, None) and "is not read as the position" in notes
    with pytest.raises(ArmwiseError, match="row 2, column 'position': '0' is not a position"):
        read(path, columns={"position": "position"})


@pytest.mark.parametrize("written", ["-1", "inf", "1e99", "lots"])
def test_absurd_revenue_is_refused(write, written):
    with pytest.raises(ArmwiseError, match=r"row 3, column 'revenue': .* is not an amount"):
        read(write(f"arm,click,propensity,revenue\nA,1,1,5\nA,1,1,{written}\n"))
