"""One campaign on one snapshot: which arms a set of eligible ones leaves, and with what probabilities."""

from collections import deque
from collections.abc import Set
from functools import cached_property
from itertools import compress
from weakref import ref

import numpy as np

from armwise.arrays import Floats
from armwise.learning.beliefs import Beliefs
from armwise.policies import uniform
from armwise.policies.allocation import even_part, steered
from armwise.policies.quadrature import Subsets, chance_of_best
from armwise.sdk.candidates import FixedMenu, Menu, UcbMenu
from armwise.sdk.checks import checked_name
from armwise.sdk.errors import NoLiveArm
from armwise.sdk.tally import Tally

KEPT_ARMS = 200_000  # summed over the eligible sets whose menus a client keeps; some 40 MB
_MENU_COST = 10  # what a menu takes beside its arms, in arms


class MenuBudget:
    """Bounds the menus for eligible sets over all of a client's campaigns, by dropping the oldest."""

    def __init__(self) -> None:
        self._kept: deque[tuple[ref[Chooser], frozenset[str]]] = deque()
        self._arms = 0

    def spend(self, chooser: "Chooser", eligible: frozenset[str]) -> None:
        self._kept.append((ref(chooser), eligible))
        self._arms += len(eligible) + _MENU_COST
        while self._arms > KEPT_ARMS:
            try:
                owner, oldest = self._kept.popleft()
            except IndexError:  # another thread has taken the last
                return
            self._arms -= len(oldest) + _MENU_COST
            if alive := owner():
                alive.menus.pop(oldest, None)


class Chooser:
    """Safe across threads: two that miss the cache at once build equal menus."""

    def __init__(self, name: str, beliefs: Beliefs, c: int, tally: Tally | None, budget: MenuBudget) -> None:
        """Takes campaign `c` of `beliefs`, and keeps nothing of the others. Only UCB has a tally."""
        evidence = beliefs.evidence
        arms = slice(*evidence.bounds[c : c + 2].tolist())
        live = evidence.live[arms].nonzero()[0] + arms.start
        self.name = name
        self.used = False
        self.menus: dict[frozenset[str] | None, Menu] = {}
        self.live = [evidence.arms[arm] for arm in live.tolist()]
        self._settings = evidence.campaigns[c]
        self._tally = tally
        self._alpha, self._beta = beliefs.draw_alpha[live], beliefs.draw_beta[live]
        self._untried = beliefs.untried_alpha.item(c), beliefs.untried_beta.item(c)
        self._budget = budget

    def menu(self, eligible: frozenset[str] | None) -> Menu:
        """Build the menu and keep it in `menus`, or raise NoLiveArm."""
        menu = self.menus[eligible] = self._build(eligible)
        if eligible is not None:
            self._budget.spend(self, eligible)
        return menu

    def _build(self, eligible: Set[str] | None) -> Menu:
        settings = self._settings
        places, unseen = (list(range(len(self.live))), []) if eligible is None else self._find(eligible)
        arms = (*map(self.live.__getitem__, places), *unseen)
        restricted = arms if unseen or len(places) < len(self.live) else None
        holdout = settings.holdout
        if settings.pin is not None and (eligible is None or settings.pin in eligible):
            arms, holdout = (settings.pin,), 0.0
        if not arms:
            raise NoLiveArm(
                f"campaign {self.name!r} has no {'' if eligible is None else 'eligible '}arm that is live; "
                "add or resume one with `armwise campaign`, or pass fallback="
            )
        if self._tally is None:
            chances = self._steered(self._chances(places, len(unseen))) if len(arms) > 1 else np.ones(1)
            return FixedMenu(self.name, arms, restricted, chances, holdout)
        spread = even_part(np.array([len(arms)]), np.array([settings.min_share]), np.array([holdout])).item()
        return UcbMenu(self.name, arms, restricted, self._tally, holdout, spread)

    def _find(self, eligible: Set[str]) -> tuple[list[int], list[str]]:
        """The places of the eligible live arms, and the eligible arms that are new to a campaign that takes any."""
        places = sorted(map(self._places.__getitem__, eligible & self._names))
        if len(places) == len(eligible):
            return places, []
        others = sorted(checked_name(arm, "an eligible arm") for arm in eligible - self._names)
        return places, list(compress(others, self._settings.live(others))) if not self._settings.arms else []

    def _chances(self, places: list[int], unseen: int) -> Floats:
        count = len(places) + unseen
        if self._settings.policy == "uniform":
            return uniform.even(np.array([count]))
        if not unseen and count < len(self.live):
            return self._subsets.chance_of_best(np.array(places))
        alpha, beta = (
            np.append(known[places], [untried] * unseen)
            for known, untried in zip((self._alpha, self._beta), self._untried, strict=True)
        )
        return chance_of_best(alpha, beta, np.array([0, count]))

    def _steered(self, chances: Floats) -> Floats:
        min_share, holdout = self._settings.min_share, self._settings.holdout
        if not min_share and not holdout:
            return chances
        return steered(chances, np.array([0, len(chances)]), np.array([min_share]), np.array([holdout]))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {arm: place for place, arm in enumerate(self.live)}

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(self.live)

    @cached_property
    def _subsets(self) -> Subsets:
        return Subsets(self._alpha, self._beta)
