"""The counts that a consumer would have, for events that need no join."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from armwise.arrays import Bools, Ints
from armwise.config.durations import millis
from armwise.learning.evidence import Clocks, Contexts, Evidence, Names, Values
from armwise.schema.campaign import Campaign
from armwise.schema.limits import EARLIEST_TS, MAX_CONTEXTS, MAX_FEATURES
from armwise.storage import cells, counts
from armwise.storage.counts import NO_ROWS, RETRACTED, Measure, Rows

RETRACTED_CLICK = Measure.CLICKS | RETRACTED

_MANY = 1000  # single impressions, past which it pays to add them up straight away
_GROWTH = 1.5  # rows are merged once they have grown by this factor


class Impressions(NamedTuple):
    arm: Ints  # numbered across the campaigns, as in `Evidence`
    context: Ints  # a place in the `ContextTable`
    ts: Ints
    counts: Ints


class Outcomes(NamedTuple):
    """Clicks, conversions and retractions of clicks. The first three fields are their impressions'."""

    arm: Ints
    context: Ints
    ts: Ints
    measure: Ints  # clicks, conversions or `RETRACTED_CLICK`
    delay: Ints  # from the impression; a retraction has that of its click
    value: Ints  # of a conversion, in millionths; otherwise -1
    reported: Ints  # when the consumer would hear of it

    @classmethod
    def of(cls, *columns: Ints | int) -> "Outcomes":
        return cls(*np.broadcast_arrays(*columns))

    @classmethod
    def joined(cls, *parts: "Outcomes") -> "Outcomes":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, which: Bools | Ints) -> "Outcomes":
        return Outcomes._make(column[which] for column in self)


class ContextTable(NamedTuple):
    """Where impressions can be shown. The same context may be listed more than once."""

    features: Mapping[str, Sequence[str]]  # the values of each
    values: Ints  # contexts x features: a place among the feature's values, or -1 where it is left out
    position: Ints
    eligible: Ints  # for each context, or campaigns x contexts: the same for the same set of arms, and 0 for all arms


class OfflineCounts:
    """Campaigns with the same settings. Campaign `c` has the arms from `bounds[c]` up to `bounds[c + 1]`."""

    def __init__(self, settings: Campaign, bounds: Ints, arms: Sequence[str], table: ContextTable) -> None:
        campaigns = len(bounds) - 1
        settings = settings.model_copy(update={"features": tuple(table.features)})
        self._values, self._value_numbers = _values(table, campaigns), _value_numbers(table)
        contexts, self._context_numbers = self._contexts(table, campaigns)
        self._names = Names([settings] * campaigns, bounds, arms, np.ones(len(arms), np.bool_), contexts, self._values)
        self._life = millis(settings.window + settings.keep)
        self._needs_times = settings.policy == "delayed-thompson" or settings.half_life is not None
        self._rows, self._recent, self._merged_size = NO_ROWS, list[Rows](), 0
        self._unreported = Outcomes(*np.zeros((len(Outcomes._fields), 0), np.int64))
        self._clocks = Clocks(*np.zeros((len(Clocks._fields), campaigns), np.int64))

    def add(self, shown: Impressions, outcomes: Outcomes) -> None:
        """Count impressions, which must come in time order from call to call. Outcomes count once reported."""
        owner, clocks = self._names.owner[shown.arm], self._clocks
        np.maximum.at(clocks.impression, owner, shown.ts)
        if (new := clocks.first[owner] == 0).any():
            clocks.first[owner[new]] = clocks.impression[owner[new]]
            np.minimum.at(clocks.first, owner[new], shown.ts[new])
        cell, total = self._cells(shown), int(shown.counts.sum())
        if _MANY < total < 2 * len(cell):  # most come singly
            each = (column.repeat(shown.counts) for column in (cell, shown.ts, clocks.impression[owner]))
            self._count(counts.impressions(*each))
        else:
            self._count(counts.for_cell_and_arm(Rows.of(cell, Measure.IMPRESSIONS, shown.ts, shown.counts)))
        if len(outcomes.arm):
            self._unreported = Outcomes.joined(self._unreported, outcomes)

    def evidence(self, now: int, live: Bools | None = None) -> Evidence:
        """From the impressions added, and their outcomes that have been reported by `now`."""
        if (due := self._unreported.reported <= now).any():
            self._count_outcomes(self._unreported.take(due))
            self._unreported = self._unreported.take(~due)
        clocks = Clocks(*np.array(self._clocks))
        clocks.bucket[:], clocks.log_time[:] = clocks.impression, now
        expired = np.minimum(now - self._life, clocks.impression)
        clocks.expired_watermark[:] = np.where(expired >= clocks.first, expired, 0)

        self._rows, self._recent = Rows.joined([self._rows, *self._recent]), []
        if len(self._rows.cell) > _GROWTH * self._merged_size:
            self._rows = counts.merged(self._rows, clocks.bucket[cells.generation_of(self._rows.cell)])
            self._merged_size = len(self._rows.cell)
        return Evidence.of(self._names if live is None else replace(self._names, live=live), clocks, self._rows)

    def values_of(self, campaigns: Ints, contexts: Ints) -> Ints:
        """For each pair of a campaign and a context in the table: its six values, numbered as in the evidence."""
        return _in_campaigns(self._value_numbers[contexts], self._values, campaigns)

    def _contexts(self, table: ContextTable, campaigns: int) -> tuple[Contexts, Ints]:
        """Each campaign's distinct contexts, and campaigns x the table's contexts: their numbers."""
        eligible_sets, kinds = np.unique(np.atleast_2d(table.eligible), axis=0, return_inverse=True)
        numbered = [
            _number_contexts(np.column_stack([table.position, sets, self._value_numbers])) for sets in eligible_sets
        ]
        distinct, numbers = zip(*(numbered[kind] for kind in np.broadcast_to(kinds.ravel(), campaigns)), strict=True)
        rows, sizes = np.concatenate(distinct), [len(rows) for rows in distinct]
        values = _in_campaigns(rows[:, 2:], self._values, np.arange(campaigns).repeat(sizes))
        return Contexts(np.cumsum([0, *sizes]), rows[:, 0], rows[:, 1], values), np.array(numbers)

    def _count_outcomes(self, outcomes: Outcomes) -> None:
        for measure in np.unique(outcomes.measure).tolist():
            some = outcomes.take(outcomes.measure == measure)
            if measure == Measure.CONVERSIONS:
                rows = counts.conversions(self._cells(some), some.ts, some.delay, some.value)
            else:
                rows = counts.clicks(self._cells(some), some.ts, some.delay)
            self._count(rows.retracted() if measure == RETRACTED_CLICK else rows)
            clock = self._clocks.conversion if measure == Measure.CONVERSIONS else self._clocks.click
            np.maximum.at(clock, self._names.owner[some.arm], some.ts + some.delay)

    def _count(self, rows: Rows) -> None:
        if not self._needs_times:  # one row for each total is all that the policy reads, and far quicker
            rows = rows._replace(time=np.full(len(rows.time), EARLIEST_TS)).take(rows.is_timed)
        self._recent.append(rows)

    def _cells(self, events: Impressions | Outcomes) -> Ints:
        owner = self._names.owner[events.arm]
        number = events.arm - self._names.bounds[owner] + 1
        return cells.cell(owner, number, self._context_numbers[owner, events.context], cells.Source.POLICY)


def _values(table: ContextTable, campaigns: int) -> Values:
    names = [value for values in table.features.values() for value in values]
    features = [place for place, values in enumerate(table.features.values()) for _ in values]
    return Values(np.arange(campaigns + 1) * len(names), np.array(features * campaigns, np.int64), names * campaigns)


def _in_campaigns(numbers: Ints, values: Values, campaigns: Ints) -> Ints:
    return np.where(numbers < 0, -1, numbers + values.bounds[campaigns, None])


def _value_numbers(table: ContextTable) -> Ints:
    """Contexts x 6: each value's place among those of all the features, or -1."""
    sizes = np.array([len(values) for values in table.features.values()], np.int64)
    numbers = np.where(table.values < 0, -1, table.values + sizes.cumsum() - sizes)
    return np.pad(numbers, [(0, 0), (0, MAX_FEATURES - len(sizes))], constant_values=-1)


def _number_contexts(listed: Ints) -> tuple[Ints, Ints]:
    """The distinct rows of position, eligible set and values, and each listed row's number among them.

    The plain context sorts first. Where there are more than a campaign keeps, it takes the impressions of the rest.
    """
    plain = [1, 0, *[-1] * MAX_FEATURES]
    distinct, numbers = np.unique(np.vstack([plain, listed]), axis=0, return_inverse=True)
    return distinct[:MAX_CONTEXTS], np.where(numbers < MAX_CONTEXTS, numbers, cells.PLAIN_CONTEXT).ravel()[1:]
