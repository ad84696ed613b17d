"""How long the dashboard's pages and `status` take on a large namespace: `python -m benchmarks.dashboard`.

It gives the CPU time of the process that answers, on the in-memory adapters, so Redis's own time is not in it.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
from starlette.testclient import TestClient

from armwise.schema.events import Configure, encode, now_ms, pack
from armwise_app.embedded import Embedded
from armwise_app.http.app import application
from armwise_app.status import status
from armwise_app.terminal import print_table

DAYS = 14
PAGES = ["/", "/?sort=Campaign", "/campaign?name=wide&by=country", "/report?name=wide", "/report?name=wide&by=hour"]


def fill(embedded: Embedded, campaigns: int, arms: int, impressions: int) -> None:
    """Many small campaigns of ten arms, and one with many arms, two features and two weeks of traffic."""
    random, now = np.random.default_rng(0), now_ms()
    events: list[object] = [Configure(f"shop-{n}", {"arms": list("ABCDEFGHIJ")}) for n in range(campaigns)]
    events.append(Configure("wide", {"features": ["device", "country"], "holdout": 0.1, "keep": "30d"}))
    for n in range(10 * campaigns):
        events.append({"type": "impression", "campaign": f"shop-{n // 10}", "id": str(n), "arm": "ABCDEFGHIJ"[n % 10]})
    for n, (arm, device, country) in enumerate(random.integers([arms, 3, 30], size=(impressions, 3)).tolist()):
        event = {"campaign": "wide", "id": str(n), "ts": now - (impressions - n) * DAYS * 86_400_000 // impressions}
        context = {"device": device, "country": country}
        events.append({"type": "impression", "arm": f"ad-{arm}", "context": context, "holdout": n % 10 == 0} | event)
        if random.random() < 0.03:
            events.append({"type": "click"} | event)
    publisher = embedded.log.publisher()
    for record in pack(map(encode, events)):
        publisher.send(embedded.log.topics.events, record, partition=0)
    embedded.consume()


def best_time(work: Callable[[], object], tries: int) -> str:
    times = []
    for _ in range(tries):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return f"{min(times):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--campaigns", type=int, default=10_000)
    parser.add_argument("--arms", type=int, default=1000, help="of the wide campaign")
    parser.add_argument("--impressions", type=int, default=300_000, help="of the wide campaign")
    options = parser.parse_args()
    with Embedded() as embedded:
        fill(embedded, **vars(options))
        rows = [("status --json", best_time(lambda: encode(status(embedded.view)), 1))]
        with application(embedded.log, embedded.store, "benchmark", None) as app:
            browser = TestClient(app, "http://localhost")
            rows += [(page, best_time(lambda page=page: browser.get(page).raise_for_status(), 3)) for page in PAGES]
    print_table([f"{options.campaigns:,} campaigns, and one of {options.arms:,} arms", "CPU-seconds"], rows)


if __name__ == "__main__":
    main()
