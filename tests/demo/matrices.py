"""Small datasets, and plain loops to check against."""

import csv
import math

import numpy as np

from armwise_producer.generated import generate_matrix

ADS = [f"Ad {number}" for number in range(1, 11)]
MACHINES = ["B1", "B2", "B3", "B4", "B5"]


def ads(rows):
    """The users that are generated when no dataset is given."""
    return np.concatenate(list(generate_matrix(rows).chunks()))


def machines(rows=200, seed=1):
    return np.random.default_rng(seed).random((rows, 5)) < [0.15, 0.3, 0.1, 0.55, 0.4]


def write_matrix(path, arms, cells):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([arms, *np.asarray(cells, int).tolist()])
    return path


def plain_ucb(cells, delay=0, click_batch=1):
    """The arm of each round, where a click is known from the first multiple of `click_batch` after its round."""
    shown, clicks, chosen, coming = [0] * cells.shape[1], [0] * cells.shape[1], [], []
    for t, row in enumerate(cells):
        while coming and t % click_batch == 0 and coming[0][0] < t:
            clicks[coming.pop(0)[1]] += 1
        bounds = [
            c / n + math.sqrt(1.5 * math.log(t + 1) / n) if n else math.inf for c, n in zip(clicks, shown, strict=True)
        ]
        chosen.append(arm := bounds.index(max(bounds)))
        shown[arm] += 1
        if row[arm]:
            coming.append((t + delay, arm))
    return chosen


def plain_thompson(cells, runs):
    """Each run's arm in each round, learning after every round."""
    random, every = np.random.default_rng(0), np.arange(runs)
    outcomes, chosen = np.ones((2, runs, cells.shape[1])), []
    for row in cells:
        chosen.append(arms := random.beta(outcomes[1], outcomes[0]).argmax(axis=1))
        outcomes[row[arms].astype(int), every, arms] += 1
    return np.transpose(chosen)


def column(report, campaign, arms, field):
    return [report["campaigns"][campaign]["arms"][arm][field] for arm in arms]
