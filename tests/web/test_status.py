import json

import numpy as np
import pytest
from scipy import stats

from armwise.errors import ArmwiseError
from armwise.schema.events import BridgeReport, Totals, now_ms
from armwise.storage import layout
from armwise_app import formats
from armwise_app.status import print_status, status, status_by
from armwise_app.status.campaigns import leaders
from tests.consumer.pipeline import conversion, retraction
from tests.servers import free_port
from tests.web.serving import click, impression, send

HOUR = 3_600_000


def traffic(campaign, arm, impressions, clicks, delay=30_000):
    ts = now_ms() - 5 * HOUR
    yield from (impression(campaign, f"{arm}{n}", arm, ts=ts) for n in range(impressions))
    yield from (click(campaign, f"{arm}{n}", ts=ts + delay) for n in range(clicks))


def test_an_arm_has_its_rate_interval_and_share(embedded):
    embedded.configure("suv", policy="thompson")
    send(embedded.log, [*traffic("suv", "A", 10, 8), *traffic("suv", "B", 30, 3)])
    campaign = embedded.status()["campaigns"]["suv"]
    arm = campaign["arms"]["A"]
    assert (campaign["impressions"], campaign["clicks"]) == (40, 11)
    assert (arm["alpha"], arm["beta"], arm["rate"], arm["share"]) == (9, 3, 0.75, 0.25)
    assert arm["interval"] == pytest.approx(stats.beta.interval(0.95, 9, 3))
    assert campaign["delay"]["median_ms"] == pytest.approx(30_000)


def test_delays_that_vary_are_given_by_their_median_and_their_tail(embedded, capsys):
    send(embedded.log, traffic("suv", "A", 100, 85, delay=2000))
    send(embedded.log, traffic("suv", "B", 100, 15))
    print_status(embedded.status())
    assert "Half of the clicks come within 2 s, and 90% within 30 s." in capsys.readouterr().out


def test_instant_clicks_are_said_to_come_at_once(embedded, capsys):
    send(embedded.log, traffic("suv", "A", 10, 1, delay=0))
    print_status(embedded.status())
    assert "10 impressions, 1 click\n90% of the clicks come at once.\n" in capsys.readouterr().out


@pytest.mark.parametrize("policy", ["delayed-thompson", "ucb"])
def test_the_chance_of_being_best_is_the_posteriors_whatever_the_policy_does(embedded, policy):
    embedded.configure("suv", policy=policy, arms=["A", "B", "C"], paused=["C"])
    counts = {"A": 250, "B": 230, "C": 900}
    send(embedded.log, [event for arm, clicks in counts.items() for event in traffic("suv", arm, 5000, clicks)])
    a, b, c = embedded.status()["campaigns"]["suv"]["arms"].values()
    draws = np.random.default_rng(0).beta([a["alpha"], b["alpha"]], [a["beta"], b["beta"]], (400_000, 2))
    assert a["best"] == pytest.approx((draws[:, 0] > draws[:, 1]).mean(), abs=0.02)
    assert (c["live"], c["best"], c["probability"]) == (False, 0, 0)
    assert a["probability"] == pytest.approx(1 if policy == "ucb" else chosen_with(embedded, "A"), abs=0.001)


def chosen_with(embedded, arm):
    return next(d.propensity for d in embedded.client(seed=0).choose_many("suv", 100, log=False) if d.arm == arm)


def test_campaigns_with_no_arms_or_none_live_stand_beside_others(embedded):
    embedded.configure("bare")
    embedded.configure("off", arms=["A"], paused=["A"])
    embedded.configure("on", arms=["A", "B"])
    campaigns = embedded.status()["campaigns"]
    best = {name: [round(arm["best"], 3) for arm in campaign["arms"].values()] for name, campaign in campaigns.items()}
    assert best == {"bare": [], "off": [0], "on": [0.5, 0.5]}
    assert campaigns["on"]["delay"] is None


def test_the_arm_that_gets_the_traffic_is_listed_before_ones_that_are_merely_uncertain():
    arms = {f"new-{n}": {"probability": 0.0001, "best": 0.01, "goal_rate": 0.06} for n in range(99)}
    arms["proven"] = {"probability": 0.99, "best": 0.0001, "goal_rate": 0.05}
    assert leaders(arms)[0][0] == "proven"


def test_an_empty_namespace_explains_itself_and_needs_no_kafka(armwise):
    text = armwise("status", "--kafka", f"127.0.0.1:{free_port()}", check=True).stdout
    assert "no campaigns yet" in text and "No consumer is running" in text
    report = json.loads(armwise("status", "--json", check=True).stdout)
    counters = ["received", "impressions", "clicks", "duplicate", "late", "waiting", "unmatched", "invalid"]
    counters += ["conversions", "retractions"]
    assert (report["events"], report["campaigns"]) == (dict.fromkeys(counters, 0), {})


def test_the_command_shows_arms_a_flood_and_open_impressions(armwise, log):
    others = [impression(f"other-{n}", 1) for n in range(60)]
    send(log, [*traffic("suv", "A\x1b[2J", 1000, 50), *others, *[b"junk"] * 3000])
    armwise("consume", "--drain", check=True)

    one = armwise("status", "suv", check=True).stdout
    assert "A\\x1b[2J" in one and "\x1b" not in one
    assert "90% of the clicks come within 30 s." in one and "Open impressions: 1,060" in one
    assert "73% of all events were invalid" in one and "not JSON" in one
    assert "No consumer is running" in one

    everything = armwise("status", check=True).stdout
    assert everything.splitlines()[1].split() == ["suv", "delayed-thompson", "1", "1,000", "50", "5.00%"]
    assert "11 quieter ones" in everything

    unknown = armwise("status", "suvv", "--json")
    assert (unknown.returncode, unknown.stdout) == (1, "")
    assert unknown.stderr == "armwise: there is no campaign 'suvv'; did you mean 'suv'?\n"


def test_rounding_never_claims_certainty():
    assert [formats.share(value) for value in (0, 1e-5, 0.99999, 1)] == ["0.0%", "<0.1%", ">99.9%", "100.0%"]
    assert [formats.chance(value) for value in (0, 1)] == ["<0.1%", ">99.9%"]
    assert [formats.rate(value) for value in (0.000123, 0.0123, 0.123)] == ["0.0123%", "1.23%", "12.3%"]


def test_sales_are_net_and_fallbacks_and_imports_stand_apart(embedded, capsys):
    embedded.configure("suv", goal="revenue")
    sales = [conversion("A0", order=order, value=value) for order, value in enumerate([0.1, 0.2, 7])]
    others = [impression("suv", "A1", "B"), impression("suv", "f", "House", fallback=True), BridgeReport(5, 2, 1)]
    taken_back = [retraction("A0", "conversion", order=2), retraction("A1", "click")]
    send(embedded.log, [*traffic("suv", "A", 10, 4), *sales, *others, *taken_back, Totals("suv", "x", {"A": (500, 9)})])
    report = embedded.status()
    campaign, events = report["campaigns"]["suv"], report["events"]
    arm = campaign["arms"]["A"]
    assert (arm["impressions"], arm["clicks"], arm["conversions"], arm["revenue"]) == (510, 12, 2, 0.3)
    assert (list(campaign["arms"]), campaign["fallbacks"], campaign["conflicts"]) == (["A"], 1, 1)
    assert (events["conversions"], events["retractions"], sum(events.values())) == (3, 2, 2 * events["received"])
    print_status(report)
    text = capsys.readouterr().out
    assert "10 impressions, 3 clicks, 2 conversions, 0.300 revenue" in text
    assert "Imported history, apart from those: 500 impressions, 9 clicks." in text
    assert "One id came with two arms 1 time;" in text and "Bridge: 5 mapped, 2 skipped, 1 rejected" in text


def test_each_segment_has_its_own_counts_and_its_own_winner(embedded, capsys):
    embedded.configure("suv", features=["device"])
    for (arm, device), clicks in {
        ("A", "tv"): 300,
        ("A", "mobile"): 100,
        ("B", "tv"): 100,
        ("B", "mobile"): 300,
    }.items():
        ids, context = [f"{arm}{device}{n}" for n in range(2000)], {"device": device}
        send(
            embedded.log, (impression("suv", id, arm, context=context, position=n % 2 + 1) for n, id in enumerate(ids))
        )
        send(embedded.log, (click("suv", id) for id in ids[:clicks]))
    embedded.settle()
    report = status_by(embedded.view, "suv", "device")
    found = {segment["value"]: segment["arms"] for segment in report["campaigns"]["suv"]["segments"]}
    assert [found["tv"]["A"][key] for key in ("impressions", "clicks", "share")] == [2000, 300, 0.5]
    assert min(found["tv"]["A"]["best"], found["mobile"]["B"]["best"], found["mobile"]["B"]["probability"]) > 0.9
    print_status(report)
    assert capsys.readouterr().out.count("\nmobile ") == 2
    slots = status_by(embedded.view, "suv", "position")["campaigns"]["suv"]["segments"]
    assert [(slot["value"], slot["impressions"], slot["clicks"]) for slot in slots] == [
        ("1", 4000, 400),
        ("2", 4000, 400),
    ]
    with pytest.raises(ArmwiseError, match="did you mean 'device'"):
        status_by(embedded.view, "suv", "Devise")


@pytest.mark.parametrize(
    ("settings", "cause"), [({"pin": "B"}, "pinned"), ({"policy": "ucb"}, "ucb"), ({"holdout": 0.9}, "holdout")]
)
def test_it_says_why_the_share_differs_from_the_chance_of_being_best(embedded, settings, cause):
    send(embedded.log, [*traffic("suv", "A", 5000, 250), *traffic("suv", "B", 5000, 235)])
    embedded.configure("suv", **settings)
    assert cause in embedded.status()["campaigns"]["suv"]["note"]


def test_state_in_the_old_format_is_not_shown_as_empty(embedded):
    embedded.store.write(0, [("SET", layout.HEAD, [b'{"offset": 7}'])])
    with pytest.raises(ArmwiseError, match="a consumer of this release must run first"):
        status(embedded.view)
