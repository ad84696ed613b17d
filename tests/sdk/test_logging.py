import json
import multiprocessing
import random
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from operator import attrgetter, itemgetter

import pytest

from armwise import ArmwiseError, Unavailable
from armwise.schema.events import now_ms
from armwise.sdk import sender
from armwise.storage.log import home_of
from armwise.storage.view import total_events
from tests.sdk.world import logged
from tests.servers import wait_until


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(sender, "_RETRY", 0)


def down(value):
    return Unavailable("Kafka is down")


def ids(world):
    return [event["id"] for event in logged(world.log)]


def test_events_go_home_in_few_records_even_after_partitions_are_added(world):
    world.create(["a", "b"])
    world.log.grow(world.log.topics.events, 7)
    assert home_of("suv", 7) != home_of("suv", 4)
    client = world.client()
    decisions = client.choose_many("suv", 20_000)
    ((partition, offset),) = client.flush()
    assert partition == home_of("suv", 4)
    assert offset <= 5
    assert ids(world) == decisions.ids


@pytest.mark.parametrize("failures", [0, 0.5])
def test_campaigns_with_one_home_share_records(world, failures):
    client, luck, sends = world.client(), random.Random(1), []
    world.log.fault = lambda value: down(value) if luck.random() < failures else sends.append(value)
    names = [f"campaign {number}" for number in range(200)]
    made = [client.choose(name, fallback="house") for _ in range(3) for name in names]
    client.flush()
    assert 4 < len(sends) <= 12
    assert max(map(len, sends)) <= sender._SMALL_RECORD
    assert all(len({home_of(json.loads(line)["campaign"], 4) for line in value.split(b"\n")}) == 1 for value in sends)
    events = sorted(logged(world.log), key=itemgetter("campaign"))
    assert [event["id"] for event in events] == [d.id for d in sorted(made, key=attrgetter("campaign"))]


def test_each_campaign_s_events_keep_their_order(world):
    client, luck, made = world.client(), random.Random(1), []
    for _ in range(3000):
        name = luck.choice("xyz")
        made.append((name, "impression", id := client.choose(name, fallback="house").id))
        if luck.random() < 0.005:
            client.click(name, id)
            made.append((name, "click", id))
    client.flush()
    events = map(itemgetter("campaign", "type", "id"), logged(world.log))
    assert sorted(events, key=itemgetter(0)) == sorted(made, key=itemgetter(0))


def test_events_are_sent_without_a_flush(world):
    world.client(background=True).choose("suv", fallback="house", id="id")
    wait_until(lambda: ids(world) == ["id"], "the impression")


def test_a_click_does_not_linger(world, monkeypatch):
    monkeypatch.setattr(sender, "_LINGER", 3600)
    client = world.client(background=True)
    client.choose("cab", fallback="house")  # on another partition
    client.click("suv", "id")
    wait_until(lambda: ids(world) == ["id"], "the click")


@pytest.mark.parametrize("background", [False, True])
def test_failed_sends_are_retried_in_order(world, background):
    world.create(["a", "b"])
    luck = random.Random(1)
    world.log.fault = lambda value: down(value) if luck.random() < 0.6 else None
    client = world.client(background=background)
    sent = [id for _ in range(10) for id in client.choose_many("suv", 4000).ids]
    client.flush()
    assert ids(world) == sent
    assert client.buffered == client.dropped == 0


def test_past_its_bound_the_buffer_drops_counts_and_reports(world, caplog):
    world.create(["a", "b"])
    world.log.fault = down
    client = world.client(buffer_bytes=50_000)
    sent = [client.choose("suv").id for _ in range(1000)]
    kept = client.buffered
    assert 300 < kept < 500
    assert client.dropped == 1000 - kept
    with pytest.raises(Unavailable, match=f"{kept} events.*Kafka is down"):
        client.flush(0.05)
    assert f"{1000 - kept} events were dropped" in caplog.text
    del world.log.fault
    client.flush()
    last = client.choose("suv").id
    client.flush()
    assert ids(world) == [*sent[:kept], last]


def test_a_batch_that_outgrows_the_buffer_keeps_its_first_decisions(world):
    world.create(["a", "b"])
    client = world.client(buffer_bytes=3_000_000)
    sent = client.choose_many("suv", 50_000).ids
    kept = client.buffered
    assert 20_000 < kept < 30_000
    client.choose_many("suv", 100)
    assert (client.buffered, client.dropped) == (kept, 50_100 - kept)
    client.flush()
    sent = sent[:kept] + client.choose_many("suv", 15_000).ids
    client.flush()
    assert ids(world) == sent


def test_batches_and_single_decisions_are_logged_as_they_were_returned(world):
    world.create({"a": (90, 9), "a much longer name": (90, 8), '日本 "x"': (90, 7)}, holdout=0.2)
    client, made = world.client(), []
    for count in [1, 29, 30, 7000, 40, 16_000, *[35] * 300]:
        made += [*client.choose_many("suv", count), client.choose("suv")]
    assert client.buffered == len(made)
    client.flush()
    events = [(each["id"], each["arm"], each["propensity"], each.get("holdout", False)) for each in logged(world.log)]
    assert events == list(map(attrgetter("id", "arm", "propensity", "holdout"), made))


@pytest.mark.parametrize("background", [False, True])
def test_closing_reports_what_could_not_be_sent(world, caplog, background):
    world.log.fault = down
    client = world.client(background=background)
    client.click("suv", "id")
    wait_until(lambda: not background or "Kafka is down" in caplog.text)
    client.close(0.1)
    assert (client.buffered, client.dropped) == (0, 1)
    assert "1 events were dropped and 0 are buffered: Kafka is down" in caplog.text


def test_a_refusal_is_raised_at_once_and_loses_nothing(world):
    world.log.fault = lambda value: ArmwiseError("not authorised")
    client = world.client()
    for number in range(2000):
        client.click("suv", str(number))
    with pytest.raises(ArmwiseError, match="not authorised"):
        client.flush()
    del world.log.fault
    client.flush()
    assert ids(world) == list(map(str, range(2000)))


def test_a_topic_with_small_records_loses_only_the_event_that_cannot_fit(world):
    world.create([])
    world.log.fault = lambda value: ArmwiseError("too large") if len(value) > 50_000 else None
    client = world.client()
    before = client.choose_many("suv", 2000, ["a"])
    client.choose("suv", [f"{arm:0100}" for arm in range(600)])
    after = client.choose_many("suv", 2000, ["a"])
    with pytest.raises(ArmwiseError, match="too large"):
        client.flush()
    client.flush()
    assert (ids(world), client.dropped) == (before.ids + after.ids, 1)


def test_a_click_without_a_time_gets_one_only_if_it_is_held_up(world):
    client = world.client()
    client.click("suv", "prompt")
    client.flush()
    world.log.fault = down
    start = now_ms()
    client.click("suv", ',"logged":')
    end = now_ms()
    with pytest.raises(Unavailable):
        client.flush(0.05)
    del world.log.fault
    client.flush()
    prompt, held = logged(world.log)
    assert "ts" not in prompt
    assert held["id"] == ',"logged":'
    assert start <= held["ts"] <= end


def test_a_feature_named_logged_keeps_its_name_when_it_is_held_up(world):
    context = {"device": "phone", "logged": "1"}
    world.create(["a"], features=list(context))
    client = world.client()
    world.log.fault = down
    client.choose("suv", context=context)
    with pytest.raises(Unavailable):
        client.flush(0.05)
    del world.log.fault
    client.flush()
    assert [event["context"] for event in logged(world.log)] == [context]


def test_a_click_reported_a_day_later_with_its_own_time_counts(world):
    world.create(["a"])
    client, shown = world.client(), now_ms() - 86_400_000
    timed, untimed = client.choose_many("suv", 2, ts=shown)
    client.click("suv", timed.id, ts=shown + 5000)
    client.click("suv", untimed.id)
    world.settle(client)
    events = total_events(world.view.heads())
    assert (events.clicks, events.late) == (1, 1)


@pytest.mark.parametrize("background", [False, True])
def test_closing_sends_what_follows_a_refused_event(world, background):
    world.create([])
    world.log.fault = lambda value: ArmwiseError("too large") if len(value) > 50_000 else None
    client = world.client(background=background)
    client.choose("suv", [f"{arm:0100}" for arm in range(600)])
    after = client.choose_many("suv", 2000, ["a"])
    client.close()
    assert (ids(world), client.dropped) == (after.ids, 1)


def test_no_generated_id_is_near_another(world):
    world.create(["a", "b"])
    client = world.client()
    for made in [client.choose("suv").id for _ in range(3000)], client.choose_many("suv", 3000).ids:
        assert len(set(made)) == 3000
        assert {len({id[place] for id in made}) for place in range(-8, 0)} == {16}
        assert len({int(b, 16) - int(a, 16) for a, b in pairwise(made)}) > 2990


def test_a_child_of_a_daemon_thread_goes_on_sending(world):
    def serve():
        client = world.client(background=True)
        for id in "123":
            client.click("suv", id)
            wait_until(lambda id=id: id in ids(world), "the click", 5)
            time.sleep(0.05)

    child = multiprocessing.get_context("fork").Process(target=serve)
    parent = threading.Thread(target=child.start, daemon=True)
    parent.start()
    parent.join()
    child.join(30)
    assert child.exitcode == 0


@pytest.mark.parametrize("policy", ["thompson", "ucb"])
def test_threads_share_a_client(world, policy, request):
    request.addfinalizer(partial(sys.setswitchinterval, sys.getswitchinterval()))
    sys.setswitchinterval(1e-5)
    world.create(list("abcd"), policy=policy)
    client = world.client(background=True)

    def serve(_):
        return [*(client.choose("suv") for _ in range(1000)), *client.choose_many("suv", 1000)]

    with ThreadPoolExecutor(4) as pool:
        decisions = [decision for some in pool.map(serve, range(4)) for decision in some]
    client.flush()
    assert sorted(ids(world)) == sorted({decision.id for decision in decisions})
    assert len(decisions) == len(ids(world)) == 8000
    if policy == "ucb":
        assert Counter(decision.arm for decision in decisions) == dict.fromkeys("abcd", 2000)
