"""How well a new arm's revenue for an impression is estimated while half of its sales are still to come.

Run it as `python -m benchmarks.revenue`. Each line is a mean over many campaigns, as a share of the truth.
"""

from itertools import product

import numpy as np

from armwise.learning.beliefs import learn
from tests.learning.sales import SLOW, USUAL, half_sold_after, random_sales
from tests.learning.traffic import DAY, MINUTE, clicked, evenly, evidence, stored

CAMPAIGNS = 100
CLICK_RATE, SALE_RATE, ORDER = 0.4, 0.04, 50.0  # for an impression of the old arm
OLD, NEW = 25_000, 7500  # impressions
SALES = {
    "usual": {"delays": USUAL},
    "slow": {"delays": SLOW},
    "slow, late orders far larger": {"delays": SLOW, "growth": 0.25},
    "slow, 1% of orders bring 20%": {"delays": SLOW, "spread": 1.5},
}
NEW_ARMS = {"the same": (1, 1), "half the sales": (0.5, 1), "twice the sales": (2, 1), "twice the order": (1, 2)}


def campaign(random, sales, sale_ratio, order_ratio):
    old, new = evenly(OLD, 14 * DAY), evenly(NEW, half_sold_after(sales["delays"]))
    orders = {
        "old": random_sales(random, old, SALE_RATE, ORDER, **sales),
        "new": random_sales(random, new, SALE_RATE * sale_ratio, ORDER * order_ratio, **sales),
    }
    arms = {"old": clicked(old, CLICK_RATE, MINUTE), "new": clicked(new, CLICK_RATE, MINUTE)}
    return stored(arms, sales=orders, goal="revenue")


def main():
    random = np.random.default_rng(0)
    print(f"{'sales':30}{'the new arm has':18}{'raw':>6}{'estimate':>16}{'in its 95% interval':>22}")
    for (kind, sales), (arm, ratios) in product(SALES.items(), NEW_ARMS.items()):
        beliefs = learn(evidence(*(campaign(random, sales, *ratios) for _ in range(CAMPAIGNS))))
        truth = SALE_RATE * ORDER * np.prod(ratios)
        mean, low, high = np.array(beliefs.goal_rate)[:, 1::2] / truth
        raw, covered = np.mean(beliefs.revenue[1::2]) / 1e6 / NEW / truth, np.mean((low < 1) & (high > 1))
        print(f"{kind:30}{arm:18}{raw:6.2f}{mean.mean():9.2f} ± {mean.std() / CAMPAIGNS**0.5:.2f}{covered:22.0%}")


if __name__ == "__main__":
    main()
