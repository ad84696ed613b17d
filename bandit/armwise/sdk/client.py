"""The SDK: chooses arms from a local copy of each campaign's model, and logs impressions and what follows them."""

import time
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from armwise.arrays import Ints
from armwise.config.settings import Settings
from armwise.errors import ArmwiseError
from armwise.policies.rules import with_holdout
from armwise.schema.events import Click, Conversion, Outcome, Refit, Retractable, encode
from armwise.schema.limits import MAX_POSITION
from armwise.sdk.batches import MAX_DECISIONS, decide_many
from armwise.sdk.candidates import CandidateSet, fallback_to
from armwise.sdk.checks import (
    Bids,
    Money,
    Time,
    checked_bids,
    checked_count,
    checked_id,
    checked_ids,
    checked_list,
    checked_money,
    checked_name,
    checked_order,
    checked_retraction,
    checked_set,
    checked_time,
    checked_times,
)
from armwise.sdk.context import Context, Contexts, checked_context
from armwise.sdk.decisions import Decision, Decisions, bid_of, checked_decision
from armwise.sdk.errors import NoLiveArm, NoSnapshot
from armwise.sdk.ids import fresh_ids, point_of
from armwise.sdk.impressions import impression_of, impressions_of, logged_eligible
from armwise.sdk.models import FIRST_WAIT
from armwise.sdk.outbox import FLUSH_TIMEOUT
from armwise.sdk.runtime import Runtime
from armwise.sdk.sender import untimed
from armwise.sdk.slates import fill_slate
from armwise.storage.log import Log, Position
from armwise.storage.store import Store


class Client:
    """One is enough for a process. It is safe across threads, asyncio tasks and `fork`.

    Settings come from `settings`, or from keywords such as `kafka=` and then the environment. `log` and `store` take
    the place of Kafka and Redis. With `background=False` it starts no thread: `load` refreshes and `flush` sends.
    Events that do not fit in `buffer_bytes` while Kafka is away are dropped, counted and reported.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        log: Log | None = None,
        store: Store | None = None,
        seed: int | None = None,
        background: bool = True,
        buffer_bytes: int = 256 * 2**20,
        **keywords: Any,
    ) -> None:
        if settings is not None and not isinstance(settings, Settings):
            raise ArmwiseError("settings must be a Settings; give addresses by keyword, as in kafka='HOST:PORT'")
        if not isinstance(buffer_bytes, int) or buffer_bytes < 1:
            raise ArmwiseError("buffer_bytes must be a whole number above 0")
        if seed is not None and not (isinstance(seed, int | Integral) and seed >= 0):
            raise ArmwiseError("seed must be a whole number, 0 or more")
        if settings is None or keywords:
            settings = Settings.load(**dict(settings or {}) | keywords)
        self._runtime = Runtime(settings, log, store, seed, background, buffer_bytes)

    def choose(
        self,
        campaign: str,
        eligible: Iterable[str] | None = None,
        *,
        context: Context | None = None,
        bids: Mapping[str, Money] | None = None,
        fallback: str | None = None,
        id: str | None = None,
        ts: Time | None = None,
        log: bool = True,
    ) -> Decision:
        """Choose among the campaign's live arms, or those of them that are `eligible`, and log the impression.

        `bids` says what one unit of the goal pays for each arm, and an arm without a bid is not eligible. With your own
        `id`, a retry gets the same arm. With `log=False`, call `impression` if the ad is shown. Where there is no model
        or no live eligible arm, the answer is `fallback`; without one, NoSnapshot or NoLiveArm is raised.
        """
        runtime = self._runtime
        offered = None if bids is None else checked_bids(bids)
        candidates = self._candidates(campaign, eligible, offered, fallback)
        local = candidates.campaign
        if id is None:
            id = next(runtime.spare_ids, None) or runtime.restock_ids()
            point = runtime.random.random()
        else:
            id = checked_id(id)
            point = point_of(local.name, id)
        ts = time.time_ns() // 1_000_000 if ts is None else checked_time(ts)
        declared, values = (None, ()) if context is None and not local.features else local.read_context(context)

        distribution = (not offered and candidates.cached.get(values)) or candidates.distribution(values, offered)
        arm, chance, held = distribution.draw(point, holdout := candidates.holdout, ts)
        chance = with_holdout(chance, candidates.even, holdout) if holdout else chance
        propensity = None if candidates.is_fallback else chance
        bid = bid_of(arm, offered) if offered else None
        decision = Decision(local.name, id, arm, propensity, held, candidates.eligible, declared, bid)
        if log:
            runtime.buffer.add_impression(impression_of(decision, ts, candidates.logged_eligible))
        return decision

    def choose_many(
        self,
        campaign: str,
        count: int,
        eligible: Iterable[str] | None = None,
        *,
        context: Contexts | None = None,
        bids: Mapping[str, Money] | None = None,
        fallback: str | None = None,
        ids: Iterable[str] | None = None,
        ts: Time | Sequence[Time] | Ints | None = None,
        log: bool = True,
    ) -> Decisions:
        """Make `count` decisions, as that many calls of `choose` would.

        `ts`, and each feature of `context`, is one value for all of them or a list with one for each.
        """
        count = checked_count(count, "count", MAX_DECISIONS)
        offered = None if bids is None else checked_bids(bids)
        candidates = self._candidates(campaign, eligible, offered, fallback)
        campaign = candidates.campaign.name
        if ids is None:
            ids, points = fresh_ids(count), self._runtime.generator.random(count)
        else:
            ids = checked_ids(ids, count)
            points = np.array([point_of(campaign, id) for id in ids])
        times, contexts = checked_times(ts, count), candidates.campaign.read_contexts(context, count)
        columns = decide_many(candidates, ids, points, contexts, offered, times)
        if log:
            impressions = impressions_of(candidates, columns, times)
            self._runtime.buffer.add_impressions(campaign, impressions, len(candidates.logged_eligible))
        return Decisions(candidates, columns)

    def rank(
        self,
        campaign: str,
        count: int,
        eligible: Iterable[str] | None = None,
        *,
        context: Context | None = None,
        bids: Mapping[str, Money] | None = None,
        fallback: str | None = None,
        ids: Iterable[str] | None = None,
        ts: Time | None = None,
        log: bool = True,
    ) -> list[Decision]:
        """Fill `count` slots with distinct arms, best slot first, and log an impression for each.

        The slate is shorter where there are fewer candidates. A fallback fills only the first slot.
        """
        count = checked_count(count, "count", MAX_POSITION)
        offered = None if bids is None else checked_bids(bids)
        candidates = self._candidates(campaign, eligible, offered, fallback)
        campaign, ts = candidates.campaign.name, checked_time(ts)
        if ids is None:
            draws = [(id, self._runtime.random.random()) for id in fresh_ids(count)]
        else:
            draws = [(id, point_of(campaign, id)) for id in checked_ids(ids, count)]
        slate = fill_slate(candidates, draws, context, offered, ts)
        if log:
            for decision in slate:
                self._runtime.buffer.add_impression(impression_of(decision, ts, candidates.logged_eligible))
        return slate

    def impression(self, decision: Decision, *, ts: Time | None = None) -> None:
        """Log that the ad of a decision made with `log=False` was shown."""
        decision, ts = checked_decision(decision), checked_time(ts)
        if decision.context:
            try:
                features = self.features(decision.campaign)
            except NoSnapshot:
                features = ()
            decision = replace(decision, context=checked_context(decision.context, features) or None)
        self._runtime.buffer.add_impression(impression_of(decision, ts, logged_eligible(decision.eligible)))

    def click(self, campaign: str, id: str, *, ts: Time | None = None) -> None:
        """Log a click on the impression with this id. Pass the click's own time when reporting it after the fact."""
        self._log_outcome(Click(checked_name(campaign, "campaign"), checked_id(id)), ts)

    def convert(
        self,
        campaign: str,
        id: str,
        *,
        value: Money | None = None,
        order: str | int | None = None,
        ts: Time | None = None,
    ) -> None:
        """Log a conversion of the impression with this id. It can have one for each `order`, and without that, one."""
        worth = None if value is None else checked_money(value, "value")
        conversion = Conversion(checked_name(campaign, "campaign"), checked_id(id), None, checked_order(order), worth)
        self._log_outcome(conversion, ts)

    def retract(
        self, campaign: str, id: str, *, of: Retractable, order: str | int | None = None, ts: Time | None = None
    ) -> None:
        """Take back the impression's click, its conversion with this `order`, or the impression with all of those."""
        self._log_outcome(checked_retraction(campaign, id, of, order), ts)

    def request_refit(self, campaign: str) -> None:
        """Have the consumer publish the campaign's model as soon as it has counted what this client has logged."""
        campaign = checked_name(campaign, "campaign")
        self._runtime.buffer.add_urgent(campaign, encode(Refit(campaign)))

    def features(self, campaign: str) -> tuple[str, ...]:
        """The features that the campaign declares, and so may be logged. Raises NoSnapshot where there is no model."""
        return self._runtime.models.chooser(checked_name(campaign, "campaign")).campaign.features or ()

    def load(self, campaigns: Iterable[str] | None = None) -> list[str]:
        """Read these campaigns, or all in use, from Redis now. Returns those that do not exist."""
        if campaigns is None:
            return self._runtime.models.load(None)
        names = [checked_name(name, "campaign") for name in checked_list(campaigns, "campaigns")]
        return self._runtime.models.load(names)

    def is_ready(self, campaign: str) -> bool:
        """Whether choosing would answer without a wait. If not, the campaign starts loading."""
        return self._runtime.models.ask(checked_name(campaign, "campaign")) is None

    async def ready(self, campaign: str) -> None:
        """Do the brief wait of a campaign's first use without blocking the event loop."""
        if asked := self._runtime.models.ask(checked_name(campaign, "campaign")):
            import asyncio  # costs 20 ms, and is loaded already wherever this runs

            done, _ = await asyncio.wait([asyncio.wrap_future(asked)], timeout=FIRST_WAIT)
            if not done:
                self._runtime.models.timed_out()

    def flush(self, timeout: float = FLUSH_TIMEOUT) -> list[Position]:
        """Return once Kafka has every buffered event, with this client's last position on each partition.

        Raises Unavailable after `timeout` seconds, and keeps trying.
        """
        return self._runtime.outbox.flush(timeout)

    @property
    def buffered(self) -> int:
        """The events that Kafka has not acknowledged yet."""
        return self._runtime.buffer.count()

    @property
    def dropped(self) -> int:
        """The events that were given up on."""
        return self._runtime.buffer.dropped

    def close(self, timeout: float = FLUSH_TIMEOUT) -> None:
        """Flush and disconnect. What Kafka has not taken after `timeout` seconds is dropped and reported."""
        self._runtime.close(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _candidates(
        self, campaign: str, eligible: Iterable[str] | None, bids: Bids | None, fallback: str | None
    ) -> CandidateSet:
        if fallback is not None:  # checked on every call, so that a mistake shows before an outage needs it
            fallback = checked_name(fallback, "fallback")
        arms = None if eligible is None else checked_set(eligible)
        if bids is not None:
            arms = frozenset(bids) if arms is None else arms.intersection(bids)
        models = self._runtime.models
        try:
            chooser = models.choosers.get(campaign) if type(campaign) is str else None
            chooser = chooser or models.chooser(checked_name(campaign, "campaign"))
            chooser.used = True
            return chooser.cached.get(arms) or chooser.candidates(arms)
        except (NoSnapshot, NoLiveArm):
            if fallback is None:
                raise
            return fallback_to(fallback, checked_name(campaign, "campaign"), models.memory)

    def _log_outcome(self, outcome: Outcome, ts: Time | None) -> None:
        outcome.ts = None if ts is None else checked_time(ts)
        line = encode(outcome)
        self._runtime.buffer.add_urgent(outcome.campaign, untimed(line) if ts is None else line)
