"""How often `armwise evaluate`'s intervals cover the truth, and what a large log costs.

python -m benchmarks.evaluate coverage [--runs 1000]
python -m benchmarks.evaluate speed [--rows 10000000]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np

from armwise.policies.beta import chance_of_best
from armwise.policies.rules import with_holdout
from armwise_producer.evaluation.report import evaluate
from armwise_producer.evaluation.rewards import Reward
from armwise_producer.logs.decisions import DecisionLog
from armwise_producer.logs.names import EligibleSets

ADS = (0.170, 0.130, 0.073, 0.120, 0.270, 0.013, 0.111, 0.209, 0.095, 0.049)
HEADLINES = (0.010, 0.015, 0.020, 0.025, 0.040)


class Case(NamedTuple):
    rates: tuple[float, ...]
    rows: int
    holdout: float  # 1 is a uniform log, and 0 plain Thompson sampling
    refresh: int = 50
    last_rates: tuple[float, ...] | None = None  # the rates move to these in a straight line

    def rates_at(self, progress: float) -> np.ndarray:
        return np.array(self.rates) * (1 - progress) + np.array(self.last_rates or self.rates) * progress


CASES = {
    "uniform, 5 arms near 2%": Case(HEADLINES, 10_000, 1, 10_000),
    "uniform, 34 arms at 0.5%": Case((0.005,) * 34, 10_000, 1, 10_000),
    "uniform, 2 arms near 50%": Case((0.45, 0.55), 1000, 1, 1000),
    "Thompson, 10% holdout": Case(HEADLINES, 20_000, 0.1, 100),
    "Thompson, 5 arms near 2%": Case(HEADLINES, 20_000, 0, 100),
    "Thompson, 10 arms up to 27%": Case(ADS, 10_000, 0, 20),
    "Thompson, 3 equal arms": Case((0.05,) * 3, 5000, 0, 20),
    "Thompson, 2 arms far apart": Case((0.1, 0.5), 2000, 0, 5),
    "Thompson, rates drift": Case((0.02, 0.04, 0.06), 20_000, 0, 100, (0.06, 0.04, 0.05)),
    "Thompson, a dropped arm improves": Case((0.05, 0.2, 0.3), 10_000, 0, 50, (0.4, 0.2, 0.3)),
}


def simulate(case: Case, runs: int, seed: int) -> Iterator[DecisionLog]:
    """Logs of Thompson sampling with a holdout, with their exact propensities."""
    rng, arms = np.random.default_rng(seed), len(case.rates)
    bounds, first = np.arange(runs + 1) * arms, np.arange(runs)[:, None] * arms
    alpha, beta = np.ones(runs * arms), np.ones(runs * arms)
    parts = []
    for start in range(0, case.rows, case.refresh):
        chances = with_holdout(chance_of_best(alpha, beta, bounds), 1 / arms, case.holdout)
        edges = chances.reshape(runs, 1, arms).cumsum(axis=2)
        arm = (rng.random((runs, case.refresh, 1)) * edges[:, :, -1:] >= edges).sum(axis=2)
        click = rng.random(arm.shape) < case.rates_at((start + case.refresh / 2) / case.rows)[arm]
        np.add.at(alpha, (first + arm)[click], 1)
        np.add.at(beta, (first + arm)[~click], 1)
        parts.append((arm, click, chances[first + arm]))
    sets, names = EligibleSets(np.array([0, arms]), np.arange(arms)), [str(arm) for arm in range(arms)]
    for run in zip(*(np.hstack(column) for column in zip(*parts, strict=True)), strict=True):
        yield DecisionLog(names, sets, *run)


class Coverage(NamedTuple):
    given: float  # the share of runs with an interval
    covered: float  # of those
    width: float  # the median
    normal: float  # what IPS +- 1.96 standard errors covers


def coverage(case: Case, runs: int, seed: int = 0) -> dict[str, Coverage]:
    """For `uniform`, and for each arm."""
    rates = case.rates_at(0.5)
    targets = {"uniform": np.full(len(rates), 1 / len(rates))} | {
        f"arm:{a}": t for a, t in enumerate(np.eye(len(rates)))
    }
    intervals, normal = {name: [] for name in targets}, {name: [] for name in targets}
    for log in simulate(case, runs, seed):
        estimates = evaluate(log).policies
        for name, target in targets.items():
            intervals[name].append(estimates[name].interval())
            terms = target[log.choice] / log.propensity * log.click
            normal[name].append(abs(terms.mean() - target @ rates) <= 1.96 * terms.std() / len(log) ** 0.5)
    return {name: _scored(intervals[name], target @ rates, np.mean(normal[name])) for name, target in targets.items()}


def revenue_coverage(case: Case, runs: int, seed: int = 0) -> Coverage:
    """For `uniform`, where a quarter of the clicks buy, and orders are lognormal with a mean of 50 and a sigma of 1."""
    rng, intervals, normal = np.random.default_rng([seed, 1]), [], []
    truth = case.rates_at(0.5).mean() * 50 / 4
    for log in simulate(case, runs, seed):
        revenue = (log.click & (rng.random(len(log)) < 1 / 4)) * rng.lognormal(np.log(50) - 0.5, 1, len(log))
        found = evaluate(replace(log, revenue=revenue), ["uniform"], reward=Reward("revenue"))
        intervals.append(found.policies["uniform"].interval())
        terms = revenue / len(case.rates) / log.propensity
        normal.append(abs(terms.mean() - truth) <= 1.96 * terms.std() / len(log) ** 0.5)
    return _scored(intervals, truth, np.mean(normal))


def replay_coverage(case: Case, runs: int, seed: int = 0) -> Coverage:
    """For `thompson`, against its mean rate in live runs as long as the replay, by drawing from the posteriors."""
    intervals = [evaluate(log, ["thompson"]).policies["thompson"].interval() for log in simulate(case, runs, seed)]
    rng, rates, lives = np.random.default_rng(seed), np.array(case.rates), np.arange(1000)
    counts, rounds, earned = np.ones((2, len(lives), len(rates))), round(case.rows * case.holdout / len(rates)), 0
    for _ in range(rounds):
        arm = rng.beta(counts[1], counts[0]).argmax(axis=1)
        counts[(rng.random(len(lives)) < rates[arm]).astype(int), lives, arm] += 1
        earned += rates[arm].mean()
    return _scored(intervals, earned / rounds, np.nan)


def _scored(intervals: list[tuple[float, float] | None], truth: float, normal: float) -> Coverage:
    low, high = np.array([interval for interval in intervals if interval]).reshape(-1, 2).T
    return Coverage(len(low) / len(intervals), np.mean((low <= truth) & (truth <= high)), np.median(high - low), normal)


def study(runs: int) -> None:
    print(f"{'Log':34}{'Policy':22}{'Given':>8}{'Covered':>9}{'Width':>8}{'Normal':>8}")

    def show(log: str, policy: str, found: Coverage) -> None:
        print(
            f"{log:34}{policy:22}{found.given:8.1%}{found.covered:9.1%}{found.width:8.2%}{found.normal:8.1%}".replace(
                "nan%", "   -"
            ),
            flush=True,
        )

    for name, case in CASES.items():
        found = coverage(case, runs)
        show(name, "uniform", found.pop("uniform"))
        show("", "best arm", found[f"arm:{case.rates_at(0.5).argmax()}"])
        show("", "least covered arm", min(found.values(), key=lambda arm: arm.covered))
    for name in ("uniform, 5 arms near 2%", "Thompson, 10% holdout"):
        show(name, "uniform, revenue", revenue_coverage(CASES[name], runs))
    show("uniform, 10 arms up to 27%", "thompson", replay_coverage(Case(ADS, 10_000, 1, 10_000), runs // 4))
    show("Thompson, 30% holdout", "thompson", replay_coverage(Case((0.1, 0.15, 0.3), 10_000, 0.3, 100), runs // 4))


def write_logs(folder: Path, rows: int) -> None:
    """One log in the form that `armwise export` writes, as CSV, as Parquet, and as two tables."""
    import polars as pl

    rng = np.random.default_rng(0)
    chances = 0.02 + 0.8 * np.array(ADS) ** 4 / (np.array(ADS) ** 4).sum()
    arm = rng.choice(len(ADS), rows, p=chances)
    log = pl.DataFrame({"arm": arm, "propensity": chances[arm], "click": rng.random(rows) < np.array(ADS)[arm]}).select(
        id=pl.format("d{}", pl.int_range(rows).hash()),
        time=(1_790_000_000_000 + pl.int_range(rows) * 100).cast(pl.Datetime("ms", "UTC")),
        arm=pl.format("Ad {}", "arm"),
        propensity="propensity",
        eligible=pl.lit(None, pl.String),
        holdout=0,
        click=pl.col("click").cast(pl.Int8),
        delay=pl.when("click").then(pl.Series(rng.lognormal(4, 1.5, rows).round(3))),
    )
    form = {"datetime_format": "%Y-%m-%dT%H:%M:%S%.3fZ"}
    log.write_csv(folder / "log.csv", **form)
    log.write_parquet(folder / "log.parquet")
    log.select("id", "time", "arm", "propensity").write_csv(folder / "impressions.csv", **form)
    clicked_at = pl.col("time") + pl.duration(milliseconds=(pl.col("delay") * 1000).cast(pl.Int64))
    log.filter(click=1).select("id", clicked_at).write_csv(folder / "clicks.csv", **form)


def speed(most_rows: int) -> None:
    runs = {
        "CSV, uniform and each arm": "log.csv",
        "Parquet, uniform and each arm": "log.parquet",
        "two CSV files, with a window": "impressions.csv --clicks clicks.csv --window 1h",
        "CSV, three learning policies": "log.csv --policy ucb --policy thompson --policy delayed-thompson",
    }
    print(f"{'Log':32}{'Rows':>12}{'Wall s':>8}{'CPU s':>8}{'Peak MB':>9}")
    for rows in (most_rows // 10, most_rows):
        with tempfile.TemporaryDirectory() as folder:
            # In another process, since a command's peak memory starts from that of the one that starts it.
            with get_context("spawn").Pool(1) as pool:
                pool.apply(write_logs, (Path(folder), rows))
            for name, arguments in runs.items():
                command = [Path(sys.executable).with_name("armwise"), "evaluate", *arguments.split(), "--json"]
                start = time.perf_counter()
                with subprocess.Popen(
                    command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
                ) as process:
                    assert json.load(process.stdout)["rows"] == rows
                    usage = os.wait4(process.pid, 0)[2]
                wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
                print(f"{name:32}{rows:12,}{wall:8.1f}{cpu:8.1f}{usage.ru_maxrss / 1024:9.0f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["coverage", "speed"])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=10_000_000)
    options = parser.parse_args()
    study(options.runs) if options.part == "coverage" else speed(options.rows)
