from contextlib import closing
from itertools import pairwise

from armwise.adapters.memory import MemoryLog, MemoryStore
from armwise_consumer.runtime import backlog, consumer
from tests.consumer.pipeline import Pipeline, impression


def test_a_consumer_that_is_behind_commits_before_too_many_events_pile_up(monkeypatch):
    monkeypatch.setattr(consumer, "_COMMIT_EVERY_S", 3600)
    monkeypatch.setattr(consumer, "_MOST_UNCOMMITTED", 300)
    monkeypatch.setattr(backlog, "_SLICE_BYTES", 1000)
    with closing(Pipeline(MemoryLog(), MemoryStore())) as pipeline:
        for start in range(0, 2000, 10):
            pipeline.send(*(impression(str(number)) for number in range(start, start + 10)))
        committed = [0]
        with closing(consumer.Consumer(pipeline.log, pipeline.store)) as running:
            while committed[-1] < 2000:
                running.step()
                committed.append(pipeline.counters().get("impressions", 0))
    assert 300 <= max(after - before for before, after in pairwise(committed)) <= 330
