"""Importing into, and evaluating, campaigns on the real servers."""

import json

import numpy as np
import pytest
import xxhash

from armwise import Client
from armwise.schema.events import Totals, encode
from armwise.storage.control import publish, wait_until_applied
from armwise.storage.view import View

TOTALS = "arm,impressions,clicks\nA,1000,10\nB,1000,200\nC,10,1\n"


def counts(armwise, name):
    arms = json.loads(armwise("status", name, "--json", check=True).stdout)["campaigns"][name]["arms"]
    return {arm: (found["impressions"], found["clicks"]) for arm, found in arms.items()}


def test_the_same_totals_count_once_however_they_are_saved(armwise, consumer, write):
    assert "is in the log" in armwise("campaign", "import", "c", write(TOTALS), check=True).stdout
    again = write("Clicks;Arm;Impressions\n1;C;10\n200;B;1.000\n10;A;1.000\n")
    assert "does not count again" in armwise("campaign", "import", "c", again, check=True).stdout
    assert counts(armwise, "c") == {"A": (1000, 10), "B": (1000, 200), "C": (10, 1)}

    log = write("arm,click\nA,1\nA,0\nD,0\n")
    armwise("campaign", "import", "c", log, check=True)
    armwise("campaign", "import", "c", log, "--import-id", "tuesday", check=True)
    assert counts(armwise, "c") == {"A": (1004, 12), "B": (1000, 200), "C": (10, 1), "D": (2, 0)}


def test_one_test_of_an_archive_starts_a_campaign_before_any_consumer_runs(armwise, write):
    others = "".join(f"{test:024x},{arm},{3000 + test},{arm}\n" for test in range(300) for arm in range(3))
    path = write(f"test_id,arm,impressions,clicks\n{others}51e7,0,2551,39\n51e7,1,2629,68\n51e7,2,2539,49\n")
    assert "--where" in armwise("campaign", "import", "c", path).stderr
    armwise("campaign", "import", "c", path, "--where", "test_id=51e7", check=True)
    armwise("consume", "--drain", check=True)
    assert counts(armwise, "c") == {"0": (2551, 39), "1": (2629, 68), "2": (2539, 49)}


def test_no_arm_goes_missing_in_silence(armwise, consumer, write):
    armwise("campaign", "create", "c", "--arms", "A,B", "--arms", "C", check=True)
    assert counts(armwise, "c").keys() == {"A", "B", "C"}
    assert "such as 'New'" in armwise("campaign", "import", "d", write(TOTALS + "New,0,0\n"), check=True).stderr


def test_nothing_is_sent_from_a_refused_file_or_a_dry_run(armwise, log, write):
    armwise("campaign", "create", "c", "--arms", "X,Y", check=True)
    before = log.spans(log.topics.events)
    for content, message in [(TOTALS + "X,5,many\n", "row 5, column 'clicks'"), (TOTALS, "none of the file's arms")]:
        refused = armwise("campaign", "import", "c", write(content))
        assert refused.returncode == 1 and message in refused.stderr
    armwise("campaign", "import", "d", write(TOTALS), "--dry-run", check=True)
    assert log.spans(log.topics.events) == before


def test_a_live_campaign_is_evaluated_among_the_eligible_arms(armwise, consumer, write):
    armwise("campaign", "create", "c", "--arms", "A,B,C,D", "--holdout", "0.2", check=True)
    armwise("campaign", "import", "c", write("arm,impressions,clicks\nA,9999,9\nB,9999,999\nC,9999,99\nD,9999,0\n"))
    log = write('arm;click;propensity;eligible\nB;1;0.5;\nA;0;0.25;\nC;1;0.5;["A","C"]\nA;0;0.5;["A","C"]\n')

    def evaluated():
        output = armwise("evaluate", log, "--policy", "campaign:c", "--json", check=True).stdout
        return json.loads(output)["policies"]["campaign:c"]

    found = evaluated()
    assert found["ips"] == pytest.approx((0.85 / 0.5 + 0.9 / 0.5) / 4)
    assert found["warnings"][-1].startswith("arms missing")
    armwise("campaign", "pin", "c", "D", check=True)
    assert evaluated()["interval"] is None
    assert "there is no campaign 'd'" in armwise("evaluate", log, "--policy", "campaign:d").stderr


def test_served_users_are_exported_and_evaluated(armwise, consumer, settings, store, write):
    rates = {"=1+1": 0.05, "'-A": 0.3, " 007": 0.15, "Total": 0.1}
    change = {"campaigns": {"c": {"arms": list(rates), "holdout": 0.2, "window": "1m"}}}
    write(json.dumps(change), "c.json")
    armwise("campaign", "apply", "c.json", "--yes", check=True)
    rng, start = np.random.default_rng(0), 1_700_000_000_000
    with Client(settings, seed=0, background=False) as client:
        for minute in range(20):
            client.load(["c"])
            ts = start + minute * 60_000
            for decision in client.choose_many("c", 1000, list(rates)[1:] if minute % 4 == 1 else None, ts=ts):
                if rng.random() < rates[decision.arm]:
                    client.click("c", decision.id, ts=ts + 2000)
            assert wait_until_applied(View(store), client.flush(), 30)

    truth = {f"arm:{arm}": rate for arm, rate in rates.items()} | {"uniform": 0.75 * 0.15 + 0.25 * 0.55 / 3}
    reports = []
    for name in ("log.csv", "log.parquet"):
        armwise("export", "c", name, check=True)
        done = armwise("evaluate", name, "--json", check=True)
        reports.append(json.loads(done.stdout))
        assert not done.stderr
    assert reports[0] == reports[1]
    assert (reports[0]["rows"], reports[0]["best"]) == (20_000, "arm:'-A")
    assert reports[0]["policies"].keys() == truth.keys()
    for name, found in reports[0]["policies"].items():
        low, high = found["interval"]
        assert abs(found["snips"] - truth[name]) < high - low < 0.06  # about four standard errors
    learner = json.loads(armwise("evaluate", "log.csv", "--policy", "delayed-thompson", "--json", check=True).stdout)
    assert learner["policies"]["delayed-thompson"]["snips"] == pytest.approx(0.28, abs=0.04)


def test_one_command_imports_each_campaign_with_its_features_and_earnings(armwise, consumer, store, write):
    armwise("campaign", "create", "Spring", "--features", "device", check=True)
    path = write(
        "Day,Campaign,Ad,Device,Impr.,Clicks,Conversions,Conv. value\n"
        "2026-03-01,Spring,Red,tv,900,30,2,59.9\n2026-03-01,Spring,Red,mobile,100,1,0,0\n"
        "2026-03-02,Autumn,Red,tv,50,2,1,10\n"
    )
    for outcome in ("is in the log", "does not count again"):
        assert armwise("campaign", "import", path, "--add-up", check=True).stdout.count(outcome) == 2
    found = json.loads(armwise("status", "--json", check=True).stdout)["campaigns"]
    measures = ("impressions", "clicks", "conversions", "revenue")
    assert [found["Spring"]["arms"]["Red"][measure] for measure in measures] == [1000, 31, 2, 59.9]
    assert [found["Autumn"]["arms"]["Red"][measure] for measure in measures] == [50, 2, 1, 10]
    assert "mobile" in armwise("status", "Spring", "--by", "device", check=True).stdout


def test_an_import_of_several_records_counts_once_even_after_the_first_release_loaded_it(armwise, log, store, write):
    arm = "A" * 200
    hours = "".join(f"{1_700_000_000 + 3600 * hour},{arm},10,1\n" for hour in range(5000))
    path = write("time,arm,impressions,clicks\n" + hours)
    arms = {arm: (50_000, 5000)}
    armwise("campaign", "create", "old", check=True)
    publish(log, store, [Totals("old", xxhash.xxh3_128_hexdigest(encode(arms)), arms)])
    for campaign in ("old", "new", "new"):
        armwise("campaign", "import", campaign, path, check=True)
    armwise("consume", "--drain", check=True)
    assert counts(armwise, "old") == counts(armwise, "new") == arms
