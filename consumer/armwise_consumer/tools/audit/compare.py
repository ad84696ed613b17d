"""Names each way in which a reading of Redis differs from the recount at the same offset."""

from collections.abc import Iterator, Mapping

from msgspec.structs import asdict

from armwise.storage.layout import Summary
from armwise_consumer.tools.audit.recount import Arm, Recount, Tally
from armwise_consumer.tools.audit.stored import Outline, Portion, tallies


def differences(reading: Outline | Portion, recount: Recount) -> Iterator[str]:
    return _partition(reading, recount) if isinstance(reading, Outline) else _campaigns(reading, recount)


def _partition(outline: Outline, recount: Recount) -> Iterator[str]:
    yield from _unequal("", asdict(outline.head.events), asdict(recount.events))
    yield from _unequal(
        "",
        {"open impressions": outline.head.open_impressions, "stored waiting clicks": outline.waiting},
        {"open impressions": len(recount.open), "stored waiting clicks": recount.events.waiting},
    )
    yield from (f"the open impressions in {key} are missing from Redis" for key in outline.missing_lists)
    for name in sorted(outline.campaigns ^ recount.campaigns.keys()):
        yield f"campaign {name!r} is in {'Redis' if name in outline.campaigns else 'the log'} only"


def _campaigns(portion: Portion, recount: Recount) -> Iterator[str]:
    for name, stored in tallies(portion.campaigns).items():
        if tally := recount.campaigns.get(name):
            where = f"campaign {name!r}, "
            yield from _ledger(where, stored, tally)
            yield from _summary(f"{where}summary of ", portion.campaigns[name].summary, tally)
            yield from _readable(f"{where}hash field ", portion.readable[name], tally)


def _ledger(where: str, stored: Tally, tally: Tally) -> Iterator[str]:
    if stored == tally:
        return
    yield from _unequal(where, *(each.settings.model_dump(mode="json") for each in (stored, tally)))
    yield from _unequal(where, *(_history(each) for each in (stored, tally)))
    for name, arm in tally.arms.items():
        yield from _unequal(f"{where}arm {name!r}, ", asdict(stored.arms.get(name, Arm())), asdict(arm))


def _history(tally: Tally) -> dict[str, object]:
    return {"arms seen": sorted(tally.arms), "imports": sorted(tally.imports), "newest forgotten ts": tally.forgotten}


def _summary(where: str, summary: Summary, tally: Tally) -> Iterator[str]:
    impressions, clicks = map(sum, zip((0, 0), *(arm.totals() for arm in tally.arms.values()), strict=True))
    counted = {"policy": tally.settings.policy, "impressions": impressions, "clicks": clicks}
    return _unequal(where, asdict(summary), counted)


def _readable(where: str, fields: Mapping[bytes, bytes], tally: Tally) -> Iterator[str]:
    """A field that is missing counts as zero."""
    stored = {
        key.decode(): int(value) for key, value in fields.items() if key.startswith((b"impressions:", b"clicks:"))
    }
    counted = dict.fromkeys(stored, 0)
    for name, arm in tally.arms.items():
        counted[f"impressions:{name}"], counted[f"clicks:{name}"] = arm.totals()
    return _unequal(where, dict.fromkeys(counted, 0) | stored, counted)


def _unequal(where: str, stored: Mapping[str, object], counted: Mapping[str, object]) -> Iterator[str]:
    for key, value in counted.items():
        if stored[key] != value:
            yield f"{where}{key}: Redis has {stored[key]!r:.200}, and the log gives {value!r:.200}"
