"""Cold impressions count exactly as those in memory do, and checkpoints copy them once."""

from contextlib import closing

import numpy as np
import pytest
import redis

from armwise.adapters.memory import MemoryLog, MemoryStore
from armwise.errors import ArmwiseError
from armwise.storage import cells
from armwise.storage.view import View
from armwise_consumer.cold import index
from armwise_consumer.cold.impressions import ColdImpressions
from armwise_consumer.join import open as open_impressions
from armwise_consumer.runtime import consumer
from tests.consumer.pipeline import Clock, Pipeline, click, conversion, impression, retraction

HOUR = 3_600_000


@pytest.fixture
def sealing(monkeypatch):
    """Consumers seal at every step."""
    monkeypatch.setattr(open_impressions, "MOST_HOT", 20)
    monkeypatch.setattr(consumer, "_COMMIT_EVERY_S", 0)


def cold(pipeline):
    return View(pipeline.store).head(pipeline.home).cold_impressions


def checkpoint_records(log):
    topic = log.topics.checkpoints
    return [v for p, span in log.spans(topic).items() for records in log.scan(topic, p, *span) for v in records.values]


@pytest.mark.parametrize("widest", [False, True])
def test_segments_agree_with_a_dict(monkeypatch, widest):
    monkeypatch.setattr(index, "_STEP", 700)
    rng, store, model = np.random.default_rng(1), MemoryStore(), {}
    segments = ColdImpressions([], lambda commands: store.read(0, commands))
    for step in range(7):
        size = int(rng.integers(1, 5000)) if step else 1
        keys = rng.integers(-(2**63), 2**63, size)
        keys[:30] = rng.integers(-(2**20), 2**20, 30)[:size]  # these share their prefixes
        keys = np.setdiff1d(keys, list(model))
        limits = [2**29, 2**18, 2**14, 4, 2**41] if widest else [3, 10, 1, 1, 1000]
        *parts, ts = rng.integers(limits, size=(len(keys), 5)).T
        entries = np.column_stack([keys, ts + 10**12, cells.cell(*parts)])
        store.commit(0, None, f"a{step}", segments.add(step % 3, len(entries), np.array_split(entries, 3)))
        model |= {entry[0]: (entry, step % 3) for entry in entries.tolist()}
        if step in (3, 5):
            expired = [entry for some in segments.expire(1, lambda _: True) for entry in some.tolist()]
            assert sorted(expired) == sorted(model.pop(key)[0] for key in list(model) if model[key][1] == 1)
        store.commit(0, None, f"b{step}", segments.writes())
        if step == 4:
            segments = ColdImpressions(segments.segments.values(), lambda commands: store.read(0, commands))
            segments.load_index()

        asked = np.unique([*model, *(key ^ 1 for key in model), *keys[:0], 2**63 - 1, -1])
        which, entries, deadlines = segments.find(asked)
        assert (
            dict(zip(asked[which].tolist(), zip(entries.tolist(), deadlines.tolist(), strict=True), strict=True))
            == model
        )


def play(pipeline, clock):
    """Returns the most impressions that were cold at once."""
    rng, start, most = np.random.default_rng(2), clock.now, 0
    pipeline.configure(window="3h", keep="2h", features=["device"])
    for hour in range(14):
        clock.now = start + hour * HOUR
        if hour == 7:
            pipeline.configure(window="6h")
        shown = [impression(f"{hour}-{i}", "AB"[i % 2], context={"device": i % 3}, ts=clock.now) for i in range(60)]
        old = [f"{rng.integers(hour + 1)}-{rng.integers(60)}" for _ in range(40)]
        pipeline.send(*shown, *map(click, old[:20]), *(conversion(id, value=1.5) for id in old[20:25]))
        pipeline.send(*(retraction(id, "impression") for id in old[25:28]))
        pipeline.send(*(impression(id, ts=start + int(id.split("-")[0]) * HOUR) for id in old[28:]))
        pipeline.drain()
        most = max(most, cold(pipeline))
    return most


def test_sealing_changes_no_count_through_restarts_expiry_and_a_raised_window(request):
    start, results = Clock().now, []
    for seals in (False, True):
        if seals:
            request.getfixturevalue("sealing")
        clock = Clock()
        clock.now = start
        pipeline = Pipeline(MemoryLog(clock=clock), MemoryStore())
        assert (play(pipeline, clock) >= 300) == seals
        results.append((pipeline.counters(), pipeline.campaigns(), View(pipeline.store).head(0).open_impressions))
    assert results[0] == results[1]
    assert {"late", "duplicate", "conversions", "retractions"} <= results[0][0].keys()


def test_cold_impressions_come_back_from_checkpoints_alone(pipeline, settings, sealing):
    pipeline.send(*(impression(str(i), "AB"[i % 2]) for i in range(3000)))
    pipeline.drain()
    assert cold(pipeline) == 3000
    with redis.Redis.from_url(settings.redis_url) as client:
        client.delete(*client.keys(f"{settings.namespace}:*"))
    pipeline.send(*(click(str(i)) for i in range(0, 3000, 2)), impression("7"))
    assert pipeline.drain() == {"received": 4501, "impressions": 3000, "clicks": 1500, "duplicate": 1}
    assert (pipeline.arms(), cold(pipeline)) == ({"A": (1500, 1500), "B": (1500, 0)}, 3000)


def test_a_checkpoint_writes_only_what_has_changed_and_deletes_what_has_expired(twins, clock, sealing):
    twins.send(*(impression(str(i)) for i in range(12_000)))
    twins.drain()
    first = sum(map(len, checkpoint_records(twins.log)))
    twins.send(click("1"))
    twins.drain()
    assert sum(map(len, checkpoint_records(twins.log))) - first < first / 100

    for _ in range(2):
        clock.now += 26 * HOUR
        twins.send(impression(str(clock.now)))
        twins.drain()
    assert checkpoint_records(twins.log).count(b"") == 65
    assert [key for key in twins.store._partitions[twins.home] if key.startswith("cold:")] == []


def test_an_owner_that_was_fenced_reads_no_segment(twins, sealing):
    twins.send(*(impression(str(i)) for i in range(100)))
    with closing(consumer.Consumer(twins.log, twins.store)) as running:
        assert running.drain()
        twins.store.commit(twins.home, None, "another owner", [])
        twins.send(click("1"))
        assert running.drain()
    assert twins.counters() == {"received": 101, "impressions": 100, "clicks": 1}


def test_a_missing_part_is_damage(twins, sealing):
    twins.send(*(impression(str(i)) for i in range(100)))
    twins.drain()
    twins.store.commit(twins.home, None, "edited", [("UNLINK", "cold:0:9", ())])
    with pytest.raises(ArmwiseError, match="damaged"):
        twins.drain()


def test_blobs_from_before_redis_was_lost_are_deleted_in_their_turn(twins, clock, sealing):
    twins.send(*(impression(str(i)) for i in range(1000)))
    twins.drain()
    clock.now += 26 * HOUR
    after = Pipeline(twins.log, MemoryStore())
    for number in range(2):
        after.send(impression(f"new-{number}"))
        after.drain()
    assert checkpoint_records(twins.log).count(b"") == 65
