import numpy as np
import pytest
from scipy import stats

from armwise.policies.normal import Normals, chance_of_best
from tests.policies.reference import chance_of_highest_normal, distance


def scores(seed, arms):
    """Close rivals whose deviations are equal or up to 10,000 times apart, and sometimes one arm against a crowd."""
    random = np.random.default_rng(seed)
    deviation = 10 ** random.uniform(-random.uniform(0, 4) * (seed % 4 > 0), 0, arms)
    mean = deviation * (
        random.normal(size=arms) * random.uniform(0, 2) * (seed % 3 > 0) - seed % 2 * random.uniform(0, 3)
    )
    if seed % 5 == 0 and arms > 1:
        mean[1:], deviation[1:] = mean[1], deviation[1]
    return mean, deviation**2


def prepared(mean, variance, bids=None):
    weights = Normals(mean, variance).weights(bids)
    return np.divide(weights, sum(weights))


def test_the_reference_agrees_with_the_closed_form_for_two_arms():
    chances = chance_of_highest_normal(np.array([0.3, 0.0]), np.array([0.01, 0.24]))
    assert chances[0] == pytest.approx(stats.norm.cdf(0.3 / 0.5), abs=1e-5)


@pytest.mark.parametrize(("arms", "cases"), [(1, 2), (2, 100), (3, 100), (10, 200), (100, 20), (1000, 5)])
def test_agrees_with_independent_quadrature(arms, cases):
    for seed in range(arms, arms + cases):
        mean, variance = scores(seed, arms)
        expected, bids = chance_of_highest_normal(mean, variance), np.random.default_rng(seed).lognormal(0, 3, arms)
        assert distance(chance_of_best(mean, variance, np.array([0, arms])), expected) < 1e-3, seed
        assert distance(prepared(mean, variance), expected) < 1e-3, seed
        assert distance(prepared(mean - np.log(bids), variance, bids.tolist()), expected) < 1e-3, seed


def test_many_groups_at_once_get_what_each_gets_alone():
    groups = [scores(seed, seed % 13) for seed in range(1500)]
    mean, variance = map(np.concatenate, zip(*groups, strict=True))
    together = chance_of_best(mean, variance, np.cumsum([0, *(len(arms) for arms, _ in groups)]))
    alone = np.concatenate([chance_of_best(*group, np.array([0, len(group[0])])) for group in groups])
    assert together == pytest.approx(alone, abs=1e-3)


def test_scores_that_are_certain():
    assert prepared(np.array([1.0, 1.0, 0.0]), np.zeros(3)) == pytest.approx([0.5, 0.5, 0])
