"""Steering on the real servers: takedowns that need no consumer, and the HTTP route."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from armwise import Client
from armwise.schema.events import Configure
from armwise.sdk.errors import UnknownCampaign
from armwise.storage.pending import PENDING
from armwise_app.status import status
from armwise_app.steering import actions
from armwise_app.steering.changes import Conflict, Steering
from tests.web.serving import ADMIN_TOKEN, serving


@pytest.fixture
def steer(pipeline):
    """With a campaign that a consumer has applied, and no consumer now."""
    pipeline.configure(arms=["A", "B", "C"])
    pipeline.drain()
    return Steering(pipeline.log, pipeline.store)


def served(pipeline):
    with Client(log=pipeline.log, store=pipeline.store, background=False) as client:
        return set(client.choose_many("suv", 300, fallback="House", log=False).arms)


def test_a_pause_and_a_stop_need_no_consumer_and_end_up_in_the_log_in_order(steer, pipeline):
    receipt = steer.perform(actions.Pause(["A", "B"], campaign="suv"))
    assert (receipt.applied, receipt.in_force, served(pipeline)) == (False, True, {"C"})
    steer.perform(actions.Stop(campaign="suv"))
    assert served(pipeline) == {"House"}
    assert steer.perform(actions.Start(campaign="suv")).in_force
    assert steer.perform(actions.Resume(["B"], campaign="suv")).in_force
    assert served(pipeline) == {"B", "C"}
    assert not steer.perform(actions.Add(["D"], campaign="suv")).in_force

    pipeline.drain()
    assert not steer.perform(actions.Resume(["A"], campaign="suv")).in_force
    assert served(pipeline) == {"B", "C", "D"}
    assert [list(change.settings) for change in steer.view.history("suv")[1:]] == [
        *(["paused"], ["stopped"], ["stopped"], ["paused"], ["arms"])
    ]


def test_dropping_an_arm_and_deleting_the_campaign_are_takedowns_too(steer, pipeline):
    steer.perform(actions.Set({"arms": ["B", "C"]}, campaign="suv"))
    assert served(pipeline) == {"B", "C"}
    steer.perform(actions.Delete(campaign="suv"))
    assert (served(pipeline), steer.known(["suv"])) == ({"House"}, {})


@pytest.fixture
def no_wait(monkeypatch):
    monkeypatch.setattr("armwise_app.steering.changes._WAIT_S", 0)


def test_a_receipt_says_how_much_of_a_change_to_the_arms_is_in_force(steer, pipeline, no_wait):
    for action, said, in_force, arms in [
        (actions.Set({"arms": ["B", "C"]}, campaign="suv"), "Clients obey that within", True, "BC"),
        (actions.Add(["A"], campaign="suv"), "Clients obey that within", True, "ABC"),
        (actions.Add(["D"], campaign="suv"), "It takes effect when a consumer runs", False, "ABC"),
        (actions.Set({"arms": ["A", "B", "D", "E"]}, campaign="suv"), "stop choosing C within", False, "AB"),
        (actions.Set({"arms": ["A", "D", "E"], "window": "2h"}, campaign="suv"), "stop choosing B within", False, "A"),
    ]:
        receipt = steer.perform(action)
        assert said in receipt.message
        assert (receipt.in_force, served(pipeline)) == (in_force, set(arms))


def test_status_and_the_list_show_what_is_pending(steer, pipeline, armwise, no_wait):
    steer.perform(actions.Pause(["A"], campaign="suv"))
    arms = status(steer.view)["campaigns"]["suv"]["arms"]
    assert [(arm["live"], round(arm["probability"], 2)) for arm in arms.values()] == [(False, 0), *[(True, 0.5)] * 2]
    steer.perform(actions.Stop(campaign="suv"))
    steer.perform(actions.Set({"window": "2h"}, campaign="suv"))
    for command in (["status"], ["campaign", "list"]):
        text = armwise(*command, check=True).stdout
        assert "no consumer has applied it yet: pause A." in text
        assert "Not in force until a consumer gets to it: window: 2h." in text
        campaign = json.loads(armwise(*command, "--json", check=True).stdout)["campaigns"]["suv"]
        assert campaign["stopped"]
        in_force = {change["change"]: change["in_force"] for change in campaign["pending"]}
        assert in_force == {"pause A": True, "stop": True, "window: 2h": False}
    steer.perform(actions.Create(campaign="van"))
    with pytest.raises(UnknownCampaign, match="is created, but"):
        status(steer.view, ["van"])
    pipeline.drain()
    assert "pending" not in status(steer.view)["campaigns"]["suv"]


def test_creating_a_campaign_again_says_that_it_exists_and_what_changes(steer, no_wait):
    message = steer.perform(actions.Create({"window": "2h"}, campaign="suv")).message
    assert message.startswith("Campaign suv exists and keeps what it learned; window: 1h -> 2h.")
    assert steer.require("suv").settings.arms == ("A", "B", "C")


def test_a_note_does_not_outlive_its_record(steer, pipeline):
    steer.perform(actions.Pause(["A"], campaign="suv"))
    pipeline.steer(Configure("suv", resume=["A"]), Configure("suv", {"pin": "B"}))  # these leave no note
    steer.perform(actions.Pause(["B"], campaign="suv"))  # so the consumer rejects this one
    assert pipeline.drain()["invalid"] == 1
    assert served(pipeline) == {"B"}
    steer.perform(actions.Unpin(campaign="suv"))
    assert len(pipeline.store.read(pipeline.home, [("HKEYS", PENDING, ())])[0]) == 1
    pipeline.drain()
    assert served(pipeline) == {"A", "B", "C"}


def test_a_stale_edit_is_refused_with_no_consumer_too(steer, pipeline):
    revision = steer.require("suv").revision
    first = actions.Set({"window": "2h"}, campaign="suv", if_revision=revision)
    steer.perform(first)
    steer.perform(first)  # the same form, sent twice
    with pytest.raises(Conflict):
        steer.perform(actions.Set({"window": "3h"}, campaign="suv", if_revision=revision))
    forecast = steer.require("suv").revision
    assert (pipeline.drain(), pipeline.summary().revision) == ({}, forecast)


def test_of_many_edits_from_one_revision_only_one_goes_through(server):
    server.steer("create", "race").raise_for_status()
    revision = server.campaign("race")["revision"]

    def edit(hours):
        return server.steer("set", "race", settings={"window": f"{hours}h"}, if_revision=revision, by=f"user {hours}")

    with ThreadPoolExecutor(6) as pool:
        statuses = [answer.status_code for answer in pool.map(edit, range(2, 8))]
    assert sorted(statuses) == [200] + [409] * 5
    winner, state = 2 + statuses.index(200), server.campaign("race")
    assert (state["settings"]["window"], state["history"][-1]["by"]) == (f"{winner}h", f"user {winner}")


@pytest.mark.parametrize("none", [None, "none"])
def test_none_restores_a_default_over_http(server, none):
    given = {"holdout": 0.1, "window": "2h", "features": ["device"], "half_life": "1d"}
    server.steer("create", name := f"cleared by {none}", settings=dict.fromkeys(given, none)).raise_for_status()
    defaults = server.campaign(name)["settings"]
    server.steer("set", name, settings=given).raise_for_status()
    assert server.campaign(name)["settings"] == defaults | given
    server.steer("set", name, settings=dict.fromkeys(given, none)).raise_for_status()
    assert server.campaign(name)["settings"] == defaults
    assert defaults["holdout"] == 0


def test_mistakes_over_http_get_their_status(server):
    server.steer("create", "suv", settings={"arms": ["A"]}).raise_for_status()
    answers = [
        server.steer("stop", "suvv"),
        server.steer("pause", "suv", arms=["a"]),
        server.steer("set", "suv", settings={"windw": "1h"}),
        server.steer("explode", "suv"),
    ]
    assert [answer.status_code for answer in answers] == [404, 422, 422, 422]
    assert server.campaign("suv")["revision"] == 1


def test_only_the_admin_token_steers_and_never_from_another_website(server, commands):
    def stop(target, token=None, **headers):
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        return target.post("/v1/campaign", json={"action": "create", "campaign": "locked"}, headers=headers)

    assert [stop(server, token).status_code for token in (None, "wrong")] == [403, 403]
    assert stop(server, ADMIN_TOKEN, Origin="https://other.example").status_code == 403
    assert server.post("/new", data={"campaign": "locked"}, auth=("ops", ADMIN_TOKEN)).status_code == 403  # no form key
    with serving(commands, env={"ARMWISE_TOKEN": "reads"}) as read_only:
        refused = stop(read_only, "reads")
        assert refused.status_code == 403 and "ARMWISE_ADMIN_TOKEN" in refused.text
        assert "ARMWISE_ADMIN_TOKEN" in read_only.get("/", auth=("", "reads")).text
        assert read_only.post("/sign-in", data={"by": "ops", "token": ""}, auth=("", "reads")).status_code == 403
    assert "locked" not in server.status()["campaigns"]
    same = commands("serve", "--port", 0, env={"ARMWISE_TOKEN": "same", "ARMWISE_ADMIN_TOKEN": "same"})
    assert same.returncode == 1 and "give it its own" in same.stderr
