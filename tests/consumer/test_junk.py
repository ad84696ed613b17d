"""Names that flood in with events leave an operator room to declare real ones."""

import pytest

from armwise.schema import limits
from armwise.schema.events import Configure
from armwise.storage.log import home_of
from armwise_consumer.tools.audit.run import audit
from tests.consumer.pipeline import impression


@pytest.mark.parametrize(
    ("limit", "field"),
    [("MAX_PARTITION_CAMPAIGNS", "campaign"), ("MAX_PARTITION_ARMS", "campaign"), ("MAX_ARMS", "arm")],
)
def test_a_limit_that_junk_has_reached_does_not_block_a_declaration(pipeline, monkeypatch, limit, field):
    monkeypatch.setattr(limits, limit, 10)
    names = [name for name in map(str, range(200)) if home_of(name, pipeline.homes) == pipeline.home][:20]
    pipeline.send(*(impression(name, **{field: name}) for name in names), impression("refused", "real"))
    assert pipeline.drain() == {"received": 21, "impressions": 8, "invalid": 13}

    pipeline.steer(Configure("suv", {"arms": ["real"]}))
    pipeline.send(impression("counted", "real"), impression("more", **{field: names[-1]}))
    assert pipeline.drain() == {"received": 23, "impressions": 9, "invalid": 14}
    assert pipeline.arms()["real"] == (1, 0)
    assert audit(pipeline.log, pipeline.store).problems == []
