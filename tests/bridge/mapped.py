"""Maps single records, with no Kafka."""

import json

from armwise_producer.bridge.config import Config
from armwise_producer.bridge.mapping import Mapped, Mapper

NOW = 1_798_872_137_250  # 2027-01-02T06:42:17.250Z
STAMP = NOW - 5000
COMMON = {"topic": "ads", "campaign": {"value": "suv"}, "id": "id"}
PLAIN = COMMON | {"arm": "ad"}


def mapper(kind="impressions", **section):
    return Mapper(Config(**{kind: (PLAIN if kind == "impressions" else COMMON) | section}).topics()["ads"])


def outcomes(mapper, record, stamp=STAMP):
    """For each result, the event as a dict, what is wrong, or None if it was skipped."""
    results = mapper.map(record if isinstance(record, bytes) else json.dumps(record).encode(), stamp, NOW)
    return [json.loads(each.line) if isinstance(each, Mapped) else each and each.problem for each in results]


def outcome(record, kind="impressions", **section):
    """The one result of a record. A dict is given an id and an ad."""
    (result,) = outcomes(mapper(kind, **section), {"id": "a", "ad": "A"} | record if type(record) is dict else record)
    return result
