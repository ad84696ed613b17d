import subprocess
import sys
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from enum import StrEnum

import numpy as np
import pytest

from armwise import ArmwiseError, Client, Decision
from armwise.schema.events import now_ms
from armwise.schema.limits import MAX_ID_LENGTH, MAX_NAME_LENGTH
from armwise.storage.view import total_events
from tests.sdk.world import logged

REFUSED = {
    "campaign must be a string": lambda c: c.choose(["suv"], fallback="a"),
    "campaign must have 1 to 256": lambda c: c.click("", "id"),
    "not valid Unicode": lambda c: c.choose("suv", id="\ud800"),
    "id must be a string": lambda c: c.click("suv", 17),
    "id must have 1 to 1,024": lambda c: c.choose("suv", id="x" * 1025),
    "fallback must have": lambda c: c.choose("suv", fallback=""),
    "eligible must be a list": lambda c: c.choose("suv", "a"),
    "each a string": lambda c: c.choose("suv", [["a"]]),
    "an eligible arm must be a string": lambda c: c.choose("suv", ["a", 2]),
    "not seconds": lambda c: c.click("suv", "id", ts=now_ms() // 1000),
    "in the future": lambda c: c.choose("suv", ts=now_ms() * 1000),
    "not a time": lambda c: c.choose("suv", ts=float("nan")),
    "no time zone": lambda c: c.click("suv", "id", ts=datetime(2024, 1, 1)),
    "or a datetime, not str": lambda c: c.choose_many("suv", 2, ts="now"),
    "one for each": lambda c: c.choose_many("suv", 2, ts=[now_ms()]),
    "year 2000": lambda c: c.choose_many("suv", 2, ts=[now_ms(), 5]),
    "2 different ids": lambda c: c.choose_many("suv", 2, ids=["x", "x"]),
    "ids must be a list": lambda c: c.choose_many("suv", 2, ids="xy"),
    "count must be": lambda c: c.choose_many("suv", 10**9),
    "must be a Decision": lambda c: c.impression("id"),
    "propensity must be": lambda c: c.impression(Decision("suv", "id", "a", 1.5)),
    "campaigns must be a list": lambda c: c.load("suv"),
    "pass fewer": lambda c: c.choose("open", [f"{arm:0200}" for arm in range(5000)]),
    "bids must be a dict": lambda c: c.choose("suv", bids=[1.0, 2.0]),
    "bid for 'b' must be a number, not str": lambda c: c.choose("suv", bids={"a": 1.0, "b": "2"}),
    "an eligible arm must be a string, not int": lambda c: c.rank("suv", 2, bids={"a": 1.0, 2: 1.0}),
    "context must be a dict": lambda c: c.rank("suv", 1, context="mobile"),
    "'size' must be text or a whole number, not float": lambda c: c.choose("suv", context={"size": 1.5}),
    "'app' must be text or a whole number, not bool": lambda c: c.choose_many("suv", 2, context={"app": [1, True]}),
    "'os' must be text or a whole number, not list": lambda c: c.choose("suv", context={"os": ["a"]}),
    "'os' must be one value, or 3 values": lambda c: c.choose_many("suv", 3, context={"os": ["a", "b"]}),
    "'size' must be text or a whole number, not bytes": lambda c: c.impression(
        Decision("suv", "id", "a", 1.0, context={"size": b"1"})
    ),
    "count must be a whole number from 0 to 100": lambda c: c.rank("suv", 101),
    "3 different ids": lambda c: c.rank("suv", 3, ids=["x"]),
    "order must be a string": lambda c: c.convert("suv", "id", order=1.5),
    "of must be": lambda c: c.retract("suv", "id", of="sale"),
    "order names a conversion": lambda c: c.retract("suv", "id", of="click", order="o-1"),
    "did you mean 'kafka'": lambda c: Client(kafak="localhost:9092"),
    "give addresses by keyword": lambda c: Client("localhost:9092"),
    "seed must be": lambda c: Client(seed="7"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_the_consumer_would_reject_is_refused_at_the_call(world, message):
    world.create(["a", "b"], features=["size", "app", "os"])
    world.create([], "open")
    client = world.client()
    with pytest.raises(ArmwiseError, match=message):
        REFUSED[message](client)
    assert client.buffered == 0


@pytest.mark.parametrize(
    "amount",
    [-0.01, float("inf"), float("nan"), 1.1e9, 10**400, Decimal("NaN"), True, "5", np.float32("nan")],
    ids=lambda amount: repr(amount)[:20],
)
def test_a_bad_value_or_bid_is_refused_and_harms_nothing(world, amount):
    world.create(["a", "b"])
    client = world.client()
    with pytest.raises(ArmwiseError, match="value must be a number"):
        client.convert("suv", "id", value=amount)
    for bids in {"a": amount, "b": 1.0}, {"b": 1.0, "a": amount}:
        with pytest.raises(ArmwiseError, match="the bid for 'a' must be a number"):
            client.choose("suv", bids=bids, fallback="house")
    assert client.buffered == 0
    assert client.choose("suv", bids={"a": 1.0}).arm == "a"


def test_the_largest_that_is_accepted_is_counted(world):
    name, arms = "\0" * MAX_NAME_LENGTH, [f"{arm:\0>{MAX_NAME_LENGTH}}" for arm in range(581)]
    world.create([], name)
    client = world.client()
    client.choose(name, arms, id="\0" * MAX_ID_LENGTH)
    client.choose_many(name, 3, arms)
    world.settle(client)
    events = total_events(world.view.heads())
    assert events.received == events.impressions == 4


def test_strings_and_times_of_other_types(world):
    world.create(["a", "b"])
    client, ts = world.client(), 1_700_000_000_123
    suv = StrEnum("Campaigns", ["suv"]).suv
    moment = datetime.fromtimestamp(ts / 1000, UTC).astimezone(timezone(timedelta(hours=9)))
    for time in moment, np.int64(ts), ts + 0.9:
        client.click(suv, client.choose(suv, np.array(["a"]), ts=time).id, ts=time)
    client.choose_many(suv, np.int64(1), ts=[moment])
    client.flush()
    assert [(event["campaign"], event["ts"]) for event in logged(world.log)] == [("suv", ts)] * 7


@pytest.mark.parametrize("background", [False, True])
def test_a_closed_client_says_so(world, background):
    world.create(["a"])
    client = world.client(background=background)
    client.choose("suv")
    client.close()
    client.close()
    for call in lambda: client.choose("suv", fallback="a"), lambda: client.click("suv", "id"), client.load:
        with pytest.raises(ArmwiseError, match="closed"):
            call()


def test_importing_the_package_imports_no_library():
    code = "import sys, armwise; assert not {'numpy', 'pydantic'} & {*sys.modules}; from armwise import *"
    subprocess.run([sys.executable, "-c", code], check=True)
