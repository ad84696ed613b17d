"""What a competent team would run in place of armwise. Each is told the usual click rate, which armwise is not."""

from collections import deque
from functools import partial
from itertools import product

import numpy as np

from benchmarks.market.worlds import DAY, HOUR


def tuned_peers(world):
    """The settings worth trying in a world. The best of them counts, which is more tuning than a team could do."""
    settings = {"thompson": {}}
    if world.cycle or world.shocks or world.fatigue or world.wander or world.breaks != 1:
        settings |= {f"thompson, half-life {days}d": {"half_life": days * DAY} for days in (1, 3)}
    if world.features:
        settings["thompson for each value of the first feature"] = {"split": 0}
    players = {name: partial(Thompson, **options) for name, options in settings.items()}
    players |= {f"{name}, exploring 0.5": partial(player, explore=0.5) for name, player in players.items()}
    if world.features and world.told:
        for spread, explore in product((0.1, 0.2), (0.25, 0.5)):
            options = {"spread": spread, "explore": explore, "half_life": 2 * DAY if world.fatigue else None}
            players[f"logistic, prior {spread}, exploring {explore}"] = partial(Logistic, **options)
    return players


def vowpal_peers():
    settings = [f"--squarecb --gamma_scale {gamma} -l {rate}" for gamma, rate in ((30, 0.03), (30, 0.2), (200, 0.1))]
    settings += ["--epsilon 0.05 -l 0.1", "--bag 4 --greedify -l 0.1"]
    return {f"vw {options}": partial(VowpalWabbit, options=f"{options} --cb_type mtr") for options in settings}


def top(market, step, cells, scores):
    """The best allowed arms for each request, best first, and no ids."""
    scores = np.where((market.allowed & market.live(step))[cells], scores, -np.inf)
    return np.argsort(-scores, axis=1)[:, : len(market.world.positions)], lambda row, slot: None


class Thompson:
    """Beta-Bernoulli Thompson sampling, times the bid; optionally forgetting, or one for each value of a feature.

    A slot counts for its share of the clicks so far. For sales it multiplies by a sampled conversion rate, counting a
    click as a miss until it converts, and by the arm's mean order. `explore` scales the posteriors' widths.
    """

    def __init__(self, markets, seed, half_life=None, split=None, explore=1.0):
        self.markets, self.random, world = markets, np.random.default_rng(seed), markets[0].world
        self.segment = markets[0].cells[:, split] if split is not None else np.zeros(len(markets[0].cells), int)
        self.shown, self.clicks = np.zeros((2, len(markets), self.segment.max() + 1, len(markets[0].arms)))
        self.sales, self.revenue = np.zeros((2, len(markets), len(markets[0].arms)))
        self.slot_clicks = np.ones((len(markets), len(world.positions)))
        self.fade, self.explore = 0.5 ** (world.step / half_life) if half_life else 1, explore

    def refresh(self, step, now, feedback):
        for table in (self.shown, self.clicks, self.sales, self.revenue):
            table *= self.fade
        for index, event in feedback:
            weight = self.fade ** (step - event.step)
            if event.kind == "conversion":
                self.sales[index, event.arm] += weight
                self.revenue[index, event.arm] += weight * event.value
            else:
                self.clicks[index, self.segment[event.cell], event.arm] += weight if event.kind == "click" else -weight
                self.slot_clicks[index, event.position] += 1

    def choose(self, index, step, ts, cells):
        def beta(hits, misses, shape=None):
            return self.random.beta(hits / self.explore**2, misses / self.explore**2, shape)

        market, segment = self.markets[index], self.segment[cells]
        shown, clicks, world = self.shown[index], np.maximum(self.clicks[index], 0), market.world
        scores = beta(1 + clicks[segment], 1 / world.rate + np.maximum(shown - clicks, 0)[segment])
        if world.conversion:
            sales = self.sales[index]
            scores *= beta(1 + sales, 1 / world.conversion + np.maximum(clicks.sum(0) - sales, 0), scores.shape)
            scores *= (self.revenue[index] + 5 * 50) / (sales + 5)
        arms, ids = top(market, step, cells, scores * market.bid(step))
        np.add.at(shown, (segment[:, None], arms), self.slot_clicks[index] / self.slot_clicks[index, 0])
        return arms, ids

    def close(self):
        pass


class Waiting:
    """Base of the learners that take each impression once, with its label, after the window has closed."""

    def __init__(self, markets):
        self.markets, self.open = markets, [deque() for _ in markets]

    def hold(self, index, step, cells, arms, *more):
        """Keep a step's impressions until their window closes. An impression's id is the place of its label."""
        labels = np.zeros(arms.shape)
        self.open[index].append((step, cells, arms, labels, *more))
        return arms, lambda row, slot: (labels, row, slot)

    def refresh(self, step, now, feedback):
        for _, event in feedback:
            labels, row, slot = event.id
            labels[row, slot] = event.kind == "click"
        for index, steps in enumerate(self.open):
            while steps and (step - 1 - steps[0][0]) * self.markets[0].world.step >= HOUR:
                self.learn(index, *steps.popleft()[1:])

    def close(self):
        pass


class Logistic(Waiting):
    """Thompson sampling on logistic regression with a diagonal Laplace posterior: Chapelle and Li 2011, algorithm 3.

    The weights are a bias, the arm, each feature's value, and the arm crossed with each value.
    """

    def __init__(self, markets, seed, spread=0.2, explore=0.5, half_life=None):
        super().__init__(markets)
        market, self.random, self.explore = markets[0], np.random.default_rng(seed), explore
        arms, sizes = len(market.arms), np.r_[1, market.cells.max(axis=0, initial=0) + 1]
        values = np.c_[np.zeros(len(market.cells), int), market.cells] + np.cumsum(sizes) - sizes
        crossed = (1 + np.arange(arms))[None, :, None] * sizes.sum() + values[:, None, :]
        self.weights_of = np.concatenate([np.broadcast_to(values[:, None, :], crossed.shape), crossed], axis=2)
        self.prior = np.r_[np.full(sizes.sum(), 4.0), np.full(arms * sizes.sum(), spread**-2.0)]
        self.mean, self.precision = np.zeros((len(markets), len(self.prior))), np.tile(self.prior, (len(markets), 1))
        self.mean[:, 0] = np.log(market.world.rate)
        self.fade = 0.5 ** (market.world.step / half_life) if half_life else 1

    def learn(self, index, cells, arms, labels):
        used, labels = self.weights_of[cells, arms[:, 0]], labels[:, 0]
        start, precision = self.mean[index], self.prior + (self.precision[index] - self.prior) * self.fade

        def total(values):
            return np.bincount(used.ravel(), values.repeat(used.shape[1]), len(start))

        mean = start.copy()
        for _ in range(12):  # Newton's steps on the diagonal, damped since a row has several weights
            p = 1 / (1 + np.exp(-mean[used].sum(axis=1)))
            mean -= (precision * (mean - start) + total(p - labels)) / (precision + used.shape[1] * total(p * (1 - p)))
        self.mean[index], self.precision[index] = mean, precision + total(p * (1 - p))

    def choose(self, index, step, ts, cells):
        used = self.weights_of[cells][:, :, self.weights_of.shape[2] // 2 :]
        noise = np.sqrt((1 / self.precision[index])[used].sum(axis=2)) * self.random.normal(size=used.shape[:2])
        arms, _ = top(self.markets[index], step, cells, self.mean[index][used].sum(axis=2) + self.explore * noise)
        return self.hold(index, step, cells, arms)


class VowpalWabbit(Waiting):
    """Needs `pip install vowpalwabbit`. The arm is crossed with every feature, and a click costs -1."""

    def __init__(self, markets, seed, options):
        from vowpalwabbit import Workspace

        super().__init__(markets)
        self.random = np.random.default_rng(seed)
        self.models = [Workspace(f"--cb_explore_adf -q UA --quiet {options}") for _ in markets]
        self.shared = ["shared |U " + " ".join(f"f{i}={v}" for i, v in enumerate(cell)) for cell in markets[0].cells]

    def learn(self, index, cells, arms, labels, chances, live):
        lines = [f"|A a{arm}" for arm in live]
        places = live.searchsorted(arms[:, 0]).tolist()
        for cell, place, label, chance in zip(cells.tolist(), places, labels[:, 0], chances, strict=True):
            example = [self.shared[cell], *lines]
            example[1 + place] = f"0:{-label}:{chance} {lines[place]}"
            self.models[index].learn(example)

    def choose(self, index, step, ts, cells):
        live = np.flatnonzero(self.markets[index].live(step))
        distinct, which = np.unique(cells, return_inverse=True)
        table = np.array([self.models[index].predict([self.shared[c], *(f"|A a{a}" for a in live)]) for c in distinct])
        table = (table / table.sum(axis=1, keepdims=True))[which]
        places = (table.cumsum(axis=1) < self.random.random((len(cells), 1))).sum(axis=1).clip(max=len(live) - 1)
        return self.hold(index, step, cells, live[places][:, None], table[np.arange(len(cells)), places], live)
