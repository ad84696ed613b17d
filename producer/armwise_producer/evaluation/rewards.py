"""What each row of a log earned, and which rows can be judged."""

from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np

from armwise.arrays import Bools, Floats
from armwise.errors import ArmwiseError
from armwise.schema.campaign import Goal
from armwise_producer.logs.decisions import DecisionLog


class Reward(NamedTuple):
    """An impression earns its clicks, conversions or revenue; `with_bids`, times its bid."""

    goal: Goal = "clicks"
    with_bids: bool = False

    @property
    def name(self) -> str:
        return f"{self.goal} times bids" if self.with_bids else self.goal

    @property
    def is_money(self) -> bool:
        return self.with_bids or self.goal == "revenue"

    def of(self, log: DecisionLog) -> Floats:
        """For each row, and NaN where it is not known."""
        earned = {"clicks": log.click, "conversions": log.conversions, "revenue": log.revenue}[self.goal]
        if earned is None:
            raise ArmwiseError(f"the log has no column of {self.goal}; name it with --{self.goal}")
        if not self.with_bids:
            return earned.astype(np.float64)
        if log.bid is None:
            raise ArmwiseError("the log has no column of bids; name it with --bid")
        return earned * log.bid

    def bids(self, log: DecisionLog) -> Floats | None:
        """What a policy takes each arm to bid: its mean in the log, which has only the bid of the arm shown."""
        if not self.with_bids or log.bid is None:
            return None
        arm, arms = log.eligible.arms[log.choice], len(log.arms)
        shown = np.bincount(arm, minlength=arms)
        return np.where(shown > 0, np.bincount(arm, log.bid, arms) / np.maximum(shown, 1), log.bid.mean())


def with_known_reward(log: DecisionLog, reward: Reward, notes: list[str]) -> DecisionLog:
    if not (unknown := np.isnan(reward.of(log))).any():
        return log
    if np.isnan(Reward(reward.goal).of(log)[unknown]).any():
        reason = "are still within the conversion window" + " or have no bid" * reward.with_bids
    else:
        reason = "have no bid"
    if unknown.all():
        raise ArmwiseError(f"all of the log's rows {reason}, so none can be judged by {reward.name}")
    notes.append(f"{unknown.sum():,} of the rows {reason}, and are left out")
    return _rows(log, ~unknown)


def in_one_slot(log: DecisionLog, notes: list[str]) -> DecisionLog:
    """An arm that fills a slate's top slot is not eligible below it, so over all slots it would be flattered."""
    if log.position is None or (top := log.position == log.position.min()).all():
        return log
    notes.append(f"only position {log.position.min()} of the slates is judged; pick another with --where position=N")
    return _rows(log, top)


def _rows(log: DecisionLog, kept: Bools) -> DecisionLog:
    columns = {field.name: getattr(log, field.name) for field in fields(log)}
    by_row = {name: column[kept] for name, column in columns.items() if isinstance(column, np.ndarray)}
    features = {name: feature._replace(codes=feature.codes[kept]) for name, feature in log.features.items()}
    return replace(log, features=features, **by_row)  # type: ignore[arg-type]
