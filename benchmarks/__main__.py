"""Runs every speed benchmark, one after another. Each is also a module of its own, with `--help`."""

import subprocess
import sys

RUNS = [
    "consumer",
    "scale",
    "cold",
    "audit",
    "flood",
    "latency",
    "decisions",
    "models",
    "model_age",
    "http_choose",
    "replay rates",
    "wide",
    "dashboard",
    "evaluate speed",
    "bridge",
    "startup",
]

for run in RUNS:
    print(f"\n$ python -m benchmarks.{run}", flush=True)
    if status := subprocess.call([sys.executable, "-m", *f"benchmarks.{run}".split()]):
        sys.exit(status)
