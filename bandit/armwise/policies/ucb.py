"""Upper confidence bounds: show the arm whose rate could be the highest, or with bids, whose bid times that rate.

After Auer, Cesa-Bianchi and Fischer, "Finite-time analysis of the multiarmed bandit problem", 2002, with 1.5 in place
of their 2. Untried arms come first, and ties go to the first arm. Choices that have not been counted yet are taken as
impressions, or every decision until the next model would go to one arm.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from armwise.arrays import Floats, Ints
from armwise.learning.beliefs import Beliefs
from armwise.policies.columns import for_each_request
from armwise.policies.policy import Chances, LocalPolicy, Policy, Values
from armwise.policies.requests import Candidates, Requests
from armwise.policies.rules import ShareRules
from armwise.schema.limits import MAX_ARMS
from armwise.schema.model import Counts, Model

_NEXT_TO_NONE = 1e-200  # in place of no impressions; it changes no real count
_ONE_BY_ONE = 200  # the most decisions that are worth making in turn


def index(rewards: Floats, impressions: Floats, rounds: Floats | float) -> Floats:
    """rewards / n + sqrt(1.5 ln(t + 1) / n) for n impressions of the arm in t rounds, and huge for an untried arm.

    >>> index(np.array([2.0]), np.array([10.0]), 100).round(4)
    array([1.032])
    """
    n = impressions + _NEXT_TO_NONE
    bound: Floats = rewards / n + np.sqrt(_exploration(rounds) / n)
    return bound


class Ucb(Policy):
    def parameters(self, beliefs: Beliefs, requests: Requests) -> Floats:
        """Rewards, impressions, and the rounds of the arm's campaign."""
        arms, owner = requests.arms, beliefs.evidence.owner
        return np.array([beliefs.plain.successes[arms], beliefs.plain.trials[arms], _rounds(beliefs)[owner[arms]]])

    def chances(self, candidates: Candidates) -> Floats:
        firsts = candidates.bounds[:-1]
        bound = index(*candidates.parameters) * (1 if candidates.bids is None else candidates.bids)
        (highest,) = (bound == np.maximum.reduceat(bound, firsts).repeat(candidates.sizes)).nonzero()
        chosen = np.zeros(len(bound))
        chosen[highest[highest.searchsorted(firsts)]] = 1
        return chosen

    def shares(self, candidates: Candidates, share_rules: ShareRules, decisions: int) -> Floats:
        sizes = candidates.sizes
        if decisions > _ONE_BY_ONE:
            spread = share_rules.even_part(sizes)
            even = (spread / sizes).repeat(sizes)
            later = _after(candidates, even * decisions, spread.repeat(sizes) * decisions)
            return even + (1 - spread).repeat(sizes) * _long_run(later, (1 - spread) * decisions)
        chosen = super().shares(candidates, share_rules, 1)
        for step in range(1, decisions):
            chosen += super().shares(_after(candidates, chosen, step), share_rules, 1)
        return chosen / max(decisions, 1)

    def publish(self, beliefs: Beliefs, requests: Requests, models: Mapping[int, Model]) -> None:
        rewards, impressions, _ = self.parameters(beliefs, requests)
        columns = for_each_request(requests, rewards, impressions, beliefs.impressions[requests.arms].astype(float))
        rounds, clocks = _rounds(beliefs), beliefs.evidence.clocks.impression
        for (c, model), (rewarded, shown, counted) in zip(models.items(), columns, strict=True):
            model.counts = Counts(rewarded, shown, counted, rounds.item(c), clocks.item(c))

    def local(self, model: Model, previous: LocalPolicy | None) -> LocalPolicy:
        if model.counts is None:
            raise ValueError("it has no `counts`")
        local = previous if isinstance(previous, _LocalUcb) and len(previous) <= MAX_ARMS else _LocalUcb()
        local.update(model.arms, model.counts)
        return local


class _LocalUcb(LocalPolicy):
    """The model's counts, plus this client's choices that they do not include yet. It outlives each model."""

    counts_choices = True

    def __init__(self) -> None:
        self._columns: dict[str, int] = {}
        self._rewards = np.zeros(0)
        self._impressions = np.zeros(0)  # faded by any half-life, and with the pending choices
        self._rounds = 0.0
        self._published = np.zeros(0)  # `_impressions` without the pending choices
        self._counted = np.zeros(0)  # plain impressions in the last model
        self._overdue = np.zeros(0)  # the part of the pending choices that was made by `_overdue_ts`
        self._overdue_ts = self._latest_ts = 0

    def __len__(self) -> int:
        return len(self._columns)

    def among(self, arms: Sequence[str], values: Values) -> Chances:
        columns = self._columns_of(arms)

        def chances(bids: Sequence[float] | None) -> list[float]:
            bound = index(self._rewards[columns], self._impressions[columns], self._rounds)
            chosen = [0.0] * len(columns)
            chosen[(bound if bids is None else bound * bids).argmax()] = 1.0
            return chosen

        return chances

    def chose(self, arm: str, ts: int) -> None:
        self._impressions[self._columns[arm]] += 1
        self._rounds += 1
        self._latest_ts = max(self._latest_ts, ts)

    def update(self, arms: Sequence[str], counts: Counts) -> None:
        """Take in a new model, whose new impressions settle the pending choices of their arms.

        Choices that are still pending when later impressions have been counted were never shown. They are forgotten,
        because a lost auction is no miss.
        """
        columns = self._columns_of(arms)
        settled = np.zeros(len(self._counted))
        settled[columns] = counts.counted - self._counted[columns]
        pending = np.maximum(np.rint(self._impressions - self._published) - settled, 0)
        self._overdue = np.maximum(self._overdue - settled, 0)
        if counts.clock > self._overdue_ts:
            pending -= self._overdue
            self._overdue, self._overdue_ts = pending, self._latest_ts
        self._counted[columns], self._published[columns] = counts.counted, counts.impressions
        self._rewards[columns] = counts.rewards
        self._impressions = self._published + pending
        self._rounds = counts.rounds + float(pending.sum())

    def _columns_of(self, arms: Sequence[str]) -> Ints:
        """An arm's column never changes."""
        columns = [self._columns.setdefault(arm, len(self._columns)) for arm in arms]
        if more := len(self._columns) - len(self._rewards):
            rows = self._rewards, self._impressions, self._published, self._counted, self._overdue
            grown = np.pad(rows, ((0, 0), (0, more)))
            self._rewards, self._impressions, self._published, self._counted, self._overdue = grown
        return np.array(columns, np.int64)


def _rounds(beliefs: Beliefs) -> Floats:
    """Each campaign's impressions, with those of arms that may not be chosen."""
    evidence = beliefs.evidence
    return np.bincount(evidence.owner, beliefs.plain.trials, len(evidence.campaigns)).astype(np.float64)


def _after(candidates: Candidates, chosen: Floats, more_rounds: Floats | int) -> Candidates:
    rewards, impressions, rounds = candidates.parameters
    return candidates._replace(parameters=np.array([rewards, impressions + chosen, rounds + more_rounds]))


def _long_run(candidates: Candidates, decisions: Floats) -> Floats:
    """Each arm's share of each request's next `decisions`, to within a decision or so, without making them.

    They lower the highest indices to one level. Bisection finds it, from the impressions that each level takes.
    """
    sizes, firsts = candidates.sizes, candidates.bounds[:-1]
    rewards, impressions, rounds = candidates.parameters
    exploration = _exploration(rounds + decisions.repeat(sizes))
    bids = np.ones(len(rewards)) if candidates.bids is None else candidates.bids
    bids = bids / np.maximum.reduceat(bids, firsts).repeat(sizes)

    def needed(log_level: Floats) -> Floats:
        level = np.exp(log_level).repeat(sizes) / bids
        root = (np.sqrt(exploration) + np.sqrt(exploration + 4 * rewards * level)) / (2 * level)
        more: Floats = np.maximum(root**2 - impressions, 0)
        return more

    low = np.full(len(sizes), -20.0)
    for step in 2.0 ** np.arange(4, -44, -1):
        low += step * (np.add.reduceat(needed(low + step), firsts) > decisions)
    chosen = needed(low)
    chosen /= np.add.reduceat(chosen, firsts).repeat(sizes)
    return chosen


def _exploration(rounds: Floats | float) -> Floats:
    weight: Floats = 1.5 * np.log(rounds + 1)
    return weight
