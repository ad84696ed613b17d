"""Why an event teaches nothing, and the count and the record that each such event gets."""

from enum import Enum

from armwise.schema.rejected import Counter, Origin, Rejected
from armwise.storage.layout import Head


class Reason(Enum):
    """The counter that an event goes to, and the phrase that explains it."""

    NOT_JSON = "invalid", "not JSON"
    NOT_AN_EVENT = "invalid", "a field is missing or wrong"
    TOO_LARGE = "invalid", "too long or too deeply nested"
    TOO_EARLY = "invalid", "ts is before the year 2000"
    IN_THE_FUTURE = "invalid", "ts is in the future"
    BAD_CHANGE = "invalid", "the campaign cannot be changed that way"
    OVER_LIMIT = "invalid", "too many campaigns or arms"
    TOO_MANY_ORDERS = "invalid", "too many orders for one impression"
    PAST_WINDOW = "late", "click is past the window"
    PAST_WINDOW_WITHOUT_TS = "late", "click without a ts is past the window"
    LATE_CONVERSION = "late", "conversion is past the conversion window"
    LATE_RETRACTION = "late", "retraction is past the conversion window"
    FORGOTTEN = "late", "impression is too old to tell from a repeat"
    NO_IMPRESSION = "unmatched", "no impression came for the click"
    UNMATCHED_CONVERSION = "unmatched", "no open or clicked impression for the conversion"
    UNMATCHED_RETRACTION = "unmatched", "no open or clicked impression for the retraction"
    TOO_MANY_WAITING = "unmatched", "too many events are waiting for their impressions"

    def __init__(self, counter: Counter, phrase: str) -> None:
        self.counter: Counter = counter
        self.phrase = phrase


UNMATCHED = {
    "click": Reason.NO_IMPRESSION,
    "conversion": Reason.UNMATCHED_CONVERSION,
    "retraction": Reason.UNMATCHED_RETRACTION,
}


class Rejects:
    """Counts rejected events in a partition's head, and holds their records until they are sent."""

    def __init__(self, head: Head) -> None:
        self._head = head
        self._unsent: list[Rejected] = []

    def add(self, line: bytes, origin: Origin, reason: Reason, detail: str) -> None:
        self.count(reason, 1)
        self.report(line, origin, reason, detail)

    def count(self, reason: Reason, more: int) -> None:
        events, reasons = self._head.events, self._head.reasons
        setattr(events, reason.counter, getattr(events, reason.counter) + more)
        events.received += more * (reason.counter == "invalid")  # the join has received all others
        reasons[reason.phrase] = reasons.get(reason.phrase, 0) + more

    def report(self, line: bytes, origin: Origin, reason: Reason, detail: str) -> None:
        self._unsent.append(Rejected.of(line, reason.counter, reason.phrase, detail, origin))

    def take(self) -> list[Rejected]:
        taken, self._unsent = self._unsent, []
        return taken
