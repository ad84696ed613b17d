"""Real servers that release 0.1 has filled are taken over whole by today's code."""

import json
import subprocess
from collections import Counter
from contextlib import closing, suppress
from itertools import count
from random import Random

import pytest
import redis
from kafka import KafkaAdminClient, TopicPartition

from armwise.schema.events import now_ms
from armwise.storage.cells import Source
from armwise.storage.log import home_of
from armwise.storage.view import View, has_owner, total_events
from armwise_consumer.runtime.consumer import Consumer
from armwise_consumer.tools.audit.run import audit
from tests.audit.logs import click, conversion, impression, retraction
from tests.servers import wait_until

HOUR = 3_600_000
TOTALS = "arm,impressions,clicks\nRed,2551,39\nBlue,2629,68\n"
IMPORT = "campaign", "import", "van", "totals.csv"


@pytest.fixture
def send(log):
    """Appends a record, by default at the home of the campaign `suv`."""
    homes = log.ensure_topics()
    with closing(log.publisher()) as publisher:
        yield lambda *lines, partition=None: publisher.send(
            log.topics.events, b"\n".join(lines), partition=home_of("suv", homes) if partition is None else partition
        ).result()


@pytest.fixture
def before(old, send, tmp_path):
    """Has release 0.1 count some of everything that it can store, and returns its state."""
    random, now = Random(0), now_ms()
    settings = "--window", "2h", "--holdout", "0.1", "--half-life", "7d", "--prior", "1,50", "--min-share", "0.01"
    old.call("command", "campaign", "create", "suv", "--arms", "A,B,日本", *settings)
    old.call("command", "campaign", "pause", "suv", "日本")
    send(impression("before-reset"), impression("clicked-before-reset"), click("clicked-before-reset"))
    old.call("command", "campaign", "reset", "suv", "--yes")
    (tmp_path / "totals.csv").write_text(TOTALS)
    old.call("command", *IMPORT)

    for partition in range(2):  # so that half of each campaign's events are forwarded
        lines = []
        for number in range(1500):
            id, ts = f"{partition}-{number}", now - 2 * HOUR - int(1000 * HOUR * random.random() ** 4)
            campaign, arm = random.choice(["suv", "van", "cab"]), random.choice("AB")
            lines.append(impression(id, arm, campaign=campaign, ts=ts, holdout=random.random() < 0.1))
            if random.random() < 0.2:
                lines.append(click(id, campaign=campaign, ts=ts + int(1.1 * HOUR * random.random() ** 3)))
        send(*lines, partition=partition)
    send(impression("open"), impression("clicked", "B"), click("clicked"), click("clicked"), click("early"), b"junk")
    old.call("command", "consume", "--drain")

    state = old.call("state")
    assert all(state["events"][counter] for counter in ("clicks", "duplicate", "late", "waiting", "invalid"))
    return state


def state(store):
    """For each arm and kind of count, the number of events and the sum of their times or delays."""
    view = View(store)
    heads, snapshot = view.heads(), view.snapshot(view.summaries())
    evidence, campaigns = snapshot.evidence, {}
    for index, name in enumerate(snapshot.names):
        campaigns[name] = {
            "settings": evidence.campaigns[index].model_dump(mode="json"),
            "clocks": [int(evidence.clocks.impression[index]), int(evidence.clocks.click[index])],
            "counts": {},
        }
    kinds = {"delays": evidence.click_delays}
    for name, rows in ("shown", evidence.by_arm.impressions), ("clicked", evidence.by_arm.clicks):
        kinds[name] = rows.take(rows.source != Source.IMPORT)
        kinds[f"holdout_{name}"] = rows.take(rows.source == Source.HOLDOUT)
        kinds[f"imported_{name}"] = rows.take(rows.source == Source.IMPORT)
    for kind, rows in kinds.items():
        for arm, start, events, distances in zip(rows.arm, rows.start, rows.counts, rows.sums, strict=True):
            counts = campaigns[snapshot.names[evidence.owner[arm]]]["counts"]
            total = counts.setdefault(f"{evidence.arms[arm]} {kind}", [0, 0])
            total[:] = total[0] + int(events), total[1] + int(start) * int(events) + round(distances)
    events = total_events(heads)
    return {
        "events": {counter: getattr(events, counter) for counter in events.__struct_fields__},
        "open_impressions": sum(head.open_impressions for head in heads.values()),
        "campaigns": campaigns,
    }


def upgraded(before):
    """The old state, with the counters and the settings that are new."""
    added = {"stopped": False, "features": [], "goal": "clicks", "conversion_window": "7d"}
    campaigns = {name: old | {"settings": old["settings"] | added} for name, old in before["campaigns"].items()}
    return before | {"events": before["events"] | {"conversions": 0, "retractions": 0}, "campaigns": campaigns}


def drain(log, store):
    with closing(Consumer(log, store)) as consumer:
        assert consumer.drain()
        consumer.leave()


def empty(settings):
    with redis.Redis.from_url(settings.redis_url) as client:
        client.unlink(*client.scan_iter(f"{settings.namespace}:*", count=10_000))


def arms_of_suv(armwise):
    """As `status` gives them."""
    arms = json.loads(armwise("status", "suv", "--json", check=True).stdout)["campaigns"]["suv"]["arms"]
    measures = "impressions", "clicks", "conversions", "revenue"
    return Counter({(name, measure): arm[measure] for name, arm in arms.items() for measure in measures})


def assert_clean(log, store):
    report = audit(log, store)
    assert (report.problems, report.unapplied) == ([], 0)


@pytest.mark.parametrize("source", ["Redis", "checkpoints"])
def test_every_count_is_the_same_and_counting_goes_on(source, before, settings, log, store, send, armwise):
    if source == "checkpoints":
        empty(settings)
        drop_records(settings, log, log.topics.events)
    else:
        drop_records(settings, log, log.topics.checkpoints)
    drain(log, store)
    assert state(store) == upgraded(before)
    assert_clean(log, store)

    arms = arms_of_suv(armwise)
    send(click("open"), click("clicked"), click("before-reset"), impression("open", "B"), impression("early", "B"))
    send(conversion("clicked", value=1.5), retraction("clicked", "click"))
    armwise(*IMPORT, check=True)  # which 0.1 has loaded already
    drain(log, store)
    after = state(store)
    gained = {"received": 7, "impressions": 1, "clicks": 3, "conversions": 1, "retractions": 1, "duplicate": 2}
    assert (Counter(after["events"]) - Counter(before["events"]), after["events"]["waiting"]) == (gained, 0)
    arms.update({("A", "clicks"): 1, ("B", "impressions"): 1, ("B", "conversions"): 1, ("B", "revenue"): 1.5})
    assert arms_of_suv(armwise) == arms  # B has gained one click and lost one
    assert after["campaigns"]["van"] == upgraded(before)["campaigns"]["van"]
    assert_clean(log, store)


def drop_records(settings, log, topic):
    """So that the upgrade cannot draw on them."""
    with closing(KafkaAdminClient(bootstrap_servers=settings.kafka)) as admin:
        if topic == log.topics.checkpoints:  # Kafka does not trim a compacted topic
            admin.delete_topics([topic])
            wait_until(lambda: topic not in admin.list_topics(), "the topic to be deleted")
        else:
            admin.delete_records({TopicPartition(topic, n): span.end for n, span in log.spans(topic).items()})


class Killed(BaseException):
    pass


class DyingStore:
    """Ends its consumer in place of a write, once it has let so many through."""

    def __init__(self, store, writes):
        self._store, self._writes = store, writes

    def __getattr__(self, name):
        if name in ("commit", "upgrade"):
            self._writes -= 1
            if self._writes < 0:
                raise Killed
        return getattr(self._store, name)


def test_a_migration_that_is_killed_at_any_write_loses_nothing(before, settings, log, store):
    drop_records(settings, log, log.topics.events)
    drop_records(settings, log, log.topics.checkpoints)
    with redis.Redis.from_url(settings.redis_url) as client:
        backup = {key: client.dump(key) for key in client.scan_iter(f"{settings.namespace}:*", count=10_000)}
        for writes in count():
            with suppress(Killed):
                drain(log, DyingStore(store, writes))
                break
            drain(log, store)
            assert state(store) == upgraded(before), f"killed after {writes} writes"
            assert_clean(log, store)
            empty(settings)
            drop_records(settings, log, log.topics.checkpoints)
            for key, value in backup.items():
                client.restore(key, 0, value)
    assert writes > 4


def test_an_old_consumer_cannot_write_over_the_new_format(before, settings, log, store, send, armwise, old_env):
    def heads():
        return [head for partition in range(2) if (head := View(store).head(partition))]

    running = armwise.start("consume", env=old_env, stderr=subprocess.PIPE)
    wait_until(lambda: old_consumer_is_at_work(store), "the old consumer to take the partitions")
    with closing(Consumer(log, store)) as consumer:  # the group gives it one of the two
        wait_until(lambda: consumer.step(0.1) and any(map(has_owner, heads())), "a partition to be migrated")
        consumer.leave()
    assert running.wait(60) == 1  # once that one comes back to it
    send(click("open"))
    drain(log, store)
    expected = state(store)
    assert expected["events"]["clicks"] == before["events"]["clicks"] + 1

    for _ in "on the new Redis", "on an empty one, beside the new checkpoints":
        checkpoints = log.spans(log.topics.checkpoints)
        refused = armwise("consume", "--drain", env=old_env)
        assert (refused.returncode, "upgrade armwise" in refused.stderr) == (1, True)
        assert log.spans(log.topics.checkpoints) == checkpoints
        drain(log, store)
        assert state(store) == expected
        assert_clean(log, store)
        empty(settings)


def old_consumer_is_at_work(store):
    return all(json.loads(store.read(partition, [("GET", "head", ())])[0])["heartbeat"] for partition in range(2))


def test_an_old_client_keeps_choosing_and_its_events_count(before, old, log, store, armwise):
    chosen = old.call("choose", "suv", 50)
    drain(log, store)
    assert not old.call("refreshes")
    chosen += (since := old.call("choose", "suv", 200))
    assert set(since) == {"A", "B"}
    drain(log, store)

    after, old_counts = state(store), before["campaigns"]["suv"]["counts"]
    assert Counter(after["events"]) - Counter(before["events"]) == {"received": 252, "impressions": 250, "clicks": 2}
    for arm in "AB":
        shown = f"{arm} shown"
        assert after["campaigns"]["suv"]["counts"][shown][0] == old_counts[shown][0] + chosen.count(arm)
    assert_clean(log, store)
