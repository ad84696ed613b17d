"""A small ad server with simulated visitors, which feeds a campaign called "live" until it is stopped.

Each page has two slots. The platform is paid a share of each sale, which differs between ads, so that share is the bid.
Which ad is best depends on the visitor's device, and not on their country; armwise is told neither.
"""

import heapq
import random
import subprocess
import time
from typing import NamedTuple

from armwise import Client, Decision, NoLiveArm, NoSnapshot

CAMPAIGN = "live"
PAGES_A_SECOND = 200
DEVICES = {"mobile": 0.55, "desktop": 0.35, "tv": 0.1}  # their shares of the visitors
COUNTRIES = ["DE", "FR", "GB", "US"]
SLOTS = [1.0, 0.6]  # how often an ad is noticed in each
CLICK_SECONDS, SALE_SECONDS = 2, 15  # mean delays
BOT_CLICKS = 0.01  # the share of clicks that a fraud check takes back


class Ad(NamedTuple):
    clicks: dict[str, float]  # its click rate on each device
    sales: float  # for a click
    order: float  # the median value
    commission: float


ADS = {
    "City nights": Ad({"mobile": 0.075, "desktop": 0.025, "tv": 0.03}, sales=0.2, order=60, commission=0.1),
    "Family trip": Ad({"mobile": 0.03, "desktop": 0.07, "tv": 0.035}, sales=0.2, order=60, commission=0.1),
    "Off road": Ad({"mobile": 0.03, "desktop": 0.03, "tv": 0.08}, sales=0.18, order=65, commission=0.12),
    "Safety first": Ad({"mobile": 0.035, "desktop": 0.035, "tv": 0.035}, sales=0.15, order=55, commission=0.12),
    "Win a car": Ad({"mobile": 0.11, "desktop": 0.1, "tv": 0.1}, sales=0.03, order=40, commission=0.08),
}


class Reaction(NamedTuple):
    due: float
    kind: str
    id: str
    value: float = 0


def reactions(shown: Decision, device: str, slot: int) -> list[Reaction]:
    """What the visitor will do about an ad, and when."""
    ad = ADS[shown.arm]
    if random.random() > ad.clicks[device] * SLOTS[slot]:
        return []
    click = Reaction(time.time() + random.expovariate(1 / CLICK_SECONDS), "click", shown.id)
    later = click.due + random.expovariate(1 / SALE_SECONDS)
    if random.random() < BOT_CLICKS:
        return [click, Reaction(later, "bot", shown.id)]
    if random.random() < ad.sales:
        return [click, Reaction(later, "sale", shown.id, round(ad.order * random.lognormvariate(0, 0.5), 2))]
    return [click]


def serve_page(client: Client) -> list[Reaction]:
    (device,) = random.choices(list(DEVICES), list(DEVICES.values()))
    context = {"device": device, "country": random.choice(COUNTRIES)}
    bids = {name: ad.commission for name, ad in ADS.items()}
    try:
        slate = client.rank(CAMPAIGN, len(SLOTS), context=context, bids=bids)
    except (NoSnapshot, NoLiveArm):  # not loaded yet, stopped or deleted: the page goes without ads
        return []
    return [reaction for slot, shown in enumerate(slate) for reaction in reactions(shown, device, slot)]


def report(client: Client, reaction: Reaction) -> None:
    if reaction.kind == "click":
        client.click(CAMPAIGN, reaction.id)
    elif reaction.kind == "sale":
        client.convert(CAMPAIGN, reaction.id, value=reaction.value)
    else:
        client.retract(CAMPAIGN, reaction.id, of="click")


def main() -> None:
    settings = ["--arms", ",".join(ADS), "--goal", "revenue", "--features", "device,country", "--holdout", "10%"]
    subprocess.run(["armwise", "campaign", "create", CAMPAIGN, *settings], check=True)
    coming: list[Reaction] = []
    with Client() as client:
        while True:
            for _ in range(PAGES_A_SECOND // 10):
                for reaction in serve_page(client):
                    heapq.heappush(coming, reaction)
            while coming and coming[0].due < time.time():
                report(client, heapq.heappop(coming))
            time.sleep(0.1)


if __name__ == "__main__":
    main()
