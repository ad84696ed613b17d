"""Finds the campaigns and arms that only stray events have started. Nothing that an operator declared is among them."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from armwise.schema.events import RemoveArms
from armwise_app.steering.changes import Steering

_ARMS_PER_RECORD = 500  # so many of the longest names still fit a line


class Filter(NamedTuple):
    like: str | None = None  # a pattern as in a shell
    under: int | None = None  # impressions

    def select(self, impressions: Mapping[str, int]) -> dict[str, int]:
        """The names that pass, the busiest first: those are the ones to look at twice."""
        passing = [
            (name, count)
            for name, count in impressions.items()
            if (self.under is None or count < self.under) and (self.like is None or fnmatchcase(name, self.like))
        ]
        return dict(sorted(passing, key=lambda item: (-item[1], item[0])))


def junk_campaigns(steer: Steering, wanted: Filter) -> dict[str, int]:
    """The impressions of each campaign that passes, and that nobody has created, changed or imported into."""
    found = wanted.select({name: s.impressions for name, s in steer.view.summaries().items() if not s.revision})
    known = steer.known(found)  # with the changes that a consumer has yet to apply
    return {name: count for name, count in found.items() if name in known and not known[name].revision}


def junk_arms(steer: Steering, name: str, wanted: Filter) -> dict[str, int]:
    """The impressions of each of a campaign's arms that passes, and that is not declared, paused or pinned."""
    known = steer.require(name)
    evidence = steer.view.snapshot([name]).evidence
    shown = evidence.by_arm.impressions
    counts = dict(zip(evidence.arms, np.bincount(shown.arm, shown.counts, len(evidence.arms)).tolist(), strict=True))
    kept = {*known.settings.arms, *known.settings.paused, known.settings.pin}
    return wanted.select({arm: int(counts.get(arm, 0)) for arm in known.arms if arm not in kept})


def removals(name: str, arms: list[str]) -> list[RemoveArms]:
    return [RemoveArms(name, arms[at : at + _ARMS_PER_RECORD]) for at in range(0, len(arms), _ARMS_PER_RECORD)]
