"""`armwise report` against a count of the events made here."""

import csv
import io
import json
import random
from collections import defaultdict
from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import msgspec
import pytest
import redis

from armwise.errors import ArmwiseError
from armwise.schema.events import ImportedRow, Reset, Totals, now_ms
from armwise.storage import layout
from armwise.storage.view import View
from armwise_app.embedded import Embedded
from armwise_app.reports.delivery import delivery
from armwise_app.reports.periods import Periods
from tests.consumer.pipeline import click, conversion, impression, retraction
from tests.web.serving import send

HOUR, DAY = 3_600_000, 86_400_000
START = int(datetime(2025, 10, 1, tzinfo=UTC).timestamp()) * 1000  # Berlin's clocks go back on the 26th
ARMS = ["A", "=SUM(A1)", "<b>שלום</b>", None]


def traffic():
    """Forty days of events, and what each impression that stands came to."""
    draw, events, outcomes = random.Random(1), [], []
    for n in range(6000):
        ts = START + draw.choice([draw.randrange(40 * DAY), draw.randrange(580, 640) * HOUR - draw.randrange(2)])
        id, arm, value = str(n), draw.choice(ARMS), Decimal(draw.randrange(10**8)) / 10**6
        clicked, sold, taken_back = draw.random() < 0.3, draw.random() < 0.2, draw.randrange(12)
        events.append(impression(id, arm or "House", ts=ts, fallback=arm is None, holdout=n % 7 == 0))
        events += [click(id, ts=ts + HOUR // 2)] * clicked + [conversion(id, ts=ts + DAY, value=float(value))] * sold
        if taken_back < 3:
            events.append(retraction(id, ["impression", "click", "conversion"][taken_back], ts=ts + 2 * DAY))
        if taken_back:
            sold &= taken_back != 2
            outcomes.append((ts, arm, [1, clicked and taken_back != 1, sold, value * sold]))
    return events, outcomes


def counted(outcomes, zone, by, first, last):
    sums = defaultdict(lambda: [0, 0, 0, 0])
    for ts, arm, counts in outcomes:
        local = datetime.fromtimestamp(ts // 1000, ZoneInfo(zone))
        if first <= (day := str(local.date())) <= last:
            key = day if by == "day" else local.replace(minute=0).isoformat(timespec="minutes"), arm
            sums[key] = [total + count for total, count in zip(sums[key], counts, strict=True)]
    return dict(sums)


def as_sums(text):
    rows = json.loads(text, parse_float=Decimal)["rows"]
    return {(r["period"], r["arm"]): [r["impressions"], r["clicks"], r["conversions"], r["revenue"]] for r in rows}


def test_it_equals_a_count_of_the_log_across_a_clock_change_and_a_rebuild(pipeline, armwise, settings):
    events, outcomes = traffic()
    pipeline.steer(Totals("suv", "old", rows=[ImportedRow("A", 10**6, 7, START + 25 * DAY)]))
    for at in range(0, len(events), 3000):
        pipeline.send(*events[at : at + 3000])
    for _ in ("from the log", "after Redis is emptied"):
        pipeline.drain()
        for zone, by, *days in [
            ("Europe/Berlin", "day", "2025-09-01", "2025-12-01"),
            ("Europe/Berlin", "hour", "2025-10-26", "2025-10-26"),
            ("America/Los_Angeles", "day", "2025-10-25", "2025-11-03"),
        ]:
            found = as_sums(delivery(View(pipeline.store), "suv", Periods.parse(*days, zone, by)).as_json())
            assert found == counted(outcomes, zone, by, *days)
            assert by == "day" or len({hour for hour, _ in found}) == 25
        with redis.Redis.from_url(settings.redis_url) as client:
            client.delete(*client.scan_iter(f"{settings.namespace}:*", 10_000))

    pipeline.drain()
    command = "report", "suv", "--from", "2025-10-02", "--to", "2025-10-02"
    expected = counted(outcomes, "UTC", "day", "2025-10-02", "2025-10-02")
    rows = {row["arm"]: row for row in csv.DictReader(io.StringIO(armwise(*command, "--csv", check=True).stdout))}
    assert set(rows) == {"A", "'=SUM(A1)", "<b>שלום</b>", ""} and rows[""]["fallback"] == "true"
    assert Decimal(rows["A"]["revenue"]) == expected["2025-10-02", "A"][3]
    (total,) = [line for line in armwise(*command, check=True).stdout.splitlines() if line.startswith("Total")]
    assert int(total.split()[1]) == sum(counts[0] for counts in expected.values())


def test_days_are_marked_while_they_may_change_and_where_they_were_blurred():
    now = start = (now_ms() // DAY + 1) * DAY

    def marks():
        embedded.settle()
        found = delivery(embedded.view, "suv", Periods.parse("2020-01-01", "2099-01-01", None, "day"))
        return [row.marks for row in found.rows()], " ".join(found.notes)

    with Embedded(clock=lambda: now) as embedded:
        for now in (start, start + 5 * DAY):
            send(embedded.log, [impression(str(now))])
        assert marks()[0] == [["provisional"]] * 2
        now = start + 10 * DAY
        assert marks()[0] == [[], ["provisional"]]
        now = start + 20 * DAY
        assert marks() == ([[], []], "")

        blurred = msgspec.structs.replace(embedded.view.about(["suv"])["suv"], blurred_until=start + HOUR)
        embedded.store.write(0, [("SET", layout.ABOUT + "suv", [layout.write(blurred)])])
        assert marks()[0] == [["approximate"], []]
        send(embedded.log, [Reset("suv")])
        assert marks()[0] == [] and "was reset" in marks()[1]


@pytest.mark.parametrize("zone", ["UTC", "-12:00", "Pacific/Kiritimati"])
def test_the_last_day_of_the_calendar_stands_for_no_end(embedded, zone):
    send(embedded.log, [impression("1")])
    embedded.settle()
    for first, impressions in {None: 1, "2020-01-01": 1, "9999-12-31": 0}.items():
        found = delivery(embedded.view, "suv", Periods.parse(first, "9999-12-31", zone, "day"))
        assert found.totals.impressions == impressions


@pytest.mark.parametrize(
    ("first", "last", "zone", "problem"),
    [
        ("03/04/2027", None, None, "like 2027-03-28"),
        ("2027-03-02", "2027-03-01", None, "is after the last day"),
        ("0001-01-01", "9999-12-31", None, "is not a day"),
        (None, None, "berlin/europe", "no zone"),
        (None, None, "europe/berlin", "did you mean 'Europe/Berlin'"),
        (None, None, "../../etc", "no zone"),
        (None, None, "Asia/Kolkata", "whole number of hours"),
        (None, None, "+05:30", "whole number of hours"),
    ],
)
def test_a_range_that_cannot_be_reported_is_refused(embedded, first, last, zone, problem):
    embedded.configure("suv")
    with pytest.raises(ArmwiseError, match=problem):
        delivery(embedded.view, "suv", Periods.parse(first, last, zone, "day"))
