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

EARLIEST_TS = 946_684_800_000  # the year 2000; anything earlier is most likely in seconds
MAX_SKEW_MS = 300_000  # how far a `ts` may run ahead of its record


def room(limit: int, *, declared: bool) -> int:
    """A fifth of each limit on campaigns and arms is kept for declared names, so junk cannot crowd them out."""
    return limit if declared else limit * 4 // 5
