import doctest

import numpy as np
import pytest
from scipy import integrate, stats

from armwise.policies import beta as betas
from armwise.policies import normal, ucb
from armwise.policies.beta import chance_of_best, chance_of_best_with_bids
from tests.policies import reference
from tests.policies.reference import distance


def chances(alpha, beta):
    return chance_of_best(np.array(alpha, float), np.array(beta, float), np.array([0, len(alpha)]))


def campaign(seed, arms):
    """Up to 12 kinds of arm: any parameters at all, or one rate seen through very unequal numbers of impressions."""
    random = np.random.default_rng(seed)
    if seed % 2:
        alpha, beta = 10 ** random.uniform(-2, random.uniform(-2, 10), (2, 12))
    else:
        shown = (10 ** random.uniform(-1, random.uniform(0, 10), 12)).astype(np.int64)
        clicks = random.binomial(shown, 10 ** random.uniform(-5, 0))
        prior = 10 ** random.uniform(-2, 1, 2)
        alpha, beta = prior[0] + clicks, prior[1] + shown - clicks
    kinds = np.append(np.arange(12), random.integers(0, random.integers(1, 13), arms))[:arms]
    return alpha[kinds], beta[kinds]


@pytest.mark.parametrize("module", [betas, normal, ucb])
def test_the_examples_in_docstrings(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed


def test_the_reference_agrees_with_the_definition():
    arms = stats.beta([3, 40, 1], [90, 1000, 20])
    wins = integrate.quad_vec(lambda x: arms.pdf(x) * arms.cdf(x).prod() / arms.cdf(x), 1e-3, 1)[0]
    assert distance(reference.chance_of_best(*arms.args), wins) < 1e-5


@pytest.mark.parametrize(("clicks", "impressions"), [(100, 50_000), (2 * 10**7, 10**10), (0, 10**10), (0, 0)])
def test_equal_arms_have_equal_chances(clicks, impressions):
    assert chances([1 + clicks] * 2, [1 + impressions - clicks] * 2) == pytest.approx([0.5, 0.5])


def test_a_lead_of_one_standard_error_in_ten_billion_impressions():
    lead = np.sqrt(2 * 10**10 * 0.002 * 0.998)
    alpha = np.array([2e7 + lead, 2e7])
    assert chances(alpha, 1e10 - alpha)[0] == pytest.approx(stats.norm.cdf(1), abs=1e-4)


def test_arms_with_a_beta_of_one_win_in_proportion_to_alpha():
    alpha = np.geomspace(0.01, 1e4, 10_000)
    assert distance(chances(alpha, np.ones(10_000)), alpha / alpha.sum()) < 1e-4


@pytest.mark.parametrize(("arms", "cases"), [(2, 60), (3, 40), (10, 40), (100, 20), (1000, 10), (10_000, 6)])
def test_agrees_with_independent_quadrature(arms, cases):
    for seed in range(arms, arms + cases):
        alpha, beta = campaign(seed, arms)
        assert distance(chances(alpha, beta), reference.chance_of_best(alpha, beta)) < 5e-4, seed


def test_many_campaigns_at_once_get_what_each_gets_alone():
    campaigns = [campaign(seed, seed % 23) for seed in range(400)]
    alpha, beta = map(np.concatenate, zip(*campaigns, strict=True))
    together = chance_of_best(alpha, beta, np.cumsum([0, *(len(arms) for arms, _ in campaigns)]))
    assert together == pytest.approx(np.concatenate([chances(*one) for one in campaigns]), abs=1e-4)


@pytest.mark.parametrize("arms", [2, 10, 200])
def test_equal_bids_change_nothing(arms):
    for seed in range(0, 40, 2):
        alpha, beta = campaign(seed, arms)
        alpha, beta = alpha + 0.2, beta + 0.5  # a rate too near 0 or 1 for a float is a tie, whatever the bids
        assert distance(chance_of_best_with_bids(alpha, beta, np.full(arms, 0.3)), chances(alpha, beta)) < 1e-3, seed


def test_bids_multiply_the_draws():
    assert chance_of_best_with_bids(np.ones(2), np.ones(2), np.array([1.0, 4.0])) == pytest.approx([1 / 8, 7 / 8], 1e-3)
    alpha, beta, bids = np.array([1.0, 50, 3, 900]), np.array([1.0, 950, 40, 8000]), np.array([0.1, 2, 1.2, 1])
    winners = (np.random.default_rng(0).beta(alpha, beta, (400_000, 4)) * bids).argmax(axis=1)
    assert distance(chance_of_best_with_bids(alpha, beta, bids), np.bincount(winners) / len(winners)) < 0.003
