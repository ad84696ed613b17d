"""A comparison as one HTML page that needs nothing else."""

from collections.abc import Mapping, Sequence

import numpy as np
from markupsafe import Markup

from armwise.arrays import Floats
from armwise.learning.delay import EDGES
from armwise_app import charts
from armwise_app.charts import Axis, Series, figure, grid, tag
from armwise_app.compare import table
from armwise_producer.simulation.comparison import Estimate, scores
from armwise_producer.simulation.contenders import CONTENDERS
from armwise_producer.simulation.matrix_world import ROUND_MS, MatrixWorld
from armwise_producer.simulation.result import Result
from armwise_producer.simulation.world import World

_COLOURS = dict(zip(CONTENDERS, (2, 0, 3, 4, 1, 7, 8, 9, 2, 5, 6, charts.GREY), strict=True))
_DASHED = ("thompson-per-batch", "no-features")  # they often lie on another line
_MOST_DELAY_CURVES = 300


def report(
    title: str, about: str, world: World, results: Mapping[str, Result], slowed: Mapping[str, Sequence[Result]]
) -> Markup:
    """`slowed` has each policy's results at several lengths of delay, the shortest first."""
    rows = [(charts.swatch(_COLOURS[name], name), *cells) for name, *cells in table.rows(world, scores(results))]
    return charts.page(
        f"armwise compare: {title}",
        tag("h1", f"armwise compare: {title}"),
        tag("p", about, class_="muted"),
        figure("Results", charts.table(table.header(world), rows), note=table.key(world)),
        grid(
            _regret_over_time(world, results),
            _regret_against_delay(world, slowed),
            _traffic_on_best(world, results),
            _learned_delay(world, results),
        ),
        tag("h2", "Share of traffic in the first campaign"),
        grid(*(_traffic(world, name, result) for name, result in results.items())),
    )


def _regret_over_time(world: World, results: Mapping[str, Result]) -> Markup:
    series = [_with_errors(name, result.times / _unit(world), result.regret_so_far) for name, result in results.items()]
    plot = charts.lines(series, _axis(world, "Time"), Axis(f"{world.unit.capitalize()} lost"))
    return figure("Regret over time", plot, note="The mean over campaigns. Bands are two standard errors.")


def _regret_against_delay(world: World, slowed: Mapping[str, Sequence[Result]]) -> Markup:
    medians = np.array([result.median_delay for result in next(iter(slowed.values()))]) / _unit(world)
    series = [_with_errors(name, medians, [result.regret for result in results]) for name, results in slowed.items()]
    plot = charts.lines(series, _axis(world, "Median delay"), Axis(f"{world.unit.capitalize()} lost"))
    return figure("Regret against delay", plot, note="A sample of the campaigns again, with slower and quicker clicks.")


def _traffic_on_best(world: World, results: Mapping[str, Result]) -> Markup:
    series = [_series(name, result.times[1:] / _unit(world), result.share_on_best) for name, result in results.items()]
    plot = charts.lines(series, _axis(world, "Time"), Axis("Share", "percent", low=0, high=1))
    return figure("Traffic on the best arm", plot, note="Over all campaigns.")


def _learned_delay(world: World, results: Mapping[str, Result]) -> Markup:
    title = "The learned delay against the true one"
    name = next((name for name in results if CONTENDERS[name].settings.policy == "delayed-thompson"), None)
    if name is None:
        return figure(title, tag("p", "None of these policies learns it.", class_="muted"))
    result = results[name]
    bins = np.flatnonzero(result.true_delays)
    if not bins.any():
        return figure(title, tag("p", "No click is delayed.", class_="muted"))
    ends = np.arange(max(bins[0] - 8, 1), bins[-1] + 9)
    ages, true = EDGES[ends + 1] - 1, result.true_delays.cumsum()[ends] / result.true_delays.sum()
    campaigns = range(min(len(result.regret), _MOST_DELAY_CURVES))
    low, middle, high = np.quantile([result.beliefs.delay.cdf(c, ages) for c in campaigns], [0.05, 0.5, 0.95], axis=0)
    x = ages / _unit(world)
    series = [
        Series("Learned", x, middle, _COLOURS[name], low, high),
        Series("True", x, true, charts.GREY, dashed=True),
    ]
    plot = charts.lines(series, _axis(world, "Delay")._replace(log=True), Axis("Clicks come", "percent", low=0, high=1))
    return figure(title, plot, note=f"At the end, under {name}. The band holds nine campaigns in ten.")


def _traffic(world: World, name: str, result: Result) -> Markup:
    arms = world.bounds[1]
    shown = np.diff(result.shown_so_far, axis=0).T
    colours = charts.arm_colours(world.rates[:arms])
    plot = charts.stacked(world.names[:arms], colours, result.times[1:] / _unit(world), shown, _axis(world, "Time"))
    return figure(name, plot, note=CONTENDERS[name].about)


def _with_errors(name: str, x: Floats, samples: Floats | Sequence[Floats]) -> Series:
    mean, error = np.array([Estimate.of(sample) for sample in samples]).T
    return _series(name, x, mean)._replace(low=np.maximum(mean - 2 * error, 0), high=mean + 2 * error)


def _series(name: str, x: Floats, y: Floats) -> Series:
    return Series(name, x, y, _COLOURS[name], dashed=name in _DASHED)


def _unit(world: World) -> int:
    return ROUND_MS if isinstance(world, MatrixWorld) else 1


def _axis(world: World, label: str) -> Axis:
    return Axis(f"{label}, in rounds") if isinstance(world, MatrixWorld) else Axis(label, "duration")
