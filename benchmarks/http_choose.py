"""HTTP routes against an empty one, /healthz, which passes through the same server, middleware and router.

One `armwise serve` takes keep-alive requests from wrk. Routes take turns, so that each meets the same noise.
"""

import argparse
import json
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.decisions import contexts, create
from benchmarks.rig import Rig, rig, spread
from tests.commands import Armwise
from tests.web.serving import Server, click, impression, serving


class Route(NamedTuple):
    path: str
    bodies: Sequence[object]  # sent in turn; without any, the request is a GET
    target: int | None = None  # in percent of the empty route's rate


CAMPAIGNS = [f"campaign-{number}" for number in range(100)]
ONE = CAMPAIGNS[0]
WITH_FEATURES = "with-features"
VISITORS = [{"campaign": WITH_FEATURES, "context": context} for context in contexts(1000)]
ROUTES = {
    "empty": Route("/healthz", []),
    "choose": Route("/v1/choose", [{"campaign": ONE}], 70),
    "choose, three features": Route("/v1/choose", VISITORS, 70),
    "choose, 5 eligible": Route("/v1/choose", [{"campaign": ONE, "eligible": [f"ad-{arm}" for arm in range(5)]}], 70),
    "choose, 100 campaigns in turn": Route("/v1/choose", [{"campaign": name} for name in CAMPAIGNS], 70),
    "rank 3, three features": Route("/v1/rank", [visitor | {"count": 3} for visitor in VISITORS], 50),
    "choose-many, 100": Route("/v1/choose-many", [{"campaign": ONE, "count": 100}]),
    "click": Route("/v1/click", [click(ONE, "a1")]),
    "events, 100": Route("/v1/events", [[impression(ONE, number, "ad-0") for number in range(100)]]),
}
POST_IN_TURN = """
local requests, turn = {}, 0
function init()
  for i, body in ipairs({%s}) do
    requests[i] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end
function request()
  turn = turn %% #requests + 1
  return requests[turn]
end
"""


class Rate(NamedTuple):
    per_second: float
    per_cpu_second: float  # of the server's process, its logging included


def metric(server: Server, name: str) -> float:
    return float(re.findall(rf"^{name} (.+)$", server.get("/metrics").text, re.MULTILINE)[0])


def load(rig: Rig, server: Server, path: str, bodies: Sequence[object], seconds: int) -> Rate:
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "request.lua")
        script.write_text(POST_IN_TURN % ", ".join(f"[=[{json.dumps(body)}]=]" for body in bodies) if bodies else "")
        before = metric(server, "process_cpu_seconds_total")
        output = rig.run("wrk", "-t1", "-c32", f"-d{seconds}s", "-s", script, server.url + path).output
    if "Non-2xx" in output or "Socket errors" in output:
        raise SystemExit(f"{path} failed:\n{output}")
    requests, rate = (
        float(re.findall(pattern, output)[0]) for pattern in (r"(\d+) requests in", r"Requests/sec: *(\S+)")
    )
    return Rate(rate, requests / (metric(server, "process_cpu_seconds_total") - before))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with rig() as servers, Armwise(servers.settings) as armwise:
        servers.fill(100_000, campaigns=len(CAMPAIGNS), per_record=100)
        create(servers, WITH_FEATURES, arms=10, contextual=True)
        armwise("consume", "--drain", check=True)
        with serving(armwise) as server:
            turns = [
                {
                    name: load(servers, server, route.path, route.bodies, options.seconds)
                    for name, route in ROUTES.items()
                }
                for _ in range(options.repeats + 1)
            ][1:]
            if metric(server, "armwise_dropped_events_total"):
                raise SystemExit("the server dropped impressions")
    print("| Route | Requests a second | % of the empty route | The same, per CPU-second | Target |")
    print("| --- " * 5 + "|")
    for name, route in ROUTES.items():
        rates = spread([turn[name].per_second for turn in turns])
        wall, cpu = (spread([100 * turn[name][i] / turn["empty"][i] for turn in turns]) for i in (0, 1))
        print(f"| {name} | {rates} | {wall} | {cpu} | {route.target or ''} |")


if __name__ == "__main__":
    main()
