"""The fault run in short, for `make short-faults`. `make faults` is the full one."""

from contextlib import closing

import pytest

from tests.faults.kinds import KINDS
from tests.faults.rig import READERS, Rig, replicated_servers
from tests.faults.run import plan, run

pytestmark = [pytest.mark.timeout(900), pytest.mark.long]


@pytest.fixture(scope="module")
def replicated():
    with replicated_servers() as servers:
        yield servers


@pytest.mark.parametrize(("seed", "reader"), list(enumerate(READERS)))
def test_counts_are_exact_through_every_kind_of_fault(replicated, seed, reader):
    with Rig(*replicated, reader, seed, [reader]) as rig:
        assert list(run(rig, plan(len(KINDS), seed), events=200_000)) == []


def findings(rig, fault):
    try:
        yield from run(rig, [fault], events=20_000)
    except AssertionError as error:
        yield str(error)


@pytest.mark.parametrize(
    ("safeguard", "fault", "finding"),
    [
        # The state is then wrong, or so wrong that a command or the next consumer refuses it as damaged.
        ("fence", "Redis restored from older data", ("arm", "status", "audit", "a consumer has exited")),
        ("forwarding-check", "consumer killed: forwarded", "counter received"),
        ("dedupe", "scripts flushed", "counter impressions"),
    ],
)
def test_they_are_not_with_a_safeguard_taken_out(replicated, safeguard, fault, finding):
    with (
        Rig(*replicated, safeguard, seed=0, without=[safeguard]) as rig,
        closing(findings(rig, fault)) as wrong,
    ):
        assert any(line.startswith(finding) for line in wrong)
