import json
import re

import pytest
import yaml
from click.testing import CliRunner

from armwise.errors import ArmwiseError
from armwise_app.commands.compare import compare as command
from armwise_producer.scenario import SHIPPED, read_scenario
from armwise_producer.simulation.contenders import CONTENDERS
from tests.demo.matrices import MACHINES, machines, plain_ucb, write_matrix

ARMS = [{"ctr": 0.1, "name": "<script>"}, {"ctr": 0.2}]
SMALL = {"duration_s": 1000, "impressions": 1000, "refresh_s": 100, "window_s": 500, "campaigns": [{"arms": ARMS}]}
EVERY_POLICY = [f"--policy={name}" for name in CONTENDERS]
LOGNORMAL = {"lognormal": {"median_s": 50, "sigma": 1}}


@pytest.fixture
def compare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def scenario(tmp_path):
    def write(**changes):
        (tmp_path / "mine.yaml").write_text(yaml.safe_dump(SMALL | changes))
        return "mine.yaml"

    return write


def test_json_has_each_policy_and_a_seed_repeats_it(compare, scenario):
    first, second = (compare(scenario(delay=LOGNORMAL), "--json", "--seed", 3).stdout for _ in range(2))
    assert first == second
    policies = json.loads(first)["policies"]
    assert set(policies) == {"delayed-thompson", "thompson", "thompson-wait", "thompson-per-batch", "ucb"}
    for score in policies.values():
        assert 0 < score["regret"]["mean"] <= score["regret"]["p95"] < 100
        assert score["clicks"]["mean"] + score["regret"]["mean"] == pytest.approx(200, abs=5)


@pytest.mark.parametrize("delay", [None, LOGNORMAL, {"quantiles": [[0, 500], [1, 500]]}])
def test_a_table_and_a_report_in_which_names_stay_text(compare, scenario, tmp_path, delay):
    done = compare(scenario(delay=delay), "--policy", "uniform", "--policy", "corrected-only")
    assert done.stdout.splitlines()[2].split()[:2] == ["uniform", "50.0"]
    page = (tmp_path / "armwise-compare.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page and not re.search(r"\bnan\b", page)
    assert all(title in page for title in ("Regret over time", "against delay", "Share of traffic", "learned delay"))


@pytest.mark.parametrize("arms", [[{"ctr": 0}], [{"ctr": 1}, {"ctr": 0}], [{"ctr": 0.5, "from_s": 5000}]])
@pytest.mark.filterwarnings("error")
def test_degenerate_scenarios_run(compare, scenario, arms):
    done = compare(scenario(campaigns=[{"arms": arms}], impressions=1), "--runs", 1, "--json", *EVERY_POLICY)
    assert json.loads(done.stdout)["policies"]["thompson"]["clicks"]["mean"] <= 1


@pytest.mark.filterwarnings("error")
def test_a_market_in_which_next_to_nothing_can_happen_runs(compare, scenario):
    arms = [{"ctr": 1, "conversion_rate": 1, "order_value": 1, "bid": 1, "only": {"os": ["ios"]}, "until_s": 500}]
    arms.append({"ctr": 0, "bid": 2, "only": {"os": []}, "bots": {"share": 1, "retracted_after_s": 1}})
    market = {"goal": "revenue", "slots": [1, 1, 0], "features": {"os": {"ios": {"factor": 0}, "tv": {}}}}
    done = compare(scenario(campaigns=[{"arms": arms}], refresh_s=300, **market), "--runs", 1, "--json", *EVERY_POLICY)
    assert {score["regret"]["mean"] for score in json.loads(done.stdout)["policies"].values()} == {0}


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_scenario_can_be_printed_and_run(compare, tmp_path, name):
    (tmp_path / "copy.yaml").write_text(compare(name, "--print").stdout)
    assert read_scenario(tmp_path / "copy.yaml") == read_scenario(SHIPPED[name])
    assert (
        json.loads(compare(name, "--policy", "uniform", "--runs", 1, "--json").stdout)["policies"]["uniform"]["regret"][
            "mean"
        ]
        > 0
    )


@pytest.mark.parametrize(("delay", "click_batch"), [(0, 1), (13, 10)])
def test_ucb_on_a_matrix_earns_what_it_does_by_hand(compare, tmp_path, delay, click_batch):
    cells, flags = machines(400), ("--delay", delay, "--click-batch", click_batch, "--json")
    done = compare(write_matrix(tmp_path / "slots.csv", MACHINES, cells), "--policy", "ucb", *flags)
    by_hand = cells[range(400), plain_ucb(cells, delay, click_batch)].sum()
    assert json.loads(done.stdout)["policies"]["ucb"]["clicks"]["mean"] == by_hand


def test_a_market_with_money_is_told_in_its_unit_beside_tuned_baselines(compare, scenario, tmp_path):
    arms = [arm | {"conversion_rate": 0.5, "order_value": 20} for arm in ARMS]
    path = scenario(goal="revenue", features={"device": {"tv": {}, 7: {}}}, slots=[1, 0.5], campaigns=[{"arms": arms}])
    report = json.loads(compare(path, "--runs", 2, "--json").stdout)
    assert report["unit"] == "revenue"
    assert {"thompson-tuned", "thompson-forgetting", "thompson-per-segment", "no-features"} < set(report["policies"])
    for score in report["policies"].values():
        assert score["earned"]["mean"] + score["regret"]["mean"] == pytest.approx(1000 * (0.2 + 0.5 * 0.1) * 10)
    assert "Revenue lost" in (tmp_path / "armwise-compare.html").read_text()


@pytest.mark.parametrize("flag", ["--delay", "--click-batch"])
def test_a_matrix_teaches_nothing_before_its_first_click_is_reported(compare, tmp_path, flag):
    path = write_matrix(tmp_path / "slots.csv", MACHINES, machines())

    def regret(*flags):
        done = compare(path, "--policy", "thompson", "--rounds", 200, "--runs", 20, "--seed", 1, "--json", *flags)
        return json.loads(done.stdout)["policies"]["thompson"]["regret"]["mean"]

    rates = machines()[:200].mean(axis=0)
    assert regret() < regret(flag, 200) == pytest.approx(200 * (rates.max() - rates.mean()), rel=0.1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"refresh": 5}, "unknown key 'refresh'; did you mean 'refresh_s'"),
        ({"campaigns": [{"arms": [{"crt": 0.1}]}]}, "unknown key 'campaigns.0.arms.0.crt'; did you mean 'ctr'"),
        ({"campaigns": [{"arms": [{"ctr": 1.5}]}]}, "campaigns.0.arms.0.ctr"),
        ({"campaigns": [{"arms": [{"ctr": 0.1, "from_s": 9, "until_s": 3}]}]}, "until_s must come after"),
        ({"campaigns": []}, "campaigns"),
        ({"duration_s": "nan"}, "duration_s"),
        ({"delay": {}}, "either lognormal or quantiles"),
        ({"delay": {"quantiles": [[0, 9], [1, 3]]}}, "rising order"),
        ({"delay": {"quantiles": [[0, 600], [1, 900]]}}, "no click would come within window_s"),
        ({"click_outage_s": [9, 3]}, "click_outage_s"),
        ({"features": {"device": {"tv": {}}}, "undeclared": ["devise"]}, "did you mean 'device'"),
        ({"campaigns": [{"arms": [{"ctr": 0.1, "only": {"os": ["ios"]}}]}]}, "'os' is not one of the scenario's"),
        (
            {"features": {"os": {"ios": {}}}, "campaigns": [{"arms": [{"ctr": 0, "appeal": {"os": {"iOS": 2}}}]}]},
            "did you mean 'ios'",
        ),
        ({"features": {name: {value: {} for value in range(30)} for name in "abc"}}, "under 16,000 combinations"),
        (
            {"slots": [1] * 9, "impressions": 10**7, "campaigns": [{"arms": [{"ctr": 0}] * 50}]},
            "too many different slates",
        ),
        ({"slots": [0.5, 1]}, "best slot first"),
        ({"campaigns": [{"arms": [{"ctr": 0.1, "bid": 1}, {"ctr": 0.1}]}]}, "give each a bid"),
        ({"campaigns": [{"arms": [{"ctr": 0.1, "bid": -1}]}]}, "campaigns.0.arms.0.bid"),
        ({"goal": "conversions"}, "no arm has a conversion_rate"),
        ({"goal": "revenue", "campaigns": [{"arms": [{"ctr": 0.1, "conversion_rate": 0.1}]}]}, "needs an order_value"),
        ({"conversions": {"window_s": 1, "delay": {"quantiles": [[0, 6], [1, 9]]}}}, "no conversion would come"),
        ({"impressions": 10**11}, "limit of 30,000,000 clicks"),
        ({"impressions": 10**6, "refresh_s": 0.001}, "raise refresh_s"),
    ],
)
def test_a_bad_scenario_is_refused_by_name(compare, scenario, changes, message):
    with pytest.raises(ArmwiseError, match=f"^mine.yaml: .*{message}"):
        compare(scenario(**changes))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["slow-click"], "nor a scenario that comes with armwise: .*slow-clicks"),
        (["slow-clicks", "--delay", 5], "for a reward matrix"),
        (["slow-clicks", "--runs", 10**9], "or fewer"),
        (["slow-clicks", "--report", "nowhere/report.html"], "no folder"),
        (["--print"], "needs a scenario"),
    ],
)
def test_bad_arguments_are_refused(compare, arguments, message):
    with pytest.raises(ArmwiseError, match=message):
        compare(*arguments)
