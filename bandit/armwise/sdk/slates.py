"""Fills a slate from the top. Each slot is a fresh choice among the arms that the slots above have left."""

from collections.abc import Iterable

from armwise.policies.rules import with_holdout
from armwise.sdk.candidates import CandidateSet
from armwise.sdk.checks import Bids
from armwise.sdk.context import Context
from armwise.sdk.decisions import Decision, bid_of


def fill_slate(
    first: CandidateSet, slots: Iterable[tuple[str, float]], context: Context | None, bids: Bids | None, ts: int
) -> list[Decision]:
    """Each slot has an id and a point. The slate ends early where the candidates run out.

    Either all of a slate is holdout traffic or none of it is. Otherwise holdout slots would often come after the policy
    had taken the best arms, which would overstate the lift. The first slot that is not pinned decides. Propensities of
    later slots use `likely_holdout`: the probability that the slate is in the holdout, given the arms above.
    """
    campaign = first.campaign
    declared, values = campaign.read_context(context)
    slate: list[Decision] = []
    above: tuple[str, ...] = ()
    candidates: CandidateSet | None = first
    settled, holdout, likely_holdout = False, 0.0, 0.0
    for id, point in slots:
        if above:
            candidates = candidates and candidates.without(above[-1])
        if candidates is None:
            break
        if not settled:
            holdout = likely_holdout = candidates.holdout
        arm, chance, held = candidates.distribution(values, bids).draw(point, holdout, ts)
        propensity = min(with_holdout(chance, candidates.even, likely_holdout), 1.0)
        if likely_holdout:
            settled, holdout = True, float(held)
            likely_holdout *= candidates.even / propensity
        logged = None if candidates.is_fallback else propensity
        slot = bid_of(arm, bids), len(above) + 1, above or None
        slate.append(Decision(campaign.name, id, arm, logged, held, first.eligible, declared, *slot))
        above += (arm,)
    return slate
