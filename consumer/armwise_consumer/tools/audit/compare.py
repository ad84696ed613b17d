"""Names each way in which a reading of Redis differs from the recount at the same offset."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec.structs import asdict

from armwise.schema.model import Model
from armwise.storage import layout
from armwise.storage.cells import ALL_CONTEXTS, NO_ARM, Source
from armwise.storage.counts import Measure
from armwise_consumer.tools.audit import stored
from armwise_consumer.tools.audit.campaigns import CLOCKS, Generation
from armwise_consumer.tools.audit.counts import Bucket, Total
from armwise_consumer.tools.audit.readings import Outline, Portion, Reading, Tables
from armwise_consumer.tools.audit.recount import Recount

_TOTALS = "impressions", "clicks", "conversions", "revenue"  # the first three in the order of `Measure`
_MODEL_SETTINGS = "policy", "stopped", "pin", "min_share", "holdout"


def differences(reading: Reading, recount: Recount) -> Iterator[str]:
    match reading:
        case Outline():
            return _partition(reading, recount)
        case Portion():
            return _campaigns(reading, recount)
        case Tables():
            return _tables(reading, recount)


def _partition(outline: Outline, recount: Recount) -> Iterator[str]:
    head, campaigns = outline.head, recount.campaigns
    yield from _unequal("", asdict(head.events), asdict(recount.events))
    yield from _unequal("bridged ", asdict(head.bridged), asdict(recount.bridged))
    yield from _unequal("", asdict(head), {"log_time": recount.log_time, "conflicts": recount.conflicts})
    yield from _unequal("", asdict(head), {"generations": campaigns.generations})
    sizes = {layout.OPEN: len(recount.open), layout.CLICKED: len(recount.clicked), layout.ORDERS: recount.order_count}
    stored_sizes = {name: table.size for name, table in head.tables.items()} | {layout.OPEN: head.open_impressions}
    yield from _unequal("size of table ", stored_sizes, sizes, absent=0)
    if recount.events.waiting and not outline.waiting_blocks:
        yield "the waiting events are missing from Redis"
    yield from (f"the entries in {key} are missing from Redis" for key in outline.missing_lists)
    deleted = dict.fromkeys(outline.deleted) | {
        name: end for name, end in campaigns.deleted.items() if end > head.log_time
    }
    yield from _unequal("the time until which a name is deleted, ", outline.deleted, deleted)
    for name in sorted(outline.campaigns ^ campaigns.by_name.keys()):
        yield f"campaign {name!r} is in {'Redis' if name in outline.campaigns else 'the log'} only"
    for name in sorted(outline.models - campaigns.by_name.keys()):
        yield f"there is a model for {name!r}, which is not a campaign"


def _tables(tables: Tables, recount: Recount) -> Iterator[str]:
    if tables.damage:
        yield f"its impressions and waiting events in Redis are damaged ({tables.damage})"
        return
    kinds = "open impressions", "clicked impressions", "impressions with orders", "impressions that events wait for"
    for kind, found, table in zip(kinds, tables.digests, recount.tables, strict=True):
        if found != (counted := table.digest()):
            yield f"{kind}: the {found.size:,} in Redis are not the {counted.size:,} that the log gives"


def _campaigns(portion: Portion, recount: Recount) -> Iterator[str]:
    for name, saved in portion.campaigns.items():
        if counted := recount.campaigns.by_name.get(name):
            where, found, totals = f"campaign {name!r}, ", stored.generation_of(saved), _arm_totals(counted)
            yield from _unequal(where, _description(found), _description(counted))
            yield from _counts(where, found, counted)
            summary = _summary(counted, totals) | {"waiting": recount.waiting_by_campaign[name]}
            yield from _unequal(f"{where}summary of ", asdict(saved.summary), summary)
            yield from _readable(f"{where}hash field ", portion.readable[name], counted, totals)
            if model := portion.models.get(name):
                yield from _model(where, model, counted)
            elif not portion.head.stale_models or counted.started < portion.models_complete_until:
                yield f"{where}model: Redis has none, and no consumer is about to publish one"


def _description(campaign: Generation) -> dict[str, object]:
    return campaign.settings.model_dump(mode="json") | {
        "generation": campaign.number,
        "arms seen": campaign.arms,
        "last arm": campaign.last_arm,
        "imports": sorted(campaign.imports),
        "feature values": list(campaign.values),
        "contexts": [tuple(context) for context in campaign.contexts],
    }


def _counts(where: str, in_redis: Generation, counted: Generation) -> Iterator[str]:
    in_redis.counts.clock = counted.counts.clock
    found, expected = dict(in_redis.counts.merged()), dict(counted.counts.merged())
    for bucket in sorted(found.keys() | expected.keys()):
        has, should = found.get(bucket, Total()), expected.get(bucket, Total())
        width = counted.counts.bounds(bucket.context, bucket.measure, bucket.start)[1] - bucket.start
        if (has.count, has.value) != (should.count, should.value):
            yield f"{where}{_name(bucket, counted)}: Redis has {_amount(has)}, and the log gives {_amount(should)}"
        elif not has.has_moments_of(should, width):
            yield f"{where}{_name(bucket, counted)}: Redis spreads them over the bucket differently from the log"


def _name(bucket: Bucket, campaign: Generation) -> str:
    arm = "fallbacks" if bucket.arm == NO_ARM else f"arm {campaign.arm_names.get(bucket.arm, bucket.arm)!r}"
    context = "" if bucket.context == ALL_CONTEXTS else f", context {bucket.context}"
    start = f"{bucket.start:,}"
    if bucket.measure <= Measure.CONVERSIONS:
        start = f"{datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=bucket.start):%Y-%m-%d %H:%M:%S} UTC"
    measure = Measure(bucket.measure).name.lower().replace("_", " ")
    return f"{arm} ({Source(bucket.source).name.lower()}{context}), {measure} from {start}"


def _amount(total: Total) -> str:
    return f"{total.count:,} worth {total.value:,} millionths" if total.value else f"{total.count:,}"


def _arm_totals(campaign: Generation) -> Counter[tuple[int, str]]:
    totals: Counter[tuple[int, str]] = Counter()
    for bucket, total in campaign.counts.merged():
        if bucket.context != ALL_CONTEXTS:
            totals[bucket.arm, _TOTALS[bucket.measure]] += total.count
            totals[bucket.arm, "revenue"] += total.value
    return totals


def _summary(campaign: Generation, totals: Counter[tuple[int, str]]) -> dict[str, object]:
    return {
        **{name: getattr(campaign.settings, name) for name in ("policy", "goal", "stopped")},
        **{name: sum(totals[arm, name] for arm in campaign.arm_names) for name in _TOTALS},
        **{name: getattr(campaign, name) for name in ("revision", "conflicts", *CLOCKS)},
        "arms": len(campaign.arms),
        "fallbacks": totals[NO_ARM, "impressions"],
        "bucket_clock": campaign.counts.clock,
    }


def _readable(
    where: str, fields: Mapping[bytes, bytes], campaign: Generation, totals: Counter[tuple[int, str]]
) -> Iterator[str]:
    """A field that is missing counts as zero."""
    found = {key.decode(): value.decode() for key, value in fields.items() if key.decode().split(":")[0] in _TOTALS}
    counted = dict.fromkeys(found, 0)
    for arm, number in campaign.arms.items():
        counted |= {f"{name}:{arm}": totals[number, name] for name in _TOTALS}
    in_units = {key: int(text.replace(".", "")) for key, text in found.items()}  # revenue has six decimals
    return _unequal(where, in_units, counted, absent=0)


def _model(where: str, model: Model, campaign: Generation) -> Iterator[str]:
    """Its scores may lag the counts, and so may the arms of a campaign that declares none. Its settings may not."""
    settings = campaign.settings
    expected: dict[str, Any] = {name: getattr(settings, name) for name in _MODEL_SETTINGS}
    expected |= {"paused": [] if settings.arms else list(settings.paused), "features": list(settings.features)}
    expected |= {"generation": campaign.number, "declared": bool(settings.arms)}
    live = set(settings.arms or campaign.arms.keys() & model.arms).difference(settings.paused)
    yield from _unequal(f"{where}model's ", asdict(model) | {"arms": set(model.arms)}, expected | {"arms": live})


def _unequal(
    where: str, in_redis: Mapping[str, object], counted: Mapping[str, object], absent: object = None
) -> Iterator[str]:
    for key, value in counted.items():
        if (found := in_redis.get(key, absent)) != value:
            yield f"{where}{key}: Redis has {found!r:.200}, and the log gives {value!r:.200}"
