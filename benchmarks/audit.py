"""The peak memory and the CPU time of `audit` and `export`, on one partition with very many open impressions."""

import argparse
import os
import subprocess
from contextlib import closing
from tempfile import TemporaryDirectory

from armwise.adapters.kafka import KafkaLog
from benchmarks import cold
from benchmarks.rig import Rig, rig


def measure(servers: Rig, *arguments: str) -> None:
    with subprocess.Popen(["armwise", *arguments], env=servers.env) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"armwise {arguments[0]} failed"
    print(f"{arguments[0]}: a peak of {usage.ru_maxrss >> 10:,} MiB, {usage.ru_utime + usage.ru_stime:.0f} CPU-seconds")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--open", type=int, default=100_000_000, help="impressions; a multiple of 4,000")
    count = parser.parse_args().open
    cold.CAMPAIGNS = 1  # so that the export has them all
    with rig() as servers, TemporaryDirectory() as folder:
        with closing(KafkaLog(servers.settings.model_copy(update={"partitions": 1}))) as log:
            log.ensure_topics()
            cold.Traffic(log, count).send(count, clicks_behind=0)
        servers.run("armwise", "consume", "--drain")
        measure(servers, "export", "c00", f"{folder}/decisions.parquet")
        measure(servers, "audit")


if __name__ == "__main__":
    main()
