"""Evaluating live campaigns, and their exports, on the real servers."""

import json

import numpy as np
import pytest

from armwise import Client
from armwise.storage.control import wait_until_applied
from armwise.storage.view import View

MINUTE, DAY = 60_000, 86_400_000
MIDNIGHT = 1_700_006_400_000  # the start of 2023-11-15


@pytest.fixture
def client(settings, consumer):
    with Client(settings, seed=0, background=False) as client:
        yield client


@pytest.fixture
def learn(client, store):
    """Has the client choose from all that it has logged."""

    def learn():
        client.request_refit("c")
        assert wait_until_applied(View(store), client.flush(), 30)
        client.load(["c"])

    return learn


@pytest.fixture
def evaluate(armwise):
    return lambda *options: json.loads(armwise("evaluate", *options, "--json", check=True).stdout)


def holds(policy, truth):
    """Within the interval's width, which is about four standard errors, while that is narrow enough to tell."""
    low, high = policy["interval"]
    return abs(policy["snips"] - truth) < high - low < 0.7 * truth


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
            client.request_refit("c")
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


def test_an_arm_added_half_way_and_the_days_and_segments_of_an_export(armwise, client, learn, evaluate):
    rates = {"DE": {"A": 0.3, "B": 0.1, "New": 0.2}, "US": {"A": 0.1, "B": 0.3, "New": 0.2}}
    options = "--arms", "A,B", "--features", "country", "--holdout", "0.5", "--window", "1m"
    armwise("campaign", "create", "c", *options, check=True)
    random, countries = np.random.default_rng(0), ["DE", "US"] * 1000
    for day in range(2):
        if day:
            learn()
            armwise("campaign", "add", "c", "New", check=True)
        for ts in MIDNIGHT + day * DAY + np.arange(3) * 10 * MINUTE:
            learn()
            decisions = client.choose_many("c", len(countries), context={"country": countries}, ts=int(ts))
            for country, decision in zip(countries, decisions, strict=True):
                if random.random() < rates[country][decision.arm]:
                    client.click("c", decision.id, ts=int(ts) + 2000)
    learn()
    armwise("export", "c", "log.csv", check=True)

    whole = evaluate("log.csv")["policies"]
    assert [policy["warnings"] for policy in whole.values()] == [[]] * 4
    assert whole["arm:New"]["rows"] == 6000 and all(holds(policy, 0.2) for policy in whole.values())
    first_day = evaluate("log.csv", "--where", "day=2023-11-15")
    assert (first_day["rows"], list(first_day["policies"])) == (6000, ["uniform", "arm:A", "arm:B"])
    germany = evaluate("log.csv", "--where", "country=DE")
    assert (germany["rows"], germany["best"]) == (6000, "arm:A") and holds(germany["policies"]["arm:A"], 0.3)
    campaign = evaluate("log.csv", "--policy", "campaign:c", "--policy", "uniform")
    assert campaign["best"] == "campaign:c" and holds(campaign["policies"]["campaign:c"], 0.25)


def test_an_export_of_slates_with_bids_and_sales(armwise, client, learn, evaluate):
    rates, bids, orders = {"A": 0.4, "B": 0.3, "C": 0.2}, {"A": 1, "B": 2, "C": 9}, {"A": 10, "B": 60, "C": 20}
    options = "--arms", "A,B,C", "--holdout", "0.6", "--window", "1m", "--conversion-window", "1m"
    armwise("campaign", "create", "c", *options, check=True)
    random = np.random.default_rng(0)
    for ts in range(MIDNIGHT, MIDNIGHT + 40 * MINUTE, 10 * MINUTE):
        learn()
        for decision in (decision for _ in range(800) for decision in client.rank("c", 2, bids=bids, ts=ts)):
            if random.random() < rates[decision.arm] / decision.position**2:
                client.click("c", decision.id, ts=ts + 1000)
                client.convert("c", decision.id, value=orders[decision.arm], ts=ts + 2000)
    learn()
    armwise("export", "c", "log.parquet", check=True)

    for options, pays in {("--with-bids",): bids, ("--goal", "revenue"): orders}.items():
        found = evaluate("log.parquet", *options)
        assert "only position 1" in found["notes"][0]
        assert all(holds(found["policies"][f"arm:{arm}"], rate * pays[arm]) for arm, rate in rates.items())
    assert holds(evaluate("log.parquet", "--where", "position=2")["policies"]["arm:A"], 0.1)
    campaign = evaluate("log.parquet", "--policy", "campaign:c")
    assert campaign["reward"] == "clicks times bids"
    assert holds(campaign["policies"]["campaign:c"], 0.4 * 1.8 + 0.6 * (0.4 + 0.6 + 1.8) / 3)
