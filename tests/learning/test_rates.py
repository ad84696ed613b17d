from itertools import product

import numpy as np
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from armwise.learning.rates import Observed, Priors
from armwise.learning.rates.quality import fit_quality
from armwise.learning.rates.walks import Walks
from armwise.policies.allocation import probabilities
from armwise.policies.normal import chance_of_best
from tests.learning.audiences import Shown, learned
from tests.learning.traffic import DAY, HOUR, NOW, UNTRIED, believed, clicked, evenly, means


def chances(beliefs):
    return chance_of_best(*beliefs.goal, beliefs.evidence.bounds)


def ratio(beliefs):
    """The second arm's reported rate over the first's."""
    return means(beliefs)[1] / means(beliefs)[0]


def test_the_walks_agree_with_a_dense_gaussian_posterior():
    random, periods, arms = np.random.default_rng(0), 5, 3
    seen, weight = random.normal(size=(periods, arms)), random.choice([1e-9, 2, 50], (periods, arms))
    arm_steps, level_steps = random.uniform(0, 0.1, (periods, arms)), random.uniform(0.01, 0.1, (periods, 1))
    walks = Walks(seen, weight, arm_steps, level_steps, np.zeros(arms, np.int64))

    sums = np.kron(np.tri(periods), np.column_stack([np.eye(arms), np.ones(arms)]))
    prior = sums @ np.diag(np.hstack([arm_steps, level_steps]).ravel()) @ sums.T
    gain = prior @ np.linalg.inv(prior + np.diag(1 / weight.ravel()))
    present = (prior - gain @ prior)[-arms:, -arms:]
    assert (walks.quality + walks.level).ravel() == pytest.approx(gain @ seen.ravel())
    assert walks.variance() == pytest.approx(present.diagonal())
    apart = walks.variance(np.zeros(arms, np.int64))
    assert apart[0] + apart[1:] == pytest.approx(present[0, 0] + present.diagonal()[1:] - 2 * present[0, 1:])


@pytest.mark.parametrize("days_ago", [0, 1, 4])
@pytest.mark.parametrize(("trial_hours", "better"), [(range(10, 14), 1.2), (range(22, 26), 0.8)])
def test_a_trial_in_a_trough_or_at_a_peak_is_compared_with_the_same_hours(trial_hours, better, days_ago):
    level = 0.02 * (1 + 0.4 * np.cos(2 * np.pi * np.arange(24 * 7) / 24))
    old = [Shown(0, 40_000, rate, hour) for hour, rate in enumerate(level)]
    beliefs = learned([*old, *(Shown(1, 40_000, better * level[hour], hour + 24 * days_ago) for hour in trial_hours)])
    assert ratio(beliefs) == pytest.approx(better, rel=0.04)
    assert means(beliefs)[0] == pytest.approx(level[0], rel=0.05)


def test_a_shock_to_every_arm_is_not_held_against_a_newcomer():
    old = [Shown(0, 10_000, 0.02 if hour < 30 else 0.03, hour) for hour in range(120)]
    assert ratio(learned([*old, *(Shown(1, 5000, 0.024, hour) for hour in range(20))])) == pytest.approx(1.2, rel=0.04)


def test_a_leader_that_breaks_loses_its_traffic_within_hours():
    leader = [Shown(0, 1200, 0.025 if hour > 2 else 0.0075, hour) for hour in range(100)]
    assert probabilities(learned([*leader, *(Shown(1, 1000, 0.02, hour) for hour in range(90, 100))]))[1] > 0.9


def test_a_half_life_makes_old_counts_weigh_less():
    def arm(before, after):
        halves = clicked(evenly(50_000, 3 * DAY, DAY // 2), before), clicked(evenly(2000, DAY // 2), after)
        return tuple(map(np.concatenate, zip(*halves, strict=True)))

    arms = {"a": arm(0.1, 0.08), "b": arm(0.08, 0.09)}
    assert ratio(believed(arms)) < 0.95
    assert ratio(believed(arms, half_life="3h")) > 1


def test_dated_history_does_not_hide_that_an_ad_has_faded():
    history = [Shown(0, 100_000, 0.029, 24 * day) for day in range(2, 30)]
    today = [Shown(arm, 2000, rate, hour) for arm, rate in enumerate([0.02, 0.024]) for hour in range(12)]
    beliefs = learned(history + today)
    assert means(beliefs) == pytest.approx([0.02, 0.024], rel=0.08)
    assert probabilities(beliefs)[1] > 0.9


def test_an_arm_that_is_eligible_only_for_a_keen_audience_is_compared_on_that_audience():
    everywhere = [Shown(0, 20_000, 0.03, eligible=1), Shown(0, 100_000, 0.01, eligible=2)]
    beliefs = learned([*everywhere, Shown(1, 80_000, 0.025, eligible=1)])
    assert ratio(beliefs) == pytest.approx(0.025 / 0.03, rel=0.02)
    assert chances(beliefs)[0] > 0.95


def test_the_slot_does_not_pass_for_quality():
    rates, attention = [0.02, 0.024, 0.016], [1, 0.48, 0.34]
    beliefs = learned(
        [
            Shown(arm, 500_000 if arm == slot else 30_000, rates[arm] * attention[slot], position=slot + 1)
            for arm, slot in product(range(3), repeat=2)
        ]
    )
    assert list(beliefs.position_effects(0).values()) == pytest.approx(attention, rel=0.03)
    assert ratio(beliefs) == pytest.approx(1.2, rel=0.03)


def test_arms_that_never_shared_a_slot_cannot_be_told_apart():
    beliefs = learned([Shown(0, 10**6, 0.02, position=1), Shown(1, 10**6, 0.012, position=2)])
    assert 0.1 < chances(beliefs)[0] < 0.9


def audiences(liking):
    """The first feature moves the second arm by `liking`. The other moves all arms alike."""
    return [
        Shown(arm, 20_000, 0.02 * (1 + country / 2) * liking[device] ** (arm == 1), hour, (device, country))
        for arm, device, country, hour in product(range(3), range(2), range(4), (0, 30))
    ]


def test_a_feature_that_matters_gives_each_value_its_own_winner_and_the_other_is_left_out():
    beliefs = learned(audiences([1.3, 0.7]), random=np.random.default_rng(1))
    assert beliefs.feature_spreads(0)["f0"] > 0.1
    assert beliefs.feature_spreads(0)["f1"] == 0
    assert set(beliefs.evidence.values.feature[beliefs.appeal.value]) == {0}
    for segment, liking in zip(beliefs.by(0, "f0"), [1.3, 0.7], strict=True):
        assert segment.rate.mean == pytest.approx(0.035 * np.array([1, liking, 1]), rel=0.04)
        assert (segment.scores.mean.argmax() == 1) == (liking > 1)


def test_a_leader_with_most_of_the_traffic_does_not_make_a_feature_seem_to_matter():
    table = [
        Shown(arm, 3000 if arm else 200_000, 0.02 * (1 + device) / (1 + arm / 10), values=(device,))
        for arm, device in product(range(5), range(3))
    ]
    beliefs = learned(*[table] * 100, random=np.random.default_rng(4))
    assert sum(beliefs.feature_spreads(campaign)["f0"] > 0 for campaign in range(100)) <= 5


def test_a_feature_is_used_while_in_doubt_but_not_before_there_are_clicks_to_go_by():
    def of_size(impressions):
        """At 1,000 impressions, the rates differ by about one standard error."""
        pairs = product(range(4), range(5))
        return learned([Shown(a, impressions, 0.02 + 0.004 * (-1) ** (a + v), values=(v,)) for a, v in pairs])

    young, in_doubt = of_size(100), of_size(1000)
    assert len(young.appeal.arm) == 0
    assert len(in_doubt.appeal.arm) == 20
    assert young.feature_spreads(0) == in_doubt.feature_spreads(0) == {"f0": 0}


def test_rates_are_for_the_present_mix_of_traffic():
    before = [Shown(0, 10**6, 0.04, 240, (0,)), Shown(0, 10**5, 0.01, 240, (1,))]
    now = [Shown(0, 10**5, 0.04, 0, (0,)), Shown(0, 3 * 10**5, 0.01, 0, (1,))]
    assert means(learned(before + now)) == pytest.approx([0.0175], rel=0.02)


def test_a_rare_value_starts_from_the_overall_answer():
    rare = learned([*audiences([1.3, 0.7]), Shown(0, 3, 1 / 3, 0, (2, 0))]).by(0, "f0")[2]
    assert rare.rate.mean / rare.rate.mean[2] == pytest.approx([1, 1, 1], abs=0.15)


def test_the_reported_rate_of_an_outlier_follows_its_own_counts():
    beliefs = believed({"untried": UNTRIED}, imported={"usual": (NOW, 10**6, 1000), "star": (NOW, 100, 50)})
    assert means(beliefs)[1:] == pytest.approx([0.001, 0.5], rel=0.02)
    assert means(beliefs)[0] < 0.05


def test_lucky_arms_in_a_crowd_of_barely_tried_ones_do_not_hide_a_clear_leader():
    random = np.random.default_rng(9)
    crowd = {f"ad {i}": (NOW, 200, clicks) for i, clicks in enumerate(random.binomial(200, 0.02, 70))}
    beliefs = believed({}, imported={"leader": (NOW, 100_000, 4500)} | crowd)
    assert chance_of_best(*beliefs.goal, beliefs.evidence.bounds)[0] > 0.5


def test_ten_thousand_arms():
    imported = {f"ad {i}": (NOW, 1000, 10 + 90 * (i == 7)) for i in range(10_000)}
    assert probabilities(believed({}, imported=imported))[7] > 0.99


shown = st.builds(
    Shown,
    arm=st.integers(0, 3),
    impressions=st.sampled_from([1, 300, 10**6, 10**12]),
    rate=st.sampled_from([0, 1e-6, 0.02, 1]),
    hours_ago=st.sampled_from([0, 1, 30, 20_000]),
    values=st.tuples(st.integers(0, 2), st.integers(0, 1)),
    position=st.sampled_from([1, 1, 2, 100]),
    eligible=st.sampled_from([0, 0, 7]),
)


@pytest.mark.filterwarnings("error")
@settings(phases=[Phase.explicit, Phase.generate])  # shrinking takes minutes
@example([Shown(0, 10**9, 2e-9, 1), Shown(1, 5, 0.4, 1), Shown(0, 1, 1)])
@example([Shown(0, 3, 2 / 3, 230_000), Shown(0, 10**13, 0), Shown(1, 3, 0, 230_000), Shown(1, 3, 0, 2)])
@given(st.lists(shown, min_size=1, max_size=12))
def test_any_counts_give_finite_scores_and_rates(table):
    beliefs = learned(table)
    assert np.isfinite([*beliefs.scores, *beliefs.posterior]).all()
    assert (abs(beliefs.scores.mean) < 200).all()
    assert np.isfinite([beliefs.appeal.mean, beliefs.appeal.variance]).all()
    assert (np.array([beliefs.scores.variance, *beliefs.posterior]) > 0).all()
    assert probabilities(beliefs).sum() == pytest.approx(1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("clicks", [True, False])
def test_absurd_rows_give_finite_rates(clicks):
    """Rates from zero to one at every size, events without exposure, and times from now to decades ago."""
    random, campaigns, rows = np.random.default_rng(2), 1000, 8000
    exposure = random.choice([0, 1e-12, 1, 22, 1e4, 1e9, 1e13], rows)
    events = np.where(random.random(rows) < 0.3, 2, exposure * random.choice([0, 1e-9, 0.02, 1], rows))
    arm, times = random.integers(3 * campaigns, size=rows), NOW - random.choice([0, 1, 3, 30, 999, 2e5], rows) * HOUR
    observed = Observed(arm, np.full(rows, -1), *[times.astype(np.int64)] * 2, events, exposure)
    owner, live = np.arange(campaigns).repeat(3), np.ones(3 * campaigns, np.bool_)
    fit = fit_quality(observed, owner, live, np.full(campaigns, NOW), Priors(clicks=clicks))
    assert np.isfinite([*fit.arms, fit.full_variance, fit.expected, *fit.history]).all()
    assert np.isfinite(fit.untried).all()
    assert (fit.arms.variance > 0).all()


def test_campaigns_get_the_same_fit_together_as_alone():
    slots = [Shown(arm, 9000, 0.02 / (slot + arm), 50 * arm, position=slot) for arm in range(3) for slot in (1, 2)]
    tables = audiences([1.3, 0.7]), [Shown(0, 5000, 0.1), Shown(1, 70, 0.2)], slots, audiences([0.8, 1])
    together, alone = learned(*tables), [learned(table) for table in tables]
    for read in (lambda b: b.scores.mean, lambda b: b.scores.variance, lambda b: b.alpha, lambda b: b.appeal.mean):
        assert read(together) == pytest.approx(np.concatenate([read(one) for one in alone]), rel=1e-5, abs=1e-8)
