"""A program on release 0.1. Each line of input names one of its functions, and gets the result as a line of JSON."""

import json
import sys
from contextlib import redirect_stdout, suppress
from functools import cache

from armwise.settings import Settings
from armwise.view import View

from armwise import Client
from armwise.adapters.redis import RedisStore
from armwise_app.cli import armwise
from armwise_app.status import status


@cache
def client():
    return Client()


def command(*arguments):
    with redirect_stdout(sys.stderr), suppress(SystemExit):
        armwise.main(list(arguments), standalone_mode=False)


def choose(campaign, count):
    """Makes and logs decisions, and clicks the first. Returns their arms."""
    decisions = [client().choose(campaign) for _ in range(count)]
    client().click(campaign, decisions[0].id)
    client().flush()
    return [decision.arm for decision in decisions]


def refreshes():
    """Whether the client can still read its campaigns."""
    with suppress(Exception):
        return not client().load()
    return False


def state():
    """What `test_upgrade.state` gives for today's release."""
    view = View(RedisStore(Settings.load()))
    report, snapshot = status(view), view.snapshot(view.summaries())
    evidence, campaigns = snapshot.evidence, {}
    for index, name in enumerate(snapshot.names):
        campaigns[name] = {
            "settings": evidence.campaigns[index].model_dump(mode="json"),
            "clocks": [int(evidence.impression_clock[index]), int(evidence.click_clock[index])],
            "counts": {},
        }
    for kind in "shown", "clicked", "holdout_shown", "holdout_clicked", "imported_shown", "imported_clicked", "delays":
        rows = getattr(evidence, kind)
        for arm, start, _, count, distances, _ in zip(*(column.tolist() for column in rows), strict=True):
            counts = campaigns[snapshot.names[evidence.owner[arm]]]["counts"]
            total = counts.setdefault(f"{evidence.arms[arm]} {kind}", [0, 0])
            total[:] = total[0] + count, total[1] + start * count + round(distances)
    return {key: report[key] for key in ("events", "open_impressions")} | {"campaigns": campaigns}


for line in sys.stdin:
    function, *arguments = json.loads(line)
    print(json.dumps(globals()[function](*arguments)), flush=True)
