"""One market with features and slates, played on the real servers and on `Embedded`."""

from collections import Counter

import numpy as np
import pytest

from armwise import Client
from armwise.schema.events import Configure, now_ms
from armwise.storage.control import publish, wait_until_applied
from armwise.storage.view import View
from armwise_app.embedded import Embedded
from tests.sdk.world import logged

SETTINGS = {"arms": list("abcd"), "features": ["device"], "holdout": 0.1}
RATES = {"phone": {"a": 0.30, "b": 0.15, "c": 0.12, "d": 0.05}, "tv": {"a": 0.05, "b": 0.15, "c": 0.12, "d": 0.30}}
SLOTS = [1.0, 0.5]
ROUNDS, SLATES = 12, 500


def play(client, settle, start):
    """Each round's slates. Ids fix the draws, so that the same models give the same arms."""
    users, rounds = np.random.default_rng(0), []
    for turn in range(ROUNDS):
        ts, slates = start + 60_000 * turn, []
        for number, luck in enumerate(users.random((SLATES, len(SLOTS)))):
            device, ids = ["phone", "tv"][number % 2], [f"{turn}/{number}/{slot}" for slot in range(len(SLOTS))]
            slates.append(client.rank("suv", len(SLOTS), context={"device": device}, ids=ids, ts=ts))
            for decision, seen, chance in zip(slates[-1], SLOTS, luck, strict=True):
                if chance < seen * RATES[device][decision.arm]:
                    client.click("suv", decision.id, ts=ts + 1000)
        settle()
        rounds.append(slates)
    return rounds


def test_the_real_loop_agrees_with_the_embedded_one(settings, consumer, log, store):
    start, view = now_ms() - 60_000 * ROUNDS, View(store)
    assert wait_until_applied(view, publish(log, store, [Configure("suv", SETTINGS)]), 30)
    with Client(settings) as client:

        def settle():
            client.request_refit("suv")
            assert wait_until_applied(view, client.flush(), 30)
            client.load()

        client.load(["suv"])
        real = play(client, settle, start)
    with Embedded() as loop:
        loop.configure("suv", **SETTINGS)
        embedded = play(loop.client(), loop.settle, start)

    real_arms, embedded_arms = (
        np.array([[[d.arm for d in s] for s in slates] for slates in each]) for each in (real, embedded)
    )
    assert (real_arms == embedded_arms).mean() > 0.99
    tops = Counter((slate[0].context["device"], slate[0].arm) for slate in real[-1])
    assert {top for top, _ in tops.most_common(2)} == {("phone", "a"), ("tv", "d")}

    # If the logged propensities are right, weighing by them makes every arm of a slot look equally often shown.
    impressions = [event for event in logged(log) if event["type"] == "impression"]
    assert len(impressions) == ROUNDS * SLATES * len(SLOTS)
    for position, arm in [(position, arm) for position in (1, 2) for arm in "abcd"]:
        offered = [e for e in impressions if e["position"] == position and arm not in e.get("above", ())]
        weights = np.array([(event["arm"] == arm) / event["propensity"] for event in offered])
        assert weights.mean() == pytest.approx(1, abs=4 * weights.std() / len(weights) ** 0.5)
