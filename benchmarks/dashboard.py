"""How long the dashboard's pages and `status` take on a large namespace: `python -m benchmarks.dashboard`.

It gives the CPU time of the process that answers, on the in-memory twins, so Redis's own time is not in it.
"""

import time
from collections.abc import Callable

import numpy as np
from starlette.testclient import TestClient

from armwise.schema.events import Configure, encode, now_ms, pack
from armwise_app.embedded import Embedded
from armwise_app.http.app import application
from armwise_app.status import status
from armwise_app.terminal import print_table

CAMPAIGNS, ARMS, DAYS, IMPRESSIONS = 10_000, 1000, 14, 300_000
PAGES = ["/", "/?sort=Campaign", "/campaign?name=wide&by=country", "/report?name=wide", "/report?name=wide&by=hour"]


def fill(embedded: Embedded) -> None:
    """Many small campaigns of ten arms, and one with many arms, two features and two weeks of traffic."""
    random, now = np.random.default_rng(0), now_ms()
    events: list[object] = [Configure(f"shop-{n}", {"arms": list("ABCDEFGHIJ")}) for n in range(CAMPAIGNS)]
    events.append(Configure("wide", {"features": ["device", "country"], "holdout": 0.1, "keep": "30d"}))
    for n in range(10 * CAMPAIGNS):
        events.append({"type": "impression", "campaign": f"shop-{n // 10}", "id": str(n), "arm": "ABCDEFGHIJ"[n % 10]})
    for n, (arm, device, country) in enumerate(random.integers([ARMS, 3, 30], size=(IMPRESSIONS, 3)).tolist()):
        event = {"campaign": "wide", "id": str(n), "ts": now - (IMPRESSIONS - n) * DAYS * 86_400_000 // IMPRESSIONS}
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
    with Embedded() as embedded:
        fill(embedded)
        rows = [("status --json", best_time(lambda: encode(status(embedded.view)), 1))]
        with application(embedded.log, embedded.store, "benchmark", None) as app:
            browser = TestClient(app, "http://localhost")
            rows += [(page, best_time(lambda page=page: browser.get(page).raise_for_status(), 3)) for page in PAGES]
    print_table([f"{CAMPAIGNS:,} campaigns, and one of {ARMS:,} arms", "CPU-seconds"], rows)


if __name__ == "__main__":
    main()
