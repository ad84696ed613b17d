"""Conversions and revenue."""

import numpy as np
import pytest

from armwise.learning.beliefs import learn
from armwise.policies.allocation import probabilities
from armwise.schema.campaign import GOALS, POLICIES
from tests.learning.sales import SLOW, USUAL, half_sold_after, random_sales
from tests.learning.traffic import DAY, HOUR, MINUTE, NOW, believed, clicked, evenly, evidence, sold, stored

WEEK = evenly(20_000, 7 * DAY)
CLICKED = clicked(WEEK, 0.1, MINUTE)


def with_order(sales, value):
    """One more, three days ago."""
    return tuple(map(np.append, sales, (WEEK[10_000], HOUR, value)))


@pytest.mark.parametrize("policy", ["delayed-thompson", "thompson"])
@pytest.mark.parametrize(("goal", "best", "rate"), [("clicks", 0, 0.3), ("conversions", 1, 0.04), ("revenue", 2, 3)])
def test_the_goal_picks_the_arm_from_the_same_counts(policy, goal, best, rate):
    arms = {"clicked": clicked(WEEK, 0.3, MINUTE), "cheap": CLICKED, "dear": CLICKED}
    sales = {
        "clicked": sold(WEEK, 0.01, HOUR, 20),
        "cheap": sold(WEEK, 0.04, HOUR, 20),
        "dear": sold(WEEK, 0.02, HOUR, 150),
    }
    beliefs = believed(arms, sales=sales, goal=goal, policy=policy)
    assert probabilities(beliefs)[best] > 0.99
    assert beliefs.goal_rate.mean[best] == pytest.approx(rate, rel=0.05)
    assert beliefs.goal_rate.low[best] < rate < beliefs.goal_rate.high[best]


@pytest.mark.parametrize("goal", ["conversions", "revenue"])
def test_clicks_guide_the_choice_before_any_sale(goal):
    times = evenly(20_000, 3 * HOUR)
    beliefs = believed({"dull": clicked(times, 0.01, MINUTE), "liked": clicked(times, 0.03, MINUTE)}, goal=goal)
    assert probabilities(beliefs)[1] > 0.9


@pytest.mark.parametrize("goal", ["conversions", "revenue"])
def test_an_arm_that_is_clicked_and_never_sells_loses(goal):
    arms = {"bait": clicked(WEEK, 0.15, MINUTE), "honest": clicked(WEEK, 0.02, MINUTE)}
    assert probabilities(believed(arms, sales={"honest": sold(WEEK, 0.002, HOUR)}, goal=goal))[1] > 0.95


def test_an_arm_that_never_sells_cannot_keep_the_traffic_by_stopping_the_sales():
    before, since = evenly(10_000, 7 * DAY, 2 * DAY), evenly(100_000, 2 * DAY)
    arms = {"bait": clicked(since, 0.1, MINUTE), "honest": clicked(before, 0.02, MINUTE)}
    assert probabilities(believed(arms, sales={"honest": sold(before, 0.002, HOUR)}, goal="conversions"))[1] > 0.1


@pytest.mark.parametrize("click_rate", [0, 0.00005])
def test_a_campaign_that_sends_no_clicks_learns_from_conversions(click_rate):
    arms = {"a": clicked(WEEK, click_rate), "b": clicked(WEEK, 0)}
    beliefs = believed(arms, sales={"a": sold(WEEK, 0.01, HOUR), "b": sold(WEEK, 0.02, HOUR)}, goal="conversions")
    assert beliefs.goal_rate.mean == pytest.approx([0.01, 0.02], rel=0.05)
    assert probabilities(beliefs)[1] > 0.99


def test_an_arm_that_sells_without_clicks_beats_one_that_is_clicked_and_sells_less():
    arms = {"clicked": CLICKED, "seen": clicked(WEEK, 0)}
    sales = {"clicked": sold(WEEK, 0.005, HOUR), "seen": sold(WEEK, 0.015, HOUR)}
    assert probabilities(believed(arms, sales=sales, goal="conversions"))[1] > 0.95


def test_a_half_life_follows_a_change_in_the_size_of_orders():
    sales = {"a": sold(WEEK, 0.05, MINUTE, np.where(WEEK < NOW - 2 * DAY, 20, 60)), "b": sold(WEEK, 0.05, MINUTE, 45)}
    beliefs = believed({"a": CLICKED, "b": CLICKED}, sales=sales, goal="revenue", half_life="12h")
    assert beliefs.goal_rate.mean == pytest.approx([0.05 * 57.5, 0.05 * 45], rel=0.07)


def test_an_interval_for_conversions_passes_one_only_where_impressions_earn_several_orders():
    few = evenly(3, HOUR)
    assert believed({"a": clicked(few, 0), "b": clicked(few, 0.4)}, goal="conversions").goal_rate.high.max() == 1
    twice = tuple(np.repeat(column, 2) for column in sold(WEEK, 1, HOUR))
    rate = believed({"a": clicked(WEEK, 1)}, sales={"a": twice}, goal="conversions").goal_rate
    assert rate.low < 2 < rate.high


@pytest.mark.parametrize("hours", [2, 12, 25])
def test_sales_that_are_uploaded_daily_do_not_look_like_misses(hours):
    new = evenly(20_000, hours * HOUR - MINUTE)
    arms = {"old": CLICKED, "new": clicked(new, 0.1, MINUTE)}
    sales = {"old": sold(WEEK, 0.01, HOUR), "new": sold(new, 0.01, HOUR)}
    beliefs = believed(arms, sales=sales, sales_until=NOW - hours * HOUR, goal="conversions")
    assert beliefs.conversions[1] == 0
    assert beliefs.goal_rate.mean == pytest.approx([0.01, 0.01], rel=0.08)
    assert beliefs.expected_conversions[1] == pytest.approx(200, rel=0.08)


@pytest.mark.parametrize(("delays", "growth"), [(USUAL, 0.085), (SLOW, 0.085), (SLOW, 0.25)])
@pytest.mark.parametrize("ratio", [0.5, 2])
def test_a_new_arms_revenue_is_judged_rightly_with_half_of_its_sales_to_come(delays, growth, ratio):
    random = np.random.default_rng(1)
    old, new = evenly(100_000, 14 * DAY), evenly(100_000, half_sold_after(delays))
    sales = {
        "old": random_sales(random, old, 0.1, 50, delays, growth=growth),
        "new": random_sales(random, new, 0.1 * ratio, 50, delays, growth=growth),
    }
    beliefs = believed({"old": clicked(old, 0.5), "new": clicked(new, 0.5)}, sales=sales, goal="revenue")
    assert beliefs.revenue[1] / 1e6 / len(new) < 0.47 * 5 * ratio
    assert beliefs.goal_rate.mean == pytest.approx([5, 5 * ratio], rel=0.1)
    assert beliefs.expected_conversions[1] == pytest.approx(len(sales["new"][0]) / 2, rel=0.1)


@pytest.mark.parametrize("rate", [0.001, 0.01])
@pytest.mark.parametrize("value", [5000, 10**9])
def test_one_huge_order_does_not_hand_an_arm_the_campaign(rate, value):
    sales = {"lucky": with_order(sold(WEEK, rate, HOUR), value), "better": sold(WEEK, 1.6 * rate, HOUR)}
    beliefs = believed({"lucky": CLICKED, "better": CLICKED}, sales=sales, goal="revenue")
    assert probabilities(beliefs)[1] > 0.5
    assert beliefs.goal_rate.mean[1] == pytest.approx(1.6 * rate * 50, rel=0.25)


def test_large_orders_that_keep_coming_count_in_full():
    times, delays, _ = sold(WEEK, 0.01, HOUR)
    sales = {
        "some large": (times, delays, np.resize([1000.0, *[1] * 9], len(times))),
        "even": sold(WEEK, 0.01, HOUR, 40),
    }
    beliefs = believed({"some large": CLICKED, "even": CLICKED}, sales=sales, goal="revenue")
    assert beliefs.goal_rate.mean == pytest.approx([1.009, 0.4], rel=0.25)
    assert probabilities(beliefs)[0] > 0.95


def test_arms_that_sell_very_different_things_keep_their_own_mean_orders():
    sales = {"pens": sold(WEEK, 0.02, HOUR, 2), "desks": sold(WEEK, 0.005, HOUR, 900)}
    beliefs = believed({"pens": CLICKED, "desks": CLICKED}, sales=sales, goal="revenue")
    assert beliefs.goal_rate.mean == pytest.approx([0.04, 4.5], rel=0.15)


def test_orders_without_a_value_count_alike():
    sales = {"a": sold(WEEK, 0.01, HOUR, -1e-6), "b": sold(WEEK, 0.02, HOUR, -1e-6)}
    beliefs = believed({"a": CLICKED, "b": CLICKED}, sales=sales, goal="revenue")
    assert beliefs.revenue == [0, 0]
    assert probabilities(beliefs)[1] > 0.99


def test_the_choice_is_the_same_in_any_currency():
    def shares(unit):
        random = np.random.default_rng(2)
        sales = {arm: random_sales(random, WEEK, 0.004, 50 * unit) for arm in "abc"}
        return probabilities(believed(dict.fromkeys("abc", CLICKED), sales=sales, goal="revenue"))

    assert shares(2**-8) == pytest.approx(shares(2**16), abs=0.001)


def test_imported_sales_are_complete():
    imported = {"a": (NOW - HOUR, 100_000, 5000, 500, 10_000), "b": (NOW - HOUR, 100_000, 3000, 400, 20_000)}
    beliefs = believed({}, imported=imported, goal="revenue")
    assert beliefs.imported.revenue == beliefs.revenue == [10**10, 2 * 10**10]
    assert beliefs.goal_rate.mean == pytest.approx([0.1, 0.2], rel=0.05)
    assert beliefs.expected_conversions.tolist() == [0, 0]


def test_revenue_is_exact_past_64_bits():
    times = evenly(30_000, 7 * DAY)
    beliefs = believed({"a": clicked(times, 0)}, sales={"a": sold(times, 1, 0, 10**9)}, policy="uniform")
    assert beliefs.revenue == [30_000 * 10**15]


@pytest.mark.parametrize("policy", POLICIES[1:])
def test_textbook_policies_count_revenue_in_mean_orders(policy):
    sales = {"a": sold(WEEK, 0.01, 0, 10), "b": sold(WEEK, 0.01, 0, 30)}
    plain = believed({"a": CLICKED, "b": CLICKED}, sales=sales, goal="revenue", policy=policy).plain
    assert (*plain.successes, *plain.trials) == pytest.approx((100, 300, 20_000, 20_000))


@pytest.mark.parametrize("goal", GOALS)
@pytest.mark.parametrize("span", [0, MINUTE, 3 * HOUR])
def test_long_after_traffic_ends_nothing_is_expected_and_rates_are_the_raw_ones(goal, span):
    random, times = np.random.default_rng(3), evenly(2000, 2 * HOUR + span, 2 * HOUR)
    arms = {"a": clicked(times, 0.15, random.uniform(0, 30 * MINUTE, 2000))}
    sales = {"a": sold(times, 0.1, random.uniform(0, HOUR, 2000), 10)}
    next_day, next_week = (believed(arms, sales=sales, goal=goal, log_time=NOW + days * DAY) for days in (1, 8))
    assert (*next_day.expected_clicks, *next_day.exposure) == (0, 2000)
    assert next_day.rate.mean == pytest.approx([0.15], rel=0.01)
    assert next_week.expected_conversions == [0]
    assert next_week.goal_rate.mean == pytest.approx(
        [{"clicks": 0.15, "conversions": 0.1, "revenue": 1}[goal]], rel=0.02
    )


def test_the_delay_of_conversions_is_learned_apart_from_that_of_clicks():
    beliefs = learn(evidence(stored({"a": CLICKED}, sales={"a": sold(WEEK, 0.01, DAY)})))
    assert (beliefs.delay.quantile(0, 0.5), beliefs.conversion_delay.quantile(0, 0.5)) == pytest.approx((MINUTE, DAY))
    assert beliefs.expected_conversions == pytest.approx([200 / 7], rel=0.05)
