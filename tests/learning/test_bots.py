"""A burst of bot clicks, through the real client and consumer."""

import numpy as np
import pytest
from msgspec.structs import replace

from armwise_app.embedded import Embedded
from tests.learning.traffic import HOUR, MINUTE

RATES = {"poor": 0.012, "good": 0.02, "close": 0.019}
START, REQUESTS = 1_700_000_000_000, 500  # in an hour
BOT_HOURS, HOURS = 12, 15


def shares(loop, campaign):
    return np.array([arm["probability"] for arm in loop.status()["campaigns"][campaign]["arms"].values()])


def burst(seed):
    """Each arm's share under a bot, once its clicks are retracted, and after the same impressions with no bot."""
    random, now, bot_clicks = np.random.default_rng(seed), [START], []
    with Embedded(clock=lambda: now[0]) as loop:
        client = loop.client(seed=seed)
        for campaign in ("attacked", "clean"):
            loop.configure(campaign, arms=list(RATES))
        for hour in range(HOURS):
            times = now[0] + np.sort(random.integers(HOUR - MINUTE, size=REQUESTS))
            now[0] += HOUR
            chosen = client.choose_many("attacked", REQUESTS, ts=times)
            for decision, ts in zip(chosen, times.tolist(), strict=True):
                arm, id_ = decision.arm, decision.id
                client.impression(replace(decision, campaign="clean"), ts=ts)
                if random.random() < RATES[arm]:
                    delay = int(random.integers(MINUTE))
                    for campaign in ("attacked", "clean"):
                        client.click(campaign, id_, ts=ts + delay)
                elif arm == "poor" and hour < BOT_HOURS and random.random() < 0.2:
                    client.click("attacked", id_, ts=ts + 200)
                    bot_clicks.append(id_)
            loop.settle()
        under_attack = shares(loop, "attacked")
        for id_ in bot_clicks:
            client.retract("attacked", id_, of="click")
        return under_attack, shares(loop, "attacked"), shares(loop, "clean")


@pytest.mark.parametrize("seed", range(3))
def test_retracting_a_bots_clicks_gives_the_shares_of_a_campaign_that_never_had_them(seed):
    under_attack, retracted, clean = burst(seed)
    assert under_attack[0] > clean[0] + 0.1
    assert retracted == pytest.approx(clean, abs=0.01)
