"""The scores, as rows and as JSON."""

from collections.abc import Mapping

from armwise_producer.simulation.comparison import Estimate, Score
from armwise_producer.simulation.world import World


def header(world: World) -> tuple[str, ...]:
    return "Policy", "Regret", "95th percentile", world.unit.capitalize(), "Gain"


def key(world: World) -> str:
    return (
        f"Regret is the {world.unit} that a campaign loses by not always showing its best arm. Gain is the regret of "
        "the best baseline here over this policy's. Each ± is one standard error."
    )


def rows(world: World, scores: Mapping[str, Score]) -> list[tuple[str, ...]]:
    """The least regret first."""
    return [
        (name, _cell(score.regret, 1), f"{score.p95:,.1f}", _cell(earned, 1), _cell(score.gain, 2))
        for name, score in sorted(scores.items(), key=lambda item: item[1].regret.mean)
        for earned in [score.clicks if world.unit == "clicks" else score.earned]
    ]


def as_objects(scores: Mapping[str, Score]) -> dict[str, object]:
    return {
        name: {
            "regret": score.regret._asdict() | {"p95": score.p95},
            "clicks": score.clicks._asdict(),
            "earned": score.earned._asdict(),
            "gain": score.gain._asdict() if score.gain else None,
        }
        for name, score in scores.items()
    }


def _cell(estimate: Estimate | None, decimals: int) -> str:
    if estimate is None:
        return "-"
    return f"{estimate.mean:,.{decimals}f}" + (f" ± {estimate.error:,.{decimals}f}" if estimate.error else "")
