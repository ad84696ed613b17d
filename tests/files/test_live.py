"""Importing into campaigns on the real servers."""

import json

import xxhash

from armwise.schema.events import Totals, encode
from armwise.storage.control import publish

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
