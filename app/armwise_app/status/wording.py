"""A campaign's figures in words, for the terminal and the dashboard alike."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from armwise.schema.campaign import Goal
from armwise_app import formats
from armwise_app.charts import duration
from armwise_app.status.campaigns import ArmFigures, CampaignStatus, CountFigures, DelayStatus
from armwise_app.status.lift import Lift

WITHOUT_BIDS = "Share now is for a request with no context or bids. Chance best does not allow for bids either."
SEGMENTS_WITHOUT_BIDS = "Share now and Chance best assume equal bids. An arm that is little known gets a larger share."

_SURE, _LIKELY = 0.95, 0.6  # chances of being best


class GoalWords(NamedTuple):
    rate: str  # what its rate is called
    write: Callable[[float], str]


GOALS: Mapping[Goal, GoalWords] = {
    "clicks": GoalWords("Click rate", formats.rate),
    "conversions": GoalWords("Conversion rate", formats.rate),
    "revenue": GoalWords("Revenue per 1,000", lambda revenue: formats.money(1000 * revenue)),
}


def verdict(campaign: CampaignStatus, quote: Callable[[str], str] = str) -> str:
    """Which arm is winning, and how sure that is. `quote` prepares its name for the sentence."""
    live = {name: arm for name, arm in campaign["arms"].items() if arm["live"]}
    goal = campaign["goal"]
    if not live:
        return "No arm is live, so callers get their fallback." if campaign["arms"] else "It has no arms yet."
    name = max(live, key=lambda name: live[name]["best"])
    if len(live) == 1:
        return f"{quote(name)} is the only live arm."
    if not campaign["clicks"] and not campaign["conversions"]:
        return "It is too early to say which arm is best."
    best = live[name]["best"]
    odds = f"{formats.chance(best)} chance that it earns the most {goal} for an impression"
    if best >= _SURE:
        return f"{quote(name)} is winning: {odds}."
    if best >= _LIKELY:
        return f"{quote(name)} is ahead, but not for certain: {odds}."
    return f"There is no clear winner yet. {quote(name)} is the likeliest: {odds}."


def sells(campaign: CampaignStatus) -> bool:
    """Whether conversions and revenue are worth their columns."""
    return campaign["goal"] != "clicks" or campaign["conversions"] > 0


def count_cells(counts: CountFigures, with_sales: bool) -> dict[str, object]:
    """Cells by their headings, here and below."""
    sales = {"Conversions": counts["conversions"], "Revenue": formats.money(counts["revenue"])}
    return {"Impressions": counts["impressions"], "Clicks": counts["clicks"], **(sales if with_sales else {})}


def estimate_cells(arm: ArmFigures, goal: Goal) -> dict[str, object]:
    name, write = GOALS[goal]
    tried = arm["impressions"] > 0  # until then there is only the prior, which would read as a finding
    return {
        name: write(arm["goal_rate"]) if tried else "-",
        "95% interval": " to ".join(map(write, arm["goal_interval"])) if tried else "-",
        "Share": formats.share(arm["share"]),
        "Share now": formats.share(arm["probability"]),
        "Chance best": formats.chance(arm["best"]) if arm["live"] else "-",
    }


def counts_in_words(counts: CountFigures, with_sales: bool) -> str:
    parts = [formats.counted(counts["impressions"], "impression"), formats.counted(counts["clicks"], "click")]
    if with_sales:
        parts += [formats.counted(counts["conversions"], "conversion"), f"{formats.money(counts['revenue'])} revenue"]
    return ", ".join(parts)


def segment_name(value: str | None) -> str:
    return "(not recorded)" if value is None else value or "(missing)"


def within(delay_ms: float) -> str:
    return f"within {duration(delay_ms)}" if delay_ms >= 1 else "at once"


def delay_sentence(events: str, delay: DelayStatus, expected: float) -> str:
    half, most = within(delay["median_ms"]), within(delay["p90_ms"])
    timing = f"90% of the {events} come {most}" if half == most else f"Half of the {events} come {half}, and 90% {most}"
    return f"{timing}; expect about {round(expected):,} more." if round(expected) else f"{timing}."


def lift_interval(lift: Lift) -> str:
    return "95%: {:+.1%} to {:+.1%}".format(*lift["interval"])
