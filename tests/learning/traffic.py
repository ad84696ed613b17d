"""Evidence from single events, through the ledger as a consumer keeps it."""

import numpy as np

from armwise.schema.campaign import Campaign
from armwise.schema.limits import EARLIEST_TS
from armwise.storage import ledger
from armwise.storage.layout import Summary
from armwise.storage.snapshot import Snapshot, Stored

SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000
NOW = 1_800_000_123_456

DELAYS = {  # each with a median of about ten minutes
    "lognormal": lambda random, size: random.lognormal(np.log(10 * MINUTE), 0.6, size),
    "exponential": lambda random, size: random.exponential(14 * MINUTE, size),
    "uniform": lambda random, size: random.uniform(0, 20 * MINUTE, size),
    "fixed": lambda random, size: np.full(size, 10 * MINUTE),
    "two speeds": lambda random, size: random.exponential(np.where(random.random(size) < 0.4, SECOND, HOUR)),
}


def evenly(count, oldest, youngest=0):
    """The times of impressions between two ages."""
    return np.linspace(NOW - oldest, NOW - youngest, count).astype(np.int64)


def clicked(times, rate, delays=0):
    """An arm whose impressions are clicked at exactly that rate, evenly: their times, and each one's delay or -1."""
    hits = np.diff(np.floor(np.arange(len(times) + 1) * rate + 0.5)) > 0
    return times, np.where(hits, delays, -1).astype(np.int64)


def stored(arms, heard_until=NOW, imported=None, **settings):
    """A campaign whose clicks have been reported up to some time. `imported` has arms' (ts, impressions, clicks)."""
    names, rows, shown_at, clicked_at = (
        [*dict.fromkeys([*arms, *(imported or {})])],
        [np.zeros((2, 0), np.int64)],
        [],
        [],
    )

    def add(name, kind, times, counts=1):
        keys = names.index(name) << ledger.ARM_SHIFT | kind | np.atleast_1d(times)
        rows.append(np.array(np.broadcast_arrays(keys, counts)))

    for name, (times, delays) in arms.items():
        heard = (delays >= 0) & (times + delays <= heard_until)
        add(name, ledger.SHOWN, times - EARLIEST_TS)
        add(name, ledger.CLICKED, times[heard] - EARLIEST_TS)
        add(name, ledger.DELAY, delays[heard])
        shown_at += times.tolist()
        clicked_at += (times + delays)[heard].tolist()
    for name, (ts, impressions, clicks) in (imported or {}).items():
        add(name, ledger.IMPORTED, ts - EARLIEST_TS, impressions)
        add(name, ledger.IMPORTED | ledger.CLICKED, ts - EARLIEST_TS, clicks)

    clock = max(shown_at, default=0)
    clocks = min(shown_at, default=0), clock, max(clicked_at, default=0)
    campaign = Campaign(**{"arms": names} | settings)
    summary = Summary(campaign.policy, len(names), len(shown_at), len(clicked_at), *clocks, forgotten=0, revision=0)
    keys, counts = np.concatenate(rows, axis=1)
    merged = ledger.merged(ledger.Rows.of(keys, counts), np.full(len(keys), clock))
    packed = ledger.pack(merged, np.zeros_like(merged.keys)).get(0, b"")
    return Stored("campaign", summary, campaign, names, packed)


def evidence(*campaigns):
    return Snapshot.of(campaigns).evidence


def means(beliefs):
    return beliefs.alpha / (beliefs.alpha + beliefs.beta)
