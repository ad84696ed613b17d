"""Several runs of one learning policy over a log, each a new campaign that counts only the rows that it keeps."""

import numpy as np

from armwise.arrays import Floats, Ints
from armwise.config.durations import millis
from armwise.errors import ArmwiseError
from armwise.learning.beliefs import learn
from armwise.policies.allocation import shares
from armwise.policies.requests import Requests
from armwise.schema.campaign import Campaign, PolicyName
from armwise.schema.limits import EARLIEST_TS, MAX_FEATURE_VALUES, MAX_FEATURES, MAX_ORDERS, MAX_POSITION, MAX_VALUE
from armwise.storage.counts import Measure
from armwise_producer.evaluation.contexts import places_of, split_by
from armwise_producer.evaluation.rewards import Reward
from armwise_producer.logs.decisions import DecisionLog, Feature
from armwise_producer.offline.counting import ContextTable, Impressions, OfflineCounts, Outcomes


def as_seen_by(policy: PolicyName, log: DecisionLog) -> tuple[DecisionLog, ContextTable]:
    """The log with an eligible set for each request that the policy can tell apart, and each one's context."""
    contextual = policy == "delayed-thompson"
    if contextual and len(log.features) > MAX_FEATURES:
        raise ArmwiseError(f"a campaign learns by at most {MAX_FEATURES} features; name fewer with --features")
    features = {name: _commonest(feature) for name, feature in log.features.items() if contextual}
    slots = [log.position.clip(1, MAX_POSITION)] if contextual and log.position is not None else []
    log, original, columns = split_by(log, [*(codes for _, codes in features.values()), *slots])
    values = {name: names for name, (names, _) in features.items()}
    position = columns[:, -1] if slots else np.ones_like(original)
    return log, ContextTable(values, columns[:, : len(features)], position, eligible=original * contextual)


def _commonest(feature: Feature) -> tuple[list[str], Ints]:
    """As many values as a campaign keeps, and each row's place among them, or -1."""
    kept = np.argsort(-np.bincount(feature.codes), kind="stable")[:MAX_FEATURE_VALUES]
    places = np.full(len(feature.values), -1)
    places[kept] = np.arange(len(kept))
    return [feature.values[code] for code in kept.tolist()], places[feature.codes]


class Runs:
    """Run `r` numbers its arms from `r` times the log's arms."""

    def __init__(self, log: DecisionLog, contexts: ContextTable, policy: PolicyName, reward: Reward, runs: int) -> None:
        self._log, self._request, self._goal, self._bids = log, log.eligible.owner, reward.goal, reward.bids(log)
        settings = Campaign(policy=policy, arms=tuple(log.arms), goal=reward.goal)
        if log.time is not None and log.delay is not None:
            self._time, self._delay = log.time, log.delay
            window = settings.window * max(int(log.delay.max()) / millis(settings.window), 1)
            settings = settings.model_copy(update={"window": window})
        else:
            self._time, self._delay = (np.broadcast_to(value, len(log)) for value in (EARLIEST_TS, 0))
        bounds = np.arange(runs + 1) * len(log.arms)
        self._first_arms, self._now = bounds[:-1], 0
        self._counts = OfflineCounts(settings, bounds, log.arms * runs, contexts)

    def chances(self, batch: Ints, decisions: float) -> Floats:
        """For each run and row, the policy's probability of the arm that was shown."""
        sets, choice, runs = self._log.eligible, self._log.choice[batch], len(self._first_arms)
        present = np.flatnonzero(np.bincount(self._request[choice]))
        bounds, places = places_of(sets, present)
        requests = Requests(
            bounds=np.append(0, np.tile(np.diff(bounds), runs).cumsum()),
            arms=(self._first_arms[:, None] + sets.arms[places]).ravel(),
            values=self._counts.values_of(np.arange(runs).repeat(len(present)), np.tile(present, runs)),
            bids=None if self._bids is None else np.tile(self._bids[sets.arms[places]], runs),
        )
        chances = shares(learn(self._counts.evidence(self._now)), max(round(decisions / len(present)), 1), requests)
        return chances.reshape(runs, -1)[:, places.searchsorted(choice)]

    def show(self, batch: Ints, times_kept: Ints) -> None:
        """Count the rows that each run kept. Their clicks count once their delay has passed."""
        log, (run, place) = self._log, times_kept.nonzero()
        row, choice = batch[place], log.choice[batch[place]]
        arm = self._first_arms[run] + log.eligible.arms[choice]
        shown = Impressions(arm, self._request[choice], self._time[row], times_kept[run, place])

        def outcomes(measure: Measure, each: Ints, value: Ints) -> Outcomes:
            of = np.arange(len(row)).repeat(each * shown.counts)
            ts, delay = shown.ts[of], self._delay[row[of]]
            return Outcomes.of(arm[of], shown.context[of], ts, measure, delay, value[of], ts + delay)

        found = [outcomes(Measure.CLICKS, log.click[row].astype(np.int64), np.full(len(row), -1))]
        if self._goal != "clicks":
            found.append(outcomes(Measure.CONVERSIONS, *self._orders(row)))
        self._counts.add(shown, Outcomes.joined(*found))
        self._now = int(self._time[batch[-1]])

    def _orders(self, rows: Ints) -> tuple[Ints, Ints]:
        """How many each row has, and their mean value in millionths. The log has no times for them but the click's."""
        log = self._log
        revenue = np.zeros(len(rows)) if log.revenue is None else log.revenue[rows]
        orders = np.maximum(revenue > 0, 0 if log.conversions is None else np.ceil(log.conversions[rows]))
        orders = np.minimum(orders, MAX_ORDERS).astype(np.int64)
        return orders, np.rint(np.minimum(revenue / np.maximum(orders, 1), MAX_VALUE) * 1e6).astype(np.int64)
