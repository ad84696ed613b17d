"""The results as one HTML page that needs nothing else."""

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from armwise.arrays import Floats, Ints
from armwise.schema.campaign import PolicyName
from armwise_app import charts, formats
from armwise_app.charts import Axis, Bar, Series, figure, grid, tag
from armwise_app.demo.context import ContextResults
from armwise_app.demo.results import Results, Run
from armwise_app.demo.text import arm_table, summary

_MOST_TABLE_ROWS = 100
_MOST_POINTS = 500

_POLICIES: dict[PolicyName, tuple[int, str]] = {  # each one's colour, and what it does
    "ucb": (1, "Shows the arm whose click rate could still be the highest: its upper confidence bound."),
    "thompson": (0, "Shows each arm as often as it is likely to be the best."),
    "delayed-thompson": (
        2,
        "Thompson sampling that allows for clicks still to come, and compares arms on like traffic.",
    ),
    "uniform": (charts.GREY, "The baseline: a plain A/B test, which splits traffic evenly and learns nothing."),
}


def report(results: Results, context: ContextResults | None, dataset: str) -> Markup:
    title, header, rows = arm_table(
        results, _MOST_TABLE_ROWS, lambda clicks, shown: clicks + tag("span", f"/ {shown}", class_="out-of")
    )
    return charts.page(
        f"armwise demo: {dataset}",
        tag("h1", f"armwise demo: {dataset}"),
        tag("p", summary(results), class_="muted"),
        charts.stats(*(_headline(results, run) for run in results.runs)),
        _over_time(results),
        *([_context(context)] if context else []),
        *(_policy(results, run) for run in results.runs),
        tag("h2", "Arms"),
        figure(title, charts.table(header, rows), note="The true rate is the dataset's, which no policy can see."),
    )


def _headline(results: Results, run: Run) -> tuple[Markup, int, str]:
    lift = results.lift(run)
    remark = f"clicks, {lift} over uniform" if lift else "clicks"
    return charts.swatch(_POLICIES[run.policy][0], run.policy), run.total, remark


def _over_time(results: Results) -> Markup:
    rounds = _marks(results.plan.rounds)

    def so_far(by_round: ArrayLike) -> Floats:
        return _so_far(by_round, rounds)

    learners = [run for run in results.runs if run.policy != "uniform"]
    earned = [  # the two kinds of Thompson sampling can coincide, and dashes let both show
        Series(
            run.policy, rounds, so_far(run.clicked), _POLICIES[run.policy][0], dashed=run.policy == "delayed-thompson"
        )
        for run in learners
    ]
    name = "uniform" if len(learners) < len(results.runs) else "uniform, on average"
    baseline = Series(name, rounds, so_far(results.baseline_by_round), charts.GREY, dashed=True)
    best = so_far(results.best_by_round)
    missed = [one._replace(y=np.subtract(best, one.y)) for one in [*earned, baseline]]
    return grid(
        figure(
            "Cumulative clicks",
            charts.lines([*earned, baseline], Axis("Round"), Axis()),
            note="Against the baseline of an even split.",
        ),
        figure(
            "Clicks given up",
            charts.lines(missed, Axis("Round"), Axis()),
            note="Against always showing the best arm. Flat once it is found.",
        ),
    )


def _context(context: ContextResults) -> Markup:
    rounds, colour = _marks(len(context.without.clicks)), _POLICIES["delayed-thompson"][0]
    series = [
        Series("with the feature device", rounds, _so_far(context.with_device.clicks, rounds), colour),
        Series("without features", rounds, _so_far(context.without.clicks, rounds), charts.GREY, dashed=True),
    ]
    without, with_device = (
        run.shown / run.shown.sum(axis=1)[:, None] for run in (context.without, context.with_device)
    )
    rows = [
        [
            context.devices[device],
            context.arms[arm],
            formats.rate(context.rates[device, arm]),
            formats.share(without[device, arm]),
            formats.share(with_device[device, arm]),
        ]
        for device, arm in enumerate(context.rates.argmax(axis=1).tolist())
    ]
    return tag(
        "section",
        tag("h2", "Context pays off"),
        tag("p", context.summary, class_="muted"),
        grid(
            figure("Cumulative clicks", charts.lines(series, Axis("Round"), Axis()), note="Of delayed-thompson."),
            figure(
                "How often each device saw its best ad",
                charts.table(["Device", "Best ad", "True rate", "Without", "With"], rows),
                note="Without the feature, one ad has to serve every device.",
            ),
        ),
    )


def _marks(rounds: int) -> Ints:
    return np.unique(np.linspace(0, rounds, _MOST_POINTS + 1).astype(np.int64))


def _so_far(by_round: ArrayLike, marks: Ints) -> Floats:
    return np.concatenate([[0.0], np.cumsum(by_round)])[marks]


def _policy(results: Results, run: Run) -> Markup:
    arms = results.plan.matrix.arms
    colour, description = _POLICIES[run.policy]

    def bars(counts: list[int]) -> Markup:
        return charts.bars([Bar(arm, count, colour) for arm, count in zip(arms, counts, strict=True)])

    return tag(
        "section",
        tag("h2", run.policy),
        tag("p", description, class_="muted"),
        grid(
            figure("Times each arm was chosen", bars(run.impressions.tolist())),
            figure("Clicks per arm", bars(run.clicks.tolist())),
        ),
        figure("The arm chosen in each round", charts.dots(arms, [colour] * len(arms), run.chosen, Axis("Round"))),
    )
