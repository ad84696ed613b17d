"""What the one function that judges the pipeline says of each state."""

import pytest

from armwise.errors import Unavailable
from armwise.schema.events import now_ms
from armwise.storage.layout import Bridged, Counters, Head, Summary
from armwise.storage.log import Span
from armwise_app.monitoring.pipeline import Observation, Pipeline
from armwise_app.monitoring.problems import campaign_problems, problems, silence
from armwise_app.monitoring.remedies import REMEDIES
from armwise_consumer.ingest.rejects import Reason

START, HOUR = 1_700_000_000_000, 3_600_000
AWAY, FULL = Unavailable("cannot reach it"), Unavailable("Redis is out of memory")


def seen(silent_ms=0, span=(0, 10), redis=None, kafka=None, **head):
    heartbeat = 0 if silent_ms is None else now_ms() - silent_ms
    pipeline = Pipeline({0: Head(**{"offset": 10, "heartbeat": heartbeat, "log_time": now_ms()} | head)})
    return Observation(pipeline, redis, None if kafka else {0: Span(*span)}, kafka)


@pytest.mark.parametrize(
    ("state", "kind", "words"),
    [
        ({"silent_ms": None}, "consumer", "No consumer is running"),
        ({"silent_ms": 45_000}, "consumer", "no commit for 45"),
        ({"silent_ms": 45_000, "kafka": AWAY}, "kafka", "Kafka cannot be reached"),
        ({"silent_ms": 45_000, "redis": FULL}, "redis", "out of memory"),
        ({"silent_ms": None, "span": (50, 60)}, "gap", "accept-loss"),
        ({"span": (0, 5010), "log_time": START}, "lag", "5,000 records to go"),
        ({"bridged": Bridged(rejected=40)}, "bridge", "rejected 40 records"),
        ({"events": Counters(6000, 5000, waiting=1000)}, "unmatched", "same campaign and id"),
        ({"events": Counters(10**9, 10**8, 10**8, waiting=600_000)}, "waiting", "600,000 events"),
        ({"events": Counters(6000, 5000), "conflicts": 500}, "conflicts", "500 times"),
    ],
)
def test_each_state_has_one_cause(state, kind, words):
    (problem,) = problems(seen(**state))
    assert problem.kind == kind and words in problem.message


def test_both_servers_are_named_and_a_healthy_pipeline_has_no_problem():
    assert [problem.kind for problem in problems(Observation(None, AWAY, None, AWAY))] == ["redis", "kafka"]
    assert problems(seen(span=(0, 5000), events=Counters(10_050, 9000, 1000, waiting=50))) == []


def test_lag_leaves_out_records_that_were_trimmed():
    assert seen(span=(12, 15)).lags == {0: 3}


def test_every_reason_has_a_remedy():
    assert set(REMEDIES) == set(Reason)


@pytest.mark.parametrize(("clicks", "quiet_hours", "silent"), [(1000, 3, True), (1000, 1, False), (10, 3, False)])
def test_a_feed_is_silent_once_many_clicks_are_overdue(clicks, quiet_hours, silent):
    last_click = START + 24 * HOUR
    clocks = {"first": START, "impression_clock": last_click + quiet_hours * HOUR, "click_clock": last_click}
    assert silence(Summary(impressions=10**6, clicks=clicks, **clocks)) == silent * quiet_hours * HOUR


def test_a_click_feed_that_never_started_is_noticed():
    never = Summary(impressions=50_000, first=START, impression_clock=START + 5 * HOUR)
    assert [problem.kind for problem in campaign_problems(never)] == ["silence"]


def test_a_long_good_past_does_not_hide_a_feed_that_has_the_wrong_ids():
    clocks = {"first": START, "impression_clock": START + 2400 * HOUR, "click_clock": START + 2400 * HOUR}
    found = [list(campaign_problems(Summary(clicks=100_000, waiting=count, **clocks))) for count in (50, 500)]
    assert [[problem.kind for problem in some] for some in found] == [[], ["unmatched"]]
