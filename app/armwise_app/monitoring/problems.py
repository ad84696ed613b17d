"""Decides what is wrong with the pipeline. `status`, the dashboard and the metrics all take it from here."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple, get_args

from armwise.errors import Unavailable
from armwise.schema.events import now_ms
from armwise.schema.limits import MAX_WAITING
from armwise.storage.layout import Head, Summary
from armwise_app.charts import duration
from armwise_app.monitoring.pipeline import Observation, Pipeline
from armwise_app.monitoring.remedies import REMEDIES
from armwise_consumer.ingest.rejects import Reason

Stoppage = Literal["redis", "kafka", "gap", "consumer", "lag"]  # the figures are, or may be, out of date
EventFault = Literal["invalid", "late", "unmatched", "waiting", "conflicts", "bridge"]
STOPPAGES: tuple[Stoppage, ...] = get_args(Stoppage)
PIPELINE_KINDS: tuple[Stoppage | EventFault, ...] = (*STOPPAGES, *get_args(EventFault))

_BEHIND_MS, _BEHIND_RECORDS = 60_000, 100
_LONGEST_BATCH_MS = 2 * 3_600_000  # feeds that deliver hourly are common
_DAY_MS = 86_400_000
_MANY = 20  # events; fewer than this may be chance
_IMPRESSIONS_PER_CLICK = 500  # at the poorest rates that are common


class Problem(NamedTuple):
    kind: Stoppage | EventFault | Literal["silence"]
    message: str  # a sentence or two, with commands in backticks


def problems(seen: Observation) -> list[Problem]:
    """All that an operator should look into, the gravest first."""
    return [*_stoppages(seen), *(_feeds(seen.pipeline) if seen.pipeline else ())]


def campaign_problems(campaign: Summary) -> Iterator[Problem]:
    """What is wrong with one campaign's events."""
    joined = campaign.clicks + campaign.conversions if campaign.click_clock or campaign.conversion_clock else 0
    in_a_day = joined * _DAY_MS // max(campaign.impression_clock - campaign.first, _DAY_MS)  # as long as events wait
    if _many(campaign.waiting, in_a_day, 0.1) or _many(campaign.rejected, joined, 0.1):
        counts = f"{campaign.waiting:,} wait for an impression with their id, and {campaign.rejected:,} were rejected"
        yield Problem("unmatched", f"Many events have not counted: {counts}. {REMEDIES[Reason.NO_IMPRESSION]}")
    elif quiet := silence(campaign):
        events = "click" if campaign.click_clock or campaign.goal == "clicks" else "conversion"
        yield Problem("silence", f"Impressions have gone on for {duration(quiet)} with no {events}. Check that feed.")
    if _many(campaign.conflicts, campaign.impressions, 0.001):
        yield _conflicts(campaign.conflicts)


def silence(campaign: Summary) -> int:
    """For how many milliseconds impressions have gone on with no click, or 0 if that is nothing unusual."""
    if campaign.click_clock:
        quiet = campaign.impression_clock - campaign.click_clock
        usual = (campaign.click_clock - campaign.first) / max(campaign.clicks, 1)
        return quiet if quiet > max(_LONGEST_BATCH_MS, _MANY * usual) else 0
    quiet = campaign.impression_clock - campaign.first
    overdue = campaign.impressions >= _MANY * _IMPRESSIONS_PER_CLICK and not campaign.conversions
    return quiet if overdue and campaign.goal == "clicks" and quiet > _LONGEST_BATCH_MS else 0


def _stoppages(seen: Observation) -> Iterator[Problem]:
    if error := seen.redis_error:
        what = "Redis takes no writes" if seen.pipeline else "Cannot read Redis"
        yield Problem("redis", f"{what}, so nothing is being counted: {error}.")
    if error := seen.kafka_error:
        what = "Kafka cannot be reached" if isinstance(error, Unavailable) else "Kafka refuses armwise"
        yield Problem("kafka", f"{what}: {error}. Decisions go on from what was learned before.")
    if not seen.pipeline or seen.redis_error or seen.kafka_error:
        return  # consumers wait for the servers, so their silence would say nothing about them
    heads, idle, spans = seen.pipeline.heads, seen.pipeline.idle, seen.spans or {}
    if any(0 < head.offset < spans[n].start and head in idle for n, head in heads.items() if n in spans):
        advice = "Run `armwise accept-loss`, and start the consumers again."
        yield Problem("gap", f"Kafka has dropped events that were never counted, so counting has stopped. {advice}")
    elif last := max((head.heartbeat for head in idle), default=0):
        yield Problem(
            "consumer",
            f"{len(idle)} of {len(heads)} partitions have had no commit for {duration(now_ms() - last)}. Their "
            "consumer did not shut down: it is busy with a long step, is cut off, or was killed. Read its log.",
        )
    elif len(idle) == len(heads):
        advice = "Start `armwise consume`."
        yield Problem("consumer", f"No consumer is running, so new events are not being counted. {advice}")
    elif idle:
        yield Problem("consumer", f"{len(idle)} of {len(heads)} partitions have no consumer at work.")
    elif (behind := _time_behind(heads, seen.lags or {})) > _BEHIND_MS:
        advice = "If that grows, add `--workers` to `armwise consume`."
        yield Problem("lag", f"Counting is {duration(behind)} behind, with {seen.lag:,} records to go. {advice}")


def _time_behind(heads: Mapping[int, Head], lags: Mapping[int, int]) -> int:
    """The age of the last counted record, on the partitions that have a backlog."""
    times = [head.log_time for n, head in heads.items() if head.log_time and lags.get(n, 0) > _BEHIND_RECORDS]
    return now_ms() - min(times) if times else 0


def _feeds(pipeline: Pipeline) -> Iterator[Problem]:
    events, bridged = pipeline.events, pipeline.bridged
    outcomes = events.clicks + events.conversions + events.retractions
    if events.invalid * 100 > events.received:
        share = events.invalid / events.received
        yield Problem("invalid", f"{share:.0%} of all events were invalid. `armwise rejected list` shows them.")
    if (count := pipeline.rejected.get(Reason.PAST_WINDOW_WITHOUT_TS.phrase, 0)) * 100 > events.clicks:
        remedy = REMEDIES[Reason.PAST_WINDOW_WITHOUT_TS]
        yield Problem("late", f"Late clicks that came without a `ts`: {count:,}. {remedy}")
    elif _many(events.late, outcomes, 0.1):
        yield Problem("late", f"Events that came too late: {events.late:,}. `armwise rejected list` shows them.")
    if (most := max((head.events.waiting for head in pipeline.heads.values()), default=0)) > MAX_WAITING / 2:
        limit = f"Past {MAX_WAITING:,} in one campaign, more are rejected at once. {REMEDIES[Reason.NO_IMPRESSION]}"
        yield Problem("waiting", f"{most:,} events on one partition are waiting for their impressions. {limit}")
    elif _many(count := events.waiting + events.unmatched, outcomes, 0.1):
        yield Problem("unmatched", f"Events with no impression: {count:,}. {REMEDIES[Reason.NO_IMPRESSION]}")
    if _many(pipeline.conflicts, events.impressions, 0.001):
        yield _conflicts(pipeline.conflicts)
    if bridged["rejected"] * 100 > sum(bridged.values()):
        counts = f"{bridged['rejected']:,} records, and mapped {bridged['mapped']:,} events"
        yield Problem("bridge", f"The bridge has rejected {counts}. `armwise rejected list` shows why.")


def _conflicts(count: int) -> Problem:
    advice = "Give each impression an id of its own, or clicks go to the wrong ad."
    return Problem("conflicts", f"One id came with two arms {count:,} times. {advice}")


def _many(count: int, beside: int, share: float) -> bool:
    return count >= _MANY and count > share * beside
