"""When models are published, and how a client finds out."""

import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from armwise.schema.events import Configure, Delete, Refit
from armwise.storage import layout
from armwise_consumer.publish import fitting, models, schedule
from armwise_consumer.runtime.consumer import Consumer
from tests.consumer.pipeline import impression


@pytest.fixture
def now(monkeypatch):
    """The consumer's monotonic clock, on which fitting takes no time."""
    now = SimpleNamespace(seconds=0.0)
    now.monotonic = lambda: setattr(now, "seconds", now.seconds + 1e-6) or now.seconds
    monkeypatch.setattr(schedule, "time", now)
    monkeypatch.setattr(models, "time", now)
    return now


@pytest.fixture
def consumer(twins, now):
    with closing(Consumer(twins.log, twins.store)) as consumer:
        consumer.step()
        yield consumer


def published(twins):
    return layout.read_published(twins.store.read(twins.home, [("GET", layout.PUBLISHED, ())])[0])


def changed_since(twins, version):
    return twins.store.read(twins.home, [("ZRANGE", layout.CHANGED, [f"({version}", "+inf", "BYSCORE"])])[0]


def test_settings_and_refits_are_published_by_the_commit_that_applies_them(twins, consumer):
    twins.configure(arms=["A", "B"], paused=["A"])
    consumer.step(fit=False)
    assert twins.model().arms == ["B"]
    before = published(twins)
    twins.send(impression("1", "B"))
    consumer.step(fit=False)
    assert changed_since(twins, before.version) == []
    twins.steer(Refit("suv"))
    consumer.step(fit=False)
    assert (changed_since(twins, before.version), published(twins).epoch) == ([b"suv"], before.epoch)
    assert twins.model().offset == 3


def test_a_deletion_starts_a_new_epoch_in_which_no_other_model_is_missing(twins, consumer):
    twins.configure(arms=["A"])
    consumer.step()
    before, model = published(twins), twins.model()
    twins.send(*(impression("1", campaign=f"c{i}") for i in range(200)))
    twins.steer(Delete("suv"))
    consumer.step(fit=False)
    assert twins.model() is None
    assert published(twins).epoch != before.epoch
    assert published(twins).complete_until >= model.log_time


def test_busy_campaigns_share_a_bounded_rate_and_a_fast_changing_one_goes_first(twins, consumer, now, monkeypatch):
    monkeypatch.setattr(schedule, "_MODELS_PER_S", 20)
    names = [f"c{i}" for i in range(60)]
    twins.send(*(impression(str(i), campaign=name) for name in names for i in range(64)))
    assert consumer.drain()
    old = {name: twins.model(name).offset for name in names}
    twins.send(*(impression("one more", campaign=name) for name in names))
    twins.send(impression("new", "a new arm", campaign=names[-1]))
    for _ in range(3):
        consumer.step(fit=False)

    refitted = []
    for _ in range(14):
        now.seconds += 0.25
        consumer.step()
        refitted.append({name for name in names if twins.model(name).offset > old[name]})
    assert names[-1] in refitted[0]
    assert 15 <= len(refitted[3]) <= 25
    assert refitted[-1] == set(names)


def test_a_restart_publishes_the_models_that_were_left_stale(twins, consumer):
    twins.configure(policy="thompson")
    twins.send(impression("1"))
    consumer.step(fit=False)
    twins.send(impression("2", "B"))
    consumer.step(fit=False)
    consumer.close()
    assert twins.model().arms == ["A"]
    twins.drain()
    assert twins.model().arms == ["A", "B"]


def test_a_campaign_that_cannot_be_fitted_still_gets_its_settings(twins, monkeypatch, caplog):
    def failing(evidence, learn=fitting.learn):
        if "bad" in evidence.arms:
            raise FloatingPointError
        return learn(evidence)

    monkeypatch.setattr(fitting, "learn", failing)
    twins.send(impression("1", "bad"), *(impression("1", campaign=f"c{i}") for i in range(9)))
    twins.steer(Configure("suv", {"stopped": True}))
    assert twins.drain() == {"received": 10, "impressions": 10}
    assert (twins.model().stopped, twins.model("c3").arms) == (True, ["A"])
    assert "cannot be fitted" in caplog.text


def test_a_drain_waits_for_the_models_of_partitions_that_it_does_not_own_yet(twins, consumer):
    twins.send(impression("1"))
    consumer.step(fit=False)
    assert twins.model().arms == ["A"]
    twins.send(impression("2", "B"))
    consumer.step(fit=False)
    with closing(Consumer(twins.log, twins.store)) as draining:
        threading.Timer(0.2, consumer.close).start()  # as when the group drops a member that has died
        assert draining.drain()
    assert twins.model().arms == ["A", "B"]
