import asyncio
import gc
import threading
from types import SimpleNamespace

import pytest
from msgspec import Raw

from armwise import Client, NoSnapshot, Unavailable, UnknownCampaign
from armwise.adapters.memory import MemoryStore
from armwise.schema.events import Configure
from armwise.sdk import known, models
from armwise.storage.control import publish
from armwise.storage.log import home_of
from armwise.storage.pending import Pending, add_pending
from tests.sdk.world import World, publish_by_hand
from tests.servers import wait_until


@pytest.fixture(autouse=True)
def quick_looks(monkeypatch):
    monkeypatch.setattr(models, "_INTERVAL", 0.01)


class Frozen:
    """A Redis that answers no read until it is thawed."""

    def __init__(self, store):
        self.homes, self._store, self.thawed = store.homes, store, threading.Event()

    def read(self, *arguments):
        self.thawed.wait()
        return self._store.read(*arguments)


def chosen(client, name="suv"):
    return set(client.choose_many(name, 200, fallback="house", log=False).arms)


def after_some_looks(world):
    calls = world.redis.calls
    wait_until(lambda: world.redis.calls > calls + 10, "the client to look again")


def test_decisions_make_no_call_to_redis(world):
    world.create(["a", "b"])
    client = world.client()
    assert client.load(["suv", "van"]) == ["van"]
    calls = world.redis.calls
    for _ in range(2000):
        client.choose("suv")
    assert world.redis.calls == calls


def test_new_counts_new_settings_and_new_campaigns_arrive_by_themselves(world):
    world.create(["a", "b"])
    client = world.client(background=True)
    assert (chosen(client), chosen(client, "van")) == ({"a", "b"}, {"house"})
    world.create({"a": (9000, 900), "b": (9000, 9)})
    wait_until(lambda: chosen(client) == {"a"}, "the counts")
    world.apply(Configure("suv", pause=["a"]))
    wait_until(lambda: chosen(client) == {"b"}, "the pause")
    world.create(["x"], "van")
    wait_until(lambda: chosen(client, "van") == {"x"}, "the campaign")


@pytest.mark.parametrize("store", [None, MemoryStore()], ids=["gone", "emptied"])
def test_the_last_model_outlives_redis(world, store):
    world.create(["a", "b"], paused=["a"])
    client = world.client(background=True)
    client.load(["suv"])
    world.redis.store = store
    after_some_looks(world)
    assert chosen(client) == {"b"}
    world.redis.store = world.store
    world.apply(Configure("suv", pause=["b"], resume=["a"]))
    wait_until(lambda: chosen(client) == {"a"}, "the change")


def test_a_redis_that_has_lost_a_pause_is_not_believed_but_a_new_start_is(world):
    with World() as earlier, World() as later:
        earlier.create(["a", "b"])
        world.create(["a", "b"])
        world.apply(Configure("suv", pause=["a"]))
        client = world.client()
        assert chosen(client) == {"b"}
        world.redis.store = earlier.store
        client.load()
        assert chosen(client) == {"b"}
        threading.Event().wait(0.002)
        later.create(["c"])
        world.redis.store = later.store
        client.load()
        assert chosen(client) == {"c"}


@pytest.mark.parametrize(
    "damage",
    [
        b"?",
        {"policy": "from a later release", "arms": ["z"]},
        {"policy": "thompson", "arms": ["z"]},
        {"policy": "delayed-thompson", "arms": ["z"], "declared": True, "scores": {"mean": [], "variance": [1]}},
        {"policy": "delayed-thompson", "arms": ["z"], "declared": True, "scores": {"mean": [1e308], "variance": [1]}},
    ],
)
def test_a_damaged_model_is_not_used_and_holds_up_no_other(world, caplog, damage):
    neighbour = next(name for name in map(str, range(99)) if home_of(name, 4) == home_of("van", 4))
    for name in neighbour, "van":
        world.create(["a", "b"], name)
    client = world.client(background=True)
    client.load(["van", neighbour])
    publish_by_hand(world.store, "van", damage if isinstance(damage, bytes) else damage | {"log_time": 2**60})
    wait_until(lambda: "'van' in Redis is damaged" in caplog.text, "the warning")
    world.apply(Configure(neighbour, pause=["a"]))
    wait_until(lambda: chosen(client, neighbour) == {"b"}, "the pause")
    assert chosen(client, "van") == {"a", "b"}
    with pytest.raises(NoSnapshot, match="damaged"):
        world.client().choose("van")


def test_only_models_that_have_changed_and_are_in_use_are_read(world):
    names = [f"campaign {number}" for number in range(40)]
    world.apply(*(Configure(name, {"arms": ["a", "b"]}) for name in names))
    client, asked = world.client(), []
    client.load(names[:30])

    def read(partition, commands):
        asked.extend(name for verb, _, arguments in commands if verb == "HMGET" for name in arguments)
        return world.store.read(partition, commands)

    world.redis.store = SimpleNamespace(homes=world.store.homes, read=read)
    world.apply(Configure(names[3], pause=["a"]), Configure(names[35], pause=["a"]))
    client.load()
    client.load()
    assert asked == [names[3]]


def take_down(world, **change):
    """Send a change and note it, as the commands do, with no consumer at work."""
    stopped = change.pop("stopped", None)
    settings = {} if stopped is None else {"stopped": stopped}
    ((partition, offset),) = publish(world.log, world.store, [Configure("suv", settings, **change)])
    add_pending(world.store, partition, [Pending("suv", offset, 0, Raw(b"{}"), stopped=stopped, **change)])


def test_a_takedown_needs_no_consumer_and_lapses_once_the_log_has_overtaken_it(world):
    world.create(["a", "b", "c"])
    client = world.client()
    client.load(["suv"])
    for change, expected in [
        ({"pause": ["a", "b"]}, {"c"}),
        ({"stopped": True}, {"house"}),
        ({"stopped": False, "resume": ["b"]}, {"b", "c"}),
    ]:
        take_down(world, **change)
        client.load()
        assert chosen(client) == chosen(world.client()) == expected
    world.apply(Configure("suv", resume=["a"]))
    client.load()
    assert chosen(client) == {"a", "b", "c"}


def test_a_takedown_outlives_a_redis_that_is_emptied(world):
    world.create(["a", "b"])
    client = world.client()
    take_down(world, pause=["a"])
    assert chosen(client) == {"b"}
    world.redis.store = MemoryStore()
    for _ in range(2):
        client.load()
        assert chosen(client) == {"b"}


@pytest.mark.parametrize("dead_home", [0, 3])
def test_a_dead_shard_holds_up_no_other(world, dead_home):
    def named(home):
        return (name for name in map(str, range(99)) if home_of(name, 4) == home)

    dead, (alive, new, *_) = next(named(dead_home)), named(1)
    for name in dead, alive, new:
        world.create(["a", "b"], name)
    client = world.client(background=True)
    client.load(sorted([dead, alive], key=lambda name: home_of(name, 4)))

    def read(partition, commands):
        if partition == dead_home:
            raise Unavailable("the shard is down")
        return world.store.read(partition, commands)

    world.redis.store = SimpleNamespace(homes=world.store.homes, read=read)
    world.apply(Configure(alive, pause=["a"]), Configure(dead, pause=["a"]))
    wait_until(lambda: chosen(client, alive) == {"b"}, "the pause")
    after_some_looks(world)
    assert chosen(client, dead) == chosen(client, new) == {"a", "b"}
    with pytest.raises(Unavailable, match="the shard is down"):
        client.load()
    world.redis.store = world.store
    wait_until(lambda: chosen(client, dead) == {"b"}, "the other pause")


def test_only_one_use_waits_for_a_silent_redis(world, monkeypatch):
    monkeypatch.setattr(models, "FIRST_WAIT", 0.05)
    world.create(["a"])
    world.redis.store = frozen = Frozen(world.store)
    client = world.client(background=True)
    with pytest.raises(NoSnapshot, match="has not answered"):
        client.choose("suv")
    assert client.is_ready("suv")
    assert client.is_ready("another")
    frozen.thawed.set()
    wait_until(lambda: chosen(client) == {"a"}, "the model")


def test_loading_ahead_says_that_redis_is_down(world):
    world.redis.store = None
    with pytest.raises(Unavailable):
        world.client().load(["suv"])


def test_ready_waits_without_blocking_the_event_loop(world):
    world.create(["a"])
    world.redis.store = frozen = Frozen(world.store)
    client = world.client(background=True)

    async def serve():
        impatient, patient = (asyncio.create_task(client.ready("suv")) for _ in range(2))
        await asyncio.sleep(0.01)
        assert not patient.done()
        impatient.cancel()
        await asyncio.sleep(0.01)
        frozen.thawed.set()
        await patient

    asyncio.run(serve())
    assert client.is_ready("suv")
    assert chosen(client) == {"a"}


def test_unknown_names_are_bounded_wait_once_and_evict_no_campaign(world, monkeypatch):
    monkeypatch.setattr(known, "MAX_UNKNOWN", 20)
    world.create(["a"])
    client = world.client(background=True)
    client.load(["suv"])
    for number in range(100):
        with pytest.raises(UnknownCampaign):
            client.choose(f"junk {number}")
    assert client.is_ready("junk 99")
    assert client.is_ready("suv")
    assert len(client.load()) == 20


def test_the_least_recently_used_campaigns_are_forgotten(world, monkeypatch):
    monkeypatch.setattr(known, "MAX_CAMPAIGNS", 2)
    client = world.client(background=True)
    for name in "xyz":
        world.create(["a"], name)
    for name in "xyxz":
        client.choose(name)
        after_some_looks(world)
    world.redis.store = None
    assert [chosen(client, name) for name in "xyz"] == [{"a"}, {"house"}, {"a"}]


def test_a_client_that_is_let_go_sends_its_events_and_ends_its_threads(world):
    world.create(["a"])
    before = set(threading.enumerate())
    Client(log=world.log, store=world.store).choose("suv")
    gc.collect()
    wait_until(lambda: set(threading.enumerate()) <= before, "the threads to end")
    world.consumer.drain()
    assert world.view.summaries()["suv"].impressions == 1
