"""Sizes past which an event or a setting is invalid. They keep junk from using memory without bound."""

MAX_LINE_BYTES = 900_000  # so that a line, forwarded, still fits Kafka's default record
MAX_NESTING = 256
MAX_ID_LENGTH = 1024
MAX_NAME_LENGTH = 256
MAX_ARMS = 20_000  # in one campaign
MAX_IMPORTS = 10_000  # in one campaign
MAX_TOTAL = 10**13  # impressions of one arm in one import
MAX_PARTITION_CAMPAIGNS = 125_000
MAX_PARTITION_ARMS = 1_000_000
MAX_FEATURES = 6
MAX_POSITION = 100  # lower slots share this position
MAX_VALUE = 10**9  # of one order or one bid, in the campaign's currency
MAX_ORDERS = 1000  # for one impression

# Past these, an event whose impression is not known is unmatched at once.
MAX_WAITING = 1_000_000  # in one campaign
MAX_PARTITION_WAITING = 1_500_000

# Past these, an impression still counts, with less of its context.
MAX_FEATURE_VALUES = 256  # of one feature in one campaign
MAX_CONTEXTS = 16_000  # in one campaign; a new eligible set may take only the first half of them

EARLIEST_TS = 946_684_800_000  # the year 2000; anything earlier is most likely in seconds
MAX_SKEW_MS = 300_000  # how far a `ts` may run ahead of its record


def room(limit: int, *, declared: bool) -> int:
    """A fifth of each limit on campaigns and arms is kept for declared names, so junk cannot crowd them out."""
    return limit if declared else limit * 4 // 5
