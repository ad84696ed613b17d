"""Evidence from single events, through count rows as a consumer keeps them."""

import numpy as np

from armwise.learning.beliefs import learn
from armwise.schema.campaign import Campaign
from armwise.storage import cells, counts, layout, packing
from armwise.storage.counts import Measure, Rows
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


def sold(times, rate, delays=0, values=50.0):
    """Orders on impressions at exactly that rate, evenly: the impressions' times, the delays and the values."""
    _, delays = clicked(times, rate, delays)
    return times[delays >= 0], delays[delays >= 0], np.broadcast_to(values, times.shape)[delays >= 0]


def stored(arms, heard_until=NOW, imported=None, sales=None, sales_until=NOW, log_time=NOW, **settings):
    """A campaign whose clicks and sales have been reported up to some times.

    `imported` has arms' (ts, impressions, clicks), and then their conversions and revenue if they have any.
    """
    names = [*dict.fromkeys([*arms, *(imported or {})])]
    rows, shown_at, clicked_at, sold_at = [], [], [], []

    def cell(name, times, source=cells.Source.POLICY):
        return np.full(len(times), cells.cell(0, names.index(name) + 1, cells.PLAIN_CONTEXT, source))

    for name, (times, delays) in arms.items():
        heard = (delays >= 0) & (times + delays <= heard_until)
        rows += [counts.impressions(cell(name, times), times)] if len(times) else []
        rows.append(counts.clicks(cell(name, times[heard]), times[heard], delays[heard]))
        shown_at += [times.min(), times.max()] if len(times) else []
        clicked_at += (times + delays)[heard].tolist()
    for name, orders in (sales or {}).items():
        times, delays, values = (column[orders[0] + orders[1] <= sales_until] for column in orders)
        rows.append(counts.conversions(cell(name, times), times, delays, np.rint(values * 1e6).astype(np.int64)))
        sold_at += (times + delays).tolist()
    for name, (ts, *totals) in (imported or {}).items():
        impressions, clicks, conversions, revenue = [*totals, 0, 0][:4]
        measures, numbers = np.array(list(Measure)[:3]), np.array([impressions, clicks, conversions])
        values = np.array([0, 0, round(revenue * 1e6)])
        rows.append(
            counts.for_cell_and_arm(
                Rows.of(cell(name, measures, cells.Source.IMPORT), measures, np.full(3, ts), numbers, values)
            )
        )

    campaign, clock = Campaign(**{"arms": names} | settings), int(max(shown_at, default=0))
    expired = log_time - int((campaign.window + campaign.keep).total_seconds() * 1000)
    summary = Summary(
        first=int(min(shown_at, default=0)),
        impression_clock=clock,
        click_clock=max(clicked_at, default=0),
        conversion_clock=max(sold_at, default=0),
        bucket_clock=max([clock, *(ts for ts, *_ in (imported or {}).values())]),
        expired_watermark=max(min(clock, expired), 0),
    )
    rows = Rows.joined(rows)
    if len(rows.cell):
        rows = counts.merged(rows, np.full(len(rows.cell), summary.bucket_clock))
    plain_context = np.array([(1, 0, [-1] * 6)], layout.CONTEXT).tobytes()
    numbers, packed = {name: i + 1 for i, name in enumerate(names)}, packing.pack_rows(rows).get(0, b"")
    return Stored("campaign", summary, campaign, numbers, [], plain_context, b"", packed, log_time)


def evidence(*campaigns):
    return Snapshot.of(campaigns).evidence


def means(beliefs):
    return beliefs.alpha / (beliefs.alpha + beliefs.beta)


UNTRIED = clicked(evenly(0, 0), 0)


def in_contexts(parts):
    """One campaign from its parts in each (position, value of its first feature). They must have the same arms."""
    whole, values = next(iter(parts.values())), sorted({value for _, value in parts})
    contexts = [(1, 0, [-1] * 6), *((position, 0, [values.index(value), *[-1] * 5]) for position, value in parts)]
    tables = [np.frombuffer(part.recent, packing.ROW).copy() for part in parts.values()]
    for number, table in enumerate(tables, 1):
        table["context"][table["context"] != cells.ALL_CONTEXTS] = number
    return whole._replace(
        values=[(whole.settings.features[0], value) for value in values],
        contexts=np.array(contexts, layout.CONTEXT).tobytes(),
        recent=np.concatenate(tables).tobytes(),
    )


def believed(arms, **options):
    return learn(evidence(stored(arms, **options)))
