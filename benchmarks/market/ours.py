"""armwise itself, through its public interface alone: the real client and consumer, with default settings."""

from itertools import compress

import numpy as np

from armwise_app.embedded import Embedded
from benchmarks.market.worlds import START


class Armwise:
    def __init__(self, markets, seed):
        self.markets, self.world, self.now = markets, markets[0].world, START
        self.loop = Embedded(clock=lambda: self.now)
        self.client = self.loop.client(seed=seed)
        self.features = list(self.world.features) if self.world.told else []
        self.numbers = {arm: number for number, arm in enumerate(markets[0].arms)}

    def refresh(self, step, now, feedback):
        self.now = now
        for index, event in feedback:
            if event.kind == "click":
                self.client.click(f"c{index}", event.id, ts=event.ts)
            elif event.kind == "conversion":
                self.client.convert(f"c{index}", event.id, value=event.value, ts=event.ts)
            else:
                self.client.retract(f"c{index}", event.id, of="click", ts=event.ts)
        goal = "revenue" if self.world.conversion else "clicks"
        for index, market in enumerate(self.markets):
            if step in market.starts:
                live = list(compress(market.arms, market.live(step)))
                self.loop.configure(f"c{index}", arms=live, features=self.features, goal=goal)
        self.loop.settle()
        self.now = now + self.world.step

    def choose(self, index, step, ts, cells):
        campaign, market, slots = f"c{index}", self.markets[index], len(self.world.positions)
        arms, ids = np.zeros((len(ts), slots), int), np.empty((len(ts), slots), object)
        if slots > 1:
            for row, at in enumerate(ts.tolist()):
                slate = self.client.rank(campaign, slots, ts=at)
                arms[row], ids[row] = [self.numbers[each.arm] for each in slate], [each.id for each in slate]
        else:
            bids = dict(zip(market.arms, market.bid(step).tolist(), strict=True)) if self.world.bids else None
            for eligible, rows in by_eligible_set(market, cells):
                context = self.context(market.cells[cells[rows]])
                chosen = self.client.choose_many(campaign, len(rows), eligible, ts=ts[rows], context=context, bids=bids)
                arms[rows, 0], ids[rows, 0] = [self.numbers[arm] for arm in chosen.arms], list(chosen.ids)
        return arms, lambda row, slot: ids[row, slot]

    def context(self, values):
        """`values` is requests x features."""
        return {name: [f"v{v}" for v in values[:, i].tolist()] for i, name in enumerate(self.features)} or None

    def close(self):
        self.loop.close()


def by_eligible_set(market, cells):
    """Each set of eligible arms, or None for all arms, with the requests that have it."""
    if market.allowed.all():
        yield None, np.arange(len(cells))
        return
    sets, which = np.unique(market.allowed[cells], axis=0, return_inverse=True)
    for number, allowed in enumerate(sets):
        yield None if allowed.all() else list(compress(market.arms, allowed)), np.flatnonzero(which == number)
