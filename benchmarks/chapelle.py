"""The Thompson row of table 1 in Chapelle and Li (2011): python -m benchmarks.chapelle [--runs N]

Ten arms have rates drawn from Beta(4, 4), and at each of a million steps one is replaced with probability 0.001.
Feedback comes every 1, 100 or 1,000 steps, and replacements take effect with it. Ours is armwise's `thompson`
policy; beside it runs a plain loop that shares no code with it.
"""

import argparse

import numpy as np

from armwise.learning.distributions import Beta
from armwise.policies.registry import POLICIES
from armwise.policies.requests import Candidates
from armwise_app.terminal import print_table
from armwise_producer.simulation.comparison import Estimate

ARMS, STEPS, REPLACEMENT = 10, 1_000_000, 0.001
PUBLISHED = {1: 9105, 100: 11_550, 1000: 59_256}


def ours(every, runs, random):
    arms, bounds = np.arange(runs * ARMS), np.arange(runs + 1) * ARMS
    shown, clicked = np.zeros((2, len(arms)))
    rates, regret = random.beta(4, 4, len(arms)), np.zeros(runs)
    for _ in range(STEPS // every):
        if replaced := random.binomial(every * runs, REPLACEMENT):
            new = random.integers(len(arms), size=replaced)
            rates[new], shown[new], clicked[new] = random.beta(4, 4, replaced), 0, 0
        posterior, table = Beta(1, 1).after(clicked, shown), rates.reshape(runs, ARMS)
        if every == 1:  # one draw from each arm is the same choice, and spares a million quadratures
            draws = random.beta(*posterior).reshape(runs, ARMS)
            chosen = draws == draws.max(axis=1, keepdims=True)
        else:
            chances = POLICIES["thompson"].chances(Candidates(bounds, np.array(posterior)))
            chosen = random.multinomial(every, chances.reshape(runs, ARMS))
        shown += chosen.ravel()
        clicked += random.binomial(chosen, table).ravel()
        regret += every * table.max(axis=1) - (chosen * table).sum(axis=1)
    return regret


def plain(every, runs, random):
    rates, (wins, losses), regret = random.beta(4, 4, (runs, ARMS)), np.ones((2, runs, ARMS)), np.zeros(runs)
    for _ in range(STEPS // every):
        if (new := random.random((runs, ARMS)) > (1 - REPLACEMENT / ARMS) ** every).any():
            rates[new], wins[new], losses[new] = random.beta(4, 4, new.sum()), 1, 1
        pulls = (random.beta(wins, losses, (every, runs, ARMS)).argmax(axis=2)[..., None] == np.arange(ARMS)).sum(0)
        won = random.binomial(pulls, rates)
        wins, losses = wins + won, losses + pulls - won
        regret += (pulls * (rates.max(axis=1, keepdims=True) - rates)).sum(axis=1)
    return regret


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=24)
    runs, random = parser.parse_args().runs, np.random.default_rng(0)
    rows = [
        [every, published, *("{:,.0f} ± {:,.0f}".format(*Estimate.of(f(every, runs, random))) for f in (ours, plain))]
        for every, published in PUBLISHED.items()
    ]
    print_table(["Feedback every", "Published", "Ours", "Plain loop"], rows, text_columns=0)


if __name__ == "__main__":
    main()
