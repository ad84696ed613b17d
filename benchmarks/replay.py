"""Whether UCB and Thompson sampling are the textbook's, and how fast `armwise demo` and `armwise replay` run.

python -m benchmarks.replay ucb ADS_CSV
python -m benchmarks.replay seeds ADS_CSV [--seeds 400]
python -m benchmarks.replay rates [--rows 1000000] [--repeats 3]

ADS_CSV is Ads_CTR_Optimisation.csv. `ucb` and `rates` start servers as the tests do, and `rates` times whole processes.
"""

import argparse
import json
import resource
import secrets
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from armwise.config.settings import Settings
from armwise_app.demo.results import run_demo
from armwise_app.terminal import print_table
from armwise_producer.generated import generate_matrix
from armwise_producer.matrix import open_matrix
from armwise_producer.replay import Plan
from tests.commands import Armwise
from tests.servers.common import common_servers, namespaces

# Thompson sampling from Beta(1, 1) with feedback after every round, over 400 seeds. For each number of rounds: the
# mean and standard deviation of the clicks, and the share of runs that show Ad 5 most.
KNOWN = {500: (89.7, 10.0, 0.79), 1000: (206.4, 17.4, 0.92), 10_000: (2595.9, 19.0, 1.0)}
KNOWN_SEEDS = 400
KNOWN_UCB = {500: 60, 1000: 155, 10_000: 2178}  # the clicks after so many rounds


def ucb(dataset: Path) -> bool:
    """Whether `demo`, `compare` and `replay --lockstep` all earn the known clicks."""
    rows = []
    with _with_consumer() as (armwise, _):
        for rounds, known in KNOWN_UCB.items():
            options = dataset.resolve(), "--policy", "ucb", "--rounds", rounds, "--json"
            demo, compare, replay = (
                json.loads(armwise(*command, *options, check=True, timeout=600).stdout)
                for command in (["demo"], ["compare"], ["replay", "--campaign", "ucb", "--reset", "--lockstep"])
            )
            played = [report["campaigns"]["ucb"]["clicks"] for report in (demo, replay)]
            rows.append((rounds, known, *played, round(compare["policies"]["ucb"]["clicks"]["mean"])))
    print_table(["Rounds", "Known", "demo", "replay --lockstep", "compare"], rows, text_columns=0)
    return all(len(set(clicks)) == 1 for _, *clicks in rows)


def seeds(dataset: Path, count: int) -> bool:
    """Whether every mean is within three standard errors of the known one."""
    matrix = open_matrix(dataset)
    plan, best = Plan("ads", matrix, max(KNOWN), "thompson"), matrix.arms.index("Ad 5")
    runs = [run_demo([plan], seed).runs[0] for seed in range(count)]
    rows, distances = [], []
    for rounds, (mean, deviation, found) in KNOWN.items():
        clicks = [int(run.clicked[:rounds].sum()) for run in runs]
        led = statistics.fmean(np.bincount(run.chosen[:rounds]).argmax() == best for run in runs)
        distances.append((statistics.fmean(clicks) - mean) / (deviation * (1 / count + 1 / KNOWN_SEEDS) ** 0.5))
        ours = f"{statistics.fmean(clicks):.1f}, {statistics.stdev(clicks):.1f}"
        rows.append((rounds, ours, f"{mean}, {deviation}", f"{distances[-1]:+.1f}", f"{led:.0%}", f"{found:.0%}"))
    print_table(["Rounds", "Clicks: mean, sd", "Known", "Errors apart", "Ad 5 shown most", "Known"], rows)
    return max(map(abs, distances)) < 3


def rates(rows: int, repeats: int) -> None:
    with _with_consumer() as (armwise, folder):
        dataset = _write_dataset(folder / "ads.csv", rows)
        replay = ("replay", dataset, "--campaign", "ads", "--reset", "--policy")
        lockstep = min(rows, 10_000)
        cases = {
            "demo, four policies": (4 * 10_000, "demo"),
            "replay --lockstep, ucb": (lockstep, *replay, "ucb", "--lockstep", "--rounds", lockstep),
            "replay --lockstep, thompson": (lockstep, *replay, "thompson", "--lockstep", "--rounds", lockstep),
            "replay, delayed-thompson": (rows, *replay, "delayed-thompson"),
            "replay, ucb": (rows, *replay, "ucb"),
        }
        armwise(*replay, "uniform", "--rounds", 1, check=True)  # ends once the consumer is at work
        table = [(name, *_measure(armwise, repeats, *case)) for name, case in cases.items()]
    print_table(["Command", "Rounds", "Seconds (range)", "CPU seconds", "Rounds a second"], table)


@contextmanager
def _with_consumer() -> Iterator[tuple[Armwise, Path]]:
    with common_servers() as servers, namespaces(servers) as delete, tempfile.TemporaryDirectory() as folder:
        settings = Settings(kafka=servers.kafka, redis_url=servers.redis_url, namespace=f"bench-{secrets.token_hex(6)}")
        try:
            with Armwise(settings, cwd=folder) as armwise:
                armwise.start("consume")
                yield armwise, Path(folder)
        finally:
            delete(settings.namespace)


def _measure(armwise: Armwise, repeats: int, rounds: int, *arguments: object) -> tuple[int, str, str, int]:
    seconds, cpu = [], []
    for _ in range(repeats):
        started, used = time.monotonic(), _children_cpu()
        done = armwise(*arguments, "--json", check=True, timeout=600)
        seconds.append(time.monotonic() - started)
        cpu.append(_children_cpu() - used)
        counted = sum(campaign["impressions"] for campaign in json.loads(done.stdout)["campaigns"].values())
        assert counted == rounds, f"{arguments} counted {counted:,} impressions, not {rounds:,}"
    median = statistics.median(seconds)
    spread = f"{median:.1f} ({min(seconds):.1f} - {max(seconds):.1f})"
    return rounds, spread, f"{statistics.median(cpu):.1f}", round(rounds / median)


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _write_dataset(path: Path, rows: int) -> Path:
    matrix = generate_matrix(rows)
    np.savetxt(path, np.concatenate(list(matrix.chunks())), "%d", ",", header=",".join(matrix.arms), comments="")
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("ucb").add_argument("dataset", type=Path)
    many = commands.add_parser("seeds")
    many.add_argument("dataset", type=Path)
    many.add_argument("--seeds", type=int, default=KNOWN_SEEDS)
    timed = commands.add_parser("rates")
    timed.add_argument("--rows", type=int, default=1_000_000)
    timed.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if options.command == "rates":
        rates(options.rows, options.repeats)
    elif options.command == "ucb":
        sys.exit(0 if ucb(options.dataset) else "UCB did not earn the known clicks")
    elif not seeds(options.dataset, options.seeds):
        sys.exit("a mean is more than three standard errors from the known one")
