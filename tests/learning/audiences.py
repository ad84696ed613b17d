"""Evidence from a table of counts by arm, context and time."""

from typing import NamedTuple

import numpy as np

from armwise.learning.beliefs import learn
from armwise.learning.evidence import Clocks, Contexts, Evidence, Names, Values
from armwise.schema.campaign import Campaign
from armwise.schema.limits import MAX_FEATURES
from armwise.storage import cells, counts
from armwise.storage.counts import Measure, Rows
from tests.learning.traffic import HOUR, NOW


class Shown(NamedTuple):
    """Impressions whose clicks have all come."""

    arm: int
    impressions: int
    rate: float
    hours_ago: float = 0
    values: tuple[int, ...] = ()
    position: int = 1
    eligible: int = 0


def learned(*campaigns, random=None):
    """Each campaign is a list of `Shown`. Clicks are exactly at the rate, unless `random` draws them.

    Features are named "f0", "f1" and so on, and their values "0", "1" and so on.
    """
    settings, arm_counts, contexts, values, rows = [], [], [], [], []
    for number, table in enumerate(campaigns):
        own_values = sorted({pair for row in table for pair in enumerate(row.values)})
        numbers = {pair: sum(map(len, values)) + i for i, pair in enumerate(own_values)}
        own_contexts = {key: i for i, key in enumerate(sorted({row[4:] for row in table}))}
        settings.append(Campaign(features=[f"f{i}" for i in range(len(table[0].values))]))
        arm_counts.append(max(row.arm for row in table) + 1)
        values.append(own_values)
        contexts.append(
            [
                (position, eligible, *[numbers[pair] for pair in enumerate(seen)], *[-1] * (MAX_FEATURES - len(seen)))
                for seen, position, eligible in own_contexts
            ]
        )
        arm, shown, rate, age = np.array([row[:4] for row in table], np.float64).T
        context = np.array([own_contexts[row[4:]] for row in table])
        cell = cells.cell(number, arm.astype(np.int64) + 1, context, cells.Source.IMPORT)
        times, shown = NOW - (age * HOUR).astype(np.int64), shown.astype(np.int64)
        clicks = random.binomial(shown, rate) if random else np.rint(shown * rate).astype(np.int64)
        rows += [Rows.of(cell, Measure.IMPRESSIONS, times, shown), Rows.of(cell, Measure.CLICKS, times, clicks)]

    def bounds(sizes):
        return np.cumsum([0, *sizes])

    context_table = np.concatenate(contexts)
    feature, value = np.array([pair for own in values for pair in own], np.int64).reshape(-1, 2).T
    names = Names(
        settings,
        bounds(arm_counts),
        [f"ad {arm}" for count in arm_counts for arm in range(count)],
        np.ones(sum(arm_counts), np.bool_),
        Contexts(bounds(map(len, contexts)), *context_table.T[:2], context_table[:, 2:]),
        Values(bounds(map(len, values)), feature, list(map(str, value))),
    )
    clocks = Clocks._make(np.full((len(Clocks._fields), len(campaigns)), NOW))
    return learn(Evidence.of(names, clocks, counts.for_cell_and_arm(Rows.joined(rows))))
