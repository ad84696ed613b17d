"""Short forms of `benchmarks.moving`."""

import pytest

from benchmarks import moving


def test_a_better_ad_wins_whatever_hour_it_is_launched_at():
    assert moving.launch(100_000, runs=24, seed=1) >= moving.WINS


def test_an_ad_that_was_written_off_comes_back():
    assert moving.comeback(100_000, runs=8, seed=1) >= moving.WINS


@pytest.mark.parametrize("kind", ["day-night", "wander"])
def test_intervals_and_chances_of_being_best_hold_up(kind):
    covered, right, sure = moving.honesty(kind, runs=80, seed=1, markets=2)
    assert sure >= 8
    assert min(covered, right) >= moving.HONEST
