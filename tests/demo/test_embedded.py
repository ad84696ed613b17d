import gc
import threading
import weakref

import pytest

from armwise.errors import ArmwiseError
from armwise_app import embedded
from armwise_app.embedded import Embedded


@pytest.fixture
def world():
    with Embedded() as world:
        world.configure("suv", arms=["a", "b"])
        yield world


def test_clients_learn_from_each_other_once_settled(world):
    threads = set(threading.enumerate())
    first, second = world.client(seed=1), world.client(seed=2)
    for decision in first.choose_many("suv", 100):
        if decision.arm == "b":
            second.click("suv", decision.id)
    assert first.choose("suv", log=False).propensity == pytest.approx(0.5)
    world.settle()
    assert {client.choose("suv", log=False).arm for client in (first, second) for _ in range(20)} == {"b"}
    assert world.status()["events"]["impressions"] == 100
    assert set(threading.enumerate()) <= threads


def test_a_change_keeps_the_other_settings_and_reaches_clients_at_once(world):
    client = world.client(seed=1)
    client.choose("suv")
    world.configure("suv", paused=["a"])
    assert set(client.choose_many("suv", 50).arms) == {"b"}


def test_a_bad_setting_is_refused(world):
    with pytest.raises(ArmwiseError, match="did you mean 'window'"):
        world.configure("suv", windw="1h")


def test_a_click_past_the_window_is_late(world):
    world.configure("suv", window="10s")
    client = world.client()
    decision = client.choose("suv", ts=1_700_000_000_000)
    client.click("suv", decision.id, ts=1_700_000_010_001)
    assert world.status()["events"]["late"] == 1


def test_worlds_share_nothing(world):
    with Embedded() as other:
        assert other.status()["campaigns"] == {}


def test_code_under_test_may_close_its_client(world):
    with world.client() as client:
        client.choose("suv")
    assert world.status()["events"]["impressions"] == 1


@pytest.mark.parametrize("name", ["", "x" * 257, None])
def test_a_bad_name_is_refused(world, name):
    with pytest.raises(ArmwiseError, match="campaign must"):
        world.configure(name, arms=["a"])


def test_closing_lets_go_even_where_the_clock_refers_to_the_owner():
    class Owner:
        def __init__(self):
            self.now = 1_700_000_000_000
            self.loop = Embedded(clock=lambda: self.now)
            self.client = self.loop.client()

    owner = Owner()
    owner.loop.configure("suv", arms=["a"])
    owner.client.choose("suv", ts=owner.now)
    loop, held = owner.loop, [weakref.ref(each) for each in (owner, owner.loop.log, owner.loop.store)]
    loop.close()
    del owner
    gc.collect()
    assert [each() for each in held] == [None] * 3
    with pytest.raises(ArmwiseError, match="closed"):
        loop.settle()


def test_the_log_is_bounded_and_every_event_counts(world, monkeypatch):
    monkeypatch.setattr(embedded, "RETAINED_BYTES", 50_000)
    client, topic = world.client(), world.log.topics.events
    for count in 2000, 100, 100, 100, 100, 100:
        client.choose_many("suv", count)
        world.settle()
    kept = [value for records in world.log.scan(topic, 0, *world.log.spans(topic)[0]) for value in records.values]
    assert 30_000 < sum(map(len, kept)) <= 50_000
    assert world.status()["events"]["impressions"] == 2500


def test_what_expires_follows_the_clock_without_traffic():
    now = 1_700_000_000_000
    with Embedded(clock=lambda: now) as world:
        world.client().click("suv", "no such impression", ts=now)
        assert world.status()["events"]["waiting"] == 1
        now += 2 * 86_400_000
        assert world.status()["events"]["unmatched"] == 1
