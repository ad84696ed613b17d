import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armwise.learning.beliefs import learn
from armwise.learning.delay import EDGES, bin_of
from armwise.policies.allocation import probabilities
from armwise.schema.campaign import GOALS, POLICIES
from tests.learning.traffic import (
    DAY,
    DELAYS,
    HOUR,
    MINUTE,
    NOW,
    SECOND,
    believed,
    clicked,
    evenly,
    evidence,
    means,
    sold,
    stored,
)


@pytest.mark.parametrize(("settings", "expected"), [({"policy": "thompson"}, (9, 3)), ({"prior": (2, 30)}, (10, 32))])
def test_eight_clicks_in_ten_impressions_are_added_to_the_prior(settings, expected):
    beliefs = believed({"a": clicked(evenly(10, MINUTE), 0.8)}, **settings)
    assert (*beliefs.alpha, *beliefs.beta) == pytest.approx(expected)


@pytest.mark.parametrize("policy", ["thompson", "ucb", "uniform"])
def test_other_policies_count_plain_impressions_and_still_expect_clicks(policy):
    beliefs = believed({"a": clicked(evenly(60_000, HOUR), 0.1, 10 * MINUTE)}, policy=policy)
    assert beliefs.exposure == [60_000]
    assert beliefs.expected_clicks == pytest.approx([1000], rel=0.06)


@pytest.mark.parametrize("shape", DELAYS)
@pytest.mark.parametrize("ratio", [0.5, 1, 2])
def test_a_new_arm_is_judged_rightly_with_half_of_its_clicks_to_come(shape, ratio):
    random, size = np.random.default_rng(1), 200_000
    arms = {
        "old": clicked(evenly(size, 8 * HOUR), 0.05, DELAYS[shape](random, size)),
        "new": clicked(evenly(size, 22 * MINUTE), 0.05 * ratio, DELAYS[shape](random, size)),
    }
    beliefs = believed(arms)
    to_come = size * 0.05 * ratio - beliefs.clicks[1]
    assert to_come / beliefs.clicks[1] == pytest.approx(1, abs=0.25)
    assert means(beliefs) == pytest.approx([0.05, 0.05 * ratio], rel=0.05)
    assert beliefs.expected_clicks[1] == pytest.approx(to_come, rel=0.1)


@pytest.mark.parametrize("minutes", [1, 5, 10, 11, 20])
def test_a_fixed_delay_is_found_within_its_bin(minutes):
    delay = minutes * MINUTE
    arms = {
        "old": clicked(evenly(50_000, 9 * delay), 0.1, delay),
        "new": clicked(evenly(50_000, 2 * delay), 0.2, delay),
    }
    beliefs = believed(arms)
    assert means(beliefs) == pytest.approx([0.1, 0.2], rel=0.01)
    assert beliefs.delay.quantile(0, 0.5) == pytest.approx(delay)
    assert beliefs.delay.cdf(0, [delay - 1, delay]) == pytest.approx([0, 1], abs=0.001)


def test_nothing_is_expected_once_the_last_click_of_a_fixed_delay_is_in():
    beliefs = believed({"a": clicked(evenly(100, 4100 * SECOND, 4000 * SECOND), 0.5, 4000 * SECOND)})
    assert beliefs.exposure == pytest.approx([100], abs=2)
    assert beliefs.expected_clicks < 1


@pytest.mark.parametrize("shape", ["lognormal", "exponential", "uniform"])
@pytest.mark.parametrize("age", range(540, 660, 15))
def test_an_arm_shown_in_one_burst_is_judged_rightly_wherever_its_bucket_begins(shape, age):
    random, size = np.random.default_rng(6), 100_000
    arms = {
        "old": clicked(evenly(size, 8 * HOUR), 0.4, DELAYS[shape](random, size)),
        "new": clicked(evenly(size, age * SECOND, age * SECOND), 0.8, DELAYS[shape](random, size)),
    }
    assert means(believed(arms)) == pytest.approx([0.4, 0.8], rel=0.025)


NARROW = {  # in units of the median
    "fixed": lambda random, size: np.ones(size),
    "within 10%": lambda random, size: random.uniform(0.9, 1.1, size),
    "a narrow bell": lambda random, size: random.lognormal(0, 0.05, size),
    "two fixed": lambda random, size: np.where(random.random(size) < 0.25, 0.2, 1),
}
BURSTS = {  # each impression's age, less the burst's, in the same units
    "brief": lambda random, size: random.uniform(0, 0.02, size),
    "long": lambda random, size: random.uniform(0, 0.3, size),
    "three": lambda random, size: 0.4 * random.integers(3, size=size) + random.uniform(0, 0.02, size),
    "and a trickle": lambda random, size: random.uniform(np.where(random.random(size) < 0.05, -0.9, 0), 0.05),
}


@pytest.mark.parametrize("shape", NARROW)
@pytest.mark.parametrize("burst", BURSTS)
@pytest.mark.parametrize(("seconds", "ratio"), [(45, 1), (600, 0.5), (1000, 2)])
def test_a_burst_is_judged_rightly_halfway_through_delays_that_hardly_vary(shape, burst, seconds, ratio):
    random, size, median = np.random.default_rng(8), 60_000, seconds * SECOND
    delays, ages = NARROW[shape](random, size) * median, BURSTS[burst](random, size) * median
    ages += np.median(delays - ages)
    arms = {
        "old": clicked(evenly(size, 20 * median), 0.3, NARROW[shape](random, size) * median),
        "new": clicked(NOW - ages.astype(np.int64), 0.3 * ratio, delays),
    }
    assert means(believed(arms)) == pytest.approx([0.3, 0.3 * ratio], rel=0.05)


def test_bursts_with_no_older_arm_still_teach_the_delay():
    delays = DELAYS["uniform"](np.random.default_rng(7), 50_000)
    beliefs = believed({"a": clicked(evenly(50_000, 10 * MINUTE, 10 * MINUTE), 0.2, delays)})
    assert beliefs.delay.quantile(0, 0.5) == pytest.approx(5 * MINUTE, rel=0.1)


def test_the_learned_delay_is_not_biased_short_by_traffic_that_has_just_begun():
    random = np.random.default_rng(2)
    times = np.concatenate([evenly(100_000, 5 * HOUR), evenly(400_000, 10 * MINUTE)])
    delay = believed({"a": clicked(times, 0.1, random.exponential(20 * MINUTE, len(times)))}).delay
    ages = np.array([MINUTE, 10 * MINUTE, HOUR])
    assert delay.cdf(0, ages) == pytest.approx(-np.expm1(-ages / (20 * MINUTE)), abs=0.02)
    assert delay.quantile(0, 0.5) == pytest.approx(20 * MINUTE * np.log(2), rel=0.05)
    assert delay.cdf(0, delay.quantile(np.array([0, 0]), 0.9)) == pytest.approx([0.9, 0.9])


def test_a_campaign_that_began_with_a_burst_is_not_thought_to_have_endless_clicks_to_come():
    delays = np.random.default_rng(3).exponential(10 * MINUTE, 100_000)
    arms = {"a": clicked(evenly(100_000, 40 * MINUTE, 40 * MINUTE), 0.1, delays), "b": clicked(evenly(1, 0), 0)}
    assert means(believed(arms))[0] == pytest.approx(0.1, rel=0.05)


def test_a_quick_arm_and_a_slow_one_have_equal_estimates_once_settled():
    times = evenly(5000, HOUR, MINUTE)
    arms = {
        "quick": clicked(times, 0.1, SECOND),
        "slow": clicked(times, 0.1, 50 * SECOND),
        "c": clicked(evenly(1, 0), 1),
    }
    beliefs = believed(arms, window="60s")
    assert beliefs.exposure[:2] == pytest.approx([5000, 5000])
    assert means(beliefs)[0] == pytest.approx(means(beliefs)[1])


def test_an_arm_with_slower_clicks_wins_back_part_of_its_handicap():
    delays = np.random.default_rng(4).lognormal(np.log(15 * MINUTE), 1, (3, 50_000)) * [[1], [1], [4]]
    beliefs = believed(
        {name: clicked(evenly(50_000, 6 * HOUR), 0.05, d) for name, d in zip("abc", delays, strict=True)}
    )
    assert beliefs.clicks[2] / beliefs.clicks[0] < 0.82
    assert means(beliefs)[2] / means(beliefs)[0] > 0.87


def test_a_silent_click_feed_costs_an_arm_three_clicks_worth_of_exposure_at_most():
    arms = {"a": clicked(evenly(80_000, 8 * HOUR), 0.01), "b": clicked(evenly(100, 2 * HOUR), 0.01)}
    assert believed(arms, heard_until=NOW - 4 * HOUR).exposure == pytest.approx([40_000 + 300, 100], rel=0.004)


def test_clicks_are_expected_from_a_silent_feed_but_not_from_a_chance_lull():
    arms = {"a": clicked(evenly(60_000, HOUR), 0.01)}
    assert believed(arms, heard_until=NOW - 12 * SECOND).expected_clicks == pytest.approx([0], abs=0.01)
    assert believed(arms, heard_until=NOW - 30 * MINUTE).expected_clicks == pytest.approx([300], rel=0.02)


def test_click_lag_holds_the_clock_back():
    arms = {"a": clicked(evenly(60_000, HOUR), 0.5)}
    assert believed(arms, click_lag="15m").exposure == pytest.approx([45_000], rel=0.001)


def test_clicks_within_the_lag_do_not_flatter_a_new_arm():
    arms = {"old": clicked(evenly(60_000, DAY), 0.1), "new": clicked(evenly(60_000, 3 * HOUR), 0.1)}
    assert means(believed(arms, click_lag="2h")) == pytest.approx([0.1, 0.1], rel=0.02)


def test_without_any_click_every_impression_is_exposed():
    assert believed({"a": clicked(evenly(500, HOUR), 0)}).exposure == pytest.approx([500])


def test_a_late_click_weighs_what_its_impression_weighs():
    times, fresh = evenly(100, 4 * HOUR, 4 * HOUR), clicked(evenly(1, 0), 1)
    arms = {"prompt": clicked(times, 1), "late": clicked(times, 1, 3 * HOUR), "fresh": fresh}
    beliefs = believed(arms, half_life="2h", policy="thompson")
    assert beliefs.weighed_clicks[:2] == pytest.approx([25, 25], rel=0.09)  # ages are known to a quarter hour
    assert beliefs.weighed_clicks[0] == beliefs.weighed_clicks[1] == beliefs.exposure[1]
    assert beliefs.clicks.tolist() == [100, 100, 1]


def test_imported_totals_are_fully_exposed_and_fade():
    arms, imported = {"a": clicked(evenly(1, 0), 0)}, {"b": (NOW - DAY, 10**10, 2 * 10**7)}
    beliefs = believed(arms, imported=imported)
    assert (beliefs.impressions[1], beliefs.clicks[1], beliefs.exposure[1]) == (10**10, 2 * 10**7, 10**10)
    assert means(beliefs)[1] == pytest.approx(0.002, rel=1e-3)
    assert believed(arms, imported=imported, half_life="1d").exposure[1] == pytest.approx(5e9, rel=0.05)


def test_one_wild_old_timestamp_changes_next_to_nothing():
    times, delays = clicked(evenly(50_000, 3 * HOUR), 0.1, np.random.default_rng(5).exponential(10 * MINUTE, 50_000))
    wild = np.append(times, 10**12), np.append(delays, 5)
    assert means(believed({"a": wild})) == pytest.approx(means(believed({"a": (times, delays)})), rel=0.01)


def test_no_campaigns():
    beliefs = learn(evidence())
    assert len(beliefs.alpha) == len(beliefs.expected_clicks) == len(beliefs.untried.mean) == 0


def test_bins_match_their_edges():
    assert bin_of(EDGES).tolist() == list(range(len(EDGES)))
    assert bin_of(EDGES[1:] - 1).tolist() == list(range(len(EDGES) - 1))


spans = st.sampled_from([0, 1, SECOND, HOUR, 3000 * DAY])
arms = st.builds(clicked, st.builds(evenly, st.sampled_from([0, 1, 300]), spans), st.sampled_from([0, 0.1, 1]), spans)
orders = st.tuples(st.sampled_from([0, 0.01, 1]), spans, st.sampled_from([0, 1e-6, 50, 1e9]))


def selling(arms, **options):
    sales = {name: sold(times, *orders) for name, ((times, _), orders) in arms.items()}
    return stored({name: arm for name, (arm, _) in arms.items()}, sales=sales, **options)


campaigns = st.builds(
    selling,
    st.dictionaries(st.sampled_from("abc"), st.tuples(arms, orders)),
    heard_until=spans.map(lambda span: NOW - span),
    sales_until=spans.map(lambda span: NOW - span),
    log_time=spans.map(lambda span: NOW + span),
    goal=st.sampled_from(GOALS),
    policy=st.sampled_from(["delayed-thompson", *POLICIES]),
    half_life=st.sampled_from([None, "1ms", "1h"]),
    click_lag=st.sampled_from(["0s", "1h", "3650d"]),
    prior=st.sampled_from([None, None, (0.01, 0.01), (1e12, 0.01), (1, 1e12)]),
)


@pytest.mark.filterwarnings("error")
@given(st.lists(campaigns, min_size=1, max_size=4))
def test_any_campaigns_get_sound_beliefs_and_the_same_together_as_alone(some):
    together, alone = learn(evidence(*some)), [learn(evidence(one)) for one in some]
    for positive in (*together.posterior, together.scores.variance, together.untried.variance, together.goal.variance):
        assert (np.isfinite(positive) & (positive > 0)).all()
    for name in ("exposure", "posterior", "goal", "goal_rate", "expected_clicks", "expected_conversions"):
        assert np.isfinite(getattr(together, name)).all()
        assert np.array(getattr(together, name)) == pytest.approx(np.hstack([getattr(one, name) for one in alone]))
    assert np.isfinite(np.hstack([together.scores, together.untried])).all()
    assert ((together.exposure >= 0) & (together.exposure <= together.impressions + 1e-6)).all()
    assert np.isfinite(together.delay.quantile(np.arange(len(some)), 0.5)).all()
    assert probabilities(together).sum() == pytest.approx(sum(bool(one.arms) for one in some))
