"""`armwise replay` through real Kafka and Redis."""

import json
import subprocess
import time
from contextlib import closing

import numpy as np
import pytest

from armwise.schema.events import Click, Configure, Impression, decode, encode, now_ms
from armwise.storage.control import publish
from armwise.storage.log import home_of
from armwise.storage.view import View
from armwise_app.status import status
from armwise_producer.replay import RunningConsumer
from tests.demo.matrices import ADS, MACHINES, ads, column, machines, plain_ucb, write_matrix
from tests.servers import wait_until


@pytest.fixture
def slots(tmp_path):
    return write_matrix(tmp_path / "slots.csv", MACHINES, machines())


@pytest.fixture
def replay(armwise):
    return lambda *arguments: json.loads(armwise("replay", "--campaign", "c", "--json", *arguments, check=True).stdout)


def published(log):
    topic = log.topics.events
    batches = (batch for number, span in log.spans(topic).items() for batch in log.scan(topic, number, *span))
    return [decode(line) for batch in batches for value in batch.values for line in value.splitlines()]


def impressions(store):
    return sum(summary.impressions for summary in View(store).summaries().values())


def refusal(done):
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    return line


def test_ucb_in_lockstep_chooses_as_a_plain_loop_does(consumer, replay):
    report = replay("--policy", "ucb", "--lockstep", "--rounds", 500)
    chosen = plain_ucb(cells := ads(500))
    assert column(report, "c", ADS, "impressions") == np.bincount(chosen).tolist()
    assert report["events"]["clicks"] == cells[range(500), chosen].sum()


def test_thompson_learns_as_it_goes_without_lockstep(consumer, replay):
    report = replay("--policy", "thompson", "--seed", 1)
    assert report["events"]["impressions"] == 10_000
    assert report["events"]["clicks"] >= 2400


def test_a_round_is_a_second_and_a_click_later_than_the_default_window_counts(consumer, replay, slots, log):
    started = now_ms()
    report = replay(slots, "--delay", 4000, "--click-batch", 50)
    events = published(log)
    shown = {event.id: event for event in events if isinstance(event, Impression)}
    clicks = [event for event in events if isinstance(event, Click)]
    times = [event.ts for event in shown.values()]
    assert np.diff(times).tolist() == [1000] * 199
    assert started <= times[-1] + 4_000_000 <= now_ms()
    assert {click.ts - shown[click.id].ts for click in clicks} == {4_000_000}
    earned = machines()[np.arange(200), [MACHINES.index(event.arm) for event in shown.values()]]
    assert [click.id for click in clicks] == np.array(list(shown))[earned].tolist()
    assert (report["events"]["clicks"], report["events"]["received"]) == (len(clicks), 200 + len(clicks))


def test_a_campaign_with_data_needs_reset(consumer, armwise, replay, slots, tmp_path):
    replay(write_matrix(tmp_path / "other.csv", ["B5", "x", "B2", "y", "B1"], machines()), "--policy", "ucb")
    assert "--reset" in refusal(armwise("replay", slots, "--campaign", "c"))
    again = replay(slots, "--reset", "--lockstep")
    assert list(again["campaigns"]["c"]["arms"]) == MACHINES
    assert column(again, "c", MACHINES, "impressions") == np.bincount(plain_ucb(machines())).tolist()
    assert (again["events"]["impressions"], again["events"]["duplicate"]) == (400, 0)


def test_a_starting_consumer_is_waited_for_and_what_it_finds_counts_as_data(armwise, slots, log):
    away = (home_of("c", log.ensure_topics()) + 1) % 4
    with closing(log.publisher()) as publisher:
        publisher.send(log.topics.events, encode(Impression("c", "1", "B1")), partition=away).result()
    armwise.start("consume")
    assert "already has data" in refusal(armwise("replay", slots, "--campaign", "c"))


def test_with_no_consumer_it_says_so_and_publishes_nothing(armwise, slots, log):
    assert "no consumer is running" in refusal(armwise("replay", slots, "--campaign", "c", "--reset"))
    assert published(log) == []


def test_a_consumer_that_was_just_killed_is_not_taken_for_a_running_one(consumer, armwise, slots, log):
    consumer.kill()
    time.sleep(1)
    assert "no consumer is running" in refusal(armwise("replay", slots, "--campaign", "c"))
    assert published(log) == []


def test_nothing_is_published_from_a_file_whose_last_cell_is_bad(armwise, slots, log):
    log.ensure_topics()
    slots.write_text(slots.read_text() + "0,0,0,0,7\n")
    assert "slots.csv" in refusal(armwise("replay", slots, "--campaign", "c"))
    assert published(log) == []


def test_it_carries_on_when_the_consumer_comes_back(consumer, armwise, slots, store):
    options = ("--campaign", "c", "--policy", "ucb", "--lockstep", "--loop", "--rounds", 600, "--json")
    running = armwise.start("replay", slots, *options, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    wait_until(lambda: impressions(store), "the replay to start")
    consumer.terminate()
    assert any("No consumer is running" in line for line in running.stderr)
    armwise.start("consume")
    expected = np.bincount(plain_ucb(np.tile(machines(), (3, 1)))).tolist()
    assert column(json.loads(running.stdout.read()), "c", MACHINES, "impressions") == expected


def test_a_rate_stamps_the_real_time_and_waits_for_late_clicks(consumer, replay, slots, log):
    started = now_ms()
    report = replay(slots, "--rate", 200, "--delay", 100)
    events = [event for event in published(log) if isinstance(event, Impression | Click)]
    shown = {event.id: event.ts for event in events if isinstance(event, Impression)}
    assert np.diff(list(shown.values())).tolist() == [5] * 199
    assert {event.ts - shown[event.id] for event in events if isinstance(event, Click)} == {500}
    assert all(started <= event.ts <= now_ms() for event in events)
    assert report["events"]["impressions"] + report["events"]["clicks"] == len(events)


def test_live_traffic_carries_on_after_a_restart_and_follows_the_operator(consumer, armwise, slots, log, store):
    def run_until(count):
        live = armwise.start("replay", slots, "--campaign", "c", "--rate", 1000, "--loop", "--delay", 50)
        wait_until(lambda: impressions(store) >= count, "traffic")
        live.terminate()
        assert live.wait(15) == 0
        RunningConsumer(log, View(store), print).catch_up()
        return status(View(store))["campaigns"]["c"]

    before = run_until(500)
    publish(log, store, [Configure("c", add=["new"], pause=["B4"])])
    after = run_until(before["impressions"] + 500)
    assert after["arms"]["B4"]["impressions"] == before["arms"]["B4"]["impressions"] > 0
    assert after["arms"]["new"]["impressions"] > after["arms"]["new"]["clicks"] == 0
    assert "already has data" in refusal(armwise("replay", "--campaign", "c", "--rate", 10, "--loop"))
