"""Each arm's totals, as they are and as they weigh once old ones fade."""

from collections.abc import Iterable
from datetime import timedelta

import numpy as np

from armwise.arrays import Bools, Floats, Ints
from armwise.learning.evidence import Buckets, Evidence


def in_millis(durations: Iterable[timedelta | None]) -> Floats:
    """Zero stands for none."""
    return np.array([duration.total_seconds() * 1000 if duration else 0.0 for duration in durations])


def sum_by(groups: Ints, values: Bools | Ints | Floats, size: int) -> Floats:
    return np.asarray(np.bincount(groups, values, size), np.float64)


def even_span(counts: Ints | Floats, sums: Floats, squares: Floats) -> tuple[Floats, Floats]:
    """The middle and the length of the run of whole milliseconds that has some events' mean and variance."""
    counts = counts + (counts == 0)
    mean = sums / counts
    return mean, np.sqrt(12 * np.maximum(squares / counts - mean**2, 0) + 1)


class Counts:
    """Sums over the rows of some evidence."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._half_life = in_millis(campaign.half_life for campaign in evidence.campaigns)
        self._fades = any(self._half_life.tolist())
        self.impressions, self.weighed_impressions = self._totals(evidence.shown, evidence.imported_shown)
        self.clicks, self.weighed_clicks = self._totals(evidence.clicked, evidence.imported_clicked)

    def weighed(self, rows: Buckets) -> Ints | Floats:
        """Each row's count, halved for every half-life of its age. A click's row has its impression's time."""
        if not self._fades:
            return rows.counts
        owners = self._evidence.owner[rows.arm]
        ages = np.maximum(self._evidence.impression_clock[owners] - (rows.start + rows.end) / 2, 0)
        half_life = np.where(self._half_life > 0, self._half_life, np.inf)
        weights: Floats = np.exp2(-ages / half_life[owners])
        return weights * rows.counts

    def _totals(self, counted: Buckets, imported: Buckets) -> tuple[Ints, Floats]:
        arms = len(self._evidence.arms)
        plain = sum_by(counted.arm, counted.counts, arms) + sum_by(imported.arm, imported.counts, arms)
        weighed = plain
        if self._fades:
            weighed = sum_by(counted.arm, self.weighed(counted), arms)
            weighed += sum_by(imported.arm, self.weighed(imported), arms)
        return plain.astype(np.int64), weighed
