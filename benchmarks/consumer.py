"""The consumer beside its peers on the same log, and on workloads of other shapes. Whole processes are timed.

Kafka Streams has two threads, and armwise two workers.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from statistics import median

from armwise_app.terminal import print_table
from benchmarks.rig import PEERS, Rig, Run, rig, spread

CAMPAIGNS = 250


def side_by_side(rig: Rig, title: str, contenders: dict[str, Callable[[], Run]], repeats: int) -> None:
    """Take turns, so that noise falls on all alike. Ratios are to the first contender."""
    runs: dict[str, list[Run]] = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, contender in contenders.items():
            runs[name].append(contender())
    events, base = rig.truth["received"], next(iter(runs.values()))
    rows = [
        [
            name,
            spread([events / run.seconds for run in some], 1000),
            f"{median(run.seconds for run in base) / median(run.seconds for run in some):.2f}x",
            spread([events / run.cpu_seconds for run in some], 1000),
            f"{median(run.cpu_seconds for run in base) / median(run.cpu_seconds for run in some):.2f}x",
            spread([float(run.output.split()[-1]) for run in some], 1000) if some[0].output else "",
        ]
        for name, some in runs.items()
    ]
    print(f"\n{title}: {events:,} events, in thousands")
    print_table(["", "a second", "ratio", "a CPU-second, with servers", "ratio", "a second, first event to last"], rows)


def against_streams(rig: Rig, impressions: int, repeats: int, *, per_record: int, everything: int = 0) -> None:
    def streams() -> Run:
        return rig.peer(PEERS / "kafka-streams" / "run", rig.truth["received"], "memory", 2)

    rig.fill(10_000, per_record=100)
    streams()  # builds it
    rig.fill(impressions, campaigns=CAMPAIGNS, per_record=per_record, everything=everything)
    client = "kafka-python" if per_record > 1 and not everything else "confluent"
    ours = {f"armwise, {client}": partial(rig.drain, client, 2)}
    title = f"{'Everything on' if everything else 'Plain'}, {per_record} a record"
    side_by_side(rig, title, {"Kafka Streams": streams} | ours, repeats)


def against_python(rig: Rig, impressions: int, repeats: int) -> None:
    def by_hand() -> Run:
        return rig.peer(sys.executable, PEERS / "by_hand.py", rig.truth["received"], "kafka-python")

    rig.fill(impressions // 20, campaigns=CAMPAIGNS, per_record=1)
    contenders = {"by_hand.py": by_hand, "armwise, kafka-python": partial(rig.drain, "kafka-python", 2)}
    side_by_side(rig, "Plain, 1 a record", contenders, repeats)


def other_shapes(rig: Rig, impressions: int, repeats: int) -> None:
    shapes: dict[str, dict[str, object]] = {
        "standard": {"campaigns": CAMPAIGNS},
        "10,000 campaigns": {"campaigns": 10_000},
        "librdkafka's partitioner": {"campaigns": CAMPAIGNS, "partitioner": "consistent_random"},
    }
    rates: dict[str, list[float]] = {name: [] for name in shapes}
    for name, shape in shapes.items():
        for repeat in range(repeats):
            if repeat == 0 or "partitioner" in shape:  # forwarding adds to the log
                rig.fill(impressions // 2, per_record=100, **shape)
            rates[name].append(rig.truth["received"] / rig.drain("confluent", 2).seconds)
    print("\nPlain, 100 a record: thousands of events a second")
    base = median(rates["standard"])
    print_table(["", "rate", "ratio"], [[n, spread(r, 1000), f"{median(r) / base:.2f}x"] for n, r in rates.items()])


def main() -> None:
    parts: dict[str, Callable[[Rig, int, int], None]] = {
        "batched": partial(against_streams, per_record=100),
        "single": partial(against_streams, per_record=1),
        "everything": partial(against_streams, per_record=100, everything=1),
        "python": against_python,
        "shapes": other_shapes,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    parser.add_argument("--impressions", type=int, default=20_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with rig() as servers:
        for name in args.only:
            parts[name](servers, args.impressions, args.repeats)


if __name__ == "__main__":
    main()
