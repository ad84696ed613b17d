"""What `docs/model.md` promises to readers in other languages."""

import json
from pathlib import Path

import numpy as np
import pytest
import redis
from msgspec import Raw

from armwise import Client, NoLiveArm
from armwise.adapters.memory import MemoryLog, MemoryStore
from armwise.schema.events import Configure, ImportedRow, Totals
from armwise.sdk.ids import point_of
from armwise.storage.control import publish
from armwise.storage.log import home_of
from armwise.storage.pending import Pending, add_pending
from tests.sdk import model_reader
from tests.sdk.world import propensities, publish_by_hand

VECTORS = json.loads((Path(__file__).parents[2] / "docs/model-vectors.json").read_text(encoding="utf-8"))


def test_the_reader_is_under_a_hundred_lines():
    assert len(Path(model_reader.__file__).read_text().splitlines()) < 100


@pytest.mark.parametrize("vector", VECTORS["partitions"], ids=lambda vector: vector["homes"])
def test_partitions(vector):
    name, homes = vector["campaign"], vector["homes"]
    assert model_reader.partition_of(name, homes) == home_of(name, homes) == vector["partition"]


@pytest.mark.parametrize("vector", VECTORS["choices"], ids=lambda vector: vector["about"])
def test_the_reader_and_the_sdk_give_the_vectors(vector):
    model, notes, request = vector["model"], vector.get("pending", []), vector["request"]
    arm, chances = model_reader.choose(model, notes, **request)
    assert (arm, chances) == (vector["arm"], pytest.approx(vector["probabilities"], abs=1e-5))
    assert model_reader.point_of("suv", request["id"]) == point_of("suv", request["id"]) == vector["u"]

    publish_by_hand(store := MemoryStore(), "suv", model, homes=1)
    for note in notes:
        add_pending(store, 0, [Pending(time=0, change=Raw(b"{}"), **note)])
    with Client(log=MemoryLog(), store=store, background=False, seed=0) as client:
        if arm is None:
            with pytest.raises(NoLiveArm):
                client.choose(**request)
            return
        assert client.choose(**request, log=False).arm == arm
        many = client.choose_many(count=2000, log=False, **{key: request[key] for key in request.keys() - {"id"}})
        possible = {arm: chance for arm, chance in vector["probabilities"].items() if chance}
        assert propensities(many) == pytest.approx(possible, abs=1e-3)


def test_the_reader_agrees_with_the_sdk_on_what_a_consumer_publishes(settings, armwise, log, store):
    random, arms, devices = np.random.default_rng(0), [f"Ad {number}" for number in range(6)], ["phone", "tv", "7", ""]
    rows = [
        ImportedRow(arm, 10_000, int(random.integers(300, 500)), context={"device": device})
        for arm in arms
        for device in devices
    ]
    steering = {"features": ["device"], "min_share": 0.01, "holdout": 0.1, "paused": ["Ad 5"]}
    publish(log, store, [Configure("日本", steering), Totals("日本", "history", rows=rows)])
    armwise("consume", "--drain", check=True)
    armwise("campaign", "pause", "日本", "Ad 4", check=True)  # no consumer is running, so this stays pending
    with redis.Redis.from_url(settings.redis_url) as connection:
        model, notes = model_reader.read(connection, settings.namespace, "日本")
    assert model["appeal"] and notes

    same_arm = 0
    with Client(settings) as client:
        for number in range(300):
            request = {"id": str(number), "context": {"device": ["phone", "tv", 7, "", "new"][number % 5]}}
            if number % 2:
                request["eligible"] = [*random.choice(arms, 4, replace=False), "untried"]
            if number % 3:
                request["bids"] = {arm: random.uniform(0.8, 1.2) for arm in [*arms[1:], "untried"]}
            arm, chances = model_reader.choose(model, notes, "日本", **request)
            decision = client.choose("日本", **request, log=False)
            assert decision.arm not in ("Ad 4", "Ad 5")
            assert decision.propensity == pytest.approx(chances[decision.arm], abs=1e-3)
            same_arm += decision.arm == arm
    assert same_arm >= 298
