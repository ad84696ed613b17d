"""What to do about each reason for which an event is rejected."""

from armwise_consumer.ingest.rejects import Reason

REMEDIES = {
    Reason.NOT_JSON: "Send one JSON object a line, in UTF-8. For another format, use `armwise bridge`.",
    Reason.NOT_AN_EVENT: "Each rejected event names its field. Correct the sender, and resend them.",
    Reason.TOO_LARGE: "Leave out the fields that armwise does not read.",
    Reason.TOO_EARLY: "Give `ts` in milliseconds, not seconds.",
    Reason.IN_THE_FUTURE: "Check the sender's clock, and that `ts` is in milliseconds.",
    Reason.BAD_CHANGE: "The campaign was left as it was. Check its settings, and make the change again.",
    Reason.OVER_LIMIT: "Clear out stray names with `armwise campaign prune` and `prune-arms`.",
    Reason.TOO_MANY_ORDERS: "Check that `order` is the same each time one order is reported.",
    Reason.PAST_WINDOW: "If clicks this slow should count, raise the campaign's `window`.",
    Reason.PAST_WINDOW_WITHOUT_TS: (
        "A click without a `ts` is timed by its arrival. Send its own time, and a slow report will count."
    ),
    Reason.LATE_CONVERSION: "Send each sale's own `ts`. If sales this slow should count, raise `conversion_window`.",
    Reason.LATE_RETRACTION: "Retract sooner, or raise the campaign's `conversion_window`.",
    Reason.FORGOTTEN: "Deliver impressions sooner, or raise the campaign's `keep` before they are delayed.",
    Reason.NO_IMPRESSION: "Check that impressions are sent, and that clicks carry the same campaign and id.",
    Reason.TOO_MANY_WAITING: "A feed has the wrong ids, or impressions are not sent. Put that right, and resend these.",
    Reason.UNMATCHED_CONVERSION: "Check its id. An impression with no click is kept only for `window` + `keep`.",
    Reason.UNMATCHED_RETRACTION: "Check its id. An impression with no click is kept only for `window` + `keep`.",
}
