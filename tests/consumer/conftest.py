import json
import sys
from contextlib import closing
from pathlib import Path

import pytest
from kafka import KafkaAdminClient

from armwise.adapters.memory import MemoryLog, MemoryStore
from tests.commands import Armwise
from tests.consumer.pipeline import Clock, Pipeline

WORKLOAD = Path(__file__).parents[2] / "benchmarks" / "peers" / "workload.py"


@pytest.fixture
def pipeline(log, store):
    """The real servers."""
    with closing(Pipeline(log, store)) as pipeline:
        yield pipeline


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def twins(clock):
    return Pipeline(MemoryLog(partitions=3, clock=clock), MemoryStore())


@pytest.fixture
def admin(settings):
    with closing(KafkaAdminClient(bootstrap_servers=settings.kafka)) as admin:
        yield admin


@pytest.fixture
def workload(settings):
    """Fills the topic with the benchmarks' traffic, and returns its true totals."""
    run = Armwise(settings, program=[sys.executable, WORKLOAD])
    return lambda *flags: json.loads(run(*flags, check=True).stdout)
