import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.stats import binomtest

from armwise.errors import ArmwiseError
from armwise_app.commands.evaluate import evaluate as command
from armwise_producer.evaluation.report import evaluate
from armwise_producer.evaluation.rewards import Reward
from armwise_producer.logs.decisions import Feature
from benchmarks.evaluate import ADS, CASES, Case, coverage, replay_coverage, revenue_coverage, simulate

SMALL = "arm,click,propensity\nA,1,0.5\nA,0,0.8\nB,1,0.1\nB,0,0.5\n"


def run(*arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False).stdout


def estimates(*arguments):
    return json.loads(run(*arguments, "--json"))["policies"]


def uniform_log(rates, rows):
    return next(simulate(Case(rates, rows, holdout=1, refresh=rows), runs=1, seed=1))


def test_estimates_worked_by_hand(write):
    found = estimates(write(SMALL))
    weights = np.array([1, 0.625, 5, 1])
    assert list(found) == ["uniform", "arm:A", "arm:B"]
    assert (found["uniform"]["ips"], found["uniform"]["snips"]) == pytest.approx((6 / 4, 6 / 7.625))
    assert found["uniform"]["effective_sample_size"] == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    assert (found["arm:B"]["ips"], found["arm:B"]["snips"]) == pytest.approx((10 / 4, 10 / 12))
    assert estimates(write(SMALL), "--policy", "B", "--clip", 4)["B"]["ips"] == pytest.approx(4 / 4)


def test_policies_choose_among_the_eligible_arms(write):
    path = write('arm;click;propensity;eligible\nA;1;0.5;\nB;1;0.25;"[""B"",""C""]"\nC;0;1;"[""C""]"\nA;0;0.5;\n')
    found = estimates(path)
    assert found["uniform"]["ips"] == pytest.approx((1 / 3 / 0.5 + 1 / 2 / 0.25) / 4)
    assert (found["arm:A"]["rows"], found["arm:A"]["ips"]) == (2, 1.0)
    assert (found["arm:B"]["rows"], found["arm:B"]["ips"]) == (3, pytest.approx(4 / 3))


@pytest.mark.parametrize("evenness", [0.5, 1000])
def test_a_log_like_the_open_bandit_dataset(write, evenness):
    """IPS is mean(w r), and SNIPS is mean(w r) / mean(w), for w = the policy's probability / the propensity."""
    random = np.random.default_rng(0)
    chances = 0.9 * random.dirichlet(np.full(34, evenness), 10_000) + 0.1 / 34
    arm = random.multinomial(1, chances).argmax(axis=1)
    click, pscore = random.random(len(arm)) < 0.005, chances[range(len(arm)), arm]
    rows = [f"{a},{i % 3 + 1},{int(c)},{p}" for i, (a, c, p) in enumerate(zip(arm, click, pscore, strict=True))]
    path = write("\n".join(["item_id,position,click,propensity_score", *rows]))
    options = [path, "--arm", "item_id", "--reward", "click", "--propensity", "propensity_score"]
    found = estimates(*options)
    for policy, chances in {"uniform": 1 / 34, **{f"arm:{a}": arm == a for a in range(34)}}.items():
        w = chances / pscore
        assert found[policy]["ips"] == pytest.approx((w * click).mean(), rel=1e-12)
        assert found[policy]["snips"] == pytest.approx((w * click).mean() / w.mean(), rel=1e-12)
    for policies in ([], ["--policy", "uniform"], ["--policy", "uniform", "--policy", "0", "--policy", "thompson"]):
        assert "too small to rank policies" in run(*options, *policies)


def test_on_a_uniform_log_an_arm_gets_the_exact_binomial_interval():
    log = uniform_log((0.01, 0.2), 2000)
    exact = binomtest(log.click[log.choice == 0].sum(), (log.choice == 0).sum()).proportion_ci()
    assert evaluate(log).policies["arm:0"].interval() == pytest.approx(exact)


@pytest.mark.parametrize("case", ["Thompson, 5 arms near 2%", "Thompson, 2 arms far apart"])
def test_intervals_cover_the_truth_where_normal_ones_fail(case):
    found = coverage(CASES[case], runs=300).values()
    assert min(policy.normal for policy in found) < 0.8
    assert all(policy.given == 1 and policy.covered >= 0.93 for policy in found)


def test_a_holdout_keeps_intervals_narrow():
    found = coverage(CASES["Thompson, 10% holdout"], runs=100)
    assert found["uniform"].width < 0.012


def test_replay_intervals_cover_what_the_policy_earns_live():
    found = replay_coverage(Case((0.05, 0.3), 500, holdout=1, refresh=500), runs=15)
    assert (found.given, found.covered) == (1, 1)


def test_replay_is_not_misled_by_the_logging_policy():
    """Live, in 1,000 rounds on the ads' rates, Thompson sampling earns about 0.21 and UCB 0.155."""
    chances = np.array([0.1, 0.05, 0.1, 0.05, 0.05, 0.35, 0.05, 0.05, 0.1, 0.1])  # mostly the worst arm
    rng = np.random.default_rng(0)
    arm = rng.choice(10, 20_000, p=chances)
    click = rng.random(len(arm)) < np.array(ADS)[arm]
    log = replace(uniform_log(ADS, 10), choice=arm, click=click, propensity=chances[arm])
    found = evaluate(log, ["thompson", "ucb"]).policies
    assert found["thompson"].effective_rows == pytest.approx(1000, rel=0.1)
    assert found["thompson"].snips == pytest.approx(0.21, abs=0.02)
    assert found["ucb"].snips == pytest.approx(0.155, abs=0.02)


def test_replay_holds_a_click_back_for_its_delay():
    log = uniform_log((0.05, 0.5), 4000)
    time = 1_800_000_000_000 + 1000 * np.random.default_rng(0).permutation(len(log))

    def earned(delay):
        delayed = replace(log, time=time, delay=log.click * delay)
        return evaluate(delayed, ["delayed-thompson"]).policies["delayed-thompson"].snips

    assert earned(1000) == pytest.approx(log.click[log.choice == 1].mean(), abs=0.01)  # all but always the better arm
    assert earned(10_000_000) == pytest.approx(log.click.mean(), abs=0.02)  # no click comes in time to teach it


def test_a_log_without_exploration_is_said_to_lack_coverage(write):
    path = write("arm,click,propensity\n" + "A,0,1\nA,1,1\n" * 200 + "B,0,1\nB,1,1\n" * 200)
    found = estimates(path, "--policy", "A", "--policy", "ucb")
    assert found["A"]["snips"] == 0.5 and found["ucb"]["interval"] is None
    assert all("lacks coverage" in policy["warnings"][0] for policy in found.values())


def test_the_verdict():
    assert evaluate(uniform_log((0.05, 0.1, 0.3), 5000)).best == "arm:2"
    assert "ahead of 2 of the other 3" in evaluate(uniform_log((0.05, 0.3, 0.3), 20_000)).verdict
    assert "too small to rank" in evaluate(uniform_log((0.1, 0.1, 0.1), 5000)).verdict


def test_conversions_revenue_and_bids_worked_by_hand(write):
    path = write(
        "arm,click,propensity,bid,conversions,revenue\nA,1,0.5,2,2,90\nA,0,0.8,2,0,0\nB,1,0.1,3,1,5\nB,1,0.5,4,,\n"
    )

    def ips(*options):
        return [found["ips"] * 4 for found in estimates(path, "--policy", "A", "--policy", "B", *options).values()]

    assert ips() == pytest.approx([2, 12])
    assert ips("--with-bids") == ips("--bid", "bid") == pytest.approx([4, 38])
    assert ips("--goal", "conversions") == pytest.approx([4, 10])
    assert ips("--goal", "conversions", "--with-bids") == pytest.approx([8, 30])
    assert ips("--goal", "revenue") == pytest.approx([180, 50])
    assert "Revenue per impression as logged: 23.8" in run(path, "--goal", "revenue")


@pytest.mark.parametrize(
    ("option", "message"), [("--goal=revenue", "no column of revenue"), ("--with-bids", "of bids")]
)
def test_a_reward_that_the_log_lacks_is_refused(write, option, message):
    with pytest.raises(ArmwiseError, match=message):
        run(write(SMALL), option)


def test_rows_still_in_their_conversion_window_are_not_misses(write):
    header = "id,arm,propensity,eligible,holdout,click,conversions,revenue\n"
    open_rows = "3,A,1,,0,1,,\n4,A,1,,0,0,,\n"
    report = json.loads(run(write(header + "1,A,1,,0,1,1,8\n2,A,1,,0,0,0,0\n" + open_rows), "--goal=revenue", "--json"))
    assert (report["rows"], report["policies"]["arm:A"]["snips"]) == (2, 4)
    assert "2 of the rows are still within the conversion window" in report["notes"][0]
    with pytest.raises(ArmwiseError, match="all of the log's rows are still within"):
        run(write(header + open_rows), "--goal=conversions")


def test_revenue_intervals_cover_the_truth_though_orders_are_lopsided():
    assert revenue_coverage(CASES["Thompson, 10% holdout"], runs=100).covered >= 0.93


def test_a_replay_learns_the_goal_that_it_is_judged_by():
    log = uniform_log((0.5, 0.2), 6000)
    sold = log.click & (np.random.default_rng(0).random(len(log)) < np.array([0.1, 0.8])[log.choice])
    log = replace(
        log, conversions=1.0 * sold, revenue=sold * np.array([10.0, 20.0])[log.choice], bid=1 + 9.0 * log.choice
    )
    for reward, best in {Reward("conversions"): 0.16, Reward("revenue"): 3.2, Reward(with_bids=True): 2}.items():
        found = evaluate(log, ["delayed-thompson"], reward=reward).policies["delayed-thompson"]
        assert found.snips == pytest.approx(best, rel=0.15)


def test_a_replay_of_the_default_policy_learns_by_the_logs_features():
    log, random = uniform_log((0, 0), 6000), np.random.default_rng(0)
    device = random.integers(2, size=len(log), dtype=np.int32)
    click = random.random(len(log)) < np.where(device == log.choice, 0.3, 0.1)
    log = replace(log, click=click, features={"device": Feature(["tv", "mobile"], device)})
    found = evaluate(log, ["delayed-thompson", "thompson"]).policies
    assert (found["delayed-thompson"].snips, found["thompson"].snips) == pytest.approx((0.29, 0.2), abs=0.025)


def test_a_misspelt_policy_is_named(write):
    with pytest.raises(ArmwiseError, match="did you mean 'thompson'"):
        run(write(SMALL), "--policy", "Thomson")


@pytest.mark.parametrize("rows", ["A,0,1\n", "A,1,1\n", "A,1,1e-30\nB,0,1\n"])
def test_the_smallest_logs_give_a_report(write, rows):
    policies = [word for name in ("uniform", "A", "ucb", "delayed-thompson") for word in ("--policy", name)]
    assert "too small to rank" in run(write("arm,click,propensity\n" + rows), *policies)


def test_a_clip_that_is_no_number_is_refused(write):
    with pytest.raises(ArmwiseError, match="--clip needs a number"):
        run(write(SMALL), "--clip", "nan")


def test_a_shortened_table_keeps_the_best_policy(write):
    others = "".join(f"{arm},0,0.01\n" for arm in range(60)) * 100
    report = run(write("arm,click,propensity\n" + others + "rare,1,0.01\n" * 30))
    assert "'arm:rare' is clearly ahead." in report and "\narm:rare " in report
