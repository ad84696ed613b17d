"""Learning through real Kafka and Redis."""

import json
from contextlib import closing

import numpy as np
import pytest

from armwise import Client
from armwise.schema.events import Click, Configure, Impression, encode
from armwise.storage.control import publish, wait_until_applied
from armwise.storage.view import View
from armwise_producer.scenario import Scenario
from armwise_producer.simulation.comparison import Estimate
from armwise_producer.simulation.contenders import CONTENDERS
from armwise_producer.simulation.play import play
from armwise_producer.simulation.scenario_world import ScenarioWorld
from tests.learning.traffic import DELAYS, HOUR, MINUTE, NOW, SECOND, clicked, evenly

THEN = 1_700_000_000_000  # fixed, since time buckets depend on the time


@pytest.mark.parametrize("ratio", [1, 0.5, 2])
def test_a_new_arm_is_judged_rightly_with_half_of_its_clicks_to_come(armwise, log, ratio):
    random, now, lines = np.random.default_rng(0), THEN, []
    rates = {"old": 0.2, "new": 0.2 * ratio}
    for (arm, rate), size, age in zip(rates.items(), (25_000, 60_000), (4 * HOUR, 23 * MINUTE), strict=True):
        times, delays = clicked(evenly(size, age) + now - NOW, rate, DELAYS["lognormal"](random, size))
        for i, (ts, delay) in enumerate(zip(times.tolist(), delays.tolist(), strict=True)):
            lines.append(encode(Impression("c", f"{arm}{i}", arm, ts)))
            if 0 <= delay <= now - ts:
                lines.append(encode(Click("c", f"{arm}{i}", ts + delay)))
    random.shuffle(lines)
    log.ensure_topics()
    with closing(log.publisher()) as publisher:
        for start in range(0, len(lines), 5000):
            publisher.send(log.topics.events, b"\n".join(lines[start : start + 5000]), key=b"c").result()

    armwise("consume", "--drain", check=True)
    arms = json.loads(armwise("status", "--json", check=True).stdout)["campaigns"]["c"]["arms"]
    assert arms["new"]["clicks"] / (60_000 * rates["new"]) == pytest.approx(0.5, abs=0.03)
    means = {name: arm["alpha"] / (arm["alpha"] + arm["beta"]) for name, arm in arms.items()}
    assert means == pytest.approx(rates, rel=0.05)


@pytest.mark.parametrize("policy", ["delayed-thompson", "thompson"])
def test_a_closed_loop_agrees_with_compare(consumer, settings, log, store, policy):
    rates, steps, decisions, median = {"a": 0.08, "b": 0.16, "c": 0.24, "d": 0.32}, 20, 50, 300
    campaigns, view, random = [f"c{i}" for i in range(80)], View(store), np.random.default_rng(0)
    changes = [Configure(name, set={"policy": policy, "arms": list(rates), "window": "1h"}) for name in campaigns]
    assert wait_until_applied(view, publish(log, store, changes), 60)

    start, regret, coming = THEN, np.zeros(len(campaigns)), []
    with Client(settings, seed=0, background=False) as client:
        for now in range(start, start + steps * MINUTE, MINUTE):
            client.load(campaigns)
            times = now + np.arange(decisions) * MINUTE // decisions
            for c, name in enumerate(campaigns):
                chosen = client.choose_many(name, decisions, ts=times)
                chances = np.array([rates[arm] for arm in chosen.arms])
                regret[c] += (rates["d"] - chances).sum()
                due = times + random.lognormal(np.log(median * SECOND), 0.7, decisions).astype(np.int64)
                coming += [(due[i], name, chosen.ids[i]) for i in np.flatnonzero(random.random(decisions) < chances)]
            for ts, name, id in coming:
                if now <= ts < now + MINUTE:
                    client.click(name, id, ts=int(ts))
            for name in campaigns:
                client.request_refit(name)
            assert wait_until_applied(view, client.flush(), 60)

    scenario = Scenario(
        duration_s=steps * 60,
        impressions=steps * decisions,
        refresh_s=60,
        window_s=3600,
        delay={"lognormal": {"median_s": median, "sigma": 0.7}},
        campaigns=[{"arms": [{"ctr": rate} for rate in rates.values()]}],
    )
    live, simulated = (
        Estimate.of(regret),
        Estimate.of(play(ScenarioWorld.of(scenario, 1000), CONTENDERS[policy], 0).regret),
    )
    print(f"{policy}: {live}, simulated {simulated}")
    assert abs(live.mean - simulated.mean) < 3 * np.hypot(live.error, simulated.error) < 0.25 * simulated.mean
