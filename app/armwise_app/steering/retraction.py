"""Sends many retractions, and finds out what became of them."""

from collections.abc import Iterable
from contextlib import closing
from typing import NamedTuple, get_args

from armwise.errors import Unavailable
from armwise.schema.events import Refit, Retractable, Retraction, encode, pack
from armwise.storage.control import wait_until_applied
from armwise.storage.homes import fix_homes
from armwise.storage.layout import Head, Summary
from armwise.storage.log import home_of
from armwise_app.steering.changes import Steering
from armwise_consumer.ingest.rejects import Reason

_WAIT_S = 60.0


class Outcome(NamedTuple):
    """How far the counts moved while the retractions were applied. Other senders' events can move them too."""

    taken_back: int
    late: int
    waiting: int


def retract(steer: Steering, name: str, of: Retractable, ids: Iterable[tuple[str, str]]) -> Outcome | None:
    """Retract each id, with its order if it has one. Returns None if they are in the log, but not counted yet."""
    home = home_of(name, fix_homes(steer.log, steer.store))

    def counts() -> Outcome:
        head, summary = steer.view.head(home) or Head(), steer.view.summaries([name]).get(name, Summary())
        taken_back = steer.view.retracted(name)[get_args(Retractable).index(of)]
        return Outcome(taken_back, head.reasons.get(Reason.LATE_RETRACTION.phrase, 0), summary.waiting)

    before = counts()
    lines = [encode(Retraction(name, id, of, order=order or None)) for id, order in ids]
    with closing(steer.log.publisher()) as publisher:
        try:
            positions = [
                publisher.send(steer.log.topics.events, record, partition=home).result()
                for record in pack([*lines, encode(Refit(name))])
            ]
        except Unavailable as error:
            raise Unavailable(f"{error}; some retractions may be missing, and sending the file again is safe") from None
    if not wait_until_applied(steer.view, positions[-1:], _WAIT_S):
        return None
    return Outcome(*(min(max(now - then, 0), len(lines)) for now, then in zip(counts(), before, strict=True)))
