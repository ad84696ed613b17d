"""The matrices that are played when no dataset is given."""

from collections.abc import Iterator

import numpy as np

from armwise.arrays import Bools, Ints
from armwise_producer.matrix import Matrix

# The click rates of the Machine Learning A-Z course's ads data, which many bandit tutorials use.
RATES = (0.1703, 0.1295, 0.0728, 0.1196, 0.2695, 0.0126, 0.1112, 0.2091, 0.0952, 0.0489)
ROWS = 10_000

# Made up so that each device has another best ad.
DEVICE_ADS = ("Get the app", "Compare plans", "Trailer", "Our story")
DEVICE_RATES = {"mobile": (0.20, 0.08, 0.10, 0.12), "desktop": (0.06, 0.19, 0.08, 0.12), "tv": (0.03, 0.05, 0.18, 0.09)}
_DEVICE_SHARES = (0.45, 0.35, 0.2)

_CHUNK_ROWS = 100_000


def generate_matrix(rows: int = ROWS) -> Matrix:
    """The same users every time, as in a file; asking for more only adds to the end."""

    def chunks() -> Iterator[Bools]:
        random = np.random.default_rng(0)
        for start in range(0, rows, _CHUNK_ROWS):
            yield random.random((min(_CHUNK_ROWS, rows - start), len(RATES))) < RATES

    arms = [f"Ad {number}" for number in range(1, len(RATES) + 1)]
    note = (
        f"No dataset given, so generated {rows:,} users x {len(arms)} ads, "
        f"with click rates from {min(RATES):.0%} to {max(RATES):.0%}."
    )
    return Matrix(arms, rows, [note], chunks)


def generate_device_matrix() -> tuple[Matrix, Ints]:
    """Users whose clicks depend on their device, and each one's place in `DEVICE_RATES`."""
    random = np.random.default_rng(0)
    device = random.choice(len(DEVICE_RATES), ROWS, p=_DEVICE_SHARES)
    rates = np.array(list(DEVICE_RATES.values()))[device]
    return Matrix.of(DEVICE_ADS, random.random(rates.shape) < rates), device
