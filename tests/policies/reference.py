"""The chance of being best by another method: SciPy's distribution function, between quantiles of every arm."""

import numpy as np
from scipy import special


def below(alpha, beta, z):
    """The Beta distribution function at log-odds `z`, which may be too far out for a float to hold the rate."""
    a, b = np.where(z < 0, alpha, beta), np.where(z < 0, beta, alpha)
    far = np.exp(np.minimum(-a * abs(z) - np.log(a) - special.betaln(a, b), 0))
    tail = np.where(abs(z) < 600, special.betainc(a, b, special.expit(-abs(z))), far)
    return np.where(z < 0, tail, 1 - tail)


def chance_of_best(alpha, beta, cells=600):
    """Cuts the winning draw's distribution into thin cells, and shares each out by the growth of the arms' log CDFs."""
    kinds, kind, copies = np.unique(np.c_[alpha, beta], axis=0, return_inverse=True, return_counts=True)

    def logs(z):
        return np.log(np.maximum(below(kinds[:, :1], kinds[:, 1:], z), 1e-300))

    z = np.sinh(np.linspace(-9, 9, 37))
    table = logs(z)
    while (thick := np.flatnonzero(np.diff(special.logit(1e-5 + 0.99998 * np.exp(copies @ table))) > 24 / cells)).size:
        middles = (z[thick] + z[thick + 1]) / 2
        z, table = np.insert(z, thick + 1, middles), np.insert(table, thick + 1, logs(middles), axis=1)
    growth = np.maximum(np.diff(table), 0)
    return (growth / np.maximum(copies @ growth, 1e-300) @ np.diff(np.exp(copies @ table)))[kind.ravel()]


def chance_of_highest_normal(mean, variance):
    """Shares out the same way, on thousands of cells."""
    deviation = np.sqrt(variance)
    cuts = (mean - 7 * deviation).max() + np.append(0, np.geomspace(deviation.min() / 100, 15 * deviation.max(), 2000))
    table = special.log_ndtr((cuts - mean[:, None]) / deviation[:, None])
    growth = np.diff(table)
    return growth / np.maximum(growth.sum(axis=0), 1e-300) @ np.diff(np.exp(table.sum(axis=0)))


def distance(some, other):
    """Total variation."""
    return np.abs(np.subtract(some, other)).sum() / 2
