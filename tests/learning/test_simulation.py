import numpy as np
import pytest

from armwise.storage.counts import Measure
from armwise_producer.offline.counting import RETRACTED_CLICK
from armwise_producer.scenario import Scenario
from armwise_producer.simulation.comparison import Estimate, gain
from armwise_producer.simulation.contenders import CONTENDERS
from armwise_producer.simulation.matrix_world import MatrixWorld
from armwise_producer.simulation.play import play
from armwise_producer.simulation.scenario_world import ScenarioWorld
from armwise_producer.simulation.world import Reporting, TimeStep
from tests.demo.matrices import MACHINES, machines

DEVICES = {"device": {"mobile": {"share": 1, "factor": 2}, "desktop": {"share": 3}}}
SLOW = {"lognormal": {"median_s": 1800, "sigma": 1}}


def world(arms, runs=1, **fields):
    arms = [arm if isinstance(arm, dict) else {"ctr": arm} for arm in arms]
    usual = {"duration_s": 36_000, "impressions": 20_000, "refresh_s": 600, "window_s": 18_000}
    return ScenarioWorld.of(Scenario(**usual | fields, campaigns=[{"arms": arms}]), runs)


def users(world):
    return world.users(np.random.SeedSequence(0))


def outcomes(users, *shown):
    return users.see(TimeStep(0, 0, 999, 0), np.array(shown)[:, None, None])[1]


@pytest.mark.parametrize(("impressions", "refresh_s"), [(20_000, 600), (7, 600), (1001, 7.7), (5, 10**6)])
def test_steps_hold_every_impression_once(impressions, refresh_s):
    steps = list(world([0.1], impressions=impressions, refresh_s=refresh_s).steps())
    assert sum(step.requests for step in steps) == impressions
    assert all(step.at <= step.first <= step.last < step.at + refresh_s * 1000 for step in steps)


def test_an_even_split_has_the_regret_worked_out_by_hand():
    arms = [0.1, 0.3, {"ctr": 0.8, "from_s": 18_000, "until_s": 27_000}]
    result = play(world(arms, impressions=18_000), CONTENDERS["uniform"], 0)
    assert result.regret == pytest.approx([13_500 * 0.1 + 4500 * (0.7 + 0.5) / 3])


def test_nothing_is_shown_while_no_arm_is_live():
    result = play(world([{"ctr": 1, "from_s": 18_000}]), CONTENDERS["delayed-thompson"], 0)
    assert (result.clicks, result.regret) == (10_000, 0)


def test_users_click_at_the_rate_and_with_the_delay_cut_at_the_window():
    slow = world([0, 0.2, 1, {"ctr": 0.2, "delay_scale": 10}], delay=SLOW)
    clicks = outcomes(users(slow), *[100_000] * 4)
    assert np.bincount(clicks.arm) == pytest.approx([0, 20_000, 100_000, 20_000], rel=0.02)
    assert np.median(clicks.delay[clicks.arm == 2]) == pytest.approx(1_776_000, rel=0.02)
    assert np.median(clicks.delay[clicks.arm == 3]) == pytest.approx(18_000_000 * np.exp(-0.6745), rel=0.02)
    assert clicks.delay.max() <= slow.window


def test_an_arms_impressions_have_the_same_fates_however_they_are_split():
    slow = world([0.05], delay=SLOW)
    piecemeal = users(slow)
    pieces = [outcomes(piecemeal, size).delay for size in (1, 0, 2999, 7000)]
    assert np.concatenate(pieces).tolist() == outcomes(users(slow), 10_000).delay.tolist()


def test_a_feed_reports_in_batches_and_not_during_an_outage():
    feed = Reporting(batch=10, outage=(25, 60))
    assert [feed.heard_until(now) for now in (9, 10, 24, 35, 59, 60)] == [0, 10, 20, 20, 20, 60]
    assert feed.reported_at(np.array([0, 9, 10, 20, 59, 60])).tolist() == [10, 10, 20, 60, 60, 70]


@pytest.mark.parametrize(
    ("arms", "fields", "best", "even"),
    [
        (
            [0.1, 0.3],
            {"cycle": {"swing": 0.5, "period_s": 72_000, "peak_s": 18_000}},
            0.3 + 0.3 / np.pi,
            0.2 + 0.2 / np.pi,
        ),
        ([0.1, 0.3], {"shocks": [{"at_s": 18_000, "factor": 2}]}, 0.45, 0.3),
        ([0.1, {"ctr": 0.3, "shocks": [{"at_s": 18_000, "factor": 0}]}], {}, 0.2, 0.125),
        (
            [0, {"ctr": 0.4, "fatigue": {"loss": 0.5, "half_life_s": 36_000}}],
            {},
            0.2 + 0.1 / np.log(2),
            0.1 + 0.05 / np.log(2),
        ),
        ([0.1, {"ctr": 0.3, "only": {"device": ["mobile"]}}], {"features": DEVICES}, 0.15 + 0.075, 0.1 + 0.075),
        ([0.1, {"ctr": 0.2, "appeal": {"device": {"desktop": 0}}}], {"features": DEVICES}, 0.175, 0.075 + 0.0375),
        ([0.1, 0.2, 0.6], {"slots": [1, 0.5]}, 0.7, 0.45),
        ([0.2, 0.4], {"slots": [1, 0.5, 0.25]}, 0.5, 0.45),
        ([{"ctr": 0.4, "bid": 1}, {"ctr": 0.1, "bid": 10}], {}, 1, 0.7),
        ([{"ctr": 0.4}, {"ctr": 0.1, "conversion_rate": 0.5}], {"goal": "conversions"}, 0.05, 0.025),
        ([{"ctr": 0.4}, {"ctr": 0.1, "conversion_rate": 0.5, "order_value": 40}], {"goal": "revenue"}, 2, 1),
        ([0.2, {"ctr": 0.1, "bots": {"share": 0.5}}], {}, 0.2, 0.15),
    ],
)
def test_each_kind_of_market_earns_what_is_worked_out_by_hand(arms, fields, best, even):
    result = play(world(arms, impressions=180_000, **fields), CONTENDERS["uniform"], 0)
    assert result.earned / 180_000 == pytest.approx([even], rel=0.01)
    assert result.regret / 180_000 == pytest.approx([best - even], rel=0.02)


def test_users_click_at_the_rate_of_their_segment_and_slot():
    arms = [0.1, {"ctr": 0.2, "appeal": {"device": {"desktop": 1.5}}}]
    shown, clicks = users(world(arms, features=DEVICES, slots=[1, 0.5])).see(
        TimeStep(0, 0, 999, 0), np.full((2, 2, 2), 10**5)
    )
    assert np.bincount(shown.arm * 4 + shown.context, shown.counts).tolist() == [10**5] * 8
    rates = [0.2, 0.1, 0.1, 0.05, 0.4, 0.3, 0.2, 0.15]
    assert np.bincount(clicks.arm * 4 + clicks.context) / 10**5 == pytest.approx(rates, rel=0.05)


def test_sales_follow_users_clicks_and_only_bots_clicks_are_retracted():
    arm = {"ctr": 0.2, "conversion_rate": 0.5, "order_value": 40, "bots": {"share": 0.25, "retracted_after_s": 60}}
    sales = {"delay": SLOW, "order_sigma": 1, "batch_s": 3600}
    found = outcomes(users(world([arm], conversions=sales)), 200_000)
    clicks, orders, retracted = (
        found.take(found.measure == m) for m in (Measure.CLICKS, Measure.CONVERSIONS, RETRACTED_CLICK)
    )
    assert [len(some.arm) for some in (clicks, orders, retracted)] == pytest.approx([80_000, 20_000, 40_000], rel=0.02)
    assert (orders.value.mean(), np.median(orders.value)) == pytest.approx((40e6, 40e6 / np.exp(0.5)), rel=0.04)
    assert np.median(orders.delay) == pytest.approx(1_800_000, rel=0.04)
    assert not (orders.reported % 3_600_000).any()
    assert (retracted.reported - retracted.ts == 60_000).all()


@pytest.mark.parametrize("policy", ["delayed-thompson", "thompson", "thompson-tuned"])
def test_a_retraction_takes_the_traffic_back_from_the_bots_arm(policy):
    def regret(**caught):
        arms = [0.05, {"ctr": 0.02, "bots": {"share": 0.5, "until_s": 3600, **caught}}]
        return play(world(arms, 10), CONTENDERS[policy], 0).regret.mean()

    assert regret(retracted_after_s=600) < min(100, 0.8 * regret())


@pytest.mark.parametrize("policy", ["delayed-thompson", "thompson", "thompson-tuned"])
@pytest.mark.parametrize(
    ("goal", "arms"),
    [
        ("clicks", [{"ctr": 0.2, "bid": 1}, {"ctr": 0.1, "bid": 5}]),
        ("conversions", [{"ctr": 0.2, "conversion_rate": 0.1}, {"ctr": 0.1, "conversion_rate": 0.5}]),
        (
            "revenue",
            [{"ctr": ctr, "conversion_rate": 0.3, "order_value": value} for ctr, value in [(0.2, 10), (0.1, 80)]],
        ),
    ],
)
def test_the_arm_that_earns_most_wins_over_the_one_most_clicked(policy, goal, arms):
    shown = play(world(arms, 10, goal=goal), CONTENDERS[policy], 0).beliefs.impressions
    assert shown[1::2].sum() > 0.8 * shown.sum()


@pytest.mark.parametrize(
    ("told", "untold"), [("delayed-thompson", "no-features"), ("thompson-per-segment", "thompson-tuned")]
)
def test_a_policy_that_is_told_the_features_finds_each_segments_arm(told, untold):
    arms = [0.05, {"ctr": 0.05, "appeal": {"device": {"mobile": 2, "desktop": 0.5}}}]
    audiences = world(arms, 10, features=DEVICES)
    assert gain(*(play(audiences, CONTENDERS[name], 0).regret for name in (untold, told))).mean > 4


def test_forgetting_pays_where_the_best_arm_breaks():
    broken = world([0.05, {"ctr": 0.1, "shocks": [{"at_s": 18_000, "factor": 0.2}]}], 20)
    regrets = (play(broken, CONTENDERS[name], 0).regret for name in ("thompson-tuned", "thompson-forgetting"))
    assert gain(*regrets).mean > 1.3


@pytest.mark.parametrize(
    "clicks",
    [
        {"delay": {"lognormal": {"median_s": 60, "sigma": 1}}},
        {"delay": {"quantiles": [(0, 10_800), (1, 10_800)]}},
        {"delay": SLOW, "click_batch_s": 3600},
    ],
)
def test_a_new_arm_that_is_never_clicked_gets_under_three_percent(clicks):
    arms = [0.001, {"ctr": 0, "from_s": 43_200}]
    dead = world(arms, 40, duration_s=129_600, impressions=450_000, **clicks)
    assert play(dead, CONTENDERS["delayed-thompson"], 0).beliefs.impressions[1::2].max() < 0.03 * 300_000


def test_an_arm_that_is_never_clicked_gets_under_three_percent_from_a_cold_start():
    dead = world([0.001, 0], 100, impressions=300_000, refresh_s=120)
    assert play(dead, CONTENDERS["delayed-thompson"], 0).beliefs.impressions[1::2].mean() < 0.03 * 300_000


def test_delayed_thompson_beats_counting_misses_and_waiting():
    slow = world([0.02, 0.03, 0.04, 0.015], 100, delay=SLOW)
    ours, *usual = (
        play(slow, CONTENDERS[name], 0).regret for name in ("delayed-thompson", "thompson", "thompson-wait")
    )
    assert min(gain(regret, ours).mean for regret in usual) > 1.5


def test_a_click_in_a_matrix_is_heard_after_its_delay_and_batch():
    rewards = np.ones((100, 1), bool)
    result = play(MatrixWorld.of(["a"], rewards, 2, delay=15, click_batch=40), CONTENDERS["thompson"], 0)
    assert result.clicks.tolist() == [100, 100]
    assert result.beliefs.clicks.tolist() == [65, 65]


def test_an_even_split_of_a_matrix_earns_its_mean():
    rewards = machines()
    result = play(MatrixWorld.of(list(MACHINES), rewards, 100), CONTENDERS["uniform"], 0)
    assert result.clicks.mean() == pytest.approx(rewards.mean() * len(rewards), rel=0.02)


def plain_thompson(rates, counts_after, random, runs=300, steps=30, each=100, delay=3, batch=4):
    """Each run's regret. A step's clicks come `delay` steps later, and are delivered at every `batch` steps."""
    shown, clicks = np.zeros((2, steps, runs, len(rates)), np.int64)
    for step in range(steps):
        delivered = step - step % batch
        wins = clicks[: max(delivered - delay, 0)].sum(axis=0)
        trials = shown[: max(counts_after(step, delivered), 0)].sum(axis=0)
        chosen = random.beta(1 + wins, 1 + trials - wins, (each, *wins.shape)).argmax(axis=2)
        shown[step] = (chosen[..., None] == np.arange(len(rates))).sum(axis=0)
        clicks[step] = random.binomial(shown[step], rates)
    return shown.sum(axis=0) @ (rates.max() - rates)


@pytest.mark.parametrize(
    ("policy", "counts_after"),
    [
        ("thompson", lambda step, delivered: step),
        ("thompson-per-batch", lambda step, delivered: delivered),
        ("thompson-wait", lambda step, delivered: delivered - 3),
    ],
)
def test_baselines_agree_with_a_plain_loop(policy, counts_after):
    rates, times = np.array([0.05, 0.1, 0.2]), {"duration_s": 3000, "refresh_s": 100, "click_batch_s": 400}
    late = world(rates, 300, impressions=3000, window_s=300, delay={"quantiles": [(0, 300), (1, 300)]}, **times)
    ours = Estimate.of(play(late, CONTENDERS[policy], 0).regret)
    plain = Estimate.of(plain_thompson(rates, counts_after, np.random.default_rng(0)))
    assert abs(ours.mean - plain.mean) < 3 * np.hypot(ours.error, plain.error) < 0.1 * plain.mean
