"""Random sales that are as slow and as lopsided as real ones."""

import numpy as np

from tests.learning.traffic import DAY, HOUR, MINUTE, SECOND

# The delay at each of these quantiles: over half of the sales come within an hour, and a fifth after a day.
QUANTILES = (0, 0.1, 0.5, 0.65, 0.8, 0.9, 1)
USUAL = (10 * SECOND, 4 * MINUTE, 20 * MINUTE, HOUR, DAY, 3 * DAY, 7 * DAY)
SLOW = (MINUTE, 20 * MINUTE, 12 * HOUR, DAY, 3 * DAY, 5 * DAY, 7 * DAY)


def _delay_at(quantile, delays):
    return np.exp(np.interp(quantile, QUANTILES, np.log(delays)))


def random_sales(random, times, rate, order, delays=USUAL, spread=0.93, growth=0.085):
    """Orders with a mean of `order`, whose size grows as the delay to the power `growth`."""
    times = times[random.random(len(times)) < rate]
    waits = _delay_at(random.random(len(times)), delays)
    sizes = waits**growth / np.mean(_delay_at(np.linspace(0, 1, 10_000), delays) ** growth)
    return times, waits.astype(np.int64), order * sizes * random.lognormal(-(spread**2) / 2, spread, len(times))


def half_sold_after(delays):
    """How long an arm has run at an even pace when half of its sales have come."""
    waits, spans = _delay_at(np.linspace(0, 1, 1000), delays), np.geomspace(MINUTE, 7 * DAY, 1000)
    return int(np.interp(0.5, np.maximum(1 - waits / spans[:, None], 0).mean(axis=1), spans))
